"""The level t of an objective as it moves, with the form of the claim f ≥ t at that level.

One call of a method in `methods.py` mostly finds the best level. More are needed if a set in cones
has to be scaled afresh about the answer, or for a ratio a/b. Dinkelbach's iteration solves that:
maximize a - tb, move t to a/b at the answer, and repeat. A backend maximizes a/b itself in the
first round, so the second mostly ends it. The words are those of solvers/form.py.
"""

from math import isfinite
from typing import Any

import numpy as np

from cvxgel.checker.tolerances import EVALUATION, ZERO_SUM
from cvxgel.checker.values import ValueJudge
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.cones.frame import elimination, frame_of
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.newton.level_steps import UnboundedError
from cvxgel.solvers.objectives.methods import FEW_ROWS, Optimum, by_backend, by_newton
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.routes import CONIC, NEWTON, is_per_row, refusal, solve_by
from cvxgel.solvers.witnesses.proving import prove

MAX_ROUNDS = 30
# The level aims this share of the budget inside it: with closed forms, and with a backend.
_INSIDE, _INSIDE_IN_CONES = 1e-11, 1e-8
# Newton's method ends at a decrement of this share of the budget. It then misses the budget by
# about the power 3/2 of that, which must be less than the above, and a cap by the decrement itself.
_ENOUGH, _ENOUGH_IN_CONES, _ENOUGH_WITH_CAPS = 5e-8, 5e-6, 1e-8
# For a ratio, the first round only finds a level to start from.
_ENOUGH_AT_FIRST = 3e-2
# A set in cones is framed again if the answer is this many units away, or its unit this many times
# larger or smaller.
_OFF_FRAME = 30.0
_LITTLE = 1e-3  # A round that moves the level by less, in units, has left the answer where it was.
# Past the best level, a - tb may be largest where b vanishes. That is taken to have happened if a
# round gains nothing, and leaves this share of b.
_VANISHED = 0.4
# Multipliers bound a ratio only at their own level. So Dinkelbach's steps go past the best level by
# this share of the tolerance, and end with one that comes back by at least half as much. Any nearer
# to the best level, a backend's noise would hide that the level is out of reach.
_OVERSHOOT = 0.05
# Just below the edge the feasible set is a sliver, on which cutting planes converge too slowly to
# wait for. So as a last resort at one level, they get only this many rounds.
_RETRY_ROUNDS = 10


class Level:
    """The present level `value`, with the `form` there and any multipliers to start from.

    A ratio a/b is held to its level t by the row a - tb ≥ 0, and `denominator` is b at the last
    weights. For any other objective it is 1.
    """

    def __init__(self, judge: ValueJudge, solver: str | None, guess: float | None) -> None:
        self.judge, self.goal, self.solver = judge, judge.goal, solver
        self.by_newton, self.denominator, self._row_unit = solver in (None, NEWTON), 1.0, 1.0
        if self.goal.denominator:
            self.denominator = self.goal.denominator.usual_size or 1.0
        self.value = self._at_sample_means() if guess is None else guess
        self.form = Form.of(judge.at(self.value).claim, self.by_newton)
        self.is_hasty = self.form.size <= FEW_ROWS  # See `by_newton`.
        self._start: Array | None = None
        self._with_cuts: tuple[float, Outcome] | None = None
        self._first = self.value, self.form, self.denominator

    @property
    def unit(self) -> float:
        """About one standard error of the objective."""
        first, _, usual = self._first
        # A tiny denominator inflates it, but the checker allows no more than the ratio's move.
        most = self._row_unit / usual + abs(self.value - first)
        return min(self._row_unit / self.denominator, most)

    def restart(self) -> None:
        """Go back to the first level, as a method that failed may have strayed. Cuts are kept."""
        if self.form.is_complete:
            (self.value, self.form, self.denominator), self._start = self._first, None

    def _at_sample_means(self) -> float:
        condition: Any = self.judge.at(0.0).claim.conditions[self.goal.place]
        lifted, (reference, unit) = condition.lifted, frame_of(condition)
        rows, step = lifted.rows(reference), elimination(lifted.rows, lifted.is_equality, unit)
        row = rows[self.goal.row] if step is None else step[self.goal.row] @ np.nan_to_num(rows)
        return -float(row) / self.denominator if isfinite(row) else 0.0

    def maximize(self, solver: str | None, budget: float) -> Optimum | None:
        """Move to the best level. That takes rounds for a ratio, or if a frame no longer fits."""
        before, past = None, 0.0
        for turn in range(MAX_ROUNDS):
            is_rough = bool(self.goal.denominator) and turn == 0
            found = self._solve(solver, budget, is_rough) if time_left() else None
            if found is None or not isfinite(found.increase):
                return None
            found = found._replace(reference=self.value)
            rise, below = found.increase / self.denominator, self._denominator_at(found)
            if before and rise <= past and below < _VANISHED * self.denominator:
                self.value -= past
                return _with_weights_of(before, found)
            past = self.gap(_OVERSHOOT) if self.goal.denominator else 0.0
            is_last = not past or (-2 * past <= rise <= -past / 2 and not is_rough)
            # A later round that moves little needs no new frames. Where many points are optimal,
            # its answer would wander and leave them again.
            has_moved = turn == 0 or abs(rise) > _LITTLE * self.unit
            framed = self._framed(found) if has_moved else found.form
            self.denominator = below if 0 < below < np.inf else self.denominator
            before, past = found, self._move(found, framed, goes_past=not is_last)
            if is_last and framed is found.form:
                break
        return found

    def gap(self, share: float) -> float:
        """A share of the gap that is likely to be allowed, which the level can still resolve."""
        return share * self.judge.tol * self.unit + EVALUATION * abs(self.value) / 4

    def _solve(self, solver: str | None, budget: float, is_rough: bool) -> Optimum | None:
        form, place, row = self.form, self.goal.place, self.goal.row
        start = self._start
        if solver != NEWTON and (form.caps or form.divergence is not form.claim.divergence):
            form = _for_a_backend(form)
        if form.level_shift(place, row) is None and form.blocks[place].condition.is_written:
            form, start = _for_a_backend(form, in_cones=place), None
        if solver != NEWTON:  # Its steps keep them, which mostly spares a repair.
            form = _without_margins(form)
        level_shift = form.level_shift(place, row)
        if level_shift is None or refusal(form, NEWTON if solver == NEWTON else CONIC[0]):
            return None
        self._row_unit = level_shift.unit
        inside = _INSIDE if solver == NEWTON and form.product.closed_form else _INSIDE_IN_CONES
        aim = max(budget * (1 - min(inside, self.judge.tol / 100)), ZERO_SUM / 8)
        try:
            if solver == NEWTON:
                enough = _ENOUGH_AT_FIRST if is_rough else _enough(form)
                return by_newton(form, level_shift, aim, start, enough, self.is_hasty)
            return by_backend(
                form, level_shift, aim, solver, self.goal.denominator if is_rough else None
            )
        except UnboundedError:
            if budget == self.goal.budget:  # Without its budget it may well be unbounded.
                raise
        except (BackendError, np.linalg.LinAlgError):
            pass
        return None

    def _framed(self, found: Optimum) -> Form:
        """The answer's own form if its frames fit, and else one that is framed about the answer."""
        form, blocks = found.form, list(found.form.blocks)
        for block, solution in found.candidate.cones.items():
            assert isinstance(block, InCones)
            about = block.about(solution.point)
            changes = [
                (solution.point - block.frame.reference) / block.unit,
                block.unit / about.unit,
                about.unit / block.unit,
            ]
            if block is form.blocks[self.goal.place]:
                # A distant level inflates the unit of its row.
                of_row = block.condition.lifted.rows.propagate(block.unit)[self.goal.row]
                changes.append([self.unit * self.denominator / (of_row or np.inf)])
            if _OFF_FRAME < np.abs(np.concatenate(changes)).max() < np.inf:
                blocks[form.blocks.index(block)] = about
        return form if blocks == form.blocks else Form(form.claim, blocks)

    def _denominator_at(self, found: Optimum) -> float:
        form, (multipliers, ratios, *_) = found.form, found.candidate
        if not self.goal.denominator:
            return 1.0
        return self.goal.denominator(
            form.psi(form.at(multipliers)[1])[1] if ratios is None else ratios
        )

    def _move(self, found: Optimum, framed: Form, goes_past: bool) -> float:
        """Take the form to the answer's level, or just past it. Gives how far past."""
        candidate = found.candidate
        self.value += found.increase / self.denominator
        past = self.gap(_OVERSHOOT) if goes_past else 0.0
        self.value += past
        claim = self.judge.at(self.value).claim
        self.form, start = framed.carried_over(candidate.multipliers, claim, self.by_newton)
        self._start = start if self.by_newton and not found.edge else None
        return past

    def solved_already(self, found: Optimum) -> Outcome | None:
        """With closed forms, the step that found the level has solved the claim there too."""
        form = self.form
        is_closed = form.is_complete and form.product.closed_form and not form.caps
        if self._start is None or found.solver != NEWTON or not is_closed:
            return None
        candidate = Candidate(self._start, found.candidate.ratios)
        return prove(form, candidate, self.judge.at(self.value))

    def form_at(self, level: float) -> Form:
        """The first form, moved to another level."""
        first = self._first[1]
        return first.carried_over(np.zeros(first.product.size), self.judge.at(level).claim, True)[0]

    def solve_at(self, level: float) -> Answer:
        """An ordinary solve at a level near the present one."""
        judge, form, start = self.judge.at(level), self.form, self._start
        if self.by_newton and form.is_complete and is_per_row(form):  # It was a backend's form.
            form, start = self.form_at(level), None
        elif form.claim is not judge.claim:
            known = np.zeros(form.product.size) if start is None else start
            form, start = form.carried_over(known, judge.claim, self.by_newton)
        name = self.solver or NEWTON
        name = CONIC[0] if name == NEWTON and refusal(form, NEWTON) else name
        retry_rounds = _RETRY_ROUNDS if form.is_complete else None
        outcome = solve_by(form, name, judge, start if name == NEWTON else None, retry_rounds)
        if not form.is_complete:
            self._with_cuts = level, outcome
        return outcome.answer(name)

    @property
    def has_new_cuts(self) -> bool:
        """Whether the form is a relaxation, which a solve since may have tightened."""
        return self._with_cuts is not None

    def take_new_cuts(self) -> bool:
        """Go on from the form of that solve, if there was one."""
        if self._with_cuts is None:
            return False
        (self.value, outcome), self._with_cuts = self._with_cuts, None
        self.form = Form(outcome.form.claim, outcome.form.blocks)
        is_plain = outcome.certificate.has_weights and not outcome.form.faces and self.by_newton
        self._start = outcome.candidate.multipliers if is_plain else None
        return True


def _with_weights_of(before: Optimum, found: Optimum) -> Optimum:
    """The last round's direction or multipliers, with the weights of the round before."""
    pairs = zip(before.form.blocks, found.form.blocks, strict=True)
    cones = {
        new: before.candidate.cones[old] for old, new in pairs if old in before.candidate.cones
    }
    edge = found.edge and found.edge._replace(ratios=found.candidate.ratios)
    weights = found.candidate._replace(ratios=before.candidate.ratios, cones=cones)
    return found._replace(candidate=weights, edge=edge)


def _enough(form: Form) -> float:
    if form.caps:
        return _ENOUGH_WITH_CAPS
    return _ENOUGH if form.product.closed_form else _ENOUGH_IN_CONES


def _without_margins(form: Form) -> Form:
    """A margin would hold the level back, and leave no weights at all in a set with no interior."""
    blocks = [b.without_margin() if isinstance(b, InCones) else b for b in form.blocks]
    return form if blocks == form.blocks else Form(form.claim, blocks)


def _for_a_backend(form: Form, in_cones: int | None = None) -> Form:
    """The form with its cuts, but none of Newton's own blocks. One may be put `in_cones`."""
    fresh = Form.of(form.claim, by_newton=False).blocks
    blocks = [new if new.is_complete else old for old, new in zip(form.blocks, fresh, strict=True)]
    if in_cones is not None:
        blocks[in_cones] = InCones(blocks[in_cones].condition)
    return Form(form.claim, blocks)
