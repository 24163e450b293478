"""The dual with Pψ replaced by a quadratic, and its exact maximum.

Newton's method takes its steps from this model. The certificate uses the same model, about
λ = 0, to move nearly feasible weights the shortest way to feasible ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from cvxgel.arrays import EPS, Array
from cvxgel.duality.design import Design
from cvxgel.duality.quadratic import Quadratic, minimize_between, minimize_freely
from cvxgel.regions import Product


class Step(NamedTuple):
    """A move of the multipliers, where it ends, and h there; or, if `is_ray`, a direction."""

    move: Array
    end: Array
    dual_term: float
    is_ray: bool = False


def careful_model(design: Design, weights: Array, curvature: Array, sizes: Array) -> Quadratic:
    """The model for ill-conditioned columns: QR for the curvature, precise sums for the slope.

    `sizes` are the sizes of the weights, from which the rounding of the moments follows.
    """
    factor = design.factor(curvature)
    lengths = np.hypot.reduce(factor, axis=0, initial=0)
    return Quadratic(
        factor,
        design.moments(weights, precise=True),
        design.noise(lengths, np.sqrt(curvature.sum()) / 16),
        design.noise(design.moment_sizes(sizes)),
    )


def maximize_model(region: Product, model: Quadratic, multipliers: Array) -> Step:
    """Maximize h(λ + Δ) - m'Δ - |RΔ|²/2, where R is the model's factor and m its gradient."""
    if region.is_point:
        target = region.fixed_values
        move, is_ray = minimize_freely(Quadratic(model.factor, model.gradient - target, *model[2:]))
        end = multipliers + move
        return Step(move, end, float(end @ target), is_ray)
    total, moments, dual_term = np.zeros(region.size), model.gradient, region.dual_term(multipliers)
    rise, violation, stalls = 0.0, np.inf, 0
    for _ in range(100 + region.size):
        move, is_ray = _move_in_charts(region, model._replace(gradient=moments), multipliers)
        if is_ray:
            ray = region.recessive(move)
            if region.dual_term(ray) > moments @ ray + model.gradient_noise @ np.abs(ray):
                return Step(ray, multipliers, dual_term, True)
        share, gain = _shorten(region, model._replace(gradient=moments), multipliers, move, is_ray)
        if share == 0:
            break
        multipliers = region.admissible(multipliers + share * move)
        dual_term, total, rise = (
            region.dual_term(multipliers),
            total + share * move,
            rise + max(gain, 0),
        )
        moments = model.gradient + (model.factor @ total) @ model.factor
        before, violation = violation, region.residual(moments, model.gradient_noise)
        if gain <= 1e-10 * rise:
            stalls += violation > before / 2
            if violation <= 0.25 or stalls > 2:
                break
    return Step(total, multipliers, dual_term)


def _shorten(
    region: Product, model: Quadratic, multipliers: Array, move: Array, is_ray: bool
) -> tuple[float, float]:
    """A chart is right only near λ, so halve the move until h agrees. Returns share and gain."""
    dual_term = region.dual_term(multipliers)
    slope, bend = model.gradient @ move, np.sum((model.factor @ move) ** 2) / 2
    noise = 8 * EPS * (abs(dual_term) + np.abs(model.gradient) @ np.abs(multipliers))
    doubt, best = is_ray * model.gradient_noise @ np.abs(move), (0.0, 0.0)
    for share in 0.5 ** np.arange(200 if is_ray else 40):
        rise = region.dual_term(region.admissible(multipliers + share * move)) - dual_term
        gain = rise - share * slope - share**2 * bend
        if best[0] and gain < 0.9 * best[1]:
            break
        if gain >= 1e-4 * share**2 * bend + share * doubt - noise:
            best = share, max(gain, best[1])
            # Along a ray the gain may level off, and then λ should go no further than it must.
            if not is_ray:
                break
    return best


def _move_in_charts(region: Product, model: Quadratic, multipliers: Array) -> tuple[Array, bool]:
    """Maximize the model with each h replaced by its chart."""
    charts = [own.chart(*state) for own, *state in region.parts(multipliers, model.gradient)]

    def in_charts(values: Array, absolute: bool = False) -> Array:
        pieces = [
            values[..., own] if chart.basis is None
            else values[..., own] @ (np.abs(chart.basis) if absolute else chart.basis)
            for chart, own in zip(charts, region.slices, strict=True)
        ]  # fmt: skip
        return np.concatenate(pieces, axis=-1)

    bends = [np.zeros((0, len(c.low))) if c.curvature is None else c.curvature for c in charts]
    quadratic = Quadratic(
        np.concatenate([in_charts(model.factor), block_diag(*bends)]),
        in_charts(model.gradient) - np.concatenate([chart.slope for chart in charts]),
        in_charts(model.factor_noise, absolute=True),
        in_charts(model.gradient_noise, absolute=True),
    )
    low, high = np.concatenate([c.low for c in charts]), np.concatenate([c.high for c in charts])
    point, is_ray = minimize_between(quadratic, low, high)
    pieces = np.split(point, np.cumsum([len(chart.low) for chart in charts[:-1]]))
    moves = [u if c.basis is None else c.basis @ u for c, u in zip(charts, pieces, strict=True)]
    return np.concatenate(moves), is_ray
