"""The two bounds for many small problems at once, each with Qξ = 0 or a ridge penalty."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cvxgel.checker.certificate import bounds_meet
from cvxgel.checker.tolerances import VIOLATION_CHARGE, ZERO_SUM
from cvxgel.data.arrays import EPS, Array

if TYPE_CHECKING:
    from cvxgel.divergences import Divergence


@dataclass(frozen=True, eq=False)
class BatchClaim:
    """Member b has the rows ``factors[b, i] * xi[i]``, with the masses ``masses[b, i]``.

    In a stack it has the rows ``xi[b, i]``, and there are no `factors`. One row of `masses` may
    serve all members, and a mass may be 0.
    A column with a positive `delta`, which may be one for each, pays the penalty (Qξ)² / (2δ).
    """

    divergence: "Divergence"
    xi: Array
    masses: Array
    factors: Array | None
    n: float
    normalize: bool
    delta: Array | float = 0.0

    @property
    def is_stack(self) -> bool:
        """Whether each member has a table of rows to itself."""
        return self.xi.ndim == 3

    def __len__(self) -> int:
        if self.is_stack:
            return len(self.xi)
        return len(self.masses if self.factors is None else self.factors)

    def members(self, chosen: Array | slice) -> "BatchClaim":
        """Some of the members."""
        return replace(
            self,
            xi=self.xi[chosen] if self.is_stack else self.xi,
            masses=self.masses if len(self.masses) < len(self) else self.masses[chosen],
            factors=None if self.factors is None else self.factors[chosen],
        )


def by_member(vectors: Array, tables: Array) -> Array:
    """Each member's vector times its table, or times the one table that all share."""
    return vectors @ tables if tables.ndim == 2 else (vectors[:, None] @ tables)[:, 0]


@np.errstate(all="ignore")
def check_batch(claim: BatchClaim, mu: Array, lam: Array, ratios: Array, tol: float) -> Array:
    """The statistic of each member whose bounds meet, and NaN for the others."""
    divergence, masses = claim.divergence, claim.masses
    mu = mu * claim.normalize
    scores = _scores(claim, mu, lam)
    if not divergence.domain[0] < scores.min() <= scores.max() < divergence.domain[1]:
        scores = np.where(masses > 0, scores, 0.0)  # A row that a member lacks does not bind it.
    low, high = divergence.ratio_range
    if not (np.all(low < ratios.min()) and np.all(ratios.max() < high)):
        ratios = np.where(masses > 0, ratios.clip(low, high), 1.0)

    weights = masses * ratios
    terms = weights if claim.factors is None else weights * claim.factors
    is_positive = claim.factors is None and not divergence.is_signed
    moments = by_member(terms, claim.xi)
    sizes = by_member(terms if is_positive else np.abs(terms), np.abs(claim.xi))
    rounding = EPS * (np.abs(mu) + np.vecdot(np.abs(lam), sizes))
    lower = mu - np.vecdot(masses, divergence.psi(scores)[0]) - rounding
    upper = np.vecdot(masses, divergence.cost(ratios))
    mass = weights.sum(axis=1)
    missed_mass = (mass - 1) * claim.normalize
    mass_size = np.abs(weights).sum(axis=1) if divergence.is_signed else mass
    feasible = np.abs(missed_mass) <= ZERO_SUM * mass_size
    delta = np.broadcast_to(claim.delta, moments.shape[1])
    held = delta == 0 if delta.any() else slice(None)
    feasible &= (np.abs(moments) <= ZERO_SUM * sizes)[:, held].all(axis=1)
    upper += VIOLATION_CHARGE * np.abs(np.vecdot(lam[:, held], moments[:, held]) + mu * missed_mass)
    if delta.any():
        lower -= np.square(lam) @ delta / 2
        upper += np.square(moments[:, delta > 0]) @ (0.5 / delta[delta > 0])
    lower, upper = 2 * claim.n * lower, 2 * claim.n * upper
    return np.where(feasible & bounds_meet(lower, upper, tol), np.maximum(lower, 0), np.nan)


@np.errstate(all="ignore")
def separates(claim: BatchClaim, mu: Array, lam: Array) -> Array:
    """Whether each member is proved infeasible: Σ p r x must be μ, and no ratios can reach that."""
    if np.any(claim.delta):
        return np.zeros(len(claim), dtype=bool)
    low, high = claim.divergence.ratio_range
    mu = mu * claim.normalize
    is_present = claim.masses > 0
    sizes = by_member(np.abs(lam), np.abs(claim.xi).mT)
    sizes *= 1 if claim.factors is None else np.abs(claim.factors)
    scores, slack = _scores(claim, mu, lam), ZERO_SUM * (sizes + np.abs(mu)[:, None])
    # r x is convex in x, so the most that rounding allows is at an end.
    reach = np.maximum(*(np.where(x > 0, high, low) * x for x in (scores + slack, scores - slack)))
    is_short = np.where(is_present, claim.masses * reach, 0.0).sum(axis=1) < mu
    # Where no ratio may be 0, as under EL, scores that are all negative rule out any mass at all.
    if np.all(low == 0) and np.isinf(claim.divergence.cost(np.zeros(1))).all():
        is_short |= (mu >= 0) & ((scores + slack < 0) | ~is_present).all(axis=1)
    return is_short


def _scores(claim: BatchClaim, mu: Array, lam: Array) -> Array:
    scores = by_member(lam, claim.xi.mT)
    if claim.factors is not None:
        scores *= claim.factors
    scores += mu[:, None]
    return scores
