"""Pψ near given scores x = Ξλ: its value, gradient and Hessian, from one pass over the rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from cvxgel.arrays import ROUNDING, Array, constant
from cvxgel.duality.bounds import ratio_sizes
from cvxgel.duality.design import gram_of
from cvxgel.duality.form import Form
from cvxgel.duality.model import careful_model
from cvxgel.duality.quadratic import Quadratic, cholesky


class Hessian(NamedTuple):
    """P ψ''ξξ' = R'R. The factor R is None where a Gram matrix is too ill conditioned."""

    curvature: Array  # ψ'' by row.
    factor: Array | None = None
    lengths: Array = np.zeros(0)  # Of the columns of R.
    # If R was carried over from an earlier point: the factor that belongs to `curvature`.
    measured: Array | None = None


class Point(NamedTuple):
    """Pψ at the scores x. Its gradient is the moments of the ratios ψ'(x)."""

    scores: Array
    ratios: Array
    mean_psi: float
    moments: Array
    hessian: Hessian
    least_curvature: float = np.inf  # Of the rows here, if the Hessian is borrowed.

    @property
    def is_borrowed(self) -> bool:
        """Whether the Hessian was carried over from an earlier point."""
        return self.hessian.measured is not None


def origin(form: Form) -> Point:
    """The point λ = 0, where every ratio and every curvature is 1."""
    design, zeros, ones = form.design, constant(0.0, form.size), constant(1.0, form.size)
    if form.pinned is not None or design.width > form.size:
        return advance(form, zeros, None, 0.0)
    moments, gram = design.base_moments
    return Point(zeros, ones, 0.0, moments, Hessian(ones, design.base_cholesky, _lengths(gram)))


def advance(
    form: Form,
    scores: Array,
    move: Array | None,
    floor: float,
    precise: bool = False,
    lender: Point | None = None,
) -> Point:
    """Add Ξ·move to the scores and expand Pψ there, with ψ'' no less than `floor`.

    If the Hessian is borrowed from the `lender`, the pass takes time in proportion to q, not q².
    """
    design, size, borrowed = form.design, form.size, lender and lender.hessian
    moved, ratios = (scores if move is None else np.empty(size)), np.empty(size)
    curvature = borrowed.curvature if borrowed else np.empty(size)
    mean_psi, least, moments = 0.0, np.inf, np.zeros(design.width)
    gram = None if borrowed or design.width > size else np.zeros((design.width,) * 2)
    in_place = borrowed and design.is_near_origin
    for rows, chunk in design.uncentred_chunks() if in_place else design.chunks():
        if move is not None:
            np.add(scores[rows], design.chunk_scores(rows, chunk, move, precise), out=moved[rows])
        if not mean_psi < np.inf:
            continue  # Outside the domain. Only the scores are of use, for the line search.
        masses = form.sample.masses_of(rows)
        value, ratios[rows], own = form.psi(moved[rows], rows)
        mean_psi += masses @ value
        moments += chunk @ (masses * ratios[rows])
        if borrowed:
            least = min(least, own.min())
            continue
        curvature[rows] = own
        if gram is not None:
            gram += gram_of(chunk, masses * _floored(form, own, floor, rows))
    hessian = Hessian(curvature)
    if not mean_psi < np.inf:
        mean_psi = np.inf
    elif lender and move is not None:
        hessian = _secant_update(lender.hessian, move, moments - lender.moments)
    elif gram is not None:
        hessian = Hessian(curvature, cholesky(gram), _lengths(gram))
    return Point(moved, ratios, float(mean_psi), moments, hessian, least)


def quadratic_model(form: Form, point: Point, floor: float) -> Quadratic:
    """The second-order model of Pψ at a point."""
    curvature, factor, lengths, _ = point.hessian
    if factor is not None:
        return Quadratic(factor, point.moments, ROUNDING * lengths, ROUNDING / 16 * lengths, True)
    curvature = form.masses * _floored(form, curvature, floor)
    sizes = form.masses * ratio_sizes(form, point.ratios)
    return careful_model(form.design, form.masses * point.ratios, curvature, sizes)


def predicted_ratios(form: Form, point: Point, move: Array) -> Array:
    """The ratios that the model predicts after a move. Their moments are exactly the model's."""
    design, hessian, ratios = form.design, point.hessian, np.empty(form.size)
    if hessian.measured is not None and hessian.factor is not None:
        move = cho_solve((hessian.measured, False), (hessian.factor @ move) @ hessian.factor)
    in_place = point.is_borrowed and design.is_near_origin
    for rows, chunk in design.uncentred_chunks() if in_place else design.chunks():
        change = design.chunk_scores(rows, chunk, move, precise=hessian.factor is None)
        own = point.ratios[rows] + hessian.curvature[rows] * change
        own.clip(*form.divergence.ratio_range, out=ratios[rows])
    return ratios


def _secant_update(hessian: Hessian, move: Array, change: Array) -> Hessian:
    """The BFGS update, which makes the Hessian agree with the `change` of the gradient."""
    factor = hessian.factor
    assert factor is not None
    expected = (factor @ move) @ factor
    gram = factor.T @ factor - np.outer(expected, expected / (expected @ move))
    updated = cholesky(gram + np.outer(change, change / (change @ move)))
    measured = factor if hessian.measured is None else hessian.measured
    return hessian._replace(factor=factor if updated is None else updated, measured=measured)


def _lengths(gram: Array) -> Array:
    return np.sqrt(gram.diagonal())


def _floored(form: Form, curvature: Array, floor: float, rows: slice = slice(None)) -> Array:
    return np.maximum(
        curvature, floor if form.pinned is None else floor * np.isnan(form.pinned[rows])
    )
