"""The second-order expansion of Pψ(Ξλ), from one pass over the rows (notation: solvers/form.py).

At the scores x = Ξλ, the value is Pψ(x), the gradient is Pψ'(x)ξ, and the Hessian is the Gram
matrix Pψ''(x)ξξ'. For q columns the Hessian costs q times as much as the rest, so on large data an
old one is reused, with a BFGS update.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvxgel.data.numeric.arrays import Array, constant, quotient
from cvxgel.data.numeric.matrices import least_norm
from cvxgel.solvers.form import Form
from cvxgel.solvers.linalg.local_model import Step, gram_model, precise_model, sparse_model
from cvxgel.solvers.linalg.quadratic import Quadratic

# A row whose curvature falls below this has changed too much for an old Hessian to serve.
_FLAT = 1e-3
# BFGS skips a move whose curvature is below this share of the expected one: it may be rounding.
_SEEN = 0.1
# Where QR would be costly, these shares of Pξξ' are first tried as additions to the Hessian.
_DAMPING = (1e-7, 1e-5, 1e-3)
# A pass over this many rows takes about as long as a small step by a backend.
_ROWS_PER_BACKEND = 20_000


class Expansion(NamedTuple):
    """Pψ at the scores x. Its gradient is the moments of the ratios ψ'(x)."""

    scores: Array
    ratios: Array
    curvature: Array  # ψ'' by row.
    mean_psi: float  # If this is not finite, the rest is of no use.
    moments: Array
    gram: Array | None  # P ψ''ξξ', if the matrix `has_gram`.
    # If `curvature` and `gram` are those of an earlier point: the Hessian as corrected since.
    corrected: Array | None = None

    @property
    def is_reused(self) -> bool:
        """Whether its Hessian comes from an earlier point."""
        return self.corrected is not None


def origin(form: Form) -> Expansion:
    """The point λ = 0, where every ratio and every curvature is 1."""
    zeros, ones = constant(0.0, form.size), constant(1.0, form.size)
    if form.pinned is not None or not form.divergence.is_standard:
        return expand(form, zeros, 0.0)
    return Expansion(zeros, ones, ones, 0.0, *form.matrix.base)


def expand(form: Form, scores: Array, floor: float) -> Expansion:
    """Expand Pψ at these scores, with ψ'' no less than `floor`."""
    size, has_gram = form.size, form.matrix.has_gram
    whole = None
    for rows, run, masses in form.matrix.runs():
        value, ratios, curvature = form.psi(scores[rows], rows)
        gram = run.gram(masses * _floored(form, curvature, floor, rows)) if has_gram else None
        mean_psi, moments = float(masses.dot(value)), run.moments(masses * ratios)
        if len(masses) == size:  # One run has all the rows.
            return Expansion(scores, ratios, curvature, mean_psi, moments, gram)
        if whole is None:
            whole = Expansion(scores, np.empty(size), np.empty(size), mean_psi, moments, gram)
        else:
            gram = None if gram is None else gram + whole.gram
            whole = Expansion(*whole[:3], whole.mean_psi + mean_psi, whole.moments + moments, gram)
        whole.ratios[rows], whole.curvature[rows] = ratios, curvature
    assert whole is not None
    return whole


def expand_reusing(form: Form, here: Expansion, model: Quadratic, move: Array) -> Expansion | None:
    """Expand Pψ after a move, with the Hessian from before it. The cost grows as q, not q².

    None if some row's curvature nears 0 or infinity, so that the old one would mislead.
    """
    scores, ratios = np.empty(form.size), np.empty(form.size)
    mean_psi, moments = 0.0, np.zeros(form.matrix.width)
    for rows, run, masses in form.matrix.runs(in_place=True):
        np.add(here.scores[rows], run.scores(move), out=scores[rows])
        value, ratios[rows], curvature = form.psi(scores[rows], rows)
        mean_psi += masses @ value
        if not (curvature.min() > _FLAT and mean_psi < np.inf):
            return None
        moments += run.moments(masses * ratios[rows])
    corrected = _bfgs(model.factor.T @ model.factor, move, moments - here.moments)
    return Expansion(scores, ratios, here.curvature, mean_psi, moments, here.gram, corrected)


def _bfgs(hessian: Array, move: Array, change: Array) -> Array:
    """The BFGS update: the nearby Hessian that maps `move` to the gradient's `change`."""
    expected = hessian @ move
    if not move @ change > _SEEN * (move @ expected) > 0:
        return hessian
    seen = np.outer(change, change) / (move @ change)
    return hessian + seen - np.outer(expected, expected) / (move @ expected)


def quadratic_model(form: Form, here: Expansion, floor: float) -> Quadratic:
    """The second-order model of Pψ: from the Gram matrix if that can be trusted, else by QR."""
    if form.matrix.has_sparse_hessian:
        curvature = _floored(form, here.curvature, floor)
        return sparse_model(form.matrix, here.moments, curvature, form.matrix.column_sizes)
    for gram in (here.corrected, here.gram):
        if gram is not None and (model := gram_model(form.matrix, here.moments, gram)) is not None:
            return model
    if (
        form.matrix.is_costly_to_factor
        and here.gram is not None
        and (base := form.matrix.base[1]) is not None
    ):
        for damping in _DAMPING:
            if model := gram_model(form.matrix, here.moments, here.gram + damping * base):
                return model
    curvature = _floored(form, here.curvature, floor)
    if not form.product.closed_form:  # A backend's step has no use for sums in extra precision.
        noise = np.zeros(form.matrix.width)
        return Quadratic(form.matrix.orthogonal_factor(curvature), here.moments, noise, noise)
    return precise_model(form.matrix, here.ratios, curvature, form.divergence.is_signed, False)


def predicted_ratios(form: Form, here: Expansion, model: Quadratic, step: Step) -> Array:
    """The ratios that the model predicts after a step. Their moments are exactly the model's."""
    move = step.move
    if step.moments is not None and form.matrix.has_gram:
        move = _move_to(form, model, move, step.moments)
    if here.is_reused and here.gram is not None:
        # The move that has the same effect under the rows' old curvature.
        same = form.matrix.solve_gram(here.gram, model.factor @ move @ model.factor)
        move = move if same is None else same
    ratios = np.empty(form.size)
    for rows, run, _ in form.matrix.runs(in_place=not model.is_precise):
        change = here.curvature[rows] * run.scores(move, model.is_precise)
        np.add(here.ratios[rows], change, out=ratios[rows])
    low, high = form.divergence.ratio_range
    return np.minimum(np.maximum(ratios, low, out=ratios), high, out=ratios)


def is_worth_a_pass(form: Form, step: Step) -> bool:
    """Whether `gap_left` is quicker than another step, as it is if that takes a backend."""
    return step.moments is not None and form.size <= _ROWS_PER_BACKEND


def gap_left(form: Form, here: Expansion, step: Step) -> float:
    """About the duality gap after a step: P(e²/2ψ''), for the error e of the predicted ratios."""
    change = form.matrix.scores(step.move)
    value, ratios, curvature = form.psi(here.scores + change)
    error = ratios - here.ratios - here.curvature * change
    gap = form.masses @ quotient(error * error, 2 * np.maximum(curvature, here.curvature))
    return float(gap) if np.isfinite(value.sum()) else np.inf


def _move_to(form: Form, model: Quadratic, move: Array, moments: Array) -> Array:
    """The move, corrected to give exactly these moments.

    If columns are dependent, their moments agree only to a backend's tolerance. The equalities must
    not share that error, so after least squares they are corrected again on their own.
    """
    if model.is_cholesky:
        return lapack.dpotrs(model.factor, moments - model.gradient)[0]
    move, unit = move.copy(), form.matrix.column_sizes
    for which in (slice(None), form.product.fixed):
        columns = (model.factor / unit)[:, which]
        miss = moments - model.gradient - model.times(move)
        move[which] += least_norm(columns.T @ columns, (miss / unit)[which]) / unit[which]
    return move


def _floored(form: Form, curvature: Array, floor: float, rows: slice = slice(None)) -> Array:
    """ψ'' raised to at least `floor`, except in pinned rows, whose ratios must not move."""
    floors = floor if form.pinned is None else floor * np.isnan(form.pinned[rows])
    return np.maximum(curvature, floors)
