"""A robust decision as one conic problem, with cones for each row.

By the minimax theorem, min over x of max over w of w'loss(x) is also

    max over w in the ball of  min over feasible x of  w'loss(x).

Write the constraints on x, and the epigraph of each loss, as offset - Az in a cone K. By conic
duality the inner minimum is the largest -offset'ν over ν in the dual cone with A'ν = 0, where the
entries of ν on the losses are w. We say that every variable *cancels*. So one conic problem in
(w, ν) gives a *floor*, which proves a lower bound, and the multiplier of A'ν = 0 is the decision.
`saddle.py` turns its answer into witnesses.

A *frame* shifts and scales z to size 1. `decision.py` defines the other words.
"""

from contextlib import suppress

import numpy as np

from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, from_entries, scale_columns
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.cones.backends import BackendError, Options
from cvxgel.solvers.cones.cone_set import ConeSet
from cvxgel.solvers.cones.direct import solve_once
from cvxgel.solvers.cones.frame import Frame, choose_frame
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.decisions.decision import Decision
from cvxgel.solvers.decisions.losses import Losses
from cvxgel.solvers.decisions.saddle import INSIDE, Saddle
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.primal.linked import Linked

# The first frame is a guess, so the problem is solved again about its answer, this often in all.
_ROUNDS = 4
# Clarabel's settings, to try in turn. The gap is small as the first frame may be a poor one.
_ATTEMPTS: list[Options] = [
    {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-9, "max_step_fraction": 0.9},
    {"equilibrate_enable": True, "max_step_fraction": 0.95},
]
# A round's units are at least this share of the last one's, as the losses may all be equal.
_LEAST_SHRINK = 1e-3


def in_cone_form(decision: Decision, form: Form) -> None:
    """Offer witnesses. `form` is the ball's. Each round is framed about the last answer."""
    lifted, size = decision.lifted, decision.size
    frame = choose_frame(lifted, *decision.guess)
    for attempt in range(_ROUNDS):
        found = _solve(decision, form, frame, attempt) if time_left() else None
        if found is None or found.offer():
            break
        # The next unit of each variable moves the losses by about their standard deviation.
        x, unit = found.solution.point[:size], frame.unit[:size]
        if (here := Losses(decision).at(x)) and (
            deviation := decision.judge.standard_deviation(here.values)
        ):
            slopes = np.sqrt(here.gram().diagonal())
            unit = np.where(slopes > 0, np.maximum(deviation / slopes, _LEAST_SHRINK * unit), unit)
        frame = choose_frame(lifted, x, unit, found.solution.point)


def _solve(decision: Decision, form: Form, frame: Frame, attempt: int) -> Saddle | None:
    """State the conic problem, and solve it."""
    sample, budget = decision.sample, decision.judge.budget
    median = float(np.median(decision.lifted.rows(frame.reference)[sample.select(decision.rows)]))
    cones = ConeSet(_centred(decision, median), frame)
    matrix, offset, _ = cones.program
    weights = Linked(form, budget * (1 - INSIDE) or np.inf)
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
    # Refining its steps takes a third of Clarabel's time, and mostly gains less than a step or two
    # more. But without it the residual grows again on a cone that holds all the weights.
    is_wide = any(run.kind == "soc" and run.width > count for run in program.cones)
    for k in range(attempt % 2, len(_ATTEMPTS)):
        options = _ATTEMPTS[k] | {"iterative_refinement_enable": is_wide or k > 0}
        with suppress(BackendError):
            x, prices = solve_once(program, cost, options)
            solution = cones.read(-prices[cancelling], x[first:] / scale)
            centre = Candidate(np.zeros(form.product.size), decision.centre.ratios)
            candidate = weights.read(x, prices) if budget else centre
            price = scale / (weights.budget_price(prices) or 1.0)
            return Saddle(decision, form, frame, solution, candidate, price, median)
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
