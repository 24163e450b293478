"""Directions along which the dual never falls. They prove infeasibility, or find a face.

For a direction d with scores x = Ξd, any feasible Q has h(d) ≤ d'm = Σ p r x. The right side is
largest with each ratio at the end of its range that the sign of x favours. If even that falls
short of h(d), no Q is feasible. If it just reaches h(d), those ratios have no other choice.
"""

from collections.abc import Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Multiplier, Support
from cvxgel.checker.rows import errors_in_multipliers, visit
from cvxgel.checker.tolerances import (
    DUAL_ROUNDING,
    FACE_CLEAR_OF_FORGIVEN,
    FACE_CLEAR_OF_ROUNDING,
    FACE_FORGIVEN,
    RULED_OUT_MASS,
    TARGET_ROUNDING,
    TARGET_ROUNDING_CAP,
    UNDERFLOW,
    ZERO_SUM,
)
from cvxgel.data.numeric.arrays import Array, all_finite, frozen
from cvxgel.data.numeric.columns import largest_entry
from cvxgel.data.numeric.samples import Pool


class Separation(NamedTuple):
    """What a direction proves: infeasibility, or that the ratios that are not NaN are forced."""

    infeasible: bool
    direction: Array  # Its entries for the constraints, without those for the masses.
    pinned: Array | None = None


class Recession(NamedTuple):
    """How the dual behaves far out along a direction."""

    gain: float  # By how much h(d) exceeds all that the weights can reach.
    error: float  # The rounding of that.
    scores: Array
    slack: Array  # A score within this of 0 counts as 0.
    ends: Array  # The ratio in each row that reaches furthest.
    leak: float  # The largest that a score which counts as 0 can really be.


@np.errstate(all="ignore")
def recession(claim: Claim, supports: Sequence[Support], pinned: Array | None) -> Recession | None:
    """None if the weights can reach infinitely far, or the direction proves nothing."""
    dual_term = sum(support.value for support in supports)
    pairs = zip(claim.conditions, supports, strict=True)
    if not isfinite(dual_term) or any(
        s.penalty_share or (c.is_penalty and s.size) for c, s in pairs
    ):
        return None
    scores, slack = scores_and_slack(claim.pool, supports)
    if not all_finite(scores + slack):
        return None
    is_level = np.abs(scores) <= slack  # These rows lie on the hyperplane.
    clean = np.where(is_level, 0.0, scores)
    ends = favoured_ends(claim.divergence.ratio_range, clean, pinned)
    if np.count_nonzero(np.isinf(ends)):
        return None
    gain = dual_term - float(claim.pool.masses @ (ends * clean))
    error = UNDERFLOW + ZERO_SUM * sum(support.size for support in supports)
    error += float(claim.pool.masses @ (np.abs(ends) * slack * ~is_level))
    leak = 0.0
    if np.count_nonzero(is_level):
        leak = float((np.abs(scores) + _errors_of_scores(claim.pool, supports))[is_level].max())
    return Recession(gain, error, scores, slack, ends, leak)


def largest_mass(claim: Claim) -> float:
    """A bound on Σ|w|. It limits what weights can gain on the rows whose scores count as 0."""
    low, high = claim.divergence.ratio_range
    if claim.pool.normalize and not np.count_nonzero(low < 0):
        return 1.0
    return float(max(np.max(high), -np.min(low)))


@np.errstate(all="ignore")
def examine(
    claim: Claim, direction: Sequence[Multiplier], pinned: Array | None
) -> Separation | None:
    """What `direction` proves, given that the ratios in `pinned` are already forced."""
    supports = claim.supports(claim.read_multipliers(direction))
    if (found := recession(claim, supports, pinned)) is None:
        return None
    gain, error, scores, slack, ends, leak = found
    is_level, entries = np.abs(scores) <= slack, _constraint_entries(claim, supports)
    # Multipliers that cancel can make any row look level, so what those rows hide counts too.
    if (mass := largest_mass(claim)) > RULED_OUT_MASS and leak:
        mass = RULED_OUT_MASS * _farthest_bound(claim)
    hidden = max(slack[is_level].max(initial=0), leak and leak * mass)
    if is_level.all():  # The bounds contradict each other, whatever the data.
        hidden += _rounding_of_targets(supports, slack)
    if gain > error + hidden:
        return Separation(True, entries)
    if gain < -error or is_level.all():
        return None
    # The gain is itself rounded. And one outlying score must not excuse the others.
    forgiven = max(error * (DUAL_ROUNDING / ZERO_SUM) - gain, leak)
    if forgiven > FACE_FORGIVEN * np.median(np.abs(scores[~is_level])):
        return None
    clearance = np.maximum(FACE_CLEAR_OF_ROUNDING * slack, FACE_CLEAR_OF_FORGIVEN * forgiven)
    forced = (np.abs(scores) > clearance) & (True if pinned is None else np.isnan(pinned))
    if not forced.any():
        return None
    if np.isinf(claim.divergence.cost(np.where(forced, ends, 1.0))).any():
        return Separation(True, entries)  # As under EL, where no ratio may be 0.
    return Separation(False, entries, np.where(forced, ends, np.nan if pinned is None else pinned))


def _rounding_of_targets(supports: Sequence[Support], slack: Array) -> float:
    """What is forgiven in weights cannot also prove that there are none. See `bounds.py`."""
    centres = sum(
        float(np.abs(support.multipliers[columns.place]) @ np.abs(columns.centre))
        for support in supports
        for columns in support.columns
    )
    return min(TARGET_ROUNDING * centres, TARGET_ROUNDING_CAP * float(slack.mean()) / ZERO_SUM)


def scores_and_slack(pool: Pool, supports: Sequence[Support]) -> tuple[Array, Array]:
    """The score of every row, and the size within which it counts as 0."""
    multipliers = [support.multipliers for support in supports]
    errors = [
        ZERO_SUM * np.abs(support.multipliers) + (0.0 if support.error is None else support.error)
        for support in supports
    ]
    short_types = sum(
        float((np.abs(support.multipliers[c.place]) * c.rounding).sum()) / c.sample.share
        for support in supports
        for c in support.columns
        if isinstance(c.rounding, np.ndarray) or c.rounding
    )
    scores, slack = np.empty(pool.size), np.empty(pool.size)
    for rows in visit(pool, supports):
        scores[rows.place] = rows.scores(multipliers, compensated=True)
        slack[rows.place] = rows.score_sizes(errors) + (short_types + UNDERFLOW)
    return scores, slack


def _errors_of_scores(pool: Pool, supports: Sequence[Support]) -> Array:
    """How far each compensated score can be from the true one."""
    errors = [errors_in_multipliers(support, compensated=True) for support in supports]
    return np.concatenate([rows.score_sizes(errors) for rows in visit(pool, supports)])


def favoured_ends(ratio_range: tuple[Any, Any], scores: Array, pinned: Array | None) -> Array:
    """The ratio that makes r x largest in each row; 0 stands in where x is 0."""
    low, high = ratio_range
    ends = np.where(scores > 0, high, np.where(scores < 0, low, 0.0))
    return ends if pinned is None else np.where(np.isnan(pinned), ends, pinned)


def _farthest_bound(claim: Claim) -> float:
    """How many times larger than its data any bound is. Weights may have to be that large."""
    sizes = [largest_entry(condition.support(None).columns) for condition in claim.conditions]
    pairs = zip(claim.conditions, sizes, strict=True)
    return max([1.0, *(condition.largest_number() / size for condition, size in pairs if size)])


def _constraint_entries(claim: Claim, supports: list[Support]) -> Array:
    masses = len(claim.pool.samples) if claim.pool.normalize else 0
    entries = np.concatenate([np.zeros(0), *(s.multipliers for s in supports[masses:])])
    return frozen(entries / (np.abs(entries).max(initial=0) or 1))


def pinned_by(claim: Claim, faces: Sequence[Sequence[Any]]) -> Array | None:
    """The ratios that some directions force, one after another; NaN in the other rows."""
    pinned = None
    for direction in faces:
        proved = examine(claim, direction, pinned)
        pinned = proved.pinned if proved and not proved.infeasible else pinned
    return pinned
