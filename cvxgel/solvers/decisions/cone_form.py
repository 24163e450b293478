"""A robust decision as one conic problem, with cones for each row.

By the minimax theorem its value is the largest, over weights w in the ball, of the least w'loss(x).
That least value is written by conic duality: multipliers of the set in which every variable
cancels, with w on the losses. So the problem's variables are the floor of a witness, and the
multipliers of the cancelling are the decision.
"""

from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.judge import Judge
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.arrays import dense
from cvxgel.solvers.cones.backends import BackendError, run
from cvxgel.solvers.cones.combinations import Tied, from_solution
from cvxgel.solvers.cones.cone_set import ConeSet, ConeSolution
from cvxgel.solvers.cones.frame import Frame, choose_frame
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.decisions.decision import Decision
from cvxgel.solvers.decisions.losses import Losses
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.primal.program import Primal
from cvxgel.solvers.primal.route import ATTEMPTS
from cvxgel.solvers.proving import REPAIRABLE
from cvxgel.solvers.repair import check_repaired, mixed, witness_of

_ROUNDS = 4
# A round's units are at least this share of the last one's, as the losses may be level.
_ZOOM = 1e-3
# The weights aim this share of the budget inside it.
_INSIDE = 2e-8
# A ratio within this share of an end of its range stays where it is.
_AT_END = 1e-4
# A multiplier below this share of the largest is that of an idle constraint.
_IDLE = 1e-7


def in_cone_form(decision: Decision, form: Form) -> None:
    """Offer witnesses. `form` is the ball's. Each round is framed about the last answer."""
    lifted, size = decision.lifted, decision.size
    frame = choose_frame(lifted, *decision.guess)
    for attempt in range(_ROUNDS):
        if not time_left() or (found := _solve(decision, form, frame, attempt)) is None:
            break
        solution, candidate = found
        _offer_floor(decision, form, frame, solution, candidate)
        if decision.offer_point(solution.point, frame.unit):
            break
        x, unit = solution.point[:size], frame.unit[:size]
        if (here := Losses(decision).at(x)) and (spread := decision.judge.spread(here.values)):
            slopes = np.sqrt(here.gram().diagonal())
            unit = np.where(slopes > 0, np.maximum(spread / slopes, _ZOOM * unit), unit)
        frame = choose_frame(lifted, x, unit, solution.point)


def _solve(
    decision: Decision, form: Form, frame: Frame, attempt: int
) -> tuple[ConeSolution, Candidate] | None:
    lifted, rows = decision.lifted, decision.sample.select(decision.rows)
    # The weights sum to 1, so a constant in the losses would only blunt the backend.
    offset = lifted.table.offset.copy()
    offset[rows] -= np.median(lifted.rows(frame.reference)[rows])
    cones = ConeSet(
        LiftedSet(
            lifted.layout, lifted.table._replace(offset=offset), lifted.is_absent, lifted.origin
        ),
        frame,
    )
    program, place = cones.program, sparse.csr_array(cones.lever(decision.rows))
    primal = Primal(form, lever=None, apart=True)
    # Backends solve a sum over the rows far better than a mean.
    sizes = 1 / place.sum(axis=0)
    scale = len(rows) / np.mean(decision.sample.select(sizes))
    multipliers, budget = cp.Variable(len(program.offset)), decision.judge.budget
    cost, constraints = program.support(cp.Constant(np.zeros(program.matrix.shape[1])), multipliers)
    ratios = primal.ratios if budget else decision.centre.ratios
    spread_out = sparse.eye_array(len(sizes), format="csr")[
        decision.sample.select(np.arange(len(sizes)))
    ].T
    wanted = spread_out @ cp.multiply(scale * form.masses * decision.sample.select(sizes), ratios)
    constraints.append(sparse.csr_array(place * sizes).T @ multipliers == wanted)
    in_ball = primal.within(budget * (1 - _INSIDE)) if budget else []
    problem = cp.Problem(cp.Minimize(cost), constraints + in_ball)
    settings = ATTEMPTS["CLARABEL"]
    for options in settings[attempt % 2 :]:
        with suppress(BackendError):
            if not run(problem, "CLARABEL", **options).startswith("optimal"):
                continue
            candidate = primal.read() if budget else Candidate(np.zeros(form.product.size), ratios)
            x = -constraints[0].dual_value
            return candidate and (cones.read(x, multipliers.value / scale), candidate)
    return None


def _offer_floor(
    decision: Decision, form: Form, frame: Frame, found: ConeSolution, candidate: Candidate
) -> None:
    """Make the weights feasible. Then move them as little as lets every variable cancel."""
    lifted, budget = decision.lifted, decision.judge.budget
    proof, witness = check_repaired(
        form, Judge(form.claim), witness_of(form, candidate), REPAIRABLE
    )
    if not proof.upper < np.inf:
        return
    if budget and (excess := proof.upper / budget - 1 + _INSIDE / 2) > 0:
        least = Judge(form.claim)(decision.centre).upper / budget
        witness = mixed([witness, decision.centre], np.array([1 - least, excess]))
    ratios, (low, high) = witness.ratios, form.divergence.ratio_range
    assert ratios is not None
    is_free = (
        np.minimum(ratios - low, high - ratios) > _AT_END * np.abs(ratios)
        if budget
        else ratios != ratios
    )
    # While the weights move, these means stay: what is fixed or priced, and with them the cost.
    pull = np.abs(candidate.multipliers) * form.matrix.spread
    is_priced = pull > _IDLE * pull.max(initial=0)
    held = []
    for block, stretch in zip(form.blocks, form.product.stretches, strict=True):
        which = np.arange(stretch.start, stretch.stop)[
            block.fixed | (is_priced[stretch] & block.is_box)
        ]
        held.append(dense(form.matrix.select(which)))
        if not block.is_box and is_priced[stretch].any():
            part = np.zeros(form.product.size)
            part[stretch] = candidate.multipliers[stretch]
            held.append(form.matrix.scores(part)[:, None])
    rows = decision.sample.select(decision.rows)
    if proof.upper > budget * (1 - _AT_END):
        losses = lifted.rows(found.point)[rows]
        held.append((losses - form.masses @ losses)[:, None])
    multipliers = found.rows.copy()
    # Of a row and its multiplier one is 0, so the smaller is an error.
    sizes = lifted.rows.spread(frame.unit)
    pulls = np.abs(multipliers) * sizes
    is_slack = -lifted.rows(found.point) / sizes > pulls / pulls[rows].sum() / _AT_END
    multipliers[is_slack & ~lifted.is_equality] = 0
    multipliers[decision.rows] = decision.weights(ratios)
    tied = Tied(np.setdiff1d(decision.rows, rows[is_free], True), rows, np.hstack(held))
    floor = from_solution(lifted, frame, found._replace(rows=multipliers), 0, tied)
    decision.offer_floor(floor, witness.auxiliary)
