"""Move nearly feasible weights the shortest way to feasible ones (notation: solvers/form.py).

Only feasible weights prove an upper bound on W, and a solver's miss by its tolerance. So we find
the change Δ of the ratios that solves

    minimize  P(Δ² / room)   subject to  the moments of r + Δ lie in C.

A ratio's *room* is its distance to the nearer end of its range, and at most max(1, |r|). Each
ratio then moves in proportion to its room, and stays in range. A *written* set is one that the user
wrote in CVXPY, and its *auxiliary* values are those of the user's own variables in it.

`proving.py` defines a witness and the judge, and `cones/frame.py` a lifted set, its point z and its
units.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from cvxgel.checker.certificate import Certificate
from cvxgel.checker.condition import Means
from cvxgel.checker.judge import Judge
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import AsWritten
from cvxgel.checker.written.evaluation import Evaluation
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import EPS, Array, all_finite, quotient
from cvxgel.data.numeric.columns import moments_of
from cvxgel.data.numeric.matrices import (
    Matrix,
    assembled,
    diagonal,
    fitted,
    least_norm,
    matmul,
    scale_columns,
    stack_rows,
    take_rows,
)
from cvxgel.solvers.blocks.base import Block
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.facets import Linearized, least_directions
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.cones.frame import frame_of
from cvxgel.solvers.cones.small_solves import cheapest
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.linalg.bordered import with_unit_rows
from cvxgel.solvers.linalg.local_model import maximize_model, precise_model
from cvxgel.solvers.linalg.matrix import MomentMatrix

# Each pass leaves only the rounding of its own move, so a few are enough.
_PASSES = 6
# Where a set has no interior each step only halves the distance to it, so many may be needed.
_STEPS = 200
# They end after so many in a row that leave this share of the least miss so far.
_MOST_STALLS, _STALLED = 8, 0.9
# The checker's sums differ from ours by rounding, so aim at this share of what it allows.
_SAFELY = 0.25
# Where the checker wants room to spare, aim for twice as much.
CAUTION = 2 / _SAFELY
# An eigenvalue this near 0, in the units of the frame, may be too near for the checker.
_NEARLY_SINGULAR = 1e-7
# A ratio that has used up all but this share of its room belongs on its bound.
_USED_UP = 1e-6
# The user's own variables cost nothing to move, so they move this much more readily.
_READILY = 1e3
# A written set is curved, so its repair is tried this often, aiming further inside each time.
_ATTEMPTS = 3
# Weights that missed by more than the limit are still kept if they moved at most this many limits.
_MOVE_IN_LIMITS = 10


def check_repaired(
    form: Form, judge: Judge, witness: Witness, limit: float
) -> tuple[Certificate, Witness]:
    """Check a witness. If its weights miss by no more than `limit`, repair them first."""
    written = {
        k: cast(AsWritten, condition)
        for k, condition in enumerate(judge.claim.conditions)
        if condition.is_written
    }
    if written and witness.ratios is not None and np.isfinite(witness.ratios).all():
        witness = _with_auxiliary(written, witness)
    certificate = judge(witness)
    best = certificate, witness
    for attempt in range(0 if certificate.upper < np.inf else _ATTEMPTS if written else 1):
        # A set with variables of the user's may miss only because their values are poor.
        misses = [
            finding.residual
            for k, finding in enumerate(certificate.findings)
            if k not in witness.auxiliary
        ]
        if (
            all(finding.feasible for finding in certificate.findings)
            or not max(misses, default=0) <= limit
        ):
            break
        assert witness.ratios is not None
        ratios = witness.ratios.clip(*form.divergence.ratio_range)
        failed = {k for k, finding in enumerate(certificate.findings) if not finding.feasible}
        ratios, normals = _onto_sets(form, ratios)
        witness = replace(witness, ratios=ratios)
        for k in written:
            if not (form.blocks[k].is_complete and form.blocks[k].closed_form):
                overshoot = attempt if k in failed else 0
                # If two sets undo each other's repairs, keep to the boundary of the first.
                kept = normals if attempt else []
                witness = _onto_written(form, k, witness, overshoot, judge.reach, kept)
        certificate = judge(witness)
        if all(finding.feasible for finding in certificate.findings):
            moved = form.masses @ np.abs(witness.ratios - best[1].ratios)  # type: ignore[operator]
            is_near = min(best[0].residual, moved / _MOVE_IN_LIMITS) <= limit
            return (certificate, witness) if is_near else best
    return best


def _with_auxiliary(written: dict[int, AsWritten], witness: Witness) -> Witness:
    """Find values for the user's own variables, where no backend has given any."""
    assert witness.ratios is not None
    found = dict(witness.auxiliary)
    for k, condition in written.items():
        if len(condition.lifted.free) and k not in found:
            point = cheapest(condition, moments_of(condition.columns, witness.ratios))
            if point is not None:
                found[k] = point
    return witness if len(found) == len(witness.auxiliary) else replace(witness, auxiliary=found)


def room_of(form: Form, ratios: Array) -> Array:
    """How far each ratio may move."""
    low, high = form.divergence.ratio_range
    room = np.minimum(np.minimum(ratios - low, high - ratios), np.maximum(1, np.abs(ratios)))
    for kinks in (block.kinks for block, _ in form.caps if block.kinks):  # Nor past a kink.
        room = np.where(kinks.low < kinks.high, np.minimum(room, abs(ratios - kinks.ratios)), room)
    return room


def _moved(form: Form, ratios: Array, room: Array, shares: Array) -> Array:
    """The ratios plus these shares of their room, with any that nears a bound put on it."""
    (low, high), ratios = form.divergence.ratio_range, ratios + room * shares
    ratios = np.where(high - ratios < _USED_UP * room, high, ratios)
    return np.where(ratios - low < _USED_UP * room, low, ratios)


def _onto_sets(form: Form, ratios: Array) -> tuple[Array, list[tuple[Block, Matrix]]]:
    """Meet every set that has closed forms, by Newton's own model about λ = 0.

    Also gives each set that pushed the ratios back, with its normals there as rows.
    """
    closed = [own for block in form.blocks if block.closed_form and (own := block.set_part())]
    part = form if closed == list(form.blocks) else Form(form.claim, closed)
    pushes = np.zeros(part.product.size)
    for _ in range(_PASSES if closed else 0):
        room = room_of(form, ratios)
        model = precise_model(part.matrix, ratios, room, form.divergence.is_signed)
        if part.product.residual(model.gradient, model.gradient_noise) <= _SAFELY:
            break
        step = maximize_model(part.product, model, np.zeros(part.product.size))
        if step.is_ray:
            break
        ratios = _moved(form, ratios, room, part.matrix.scores(step.move, precise=True))
        pushes += step.move * ~part.product.fixed
    return ratios, [
        (block, take_rows(diagonal(push), np.flatnonzero(push)) if block.is_box else push[None])
        for block, push in part.split(pushes)
        if push.any()
    ]


def _onto_written(
    form: Form,
    k: int,
    witness: Witness,
    overshoot: int,
    reach: float,
    normals: list[tuple[Block, Matrix]],
) -> Witness:
    """Meet a custom set by Gauss-Newton steps on the rows that it violates.

    The unknowns are y, the move of the ratios in coordinates where its cost is |y|², and the user's
    own variables in the set's point z. Each step is the shortest that meets the linearized rows.
    The equalities of other constraints are held, and so are their moments along any `normals`.
    With `overshoot`, it aims inside inequalities.
    """
    condition, ratios = form.blocks[k].condition, witness.ratios
    assert ratios is not None
    lifted, known = condition.lifted, condition.lifted.known
    # `part` has the set's own moments first, without bounds, and then the blocks that are held.
    normals = [(block, rows) for block, rows in normals if block.condition is not condition]
    held = [block for j, block in enumerate(form.blocks) if j != k and block.fixed.any()]
    held += [block for block, _ in normals if block not in held]
    free = Box(condition, condition.columns, np.full(known, -np.inf), np.full(known, np.inf))
    part = Form(form.claim, [free, *held])
    room, matrix = room_of(form, ratios), part.matrix
    response, shares_of = _response(form, matrix, ratios, room)
    sizes = matrix.moment_sizes(np.abs(ratios) + form.divergence.is_signed)
    values, noise = matrix.moments(ratios), _SAFELY * matrix.noise(sizes)
    fixed = np.flatnonzero(part.product.fixed)
    places = dict(zip(part.blocks, part.product.stretches, strict=True))
    along = [matmul(rows, response[places[block]]) for block, rows in normals]
    of_held = stack_rows([response[fixed], *along], response.shape[1])
    block = form.blocks[k]
    unit = block.unit if isinstance(block, InCones) else frame_of(condition).unit
    y, z = np.zeros(response.shape[1]), witness.auxiliary.get(k)
    active = lifted.is_equality & ~lifted.is_definition
    least, stalls = np.inf, 0
    for _ in range(_STEPS if matrix.width <= form.size else _PASSES):
        moments = values + response @ y
        means = Means(moments[:known], noise[:known], sizes[:known])
        if (state := condition.evaluate(means, z, reach, CAUTION)).is_feasible:
            break
        active |= ~state.is_met  # A row that was once violated stays in the system.
        slopes, misses = linearized_misses(lifted, state, unit, active, overshoot)
        miss = np.abs(misses).max(initial=0)
        least, stalls = (miss, 0) if miss < _STALLED * least else (least, stalls + 1)
        if stalls > _MOST_STALLS:
            break
        pieces = [
            (0, 0, matmul(slopes[:, :known], response[:known])),
            (0, len(y), scale_columns(slopes[:, lifted.free], _READILY * unit[lifted.free])),
            (len(misses), 0, of_held),
        ]
        system = assembled(pieces, (len(misses) + of_held.shape[0], len(y) + len(lifted.free)))
        misses = np.r_[
            misses,
            moments[fixed] - part.product.fixed_values,
            np.zeros(of_held.shape[0] - len(fixed)),
        ]
        if (move := _shortest_move(system, misses)) is None:
            break
        y, z = y + move[: len(y)], state.point.copy()
        z[lifted.free] += _READILY * unit[lifted.free] * move[len(y) :]
        z[np.abs(z) < EPS * unit] = 0  # A constraint z = 0 allows no rounding error at all.
    auxiliary = {**witness.auxiliary, **({} if z is None else {k: z})}
    return replace(witness, ratios=_moved(form, ratios, room, shares_of(y)), auxiliary=auxiliary)


def _response(
    form: Form, matrix: MomentMatrix, ratios: Array, room: Array
) -> tuple[Matrix, Callable[[Array], Array]]:
    """The matrix by which y moves the moments, and the map from y to each Δ / room."""
    if matrix.width > form.size:  # y has an entry for each ratio.
        roots = np.sqrt(form.masses * room)
        response = fitted(scale_columns(matrix.select(np.arange(matrix.width)).T, roots))
        return response, lambda y: quotient(y * (room > 0), roots)
    # The best Δ / room is the scores of some λ. With R'R = Ξ' diag(p · room) Ξ, take y = Rλ.
    factor = precise_model(matrix, ratios, room, form.divergence.is_signed).factor
    response = fitted(factor.T)
    lengths = np.maximum(np.sqrt((response * response).sum(axis=1)), np.finfo(float).tiny)
    return response, lambda y: matrix.scores(
        least_norm(scale_columns(response.T, 1 / lengths), y) / lengths, precise=True
    )


def _shortest_move(system: Matrix, misses: Array) -> Array | None:
    """Solve system @ move = -misses, with rows scaled to length 1. None if that is not finite."""
    system, target = with_unit_rows(system, -misses)
    return least_norm(system, target) if all_finite(target) else None


def linearized_misses(
    lifted: LiftedSet, state: Evaluation, unit: Array, active: Array, overshoot: int
) -> tuple[Matrix, Array]:
    """The Jacobian of the active rows and negative eigenvalues, and how far each must fall."""
    near = Linearized.at(lifted, state.point, unit)
    parts = [lifted.rows.take(np.flatnonzero(active))]
    # The checker's excess has its margins in it. Outside an atom's domain it is infinite.
    plain, judged = parts[0](near.z), state.excess[active]
    judged = np.where(np.isfinite(judged), judged, plain)
    is_equality = lifted.is_equality[active]
    margins = np.where(is_equality | state.is_met[active], 0.0, np.abs(judged - plain))
    misses = [np.where(is_equality, judged, np.maximum(judged + margins, 0) * (1 + overshoot))]
    written = (each for each in lifted.matrices if not each.is_definition)
    for each, margin in zip(written, state.margins, strict=True):
        needed = 2 * np.maximum(margin, 0)
        vectors = least_directions(each, near.z, unit, _NEARLY_SINGULAR * needed.any())
        if len(vectors) and (tangent := each.tangent(vectors)):
            parts.append(Affine(tangent.matrix, tangent.offset, tangent.offset.shape))
            short = parts[-1](near.z) + np.square(vectors) @ needed
            misses.append(np.maximum(short, 0) * (1 + overshoot))
    return lifted.pull_back(stack(parts).matrix, near.slopes), np.concatenate(misses)


def auxiliary_of(form: Form, candidate: Candidate) -> dict[int, Array]:
    """A candidate's values of the user's variables, by the number of their condition."""
    return {form.blocks.index(block): found.point for block, found in candidate.cones.items()}


def witness_of(form: Form, candidate: Candidate) -> Witness:
    """A candidate's weights and variables, as they are."""
    return Witness((None,) * len(form.blocks), candidate.ratios, auxiliary_of(form, candidate))


def mixed(witnesses: Sequence[Witness], shares: Array) -> Witness:
    """Weights and variables in these proportions. A mixture of feasible ones is feasible."""
    shares, first = shares / shares.sum(), witnesses[0]
    pairs = list(zip(shares, witnesses, strict=True))
    auxiliary = {
        k: np.asarray(sum(share * each.auxiliary.get(k, values) for share, each in pairs))
        for k, values in first.auxiliary.items()
    }
    ratios = np.asarray(sum(share * each.ratios for share, each in pairs))
    return Witness((None,) * len(first.multipliers), ratios, auxiliary)
