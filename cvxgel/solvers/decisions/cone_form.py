"""A robust decision as one conic problem, with cones for each row.

By the minimax theorem, min over x of max over w of w'loss(x) is also

    max over w in the ball of  min over feasible x of  w'loss(x).

Write the constraints on x, and the epigraph of each loss, as offset - Az in a cone K. By conic
duality the inner minimum is the largest -offset'ν over ν in the dual cone with A'ν = 0, where the
entries of ν on the losses are w. We say that every variable *cancels*. So one conic problem in
(w, ν) gives a *floor*, which proves a lower bound, and the multiplier of A'ν = 0 is the decision.

A *frame* shifts and scales z to size 1. `decision.py` defines the other words.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxgel.checker.directions import scores_and_slack
from cvxgel.checker.judge import Judge
from cvxgel.checker.values import AtLevel
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import Matrix, from_entries, scale_columns
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.cones.backends import BackendError, Options
from cvxgel.solvers.cones.combinations import Tied, from_solution
from cvxgel.solvers.cones.cone_set import ConeSet, ConeSolution
from cvxgel.solvers.cones.direct import solve_once
from cvxgel.solvers.cones.frame import Frame, choose_frame
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.decisions.decision import Decision, Worst
from cvxgel.solvers.decisions.losses import Losses
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.primal.linked import Linked
from cvxgel.solvers.witnesses.proving import REPAIRABLE
from cvxgel.solvers.witnesses.repair import check_repaired, mixed, witness_of

# The first frame is a guess, so the problem is solved again about its answer, this often in all.
_ROUNDS = 4
# Clarabel's settings, to try in turn. Refining its steps takes a third of its time, and gains
# less than the step or two more that a smaller gap takes.
_ATTEMPTS: list[Options] = [
    {"iterative_refinement_enable": False, "tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12},
    {"equilibrate_enable": True, "max_step_fraction": 0.95},
]
# A round's units are at least this share of the last one's, as the losses may all be equal.
_LEAST_SHRINK = 1e-3
_WIDE = {"iterative_refinement_enable": True}
# The weights aim this share of the budget inside it.
_INSIDE = 2e-8
# A ratio within this share of an end of its range stays where it is.
_AT_END = 1e-4
# A multiplier below this share of the largest is that of an idle constraint.
_IDLE = 1e-7


class _Saddle(NamedTuple):
    """A backend's decision and weights, each with the multipliers of its own constraints.

    A row's score has one more term than the ball gives it: `price` times its loss less `centre`.
    """

    decision: ConeSolution
    weights: Candidate
    price: float
    centre: float


def in_cone_form(decision: Decision, form: Form) -> None:
    """Offer witnesses. `form` is the ball's. Each round is framed about the last answer."""
    lifted, size = decision.lifted, decision.size
    frame = choose_frame(lifted, *decision.guess)
    for attempt in range(_ROUNDS):
        if not time_left() or (found := _solve(decision, form, frame, attempt)) is None:
            break
        solution = found.decision
        statistic, weights = _in_ball(decision, form, found.weights)
        binds = statistic > decision.judge.budget * (1 - _AT_END)
        if statistic < np.inf:
            _offer_floor(decision, form, frame, found, weights, binds)
        if decision.best.floor and decision.judge.budget:
            known = partial(_worst_case, decision, form, found, binds)
            if decision.offer_point(solution.point, frame.unit, known):
                break
        if decision.offer_point(solution.point, frame.unit):
            break
        # The next unit of each variable moves the losses by about their standard deviation.
        x, unit = solution.point[:size], frame.unit[:size]
        if (here := Losses(decision).at(x)) and (
            deviation := decision.judge.standard_deviation(here.values)
        ):
            slopes = np.sqrt(here.gram().diagonal())
            unit = np.where(slopes > 0, np.maximum(deviation / slopes, _LEAST_SHRINK * unit), unit)
        frame = choose_frame(lifted, x, unit, solution.point)


def _solve(decision: Decision, form: Form, frame: Frame, attempt: int) -> _Saddle | None:
    """State the conic problem, and solve it."""
    sample, budget = decision.sample, decision.judge.budget
    median = float(np.median(decision.lifted.rows(frame.reference)[sample.select(decision.rows)]))
    cones = ConeSet(_centred(decision, median), frame)
    matrix, offset, _ = cones.program
    weights = Linked(form, budget * (1 - _INSIDE) or np.inf)
    first, width = weights.width, matrix.shape[1]  # The multipliers ν come after the weights.
    weights.width += len(offset)
    cancelling = weights.add(_equations(matrix.T, np.zeros(width)), first)
    weights.add(cones.program.dual_cones(), first)

    # Each loss has the multiplier w, times the size that its row was divided by.
    shift = cones.level_shift(decision.rows)
    sizes = 1 / shift.sum(axis=0)
    scale = sample.size / sample.select(sizes).mean()  # Backends solve a sum better than a mean.
    rows, count = sample.select(np.arange(sample.rows)), sample.size
    priced = scale * form.masses * sample.select(sizes)
    of_ratios = from_entries(rows, np.arange(count), priced, (sample.rows, count))
    # With no budget the ratios are those of the centre, and the rest of the weights' rows are idle.
    held = np.zeros(sample.rows) if budget else of_ratios @ decision.centre.ratios
    are_weights = weights.add(_equations(scale_columns(shift, sizes).T, held), first)
    if budget:
        weights.pieces.append((are_weights.start, weights.ratios.start, -of_ratios))

    program, cost = weights.program(), np.r_[np.zeros(first), offset]
    is_wide = any(run.kind == "soc" and run.width > 4 for run in program.cones)
    for options in _ATTEMPTS[attempt % 2 :]:
        options = options | (_WIDE if is_wide else {})
        with suppress(BackendError):
            x, prices = solve_once(program, cost, options)
            centre = Candidate(np.zeros(form.product.size), decision.centre.ratios)
            found = cones.read(-prices[cancelling], x[first:] / scale)
            price = scale / (weights.budget_price(prices) or 1.0)
            return _Saddle(found, weights.read(x, prices) if budget else centre, price, median)
    return None


def _equations(matrix: Matrix, values: Array) -> ConeProgram:
    return ConeProgram(matrix, values, (Cones("zero", len(values)),))


def _centred(decision: Decision, median: float) -> LiftedSet:
    """The set with the median taken off the losses.

    The weights sum to 1, so a constant changes no decision, but it costs the backend digits.
    """
    lifted, rows = decision.lifted, decision.sample.select(decision.rows)
    table = lifted.table._replace(offset=lifted.table.offset.copy())
    table.offset[rows] -= median
    return LiftedSet(lifted.layout, table, lifted.is_absent, lifted.origin)


def _in_ball(decision: Decision, form: Form, candidate: Candidate) -> tuple[float, Witness]:
    """The W of a backend's weights, which is inf if they cannot be repaired; and those weights."""
    budget, judge = decision.judge.budget, Judge(form.claim)
    proof, witness = check_repaired(form, judge, witness_of(form, candidate), REPAIRABLE)
    if budget and 0 < (excess := proof.upper / budget - 1 + _INSIDE / 2) < np.inf:
        # They are over the budget, so mix them with the centre of the ball.
        room = 1 - judge(decision.centre).upper / budget
        witness = mixed([witness, decision.centre], np.array([room, excess]))
    return proof.upper, witness


def _worst_case(decision: Decision, form: Form, found: _Saddle, binds: bool, losses: Array) -> Worst:
    """At a saddle point the floor's weights are the worst for the decision, as the prices show."""
    _, _, floor, auxiliary, _ = decision.best
    assert floor is not None
    weights = decision.sample.select(floor.rows[decision.rows])
    level = float(np.average(decision.sample.select(losses), weights=weights))
    claim = decision.judge.of_worst_case(losses).at(level).claim
    mass, *others = form.express(found.weights._replace(is_ray=not binds), form.claim)
    mass = mass + found.price * (claim.conditions[-1].columns[0].centre - found.centre)
    others.append(np.array([found.price]))
    witness = Witness((mass, *others), weights / form.masses, auxiliary)
    if binds:
        return Worst(witness, AtLevel(level, witness))
    # With a slack budget they are a direction, in which no score may favour an infinite ratio.
    scores = scores_and_slack(claim.pool, claim.supports(witness.multipliers))[0]
    excess = scores.max(where=np.isinf(form.divergence.ratio_range[1]), initial=0)
    direction = mass - excess, *others
    ceiling = AtLevel(level, Witness(direction, direction=direction))
    return Worst(replace(witness, multipliers=(None,) * len(direction)), ceiling)


def _offer_floor(
    decision: Decision, form: Form, frame: Frame, saddle: _Saddle, witness: Witness, binds: bool
) -> None:
    """Move the weights as little as lets every variable cancel."""
    lifted, budget, (found, candidate, *_) = decision.lifted, decision.judge.budget, saddle
    # Newton's form reads bounds on single weights into the range of the ratios.
    ratios, (low, high) = witness.ratios, Form.of(form.claim, by_newton=True).divergence.ratio_range
    assert ratios is not None
    is_free = (np.minimum(ratios - low, high - ratios) > _AT_END * np.abs(ratios)) & (budget > 0)

    rows, held = decision.sample.select(decision.rows), _held_means(form, candidate.multipliers)
    values = lifted.rows(found.point)
    if binds:
        # At the optimum, holding the mean loss also holds the divergence, to first order.
        held = np.c_[held, values[rows] - form.masses @ values[rows]]

    # By complementary slackness a row's slack or its multiplier is 0. So where the slack is much
    # the larger, the multiplier is only the backend's error.
    sizes = lifted.rows.propagate(frame.unit)
    contributions = np.abs(found.rows) * sizes
    is_slack = -values / sizes > contributions / contributions[rows].sum() / _AT_END
    multipliers = np.where(is_slack & ~lifted.is_equality, 0.0, found.rows)
    multipliers[decision.rows] = decision.weights(ratios)
    tied = Tied(np.setdiff1d(decision.rows, rows[is_free], assume_unique=True), rows, held)
    floor = from_solution(lifted, frame, found._replace(rows=multipliers), 0, tied)
    decision.offer_floor(floor, witness.auxiliary)


def _held_means(form: Form, multipliers: Array) -> Array:
    """Columns whose means must stay while the weights move: equalities, and active constraints."""
    effects = np.abs(multipliers) * form.matrix.column_sizes
    is_active, held = effects > _IDLE * effects.max(initial=0), []
    for block, stretch in zip(form.blocks, form.product.stretches, strict=True):
        is_held = block.fixed | (is_active[stretch] & block.is_box)
        held.append(dense(form.matrix.select(stretch.start + np.flatnonzero(is_held))))
        if not block.is_box and is_active[stretch].any():  # A curved set needs only its normal.
            normal = np.zeros(len(multipliers))
            normal[stretch] = (multipliers * is_active)[stretch]
            held.append(form.matrix.scores(normal)[:, None])
    return np.hstack(held)
