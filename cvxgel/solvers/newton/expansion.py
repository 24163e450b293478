"""Pψ near given scores x = Ξλ: its value, gradient and Hessian, from one pass over the rows."""

from typing import NamedTuple

import numpy as np

from cvxgel.data.arrays import Array, constant
from cvxgel.solvers.form import Form
from cvxgel.solvers.local_model import gram_model, precise_model
from cvxgel.solvers.quadratic import Quadratic


class Expansion(NamedTuple):
    """Pψ at the scores x. Its gradient is the moments of the ratios ψ'(x)."""

    scores: Array
    ratios: Array
    curvature: Array  # ψ'' by row.
    mean_psi: float  # If this is inf, only the scores are of use.
    moments: Array
    gram: Array | None  # P ψ''ξξ', unless there are more columns than rows.


def origin(form: Form) -> Expansion:
    """The point λ = 0, where every ratio and every curvature is 1."""
    zeros, ones = constant(0.0, form.size), constant(1.0, form.size)
    if form.pinned is not None or form.divergence is not form.instance.divergence:
        return expand(form, zeros, None, 0.0)
    return Expansion(zeros, ones, ones, 0.0, *form.matrix.base)


def expand(
    form: Form, scores: Array, move: Array | None, floor: float, precise: bool = False
) -> Expansion:
    """Add Ξ·move to the scores and expand Pψ there, with ψ'' no less than `floor`."""
    size, width = form.size, form.matrix.width
    moved = scores if move is None else np.empty(size)
    ratios, curvature = np.empty(size), np.empty(size)
    mean_psi, moments = 0.0, np.zeros(width)
    gram = np.zeros((width, width)) if width <= size else None
    for rows, run, masses in form.matrix.runs():
        if move is not None:
            np.add(scores[rows], run.scores(move, precise), out=moved[rows])
        if not mean_psi < np.inf:
            continue
        value, ratios[rows], curvature[rows] = form.psi(moved[rows], rows)
        mean_psi += masses @ value
        moments += run.moments(masses * ratios[rows])
        if gram is not None:
            gram += run.gram(masses * _floored(form, curvature[rows], floor, rows))
    return Expansion(
        moved, ratios, curvature, float(mean_psi if mean_psi < np.inf else np.inf), moments, gram
    )


def quadratic_model(form: Form, here: Expansion, floor: float) -> Quadratic:
    """The second-order model of Pψ: from the Gram matrix if that can be trusted, else by QR."""
    if (model := gram_model(form.matrix, here.moments, here.gram)) is not None:
        return model
    curvature = _floored(form, here.curvature, floor)
    return precise_model(form.matrix, here.ratios, curvature, form.divergence.is_signed, False)


def predicted_ratios(form: Form, here: Expansion, move: Array, precise: bool) -> Array:
    """The ratios that the model predicts after a move. Their moments are exactly the model's."""
    ratios = np.empty(form.size)
    for rows, run, _ in form.matrix.runs():
        own = here.ratios[rows] + here.curvature[rows] * run.scores(move, precise)
        own.clip(*form.divergence.on_rows(rows).ratio_range, out=ratios[rows])
    return ratios


def _floored(form: Form, curvature: Array, floor: float, rows: slice = slice(None)) -> Array:
    floors = floor if form.pinned is None else floor * np.isnan(form.pinned[rows])
    return np.maximum(curvature, floors)
