"""Any divergence, with bounds on the ratios."""

import cvxpy as cp
import numpy as np

from cvxgel.conic import Dcp
from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array
from cvxgel.divergences.base import Divergence, Formulas, elementwise, require_divergence


class Bounded(Divergence):
    r"""A divergence restricted to ratios :math:`\text{lower} \le dQ/dP \le \text{upper}`.

    The conjugate is unchanged between the bounds and infinite outside them, so
    :math:`\varphi` continues as a straight line once its slope reaches a bound.

    Parameters
    ----------
    divergence : Divergence
        The divergence between the bounds.
    lower, upper : float, optional
        They must satisfy lower ≤ 1 ≤ upper.

    Examples
    --------
    ``Bounded(ChiSquare(), lower=0)`` is least squares with nonnegative weights.
    """

    def __init__(
        self, divergence: Divergence, lower: float | None = None, upper: float | None = None
    ) -> None:
        require_divergence(divergence)
        self.divergence = divergence
        self.lower = _read_bound(lower, "lower", -np.inf)
        self.upper = _read_bound(upper, "upper", np.inf)
        if not self.lower <= 1 <= self.upper:
            raise ValueError(
                "the bounds are on the ratios dQ/dP, which are 1 for the sample itself, so they "
                f"need lower <= 1 <= upper; got lower={self.lower:g}, upper={self.upper:g}"
            )
        low, high = divergence.ratio_range
        self.ratio_range = (max(low, self.lower), min(high, self.upper))
        self.domain = (
            -np.inf if self.lower > low else divergence.domain[0],
            np.inf if self.upper < high else divergence.domain[1],
        )
        self.formulas = Formulas(
            conjugate=divergence.formulas.conjugate,
            ratio=f'{divergence.formulas.ratio} "until it reaches a bound on" r',
        )
        # The sides on which a bound of ours is tighter than the inner divergence's own.
        tighter = [(-1, self.lower)] * (self.lower > low) + [(1, self.upper)] * (self.upper < high)
        self._sides = [(sign, bound, divergence.conjugate(np.array([bound - 1.0]))[0])
                       for sign, bound in tighter]  # fmt: skip

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        value, ratios, curvature = self.divergence.psi(x)
        past_domain = ~np.isfinite(value)
        for sign, bound, cost in self._sides:
            held = np.where(past_domain, sign * x > 0, sign * ratios > sign * bound)
            value = np.where(held, bound * x - cost, value)
            ratios = np.where(held, bound, ratios)
            curvature = np.where(held, 0.0, curvature)
        return value, ratios, curvature

    def cost(self, ratios: Array) -> Array:
        return self.divergence.cost(ratios)

    def _where_held(self, x: Array, held: Array, free: Array) -> Array:
        return np.where(self.psi(x)[2] == 0, held, free)

    @elementwise
    def phi(self, x: Array) -> Array:
        return self._where_held(x, self.psi(x)[0] - x, self.divergence.phi(x))

    @elementwise
    def dphi(self, x: Array) -> Array:
        return self._where_held(x, self.psi(x)[1] - 1, self.divergence.dphi(x))

    @elementwise
    def d2phi(self, x: Array) -> Array:
        return self.psi(x)[2]

    @elementwise
    def conjugate(self, y: Array) -> Array:
        inside = (self.lower - 1 <= y) & (y <= self.upper - 1)
        return np.where(inside, self.divergence.conjugate(y), np.inf)

    def conjugate_dcp(self, y: cp.Expression) -> Dcp:
        return self.divergence.cost_dcp(1 + y)

    def _range_dcp(self, ratios: cp.Expression) -> list[cp.Constraint]:
        return [sign * ratios <= sign * bound for sign, bound, _ in self._sides]

    def psi_dcp(self, x: cp.Expression, masses: Array) -> Dcp:
        # Each bound has a multiplier per row, which takes over the part of x beyond it.
        paid = cp.Constant(0)
        for sign, bound, _ in self._sides:
            beyond = sign * cp.Variable(x.shape, nonneg=True)
            x, paid = x - beyond, paid + bound * (masses @ beyond)
        value, constraints = self.divergence.psi_dcp(x, masses)
        return value + paid, constraints

    def __repr__(self) -> str:
        bounds = {"lower": self.lower, "upper": self.upper}
        given = "".join(f", {key}={bound:g}" for key, bound in bounds.items() if np.isfinite(bound))
        return f"Bounded({self.divergence!r}{given})"


def _read_bound(bound: float | None, argument: str, absent: float) -> float:
    if bound is None or (np.ndim(bound) == 0 and bound == absent):
        return absent
    return read_number(bound, argument)
