"""Weak duality: any multipliers bound W from below, and any feasible weights from above.

For feasible weights Σ h(λ) ≤ λ'm + g(m) = Σ p r x + g(m), and r x ≤ φ*(r - 1) + ψ(x). So

    Σ h(λ) - Pψ(x)  ≤  W / 2n  ≤  Pφ*(r - 1) + g(m).
"""

from math import isnan
from typing import Any, NamedTuple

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


class _Totals(NamedTuple):
    """What one pass over the rows gives."""

    mean_psi: float
    cost: float
    moments: list[Means]
    rounding: float  # Of `mean_psi`.


@np.errstate(all="ignore")
def check(claim: Claim, witness: Witness, tol: float) -> Certificate:
    """Evaluate a witness on the data of a claim."""
    link = weakest(condition.checked_by for condition in claim.conditions)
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

    dual_term = sum(support.value for support in supports)
    margin = totals.rounding + DUAL_ROUNDING * sum(support.size for support in supports)
    lower = dual_term - totals.mean_psi - margin
    lower = scale * lower if lower < np.inf else -np.inf
    if witness.ratios is None:
        return Certificate(lower, np.inf, np.inf, None, link, tol)

    parts = zip(claim.conditions, totals.moments, supports, witness.multipliers, strict=True)
    findings = tuple(
        condition.inspect(moments, Trial(ratios, support, own, witness.auxiliary.get(k), tol))
        for k, (condition, moments, support, own) in enumerate(parts)
    )
    residuals = [stray, *(finding.residual for finding in findings)]
    residual = np.inf if isnan(sum(residuals)) else max(residuals)
    # A small residual is not enough: just outside the hull it is tiny, and nothing is feasible.
    feasible = residual <= tol and all(finding.feasible for finding in findings)
    upper = scale * _primal_value(supports, totals, findings) if feasible else np.inf
    link = weakest([link, *(finding.checked_by for finding in findings)])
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
    if ((low <= ratios) & (ratios <= high)).all():
        return ratios, 0.0
    inside = ratios.clip(low, high)
    return inside, float(np.abs(inside - ratios).max())


def _add_up(
    claim: Claim, supports: list[Support], ratios: Array, pinned: Array | None, compensated: bool
) -> _Totals:
    multipliers = [support.multipliers for support in supports]
    totals = [np.zeros((3, len(lam))) for lam in multipliers]  # Moments, and two sizes.
    pieces: list[list[Array]] = [[] for _ in supports]
    is_dense = [all(isinstance(c.data, np.ndarray) for c in s.columns) for s in supports]
    mean_psi = cost = 0.0
    for rows in visit(claim.pool, supports):
        divergence = claim.divergence.on_rows(rows.place)
        own = ratios[rows.place]
        scores = rows.scores(multipliers, compensated)
        psi = _psi(divergence, scores, None if pinned is None else pinned[rows.place])
        mean_psi += rows.sample.share * float(rows.masses @ psi)
        cost += rows.sample.share * float(rows.masses @ divergence.cost(own))
        weights = rows.masses * own
        # A signed ratio of 0 is 1 - 1, so it is rounded as a number of size 1 is.
        weight_sizes = np.abs(weights) + rows.masses if divergence.is_signed else weights
        for k, place, *sums in rows.sums(weights, weight_sizes, compensated):
            totals[k][:, place] += sums
            if compensated and is_dense[k]:
                pieces[k].append(np.zeros(len(multipliers[k])))
                pieces[k][-1][place] = sums[0]

    all_moments, rounding = [], 0.0
    for support, own_pieces, (values, size, base_size) in zip(
        supports, pieces, totals, strict=True
    ):
        values = exact_total(own_pieces) if own_pieces else values
        all_moments.append(Means(values, _noise(support, size), size + base_size))
        doubt = (
            EPS * (COMPENSATED if own_pieces else 1) * np.abs(support.multipliers) + support.doubt
        )
        rounding += float(doubt @ size)
    return _Totals(mean_psi, cost, all_moments, rounding)


def _psi(divergence: Any, scores: Array, pinned: Array | None) -> Array:
    """ψ(x) = max over r of r x - φ*(r - 1). Where a face forces r, there is nothing to choose."""
    if pinned is None:
        return divergence.psi(scores)[0]
    free = np.isnan(pinned)
    forced = np.where(free, 1.0, pinned)
    return np.where(free, divergence.psi(scores)[0], forced * scores - divergence.cost(forced))


def _noise(support: Support, sizes: Array) -> Array:
    noise = ZERO_SUM * sizes
    for columns in support.columns:
        own = columns.place
        if columns.centre.any():
            target = TARGET_ROUNDING * np.abs(columns.centre)
            noise[own] += np.minimum(target, TARGET_ROUNDING_CAP * sizes[own])
        noise[own] += columns.rounding
    return noise


def _primal_value(supports: list[Support], totals: _Totals, findings: tuple[Finding, ...]) -> float:
    """I + g, and a charge for what the weights gain by the misses that were forgiven."""
    value = totals.cost
    for support, moments, finding in zip(supports, totals.moments, findings, strict=True):
        gained = support.value - float(support.multipliers @ moments.values) - finding.penalty
        value += finding.penalty + VIOLATION_CHARGE * max(0.0, gained, finding.price)
    return value
