"""The multipliers of an objective's constraints and budget, in the units of its value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Multiplier
from cvxgel.checker.values import AtLevel, Goal, ValueJudge
from cvxgel.problems.solution import Solution
from cvxgel.solvers.outcome import Answer


class Prices(NamedTuple):
    """The multipliers of the bound on a value: `factor` times those in the witness of `source`."""

    goal: Goal
    source: Solution
    level: float
    factor: float
    of_budget: float

    @classmethod
    def of(cls, judge: ValueJudge, ceiling: AtLevel, attained: Solution) -> Prices:
        """Dividing by the multiplier of the objective gives it the multiplier 1."""
        goal, (level, witness), ratios = judge.goal, ceiling, attained.witness.ratios
        assert ratios is not None
        source = Solution.of(judge.at(level), Answer(witness, ""), diagnose=False)
        price = goal.price(source.instance, witness.dual)
        factor = 1 / (price * (goal.denominator(ratios) if goal.denominator else 1) or np.inf)
        is_slack = witness.direction or not is_spent(
            goal.budget, attained.certificate.upper, judge.tol
        )
        of_budget = 0.0 if is_slack else factor / (2 * source.instance.pool.n)
        return cls(goal, source, level, factor, of_budget)

    def for_claim(self, claim: Claim, factor: float) -> tuple[Multiplier, ...]:
        """The multipliers times a factor, for the claim at another level.

        Its columns may have other centres, so each μ moves by what keeps the scores as they are.
        """
        source = self.source.instance
        moved = list(source.scaled(self.source.witness.dual, factor))
        for sign, each in ((-1, source), (1, claim)):
            for support in each.supports(moved) if claim.normalized else ():
                for columns in support.columns:
                    k = each.normalized.index(columns.sample)
                    shift = sign * support.multipliers[columns.place] @ columns.centre
                    moved[k] = (np.zeros(1) if moved[k] is None else moved[k]) + shift
        return tuple(moved)


def is_spent(budget: float, statistic: float, tol: float) -> bool:
    """Whether the statistic uses up the budget, to the accuracy of the weights."""
    return bool(budget - statistic <= np.sqrt(tol) * budget)
