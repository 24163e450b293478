"""Damped Newton's method on the dual, D(λ) = h(λ) - Pψ(Ξλ).

Pψ is smooth, with the moments of the current weights as its gradient. h may have kinks, so each
step maximizes h exactly against a quadratic model of Pψ.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cvxgel.arrays import EPS, Array
from cvxgel.duality.bounds import ratio_sizes
from cvxgel.duality.certificate import Iteration
from cvxgel.duality.form import Candidate, Form
from cvxgel.duality.model import Step, careful_model, maximize_model
from cvxgel.duality.quadratic import Quadratic, cholesky
from cvxgel.duality.recession import looks_recessive
from cvxgel.solvers.proximal import proximal_step

_MAX_ITERATIONS = 500
_MAX_REJECTIONS = 30


class _Point(NamedTuple):
    """Pψ at the scores x, with its gradient, and the Gram matrix that is its Hessian."""

    scores: Array
    mean_psi: float
    moments: Array
    gram: Array | None


def newton(form: Form, start: Array | None, trace: list[Iteration]) -> Iterator[Candidate]:
    """Yield a candidate whenever the iteration seems to have converged, or to run away."""
    region, scale = form.region, 2 * form.size
    # Rows held at a bound have no curvature. A floor under it keeps the model's maximum finite.
    floor, zero = 1e-8, np.zeros(region.size)
    multipliers, dual_term, point = zero, 0.0, None
    if start is not None and region.closed_form:
        warm = _advance(form, None, start, floor)
        if region.dual_term(start) > warm.mean_psi:
            multipliers, dual_term, point = start, region.dual_term(start), warm
    point = point or _advance(form, None, None, floor)
    previous, rejections = np.inf, 0

    for iteration in range(_MAX_ITERATIONS):
        model, precise = _model(form, point, floor)
        value = dual_term - point.mean_psi
        if not (np.isfinite(model.factor).all() and np.isfinite(model.gradient).all()):
            break
        if region.closed_form:
            step = maximize_model(region, model, multipliers)
        else:
            step = proximal_step(form, model, multipliers, value)
        if step.is_ray:
            yield Candidate(ray=step.move)
            yield Candidate(ray=multipliers)
            if floor >= 1:
                break
            floor = _raised(floor)
            point = _advance(form, point.scores, None, floor)
            continue

        ascent = step.dual_term - dual_term - model.gradient @ step.move
        decrement = float(np.sum((model.factor @ step.move) ** 2))
        trace.append(Iteration(scale * value, scale * max(ascent - decrement / 2, 0.0)))
        slow, previous = decrement > previous / 8, decrement
        converged = decrement <= 1e-9 * min(value, 100 / scale) + 1e-28
        if converged or (slow and decrement <= 1e-8 * max(value, 1 / scale)):
            yield Candidate(step.end, _linearized_ratios(form, point, step, precise))
            if (rejections := rejections + 1) > _MAX_REJECTIONS:
                return

        trial = _advance(form, point.scores, step.move, floor / 100, precise)
        if slow and iteration > 1:
            # Away from a maximum the iterates run off along the direction that proves it.
            if looks_recessive(form, point.scores, dual_term):
                yield Candidate(ray=multipliers)
            if looks_recessive(form, trial.scores - point.scores, step.dual_term - dual_term):
                yield Candidate(ray=step.move)

        rise = step.dual_term - dual_term - (trial.mean_psi - point.mean_psi)
        noise = 16 * EPS * (abs(dual_term) + abs(point.mean_psi) + np.sqrt(abs(value)))
        noise += region.resolution * max(value, 1 / scale)
        if rise >= 0.1 * decrement - noise:
            multipliers, dual_term, point, floor = step.end, step.dual_term, trial, floor / 100
            continue
        change = trial.scores - point.scores
        share = _backtrack(form, point, change, step.dual_term - dual_term, decrement)
        if share == 0 and floor >= 1:
            break
        multipliers = (1 - share) * multipliers + share * step.end
        # h is concave, so its chord is a lower bound where h itself would need a solve.
        chord = (1 - share) * dual_term + share * step.dual_term
        dual_term = region.dual_term(multipliers) if region.closed_form else chord
        floor = min(1.0, floor / (16 * share)) if share else _raised(floor)
        point = _advance(form, point.scores + share * change, None, floor)
    yield Candidate(multipliers, form.psi(point.scores)[1])


def _advance(
    form: Form, scores: Array | None, move: Array | None, floor: float, precise: bool = False
) -> _Point:
    """One pass over the rows: add Ξ·move to the scores, and sum up Pψ and its derivatives."""
    design, width = form.design, form.design.width
    moved = np.zeros(form.size) if scores is None else scores.copy()
    mean_psi, moments = 0.0, np.zeros(width)
    gram = np.zeros((width, width)) if width <= form.size else None
    for rows, chunk in design.chunks():
        if move is not None:
            moved[rows] += design.chunk_scores(rows, chunk, move, precise)
        if not mean_psi < np.inf:
            continue  # Outside the domain. Only the scores are of use, for the line search.
        masses = np.ascontiguousarray(form.masses[rows])
        value, ratios, curvature = form.psi(moved[rows], rows)
        mean_psi += masses @ value
        moments += chunk @ (masses * ratios)
        if gram is not None:
            weighted = chunk * np.sqrt(masses * _floored(form, curvature, floor, rows))
            gram += weighted @ weighted.T
    return _Point(moved, mean_psi if mean_psi < np.inf else np.inf, moments, gram)


def _raised(floor: float) -> float:
    """The floor after a step that led nowhere."""
    return min(1.0, max(1e4 * floor, 1e-16))


def _floored(form: Form, curvature: Array, floor: float, rows: slice = slice(None)) -> Array:
    return np.maximum(
        curvature, floor if form.pinned is None else floor * np.isnan(form.pinned[rows])
    )


def _model(form: Form, point: _Point, floor: float) -> tuple[Quadratic, bool]:
    """The quadratic model of Pψ, and whether the columns call for precise arithmetic."""
    if point.gram is not None and (factor := cholesky(point.gram)) is not None:
        noise = form.design.noise(np.sqrt(point.gram.diagonal()), 0.0)
        return Quadratic(factor, point.moments, noise, noise / 16), False
    _, ratios, curvature = form.psi(point.scores)
    curvature = form.masses * _floored(form, curvature, floor)
    sizes = form.masses * ratio_sizes(form, ratios)
    return careful_model(form.design, form.masses * ratios, curvature, sizes), True


def _backtrack(form: Form, point: _Point, change: Array, chord: float, decrement: float) -> float:
    """Halve the step while that improves it. Stopping sooner would hug the edge of the domain."""
    best_rise, best_share = 0.0, 0.0
    for share in 0.5 ** np.arange(1, 200):
        rise = share * chord - (form.mean_psi(point.scores, change, share) - point.mean_psi)
        if rise > max(best_rise, 1e-4 * share * decrement):
            best_rise, best_share = rise, share
        elif best_share or share * decrement < EPS * abs(point.mean_psi):
            break
    return best_share


def _linearized_ratios(form: Form, point: _Point, step: Step, precise: bool) -> Array:
    """The ratios that the model predicts after the step, which meet the constraints exactly."""
    ratios = np.empty(form.size)
    for rows, chunk in form.design.chunks():
        _, own, curvature = form.psi(point.scores[rows], rows)
        ratios[rows] = own + curvature * form.design.chunk_scores(rows, chunk, step.move, precise)
    return ratios.clip(*form.divergence.ratio_range, out=ratios)
