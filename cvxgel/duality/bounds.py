"""Weak duality: any multipliers bound I from below, and any feasible weights from above."""

from math import isnan
from typing import NamedTuple

import numpy as np

from cvxgel.arrays import EPS, Array, constant
from cvxgel.duality.form import Form
from cvxgel.duality.model import careful_model, maximize_model


class Bounds(NamedTuple):
    """Bounds on the least I + g, and how far the weights are from feasible."""

    lower: float = 0.0
    upper: float = np.inf
    residual: float = np.inf


class _Tally(NamedTuple):
    """What one pass over the rows gives for a candidate."""

    mean_psi: float
    cost: float
    moments: Array
    sizes: Array  # Of the terms of each moment, which sets its rounding error.
    base_sizes: Array  # The same under P.


def bound(form: Form, multipliers: Array, ratios: Array | None, tol: float) -> Bounds:
    """Evaluate a candidate afresh on the data.

    A small residual is not enough for an upper bound: just outside the hull it is tiny, and yet
    nothing is feasible. So weights that are off by more than rounding are first repaired.
    """
    region, accuracy = form.region, tol / (2 * form.size)
    inside = constant(1.0, form.size) if ratios is None else ratios
    (low, high), least, most = form.divergence.ratio_range, inside.min(), inside.max()
    if stray := float(max(low - least, most - high, 0.0) if least <= most else np.nan):
        inside = inside.clip(low, high)
    # With room in every row and a well conditioned Pξξ', a miss of a few roundings of the root
    # mean square of a column can always be made up. The pass then need not measure the terms.
    roomy = low + 1 / 16 <= least and most <= high - 1 / 16 and max(-least, most) <= 16
    tally = _tally(form, multipliers, inside, roomy=roomy and not form.design.direct)
    rounding = EPS * float(np.abs(multipliers) @ tally.sizes)
    if precise := bool(rounding > 1e-4 * max(accuracy, tol * min(tally.cost, 1e300))):
        tally = _tally(form, multipliers, inside, precise=True)

    # Either the optimum is above `level` or its moments lie within the limits for that level.
    level = np.inf
    if not region.closed_form:
        guess = tally.cost + region.penalty(tally.moments)
        if ratios is None or not np.isfinite(guess):
            guess = abs(multipliers @ tally.moments - tally.mean_psi) * 1e2
        level = 2 * min(guess, 1e100) + 1 / form.size
    dual_term = region.dual_term(multipliers, form.limits(level))
    # Huge multipliers can make any value out of rounding error, so take that error off.
    error = 4 * EPS * abs(dual_term) + rounding * (1e-6 if precise else 0)
    dual = dual_term - tally.mean_psi - (error if error < np.inf else 0.0)
    lower = -np.inf if isnan(dual) else min(level, dual)
    if ratios is None:
        return Bounds(lower)

    residual = max(stray, region.residual(tally.moments, tally.sizes + tally.base_sizes))
    if not residual <= tol:
        return Bounds(lower, np.inf, np.inf if isnan(residual) else residual)
    value = tally.cost + region.penalty(tally.moments)
    if not _feasible(form, tally):
        tally = _tally(form, multipliers, _repair(form, inside), precise=True)
        if not _feasible(form, tally):
            return Bounds(lower, np.inf, residual)
    # Weights that undercut the optimum owe it to their violation, which is charged to the gap.
    penalty = region.penalty(tally.moments)
    owed = max(0.0, dual_term - multipliers @ tally.moments - penalty, lower - value)
    upper = max(value, tally.cost + penalty) + 2 * owed
    return Bounds(lower, np.inf if isnan(upper) else float(upper), residual)


def _tally(
    form: Form, multipliers: Array, ratios: Array, *, precise: bool = False, roomy: bool = False
) -> _Tally:
    design, mean_psi, cost = form.design, 0.0, 0.0
    moments, sizes = np.zeros(design.width), np.zeros((2, design.width))
    if roomy := roomy and design.is_near_origin and design.base_cholesky is not None:
        sizes += np.sqrt(design.column_moments[1])
    for rows, chunk in design.uncentred_chunks() if roomy else design.chunks():
        masses, own = form.sample.masses_of(rows), ratios[rows]
        scores = design.chunk_scores(rows, chunk, multipliers, precise)
        mean_psi += masses @ form.psi(scores, rows)[0]
        cost += masses @ form.divergence.cost(own)
        moments += chunk @ (masses * own)
        if not roomy:
            sizes += np.array([masses * ratio_sizes(form, own), masses]) @ np.abs(chunk).T
    if precise or design.direct:
        moments = design.moments(form.masses * ratios, precise)
    both = [design.with_direct(own, form.masses) for own in sizes]
    return _Tally(float(mean_psi), float(cost), moments, *both)


def ratio_sizes(form: Form, ratios: Array) -> Array:
    """The size against which a ratio is rounded: a signed one that is 0 is 1 - 1."""
    return np.abs(ratios) + 1 if form.divergence.ratio_range[0] < 0 else ratios


def _feasible(form: Form, tally: _Tally) -> bool:
    """Whether the moments are in every region, to within rounding or the region's resolution."""
    noise, scale = form.design.noise(tally.sizes), tally.sizes + tally.base_sizes
    return all(
        region.residual(moments, own_noise) <= 1 if region.closed_form
        else region.residual(moments, own_scale) <= 10 * region.resolution
        for region, moments, own_noise, own_scale in form.region.parts(tally.moments, noise, scale)
    )  # fmt: skip


def _repair(form: Form, ratios: Array) -> Array:
    """Nearby ratios that meet the constraints exactly, each moved in proportion to its room."""
    form = form.with_blocks([b for b in form.blocks if b.region.closed_form and b.region.is_set])
    design, (low, high) = form.design, form.divergence.ratio_range
    for _ in range(6 if design.width else 0):
        room = np.minimum(np.minimum(ratios - low, high - ratios), np.maximum(1, np.abs(ratios)))
        sizes = form.masses * ratio_sizes(form, ratios)
        model = careful_model(design, form.masses * ratios, form.masses * room, sizes)
        if form.region.residual(model.gradient, model.gradient_noise) <= 0.25:
            break
        step = maximize_model(form.region, model, np.zeros(design.width))
        if step.is_ray:
            break
        ratios = ratios + room * design.scores(step.move, precise=True)
        # A ratio that has used up nearly all its room belongs on its bound.
        ratios = np.where(
            ratios - low < 1e-6 * room, low, np.where(high - ratios < 1e-6 * room, high, ratios)
        )
    return ratios
