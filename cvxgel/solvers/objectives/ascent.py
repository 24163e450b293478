"""From the level of an objective to a witness for its value.

Once the level is found, the claim at that level is an ordinary one. Newton's last step, or else a
warm solve, gives its weights and multipliers. More rounds are needed only where the form was a relaxation, the
objective is a ratio, or the answer lies far outside the frame of a set in cones.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from math import isfinite
from typing import Any

import numpy as np

from cvxgel.checker.condition import Multiplier
from cvxgel.checker.tolerances import EVALUATION, ZERO_SUM
from cvxgel.checker.values import AtLevel, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.data.arrays import ROUNDING
from cvxgel.data.columns import moments_of
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.compiled import Compiled, carried_over
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.cones.combinations import from_solution
from cvxgel.solvers.cones.frame import frame_of
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.faces import directions_near
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.newton.rising import UnboundedError
from cvxgel.solvers.objectives.levels import Rise, by_backend, by_newton
from cvxgel.solvers.objectives.rays import far_along_a_ray
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.proving import REPAIRABLE, prove
from cvxgel.solvers.repair import check_repaired, mixed, witness_of
from cvxgel.solvers.routes import (
    CONIC,
    NEWTON,
    is_per_row,
    refusal,
    slowness,
    solve_afresh,
    solve_by,
)

_MAX_ROUNDS, _PATIENCE = 30, 7
# The level aims this share of the budget inside it: with closed forms, and with a backend.
_INSIDE, _INSIDE_IN_CONES = 1e-11, 1e-8
# A set in cones is framed again if the answer is this many units away, or its unit this many times
# larger or smaller.
_OFF_FRAME = 30.0
# These shares of the allowed gap inside the edge of the feasible set are tried in turn. On the edge
# itself there may be no weights of finite divergence, or no multipliers.
_OFF_THE_EDGE = (0.0, 0.02, 0.6)
# A direction that bounds the edge to this share of the tolerance needs no rival.
_TIGHT = 1e-3


class Ascent:
    """`best` is the best witness so far, and `answer` the route's own account of its weights."""

    def __init__(self, judge: ValueJudge, solver: str | None, level: float | None = None) -> None:
        """`level` is a guess at the value, if there is one."""
        self.judge, self.goal, self.solver = judge, judge.goal, solver
        self.by_newton = solver in (None, NEWTON)
        self.level = self._first_level() if level is None else level
        self.best = ValueWitness()
        self.answer: Answer | None = None
        self.may_be_unbounded = False
        self._compiled, self._held_back, self._below = Compiled(), 0.0, 1.0

    @np.errstate(all="ignore")
    def propose(self) -> ValueWitness:
        """A witness for the value, or for there being none."""
        self._form, self._start = Form.of(self.judge.at(self.level).claim, self.by_newton), None
        if self.goal.denominator:
            self._below = abs(self.goal.denominator(np.ones(self._form.size))) or 1.0
        try:
            if self.goal.budget == np.inf or not (
                self._spend_the_budget() or self._is_out_of_reach()
            ):
                self._go_to_the_edge()
                self._is_out_of_reach()
        except UnboundedError:
            if not self._is_out_of_reach():
                self.may_be_unbounded = True
                self.best = (
                    far_along_a_ray(self.judge, self.level, self._unit, self.solver) or self.best
                )
        return self.best

    def _first_level(self) -> float:
        """The objective at the sample's own means."""
        condition: Any = self.judge.at(0.0).claim.conditions[self.goal.place]
        reference = frame_of(condition).reference
        value = -float(condition.lifted.rows(reference)[self.goal.row])
        if self.goal.denominator:
            value /= self.goal.denominator(np.ones(self.judge.at(0.0).claim.pool.size)) or 1.0
        return value if isfinite(value) else 0.0

    def _rise(self, budget: float) -> Rise | None:
        """Find the level in the present form, and move there. Its frame follows the answer."""
        for _ in range(_MAX_ROUNDS):
            form, reference = self._form, self.level
            lever = form.lever(self.goal.place, self.goal.row)
            is_direct = self.by_newton and budget < np.inf and not refusal(form, NEWTON)
            if lever is None or (
                not is_direct and (form.caps or form.divergence is not form.claim.divergence)
            ):
                form = self._form = in_cones_where_needed(form, self.goal.place, lever is None)
                lever, self._start = form.lever(self.goal.place, self.goal.row), None
                is_direct = is_direct and not refusal(form, NEWTON)
            if lever is None or not time_left() or (not is_direct and refusal(form, CONIC[0])):
                return None
            self._unit = lever.unit / self._below
            inside = _INSIDE if is_direct and form.product.closed_form else _INSIDE_IN_CONES
            aim = max(
                budget * (1 - min(inside, self.judge.tol / 100)) - self._held_back, ZERO_SUM / 8
            )
            try:
                found = (
                    by_newton(form, lever, aim, self._start)
                    if is_direct
                    else by_backend(form, lever, aim, self.solver)
                )
            except UnboundedError:
                raise
            except (BackendError, np.linalg.LinAlgError):
                found = None
            if found is None or not isfinite(found.amount):
                return None
            self._reference, is_framed = reference, self._move(found)
            if is_framed and (
                not self.goal.denominator
                or abs(self.level - reference) <= self.judge.tol * self._unit / 1e3
            ):
                break
        return found

    def _move(self, found: Rise) -> bool:
        """Take the form to its new level. Gives whether its frames still fit."""
        form, candidate = found.form, found.candidate
        if self.goal.denominator:  # Dinkelbach's step.
            ratios = candidate.ratios
            ratios = form.psi(form.at(candidate.multipliers)[1])[1] if ratios is None else ratios
            below = self.goal.denominator(ratios)
            self._below = below if 0 < below < np.inf else self._below
        self.level += found.amount / self._below
        blocks, is_framed = list(form.blocks), True
        for block, solution in candidate.cones.items():
            about = block.about(solution.point)
            changes = np.r_[
                (solution.point - block.frame.reference) / block.unit,
                block.unit / about.unit,
                about.unit / block.unit,
            ]
            if not np.abs(changes).max() <= _OFF_FRAME and np.isfinite(changes).all():
                blocks[form.blocks.index(block)], is_framed = about, False
        earlier = form if is_framed else Form(form.claim, blocks)
        self._form, start = carried_over(
            earlier, candidate.multipliers, self.judge.at(self.level).claim, self.by_newton
        )
        self._start = start if found.is_settled and self.by_newton else None
        return is_framed

    def _solve_at(self, level: float, persist: bool = True) -> Outcome:
        """An ordinary solve from what we have. If that fails, it may `persist` by other routes."""
        judge = self.judge.at(level)
        form, start = self._form, self._start
        if form.claim is not judge.claim:
            known = np.zeros(form.product.size) if start is None else start
            form, start = carried_over(form, known, judge.claim, self.by_newton)
        name = self.solver or (CONIC[0] if refusal(form, NEWTON) else NEWTON)
        outcome = None
        if not refusal(form, name):
            outcome = solve_by(form, name, judge, start if name == NEWTON else None)
        if outcome is None or (
            outcome.status == "inconclusive" and persist and self.goal.budget < np.inf
        ):
            name, outcome = solve_afresh(judge, self.solver)
        self._latest = outcome.answer(name)
        return outcome

    def _as_it_is(self, found: Rise) -> Outcome | None:
        """With closed forms, the step that found the level has solved the claim there too."""
        form, judge = self._form, self.judge.at(self.level)
        if (
            self._start is None
            or self.goal.denominator
            or form.caps
            or not (form.is_complete and form.product.closed_form)
        ):
            return None
        outcome = prove(form, Candidate(self._start, found.candidate.ratios), judge)
        self._latest = outcome.answer(NEWTON)
        return outcome if outcome.status == "optimal" else None

    def _offer(self, reached: AtLevel | None, ceiling: AtLevel | None = None) -> bool:
        """Keep whichever bounds are better than those so far. Gives whether they now meet."""
        judge, (old, old_ceiling) = self.judge, self.best
        if reached and self._is_within(reached) and (old is None or reached.level > old.level):
            old, self.answer = reached, self._latest._replace(witness=reached.witness)
        ceilings = [part for part in (ceiling, reached, old_ceiling) if part]
        self.best = ValueWitness(old, min(ceilings, key=judge.upper, default=None))
        return judge(self.best).status != "inconclusive"

    def _is_within(self, reached: AtLevel) -> bool:
        cost = self.judge.at(reached.level)(reached.witness).upper
        return cost < np.inf and cost <= self.goal.budget + ZERO_SUM

    def _spend_the_budget(self) -> bool:
        """Gives whether that settles the value."""
        levels = set()
        for _ in range(_MAX_ROUNDS):
            if (found := self._rise(self.goal.budget)) is None:
                return False
            if not found.is_settled:
                return self._try_edge(found)
            if self.level in levels:  # A double cannot hold the level that is wanted.
                self.level = float(np.nextafter(min(levels), -np.inf))
            outcome = (not levels and self._as_it_is(found)) or self._solve_at(self.level)
            levels.add(self.level)
            if self._offer(AtLevel(self.level, outcome.witness)) or self._bound_a_ratio():
                return True
            proof = outcome.certificate
            if self._form.is_complete and (not proof.has_weights or len(levels) > _PATIENCE):
                return False
            if proof.has_weights and self._form.is_complete:
                over = proof.upper - self.goal.budget
                # Rounding can swallow a small step of the level, so the steps grow.
                self._held_back = max(0.0, self._held_back * (6 if over > 0 else 1) + 1.5 * over)
            elif proof.has_weights:
                self._held_back = 2 * abs(proof.gap) if isfinite(proof.gap) else 0.0
            self._adopt(outcome)
        return False

    def _adopt(self, outcome: Outcome) -> None:
        """Go on from the form of a solve, which may have more cuts."""
        self._form = Form(outcome.form.claim, outcome.form.blocks)
        is_plain = outcome.certificate.has_weights and not outcome.form.faces and self.by_newton
        self._start = outcome.candidate.multipliers if is_plain else None

    def _bound_a_ratio(self) -> bool:
        """Multipliers bound a ratio only at their own level, so solve just above the one reached."""
        if not self.goal.denominator or not self.best.reached:
            return False
        for share in (0.2, 0.01):
            level = self.best.reached.level
            level += share * self.judge.tol * self._unit + EVALUATION * abs(level) / 2
            if self._offer(None, AtLevel(level, self._solve_at(level).witness)):
                return True
        return False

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

    def _go_to_the_edge(self) -> None:
        """The budget is slack or absent, so only the range of the ratios matters."""
        for _ in range(_MAX_ROUNDS):
            if (found := self._rise(np.inf)) is None or self._try_edge(found):
                return
            if self._form.is_complete:
                break
        # The edge may be beyond the budget after all, where Newton's method could not tell.
        if self.goal.budget < np.inf and self.by_newton and not slowness(self._form, CONIC[0]):
            self.by_newton, self.solver = False, CONIC[0]
            self._form = Form.of(self.judge.at(self.level).claim, by_newton=False)
            self._spend_the_budget()

    def _try_edge(self, found: Rise) -> bool:
        """Bound the level by a direction, and look for weights just inside that."""
        assert found.edge is not None
        form, edge = found.form, self.level
        for direction in chain(directions_near(form, found.edge), self._alone(form, found.edge)):
            self._offer(
                None, ceiling := AtLevel(self._reference, Witness(direction, direction=direction))
            )
            if self.judge.upper(ceiling) <= edge + _TIGHT * self.judge.tol * min(
                self._unit, abs(edge)
            ):
                break
        ceiling = self.best.ceiling
        is_bounded = ceiling is not None and self.judge.upper(ceiling) <= edge + self._unit
        if not is_bounded and found.candidate.ratios is None:
            return False
        rough = (
            witness_of(form, found.candidate)
            if found.candidate.ratios is not None
            else self._rough(found)
        )
        if not is_bounded:
            level = edge + 0.2 * self.judge.tol * self._unit + EVALUATION * abs(edge) / 2
            self._offer(None, AtLevel(level, self._solve_at(level, persist=False).witness))
        if (ceiling := self.best.ceiling) is None or (upper := self.judge.upper(ceiling)) == np.inf:
            return False
        guess = self.judge(ValueWitness(AtLevel(edge, rough), ceiling))
        if upper - edge > guess.allowed and found.candidate.ratios is None:
            return False
        top = min(edge, upper) if upper - edge > guess.allowed else upper
        pull = np.abs(found.edge.multipliers) @ form.matrix.spread
        # If no score favours any weights, the objective's own set has stopped it.
        is_flat = not np.abs(form.matrix.scores(found.edge.multipliers)).max() > ROUNDING * pull
        is_flat = (
            is_flat or any(part is None for part in ceiling.witness.multipliers)
        ) and not is_per_row(form)
        if self.goal.budget == np.inf and not is_flat:
            # On the edge of the hull the program's own weights are about the only ones.
            self._latest = Answer(rough, found.solver)
            if self._offer(
                self._mixture(rough, edge, min(edge, top - _OFF_THE_EDGE[1] * guess.allowed))
            ):
                return True
        for share in _OFF_THE_EDGE[not (is_flat and form.product.closed_form) :]:
            level = min(edge, top - share * guess.allowed) if share else min(edge, upper)
            outcome = self._solve_at(level, persist=False)
            if self._offer(AtLevel(level, outcome.witness)):
                return True
            if not self._form.is_complete and not self._is_within(AtLevel(level, outcome.witness)):
                self.level = level
                self._adopt(outcome)
                return False
            if found.candidate.ratios is not None and self._offer(
                self._mixture(rough, edge, level)
            ):
                return True
        return False

    def _alone(self, form: Form, edge: Candidate) -> Iterator[tuple[Multiplier, ...]]:
        """The direction in which the data play no part: the objective's own set may stop it."""
        direction: list[Multiplier] = [None] * len(form.blocks)
        block = form.blocks[place := self.goal.place]
        if isinstance(block, InCones) and block in edge.cones:
            direction[place] = from_solution(
                block.condition.lifted, block.frame, edge.cones[block], 0
            )
        else:
            direction[place] = form.express(edge, form.claim)[place]
        yield tuple(direction)

    def _rough(self, found: Rise) -> Witness:
        """Weights near the answer, at which the checker can take its scale."""
        ratios = found.form.psi(found.form.at(found.candidate.multipliers)[1])[1]
        ratios = (
            ratios
            if np.isfinite(ratios).all() and not found.candidate.cones
            else np.ones(len(ratios))
        )
        return witness_of(found.form, found.candidate._replace(ratios=ratios))

    def _mixture(self, rough: Witness, edge: float, level: float) -> AtLevel:
        """The program's own weights, with just enough of inner ones that all are allowed."""
        judge, place = self.judge.at(level), self.goal.place
        form = Form.of(judge.claim, by_newton=False)
        is_allowed = (
            self.goal.budget == np.inf and np.isfinite(form.divergence.cost(rough.ratios)).all()
        )
        inner = None if is_allowed else self._least and self._least[1].witness
        if inner and inner.ratios is not None and len(inner.multipliers) > place:
            condition = judge.claim.conditions[place]
            moments = moments_of(condition.support(None).columns, inner.ratios)
            short = condition.row_values(moments, inner.auxiliary.get(place))[self.goal.row]
            share = min(0.5, 0.5 * (edge - level) * self._below / short) if short > 0 else 0.5
            rough = mixed([rough, inner], np.array([1 - share, share]))
        return AtLevel(level, check_repaired(form, judge, rough, REPAIRABLE)[1])


def in_cones_where_needed(form: Form, place: int, is_stuck: bool) -> Form:
    """The form for a backend. It keeps its cuts. If `is_stuck`, the objective goes into cones."""
    fresh = Form.of(form.claim, by_newton=False).blocks
    blocks = [
        old if not new.is_complete else new for old, new in zip(form.blocks, fresh, strict=True)
    ]
    if is_stuck and blocks[place].condition.is_written:
        blocks[place] = InCones(blocks[place].condition)
    return Form(form.claim, blocks)
