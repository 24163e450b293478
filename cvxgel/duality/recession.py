"""Directions along which the dual never falls. They prove infeasibility, or find a face.

For a direction d with scores x = Ξd, any feasible Q has h(d) ≤ d'm = Σ p r x. The right side is
largest with each ratio at the end of its range that the sign of x favours. If even that falls
short of h(d), no Q is feasible. If it just reaches h(d), those ratios have no other choice.
"""

from typing import NamedTuple

import numpy as np

from cvxgel.arrays import ROUNDING, Array
from cvxgel.duality.form import Form


class Recession(NamedTuple):
    """A checked direction. It proves infeasibility, or pins the ratios that are not NaN."""

    direction: Array
    infeasible: bool
    pinned: Array | None = None


def looks_recessive(form: Form, scores: Array, dual_term: float) -> bool:
    """A cheap guess at whether `sharpen` could succeed on the direction with these scores."""
    if np.isinf(form.divergence.ratio_range).all():
        return False
    ends = _favoured_ends(form, scores)
    size, leak = np.abs(scores).max(), np.abs(scores[np.isinf(ends)]).max(initial=0)
    gain = dual_term - _best_case(form, scores, ends)
    return bool(gain > leak or (leak < 1e-3 * size and gain > -1e-3 * size))


def examine(form: Form, direction: Array) -> Recession | None:
    """What this very direction proves, if anything. With mass 1 the best μ is chosen for it."""
    if not (np.isfinite(direction).all() and direction.any()):
        return None
    scores = form.design.scores(direction, precise=True)
    low, high = form.divergence.ratio_range
    free = scores if form.pinned is None else scores[np.isnan(form.pinned)]
    if form.sample.normalize and len(free) and np.isinf(low) != np.isinf(high):
        shift = free.max() if np.isinf(high) else free.min()
        shifted = np.r_[direction[0] - shift, direction[1:]]
        if found := _check(form, shifted, scores - shift):
            return found
    return _check(form, direction, scores)


def sharpen(form: Form, guess: Array) -> Recession | None:
    """Turn a nearly recessive direction into an exact one, if there is one nearby.

    Rows whose scores have the wrong sign should be level, so project them to zero, and repeat.
    """
    design, region = form.design, form.region
    direction = region.recessive(guess)
    size = np.abs(direction * design.spread).max()
    if not 0 < size < np.inf:
        return None
    direction = _without_dust(direction / size, design.spread, ROUNDING)
    if found := examine(form, direction):
        return found
    if design.direct:
        return None
    # Along collinear equalities the guess may hold any amount of a null vector. Take it out.
    null = _project(direction * region.fixed, design.base_factor, design.spread)
    direction = direction - null
    direction = direction / (np.abs(direction * design.spread).max() or 1)
    scores = design.scores(direction)
    ends, level = _favoured_ends(form, scores), np.zeros(form.size, dtype=bool)
    # A constraint that the direction barely uses would spoil it: h has a kink there.
    direction = _without_dust(direction, design.spread, 1e-4 * np.abs(scores).max() * ~region.fixed)
    limits = form.limits(np.inf)
    for _ in range(6):
        now = _favoured_ends(form, scores)
        level |= np.isinf(now) | (now != ends)
        conditions = design.factor(level.astype(float))
        # On a face the gain is exactly 0, which is one more linear condition.
        gain = region.anchor(direction, limits) - design.moments(
            np.where(level, 0, form.masses * ends)
        )
        if not gain @ direction > 1e-3 * np.abs(scores).max():
            weight = np.sqrt(max(1, level.sum())) / (np.abs(gain / design.spread).max() or 1)
            conditions = np.vstack([conditions, weight * gain])
        direction = region.recessive(_project(direction, conditions, design.spread))
        if not np.abs(direction * design.spread).max() > 1e-2:
            return None
        direction = _without_dust(direction, design.spread, ROUNDING)
        if found := examine(form, direction):
            return found
        scores = design.scores(direction)
    return None


def unfold_direction(form: Form, direction: Array) -> Array:
    """Add enough of each face's direction that the result separates in the original problem."""
    for face in reversed(form.faces):
        assert form.pinned is not None
        own, others = form.design.scores(face), form.design.scores(direction)
        clear = ~np.isnan(form.pinned) & (
            np.abs(own) > 1e3 * ROUNDING * form.design.score_sizes(face)
        )
        direction = (
            direction + (1 + 2 * np.max(np.abs(others[clear] / own[clear]), initial=0)) * face
        )
    return direction


def unfold_multipliers(form: Form, multipliers: Array) -> Array:
    """On a face the dual's supremum may not be attained. Go far enough out to come close to it."""
    for depth in reversed(range(len(form.faces))):
        face, outer = form.faces[depth], form.outer[depth]
        target = _dual_value(form, multipliers)
        best = -np.inf, multipliers
        for distance in 4.0 ** np.arange(-2, 26):
            moved = multipliers + distance * face
            best = max(best, (_dual_value(outer, moved), moved), key=lambda pair: pair[0])
            if best[0] >= target - 1e-11 * abs(target):
                break
        multipliers = best[1]
    return multipliers


def _dual_value(form: Form, multipliers: Array) -> float:
    dual_term = form.region.dual_term(multipliers, form.limits(np.inf))
    return dual_term - form.mean_psi(form.design.scores(multipliers, precise=True))


def _check(form: Form, direction: Array, scores: Array) -> Recession | None:
    """The proof itself. A score within rounding of 0 is a row that lies on the hyperplane."""
    design, region = form.design, form.region
    slack = ROUNDING * design.score_sizes(direction)
    level = np.abs(scores) <= slack
    clean = np.where(level, 0.0, scores)
    ends = _favoured_ends(form, clean)
    if np.isinf(ends).any():
        return None
    limits = form.limits(np.inf)
    dual_term = region.dual_term(direction, limits)
    if not dual_term > -np.inf:
        return None
    gain = dual_term - _best_case(form, clean, ends)
    doubt = ROUNDING * np.abs(direction) @ np.abs(region.anchor(direction, limits))
    doubt += form.masses @ (np.abs(ends) * slack * ~level)
    doubt += region.resolution * np.abs(direction) @ design.spread
    if gain > doubt + slack[level].max(initial=0):
        return Recession(direction, True)
    # Pin only rows that stand far clear of every error that was forgiven above.
    forgiven = max(-gain, np.abs(scores[level]).max(initial=0))
    forced = (np.abs(clean) > np.maximum(1e3 * slack, 1e5 * forgiven)) & _free_rows(form)
    # Cancellation in d widens the slack, which must not turn a near miss into a face.
    if gain < -doubt or forgiven > (8 * ROUNDING + region.resolution) * np.abs(scores).max():
        return None
    if not forced.any():
        return None
    if np.isinf(form.divergence.cost(np.unique(ends[forced]))).any():
        return Recession(direction, True)
    return Recession(
        direction, False, np.where(forced, ends, np.nan if form.pinned is None else form.pinned)
    )


def _free_rows(form: Form) -> Array | bool:
    return True if form.pinned is None else np.isnan(form.pinned)


def _favoured_ends(form: Form, scores: Array) -> Array:
    """The ratio that makes r·x largest in each row; 0 stands in where x is 0."""
    low, high = form.divergence.ratio_range
    ends = np.where(scores > 0, high, np.where(scores < 0, low, 0.0))
    return ends if form.pinned is None else np.where(_free_rows(form), ends, form.pinned)


def _best_case(form: Form, scores: Array, ends: Array) -> float:
    """The largest Σ p r x, over the rows where it is finite."""
    return float(form.masses @ (np.where(np.isinf(ends), 0, ends) * scores))


def _without_dust(direction: Array, spread: Array, threshold: Array | float) -> Array:
    return np.where(np.abs(direction * spread) > threshold, direction, 0.0)


def _project(direction: Array, conditions: Array, spread: Array) -> Array:
    """The nearest direction with the same zeros that meets `conditions` to within rounding."""
    used = direction != 0
    scaled = direction[used] * spread[used]
    _, values, axes = np.linalg.svd(conditions[:, used] / spread[used], full_matrices=False)
    axes = axes[values > ROUNDING * values.max(initial=0)]
    for _ in range(2):
        scaled = scaled - (axes @ scaled) @ axes
    projected = np.zeros(len(direction))
    projected[used] = scaled / spread[used]
    return projected
