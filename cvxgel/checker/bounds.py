"""Weak duality: any multipliers bound W from below, and any feasible weights from above.

For feasible weights Σ h(λ) ≤ λ'm + g(m) = Σ p r x + g(m), and r x ≤ φ*(r - 1) + ψ(x). So

    Σ h(λ) - Pψ(x)  ≤  W / 2n  ≤  Pφ*(r - 1) + g(m).
"""

from itertools import accumulate, pairwise, starmap
from math import isnan
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import Certificate, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Finding, Means, Support, Trial
from cvxgel.checker.directions import examine, pinned_by
from cvxgel.checker.rows import exact_total, visit
from cvxgel.checker.tolerances import (
    COMPENSATE_AT,
    COMPENSATED,
    DUAL_ROUNDING,
    TARGET_ROUNDING,
    TARGET_ROUNDING_CAP,
    VIOLATION_CHARGE,
    ZERO_SUM,
)
from cvxgel.checker.witness import Witness
from cvxgel.data.arrays import EPS, Array, constant
from cvxgel.divergences.base import Divergence


class _Totals(NamedTuple):
    """What one pass over the rows gives."""

    mean_psi: float
    cost: float
    moments: list[Means]
    rounding: float  # Of `mean_psi`.


@np.errstate(all="ignore")
def check(claim: Claim, witness: Witness, tol: float) -> Certificate:
    """Evaluate a witness on the data of a claim."""
    link = weakest([condition.checked_by for condition in claim.conditions])
    pinned = pinned_by(claim, witness.faces)
    if witness.direction is not None:
        proved = examine(claim, witness.direction, pinned)
        if proved and proved.infeasible:
            return Certificate(np.inf, np.inf, np.inf, proved.direction, link, tol)

    supports = claim.supports(witness.multipliers)
    scale = 2 * claim.pool.n
    ratios, stray = _within_range(claim, witness.ratios)
    totals = _add_up(claim, supports, ratios, pinned, compensated=False)
    allowed = tol * max(1 / scale, totals.cost if totals.cost < np.inf else 0.0)
    if totals.rounding > COMPENSATE_AT * allowed:
        totals = _add_up(claim, supports, ratios, pinned, compensated=True)

    dual_term, margin = 0.0, totals.rounding
    for support in supports:
        dual_term, margin = dual_term + support.value, margin + DUAL_ROUNDING * support.size
    lower = float(dual_term - totals.mean_psi - margin)
    lower = scale * lower if lower < np.inf else -np.inf
    if witness.ratios is None:
        return Certificate(lower, np.inf, np.inf, None, link, tol)

    parts = zip(claim.conditions, totals.moments, supports, witness.multipliers, strict=True)
    findings = tuple(
        condition.inspect(
            moments, Trial(ratios, support, multiplier, witness.auxiliary.get(k), tol)
        )
        for k, (condition, moments, support, multiplier) in enumerate(parts)
    )
    residuals, are_feasible, _, _, links, *_ = zip(*findings, strict=True)
    residual = np.inf if isnan(stray + sum(residuals)) else max(stray, *residuals)
    # A small residual is not enough: just outside the hull it is tiny, and nothing is feasible.
    feasible = residual <= tol and all(are_feasible)
    upper = float(scale * _primal_value(supports, totals, findings)) if feasible else np.inf
    link = weakest([link, *links])
    upper = np.inf if isnan(upper) else upper
    if link == "search":
        note = next(finding.note for finding in findings if finding.checked_by == link)
        return Certificate(lower, np.inf, residual, None, link, tol, findings, note, upper)
    return Certificate(lower, upper, residual, None, link, tol, findings)


def _within_range(claim: Claim, ratios: Array | None) -> tuple[Array, float]:
    """The ratios moved into their range, and the longest such move."""
    if ratios is None:
        return constant(1.0, claim.pool.size), 0.0
    low, high = claim.divergence.ratio_range
    if np.count_nonzero((low <= ratios) & (ratios <= high)) == len(ratios):
        return ratios, 0.0
    inside = ratios.clip(low, high)
    return inside, float(np.abs(inside - ratios).max())


def _add_up(
    claim: Claim, supports: list[Support], ratios: Array, pinned: Array | None, compensated: bool
) -> _Totals:
    multipliers = [support.multipliers for support in supports]
    # The moments of all the conditions lie end to end, with two sizes below them.
    places = [*starmap(slice, pairwise(accumulate(map(len, multipliers), initial=0)))]
    values, size, base_size = np.zeros((3, sum(map(len, multipliers))))
    pieces = []
    mean_psi = cost = 0.0
    for rows in visit(claim.pool, supports):
        divergence, masses = claim.divergence.on_rows(rows.place), rows.masses
        scores, their_ratios = rows.scores(multipliers, compensated), ratios[rows.place]
        psi = _psi(divergence, scores, None if pinned is None else pinned[rows.place])
        mean_psi += rows.sample.share * float(masses.dot(psi))
        cost += rows.sample.share * float(masses.dot(divergence.cost(their_ratios)))
        weights = masses * their_ratios
        # A signed ratio of 0 is 1 - 1, so it is rounded as a number of size 1 is.
        weight_sizes = np.abs(weights) + masses if divergence.is_signed else weights
        for k, place, moments, sizes, base_sizes in rows.sums(weights, weight_sizes, compensated):
            place = slice(places[k].start + place.start, places[k].start + place.stop)
            values[place] += moments
            size[place] += sizes
            base_size[place] += base_sizes
            if compensated:
                pieces.append((place, moments))
    noise, scale, doubt = ZERO_SUM * size, size + base_size, 0.0
    all_moments = []
    for support, place in zip(supports, places, strict=True):
        is_exact = compensated and all(isinstance(c.data, np.ndarray) for c in support.columns)
        if is_exact:
            values[place] = exact_total(pieces, place)
        _allow_for_rounded_input(support, noise[place], size[place])
        all_moments.append(Means(values[place], noise[place], scale[place]))
        terms = float(np.abs(support.multipliers).dot(size[place]))
        doubt += EPS * (COMPENSATED if is_exact else 1) * terms
        doubt += 0.0 if support.doubt is None else float(support.doubt.dot(size[place]))
    return _Totals(mean_psi, cost, all_moments, doubt)


def _psi(divergence: Divergence, scores: Array, pinned: Array | None) -> Array:
    """ψ(x) = max over r of r x - φ*(r - 1). Where a face forces r, there is nothing to choose."""
    if pinned is None:
        return divergence.psi(scores)[0]
    free = np.isnan(pinned)
    forced = np.where(free, 1.0, pinned)
    return np.where(free, divergence.psi(scores)[0], forced * scores - divergence.cost(forced))


def _allow_for_rounded_input(support: Support, noise: Array, sizes: Array) -> None:
    """Add to the `noise` of each moment what the rounding of its target or its data excuses."""
    for columns in support.columns:
        if np.count_nonzero(columns.centre):
            target = TARGET_ROUNDING * np.abs(columns.centre)
            noise[columns.place] += np.minimum(target, TARGET_ROUNDING_CAP * sizes[columns.place])
        if isinstance(columns.rounding, np.ndarray) or columns.rounding:
            noise[columns.place] += columns.rounding


def _primal_value(supports: list[Support], totals: _Totals, findings: tuple[Finding, ...]) -> float:
    """I + g, and a charge for what the weights gain by the misses that were forgiven."""
    value = totals.cost
    for support, moments, finding in zip(supports, totals.moments, findings, strict=True):
        gained = support.value - float(support.multipliers.dot(moments.values)) - finding.penalty
        value += finding.penalty + VIOLATION_CHARGE * max(0.0, gained, finding.price)
    return value
