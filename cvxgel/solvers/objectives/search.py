"""From the best level of an objective to a witness for each bound on its value.

Up to three methods look for that level, until the checker is satisfied (see `methods.py`):

1. Newton's method on the dual, which finds it if the budget binds.
2. A linear or conic program with no divergence, which finds it if the budget is slack or absent.
3. The full primal with its budget, for a named backend or as the last resort.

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
from cvxgel.solvers.objectives.edge import directions
from cvxgel.solvers.objectives.levels import MAX_ROUNDS, Level
from cvxgel.solvers.objectives.methods import FEW_ROWS, Optimum
from cvxgel.solvers.objectives.rays import far_along_a_ray
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.routes import CONIC, NEWTON, is_per_row, slowness, solve_afresh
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


class Search:
    """`best` is the best witness so far, and `answer` the route's own account of its weights."""

    @np.errstate(all="ignore")
    def __init__(self, judge: ValueJudge, solver: str | None, guess: float | None = None) -> None:
        self.judge, self.goal, self.solver = judge, judge.goal, solver
        self._is_named = solver not in (None, NEWTON)  # Whether the user asked for one backend.
        self.level = Level(judge, solver, guess)
        self.best = ValueWitness()
        self.answer: Answer | None = None
        self.may_be_unbounded = False
        self._rough = AtLevel(-np.inf, Witness(()))  # The last method's answer, before any repair.

    @np.errstate(all="ignore")
    def propose(self) -> ValueWitness:
        """A witness for the value, or for there being none."""
        try:
            for solver, budget in self._methods():
                self.level.restart()
                if self._settles(solver, budget):
                    return self.best
                # On few rows the next method takes no longer than to find out that none can work.
                if self.level.form.size > FEW_ROWS and self._is_out_of_reach():
                    return self.best
        except UnboundedError as error:
            if not self._is_out_of_reach():
                self.may_be_unbounded = True
                start = AtLevel(level := self.level.value, self.level.solve_at(level).witness)
                self.best = far_along_a_ray(self.judge, start, error.ray) or self.best
            return self.best
        self._narrows()
        return self.best

    def _methods(self) -> Iterator[tuple[str | None, float]]:
        """Each solver, with the budget that it is given. None is the edge's own program."""
        budget, form = self.goal.budget, self.level.form
        edge, primal = (None, np.inf), (CONIC[0], budget)
        if self._is_named:
            yield from dict.fromkeys([(self.solver, budget), (self.solver, np.inf)])
            return
        if is_per_row(form) and budget < np.inf:  # Newton's method cannot take it.
            yield from (primal, edge)
        else:
            yield from [(NEWTON, budget), edge] if budget < np.inf else [edge]
            if slowness(form, CONIC[0]):
                return
            yield primal
        for solver in reversed(CONIC[1:]):  # In case Clarabel gave no answer at all.
            if self._rough.level == -np.inf and not self._is_out_of_reach():
                yield solver, budget

    def _settles(self, solver: str | None, budget: float) -> bool:
        """Run one method. A relaxation is run again for as long as it gains cuts."""
        for _ in range(MAX_ROUNDS):
            if (found := self.level.maximize(solver, budget)) is None:
                return False
            outcome = self.level.solved_already(found)
            if outcome and self._offer(self.level.value, outcome.answer(NEWTON)):
                return True
            if self._certifies(found):
                return True
            # Solves near a backend's edge are slow and seldom help, so they wait for other methods.
            can_wait = found.edge and solver != NEWTON and found.form.is_complete
            if not can_wait and self._narrows():
                return True
            if not self.level.take_new_cuts():
                return False
        return False

    def _certifies(self, found: Optimum) -> bool:
        """Whether a method's own weights and multipliers give bounds that meet."""
        form, candidate, top = found.form, found.candidate, self.level.value
        # Where the method has no weights, the checker takes its scale at the base masses.
        ratios = np.ones(form.size) if candidate.ratios is None else candidate.ratios
        rough = witness_of(form, candidate._replace(ratios=ratios))
        if not found.edge:
            rough = replace(rough, multipliers=form.express(candidate, form.claim))
        self._rough = AtLevel(top, rough)
        self._offer_repaired(found, top - self.level.gap(_FIRST_BELOW) * (found.solver != NEWTON))
        for witness in self._at_edge(found) if found.edge else [Witness(rough.multipliers)]:
            if self._offer_ceiling(ceiling := AtLevel(found.reference, witness)):
                return True
            if self.best.ceiling is not ceiling or not self._upper - top <= self._allowed():
                continue
            # This ceiling shows what gap is allowed, which may be more or less than we guessed.
            for share in _BELOW:
                self._offer_repaired(found, min(top, self._upper - share * self._allowed()))
                if self._is_settled:
                    return True
            if not self.best.reached:
                break
        return False

    def _at_edge(self, found: Optimum) -> Iterator[Witness]:
        """Directions that may prove the edge, and then long steps along them.

        A direction must be exact, but multipliers need not. Far enough along it, where the
        objective has the price ν, the whole budget buys only budget/(2nν) of the level.
        """
        assert found.edge
        claim, tried = found.form.claim, []
        for direction in directions(
            found.form, found.edge, found.candidate.ratios, self.goal.place
        ):
            tried.append(direction)
            yield Witness(direction, direction=direction)
        gap = (
            _FOR_THE_BUDGET * self._allowed()
            if self._upper < np.inf
            else self.level.gap(_FIRST_BELOW)
        )
        price = self.goal.budget / (2 * claim.pool.n) / (gap * self.level.denominator or np.nan)
        for direction in tried:
            if 0 < (factor := price / (self.goal.price(claim, direction) or np.nan)) < np.inf:
                yield Witness(claim.scaled(direction, factor))

    def _narrows(self) -> bool:
        """Solve at levels between the bounds, for as long as that brings the ceiling down."""
        if self._is_out_of_reach() or self._rough.level == -np.inf:
            return self._is_settled
        low = (self.best.reached or self._rough).level
        for share in _ABOVE:  # Just above the weights, in case only the ceiling is loose.
            if self._upper - low > (allowed := self._allowed()):
                level = low + (share * allowed or self.level.gap(share))
                if self._offer(level, self.level.solve_at(level)):
                    return True
        # Each ceiling is a step of Newton's method on W(level), so solve just below it.
        for _ in range(_MOST_DESCENTS if self._upper < np.inf else 0):
            upper, allowed = self._upper, self._allowed()
            for level in (upper - share * allowed for share in _BELOW):
                if self._has_reached(level) or level > self._upper:
                    continue
                if self._offer(level, self.level.solve_at(level)):
                    return True
                if self.level.has_new_cuts and not self._has_reached(level):
                    return False
            if not self._upper < upper - allowed / 2:
                break
        return False

    def _allowed(self, ceiling: AtLevel | None = None) -> float:
        """The gap that the checker would allow under a ceiling, before it widens the bounds."""
        weights = self.best.reached or self._rough
        proof = self.judge(ValueWitness(weights, ceiling or self.best.ceiling))
        return proof.allowed - 2 * proof.widening

    def _offer_repaired(self, found: Optimum, level: float) -> None:
        """Try the method's own weights at a level."""
        # A named backend is there to cross-check, so it solves the claim at its level instead.
        is_cross_check = not found.edge and self._is_named
        if not (found.candidate.ratios is None or is_cross_check or self._has_reached(level)):
            self._offer_weights(level, Answer(self._repaired(level), found.solver))

    def _repaired(self, level: float) -> Witness:
        """A method's weights, moved into the constraints at a level just below its own.

        On the edge some weights may be 0, where W is infinite or steep. So those of least W are
        mixed in, by as large a share as that level allows.
        """
        rough, judge, place = self._rough.witness, self.judge.at(level), self.goal.place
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
        if self.best.reached or not self._least:
            return False
        name, least = self._least
        if self.judge.upper(ceiling := AtLevel(-np.inf, least.witness)) > -np.inf:
            return False
        self.best, self.answer = ValueWitness(None, ceiling), least.answer(name)
        return True

    def _offer(self, level: float, answer: Answer) -> bool:
        """Offer both bounds of a solve at a level. Gives whether the best two now meet."""
        self._offer_weights(level, answer)
        return self._offer_ceiling(AtLevel(level, answer.witness))

    def _offer_weights(self, level: float, answer: Answer) -> None:
        """Keep them if they reach the highest level so far."""
        judge, witness = self.judge, answer.witness
        if not self._has_reached(level) and judge.is_within(judge.at(level), witness):
            self.best, self.answer = self.best._replace(reached=AtLevel(level, witness)), answer

    def _offer_ceiling(self, ceiling: AtLevel) -> bool:
        """Keep it if a lower level would meet it than any so far. Gives whether the bounds meet.

        That need not be the tightest: where the data play no part, a backend's noise in the scores
        would pass for a tiny scale.
        """
        kept, upper = self.best.ceiling, self.judge.upper(ceiling)
        if not self._upper < np.inf or (
            upper < np.inf and upper - self._allowed(ceiling) <= self._upper - self._allowed(kept)
        ):
            self.best = self.best._replace(ceiling=ceiling)
        return self._is_settled

    def _has_reached(self, level: float) -> bool:
        return self.best.reached is not None and self.best.reached.level >= level

    @property
    def _upper(self) -> float:
        return self.judge.upper(self.best.ceiling) if self.best.ceiling else np.inf

    @property
    def _is_settled(self) -> bool:
        return self.judge(self.best).status != "inconclusive"


def _statistic(claim: Claim, witness: Witness) -> float:
    """W at a witness's weights, without any penalty."""
    assert witness.ratios is not None
    return float(2 * claim.pool.n * claim.pool.masses @ claim.divergence.cost(witness.ratios))
