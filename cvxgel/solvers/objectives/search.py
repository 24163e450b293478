"""From the best level of an objective to a witness for each bound on its value.

Up to three methods look for that level, until the checker is satisfied (see `methods.py`):

1. Newton's method on the dual, which finds it if the budget binds.
2. A linear or conic program with no divergence, which finds it if the budget is slack or absent.
3. The full primal with its budget, for a named backend or as the last resort. It comes first if
   a set in cones is so wide that one Newton step would cost as much.

Each answer is treated alike. Its weights, once repaired, reach a level just below its own, and so
bound the value from there. Its multipliers bound the value from above. If the bounds still do not
meet, ordinary solves at levels between them narrow the gap.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.values import AtLevel, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.columns import moments_of
from cvxgel.solvers.newton.level_steps import UnboundedError
from cvxgel.solvers.objectives.bracket import Bracket
from cvxgel.solvers.objectives.edge import directions
from cvxgel.solvers.objectives.levels import MAX_ROUNDS, Level
from cvxgel.solvers.objectives.methods import FEW_ROWS, Optimum
from cvxgel.solvers.objectives.rays import far_along_a_ray
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.routes import (
    CONIC,
    NEWTON,
    has_costly_steps,
    is_per_row,
    slowness,
    solve_afresh,
)
from cvxgel.solvers.witnesses.proving import REPAIRABLE
from cvxgel.solvers.witnesses.repair import check_repaired, mixed, witness_of

# A backend's weights need room for a repair, so they first aim this share of the likely gap lower.
_FIRST_BELOW = 0.05
# Later levels are tried these shares of the allowed gap below the ceiling, or above the weights.
_BELOW, _ABOVE = (0.02, 0.6), (0.2, 0.01)
# Newton's method on the level needs far fewer steps than this, unless W ends at an edge.
_MOST_DESCENTS = 10
# On the edge, a budget may add this share of the allowed gap to the ceiling.
_FOR_THE_BUDGET = 0.3
# A ratio this small moves no mean by more than its rounding.
_BARELY = 1e-15


class Search:
    """Runs the methods in turn, and gathers in a `bracket` what their answers prove."""

    @np.errstate(all="ignore")
    def __init__(self, judge: ValueJudge, solver: str | None, guess: float | None = None) -> None:
        self.judge, self.goal, self.solver = judge, judge.goal, solver
        self.level = Level(judge, solver, guess)
        self.bracket = Bracket(judge)
        self.may_be_unbounded = False

    @np.errstate(all="ignore")
    def propose(self) -> ValueWitness:
        """A witness for the value, or for there being none."""
        bracket = self.bracket
        try:
            for solver, budget in self._methods():
                self.level.restart()
                if self._settles(solver, budget):
                    return bracket.best
                # On small data the next method takes no longer than to find out that none can work.
                is_large = self.level.form.size > FEW_ROWS or has_costly_steps(self.level.form)
                if is_large and self._is_out_of_reach():
                    return bracket.best
        except UnboundedError as error:
            if not self._is_out_of_reach():
                self.may_be_unbounded = True
                start = AtLevel(level := self.level.value, self.level.solve_at(level).witness)
                bracket.best = far_along_a_ray(self.judge, start, error.ray) or bracket.best
            return bracket.best
        self._narrows()
        return bracket.best

    def _methods(self) -> Iterator[tuple[str | None, float]]:
        """Each solver, with the budget that it is given. None is the edge's own program."""
        budget, form = self.goal.budget, self.level.form
        edge, primal = (None, np.inf), (CONIC[0], budget)
        if not self.level.by_newton:  # The user named a backend.
            yield from dict.fromkeys([(self.solver, budget), (self.solver, np.inf)])
            return
        if is_per_row(form) and budget < np.inf:  # Newton's method cannot take it.
            yield from (primal, edge)
        else:
            is_primal_first = self.solver is None and budget < np.inf and has_costly_steps(form)
            if is_primal_first:
                yield primal
            yield from [(NEWTON, budget), edge] if budget < np.inf else [edge]
            if self.level.is_hasty and budget < np.inf:  # So it may bind after all, near the edge.
                self.level.is_hasty = False
                yield NEWTON, budget
            if slowness(form, CONIC[0]):
                return
            if not is_primal_first:
                yield primal
        for solver in reversed(CONIC[1:]):  # In case Clarabel gave no answer at all.
            if self.bracket.rough.level == -np.inf and not self._is_out_of_reach():
                yield solver, budget

    def _settles(self, solver: str | None, budget: float) -> bool:
        """Run one method. A relaxation is run again for as long as it gains cuts."""
        for _ in range(MAX_ROUNDS):
            if (found := self.level.maximize(solver, budget)) is None:
                return False
            outcome = self.level.solved_already(found)
            if outcome and self.bracket.offer(self.level.value, outcome.answer(NEWTON)):
                return True
            if self._certifies(found):
                return True
            # Solves near the edge are slow and seldom help, so they wait for quicker methods.
            has_quicker = solver != NEWTON or found.form.size <= FEW_ROWS
            can_wait = found.edge and has_quicker and found.form.is_complete
            if not can_wait and self._narrows():
                return True
            if not self.level.take_new_cuts():
                return False
        return False

    def _certifies(self, found: Optimum) -> bool:
        """Whether a method's own weights and multipliers give bounds that meet."""
        bracket = self.bracket
        form, candidate, top = found.form, found.candidate, self.level.value
        # Where the method has no weights, the checker takes its scale at the base masses.
        ratios = np.ones(form.size) if candidate.ratios is None else candidate.ratios
        rough = witness_of(form, candidate._replace(ratios=ratios))
        if not found.edge:
            rough = replace(rough, multipliers=form.express(candidate, form.claim))
        bracket.rough = AtLevel(top, rough)
        self._offer_repaired(found, top - self.level.gap(_FIRST_BELOW) * (found.solver != NEWTON))
        for witness in self._at_edge(found) if found.edge else [Witness(rough.multipliers)]:
            if bracket.offer_ceiling(ceiling := AtLevel(found.reference, witness)):
                return True
            if bracket.best.ceiling is not ceiling or not bracket.upper - top <= bracket.allowed():
                continue
            # This ceiling shows what gap is allowed, which may be more or less than we guessed.
            allowed = bracket.allowed()
            for share in _BELOW:
                level = min(top - _BELOW[0] * allowed, bracket.upper - share * allowed)
                self._offer_repaired(found, level)
                if bracket.is_settled:
                    return True
            if not bracket.best.reached:
                break
        return False

    def _at_edge(self, found: Optimum) -> Iterator[Witness]:
        """Directions that may prove the edge, and then long steps along them.

        A direction must be exact, but multipliers need not. Far enough along it, where the
        objective has the price ν, the whole budget buys only budget/(2nν) of the level.
        """
        assert found.edge
        form, goal, tried = found.form, self.goal, []
        ratios = found.candidate.ratios if found.edge.ratios is None else found.edge.ratios
        for direction in directions(form, found.edge, ratios, goal.place):
            tried.append(direction)
            yield Witness(direction, direction=direction)
        bought = self.level.gap(_FIRST_BELOW)
        if self.bracket.upper < np.inf:
            bought = _FOR_THE_BUDGET * self.bracket.allowed()
        price = goal.budget / (2 * form.n) / (bought * self.level.denominator or np.nan)
        for direction in tried:
            if 0 < (factor := price / (goal.price(form.claim, direction) or np.nan)) < np.inf:
                yield Witness(form.claim.scaled(direction, factor))

    def _narrows(self) -> bool:
        """Solve at levels between the bounds, for as long as that brings the ceiling down."""
        bracket = self.bracket
        if self._is_out_of_reach() or bracket.rough.level == -np.inf:
            return bracket.is_settled
        low = (bracket.best.reached or bracket.rough).level
        for share in _ABOVE:  # Just above the weights, in case only the ceiling is loose.
            if bracket.upper - low > (allowed := bracket.allowed()):
                level = low + (share * allowed or self.level.gap(share))
                if bracket.offer(level, self.level.solve_at(level)):
                    return True
        # Each ceiling is a step of Newton's method on W(level), so solve just below it.
        for _ in range(_MOST_DESCENTS if bracket.upper < np.inf else 0):
            upper, allowed = bracket.upper, bracket.allowed()
            for level in (upper - share * allowed for share in _BELOW):
                if bracket.has_reached(level) or level > bracket.upper:
                    continue
                if bracket.offer(level, self.level.solve_at(level)):
                    return True
                if self.level.has_new_cuts and not bracket.has_reached(level):
                    return False
            if not bracket.upper < upper - allowed / 2:
                break
        return False

    def _offer_repaired(self, found: Optimum, level: float) -> None:
        """Try the method's own weights at a level."""
        # A named backend is there to cross-check, so it solves the claim at its level instead.
        is_cross_check = not (found.edge or self.level.by_newton)
        if found.candidate.ratios is None or is_cross_check or self.bracket.has_reached(level):
            return
        self.bracket.offer_weights(level, Answer(self._repaired(level), found.solver))

    def _repaired(self, level: float) -> Witness:
        """A method's weights, moved into the constraints at a level just below its own.

        On the edge some weights may be 0, where W is infinite or steep. If it is too large even
        with those barely positive, the weights of least W are mixed in, by as large a share as that
        level allows.
        """
        rough, judge, place = self.bracket.rough.witness, self.judge.at(level), self.goal.place
        assert rough.ratios is not None
        is_infinite = np.isinf(judge.claim.divergence.cost(rough.ratios))
        rough = replace(rough, ratios=rough.ratios + _BARELY * is_infinite)
        is_within = _statistic(judge.claim, rough) < self.goal.budget
        spare = (self.level.value - level) * self.level.denominator
        inner = None if is_within or not spare or not self._least else self._least[1].witness
        if inner and inner.ratios is not None:
            if self.goal.denominator:  # Without its level, a ratio's set has other coordinates.
                inner = replace(inner, auxiliary={})
            condition, point = judge.claim.conditions[place], rough.auxiliary.get(place)
            assert inner.ratios is not None
            moments = moments_of(condition.support(None).columns, inner.ratios)
            short = condition.row_values(moments, inner.auxiliary.get(place, point))[self.goal.row]
            share = min(0.5, 0.5 * spare / short) if short > 0 else 0.5
            mixture = mixed([rough, inner], np.array([1 - share, share]))
            rough = replace(mixture, multipliers=rough.multipliers)
        if judge(rough).upper < np.inf:
            return rough
        assert rough.ratios is not None
        form = self.level.form_at(level).touching(rough.ratios)
        return check_repaired(form, judge, rough, REPAIRABLE)[1]

    @cached_property
    def _least(self) -> tuple[str, Outcome] | None:
        """A solve of the constraints alone, if there are any."""
        judge = self.judge.at(-np.inf)
        return solve_afresh(judge, self.solver) if judge.claim.conditions else None

    def _is_out_of_reach(self) -> bool:
        """Whether the constraints alone rule out every level."""
        if self.bracket.best.reached or not self._least:
            return False
        name, least = self._least
        if self.judge.upper(ceiling := AtLevel(-np.inf, least.witness)) > -np.inf:
            return False
        self.bracket.best, self.bracket.answer = ValueWitness(None, ceiling), least.answer(name)
        return True


def _statistic(claim: Claim, witness: Witness) -> float:
    """W at a witness's weights, without any penalty."""
    assert witness.ratios is not None
    return float(2 * claim.pool.n * claim.pool.masses @ claim.divergence.cost(witness.ratios))
