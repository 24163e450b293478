"""Any divergence, with bounds on the ratios."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from cvxgel.data.inputs.arguments import read_number
from cvxgel.data.inputs.conversion import read_array
from cvxgel.data.inputs.tables import Sheet, read_column
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.samples import Pool, by_sample
from cvxgel.divergences.base import Divergence, Formulas, between, elementwise, require_divergence
from cvxgel.divergences.cones import Dcp

GivenBound = ArrayLike | Mapping[Any, ArrayLike] | None
_FARTHEST = 700.0  # Its sinh is near the largest float.


class Bounded(Divergence):
    r"""A divergence restricted to ratios :math:`\text{lower} \le dQ/dP \le \text{upper}`.

    The conjugate is unchanged between the bounds and infinite outside them, so
    :math:`\varphi` continues as a straight line once its slope reaches a bound.

    Parameters
    ----------
    divergence : Divergence
        The divergence between the bounds.
    lower, upper : float or array_like of shape (n,), optional
        They must satisfy lower ≤ 1 ≤ upper. With several samples, a bound per row is a mapping
        from each sample's label.

    See Also
    --------
    Logit : A divergence that approaches its bounds smoothly.

    Examples
    --------
    ``Bounded(ChiSquare(), lower=0)`` is least squares with nonnegative weights.

    Examples
    --------
    Move the mean of 1, ..., 5 to 3.5, with no weight above 1.5 times what it was. The last row
    reaches that cap.

    >>> import cvxgel as gel
    >>> capped = gel.Bounded(gel.EL(), upper=1.5)
    >>> problem = gel.Problem(capped, [gel.Moments([1, 2, 3, 4, 5], 3.5)])
    >>> problem.solve().ratios.round(2).tolist()
    [0.56, 0.7, 0.91, 1.33, 1.5]
    """

    def __init__(
        self, divergence: Divergence, lower: GivenBound = None, upper: GivenBound = None
    ) -> None:
        require_divergence(divergence)
        self._given = {
            "lower": _read_bound(lower, "lower", -np.inf),
            "upper": _read_bound(upper, "upper", np.inf),
        }
        lower, upper = (_joined(bound) for bound in self._given.values())
        is_by_row = np.ndim(lower) and np.ndim(upper) and not isinstance(self._given["lower"], dict)
        if is_by_row and len(lower) != len(upper):
            raise ValueError(f"lower has {len(lower)} rows, but upper has {len(upper)}")
        if not np.max(lower) <= 1 <= np.min(upper):
            raise ValueError(
                "the bounds are on the ratios dQ/dP, which are 1 for the sample itself, so they "
                f"need lower <= 1 <= upper; got lower={np.max(lower):g}, upper={np.min(upper):g}"
            )
        self._set(divergence, lower, upper)
        self.is_standard = divergence.is_standard

    @classmethod
    def between(cls, divergence: Divergence, lower: Array | float, upper: Array | float) -> Bounded:
        """Bounds of a solver's own, on the rows that take part. They need not admit the ratio 1.

        :meta private:
        """
        bounded = cls.__new__(cls)
        bounded._given = {}
        bounded._set(divergence, lower, upper)
        bounded.is_standard = divergence.is_standard and np.max(lower) <= 1 <= np.min(upper)
        return bounded

    def _set(self, divergence: Divergence, lower: Array | float, upper: Array | float) -> None:
        self.divergence, self.lower, self.upper = divergence, lower, upper
        low, high = divergence.ratio_range
        self.ratio_range = (np.maximum(low, lower), np.minimum(high, upper))
        self.formulas = Formulas(
            phi=divergence.formulas.phi,
            conjugate=divergence.formulas.conjugate,
            ratio=f'{divergence.formulas.ratio} "until it reaches a bound on" r',
        )
        # The sides on which a bound of ours is tighter than the inner divergence's own.
        self._sides, domain = [], list(divergence.domain)
        for k, (sign, bound, end) in enumerate(((-1, lower, low), (1, upper, high))):
            if np.any(is_tighter := sign * bound < sign * end):
                with np.errstate(all="ignore"):
                    cost = divergence.cost(np.atleast_1d(np.where(is_tighter, bound, 1.0)))
                self._sides.append((sign, np.where(is_tighter, bound, sign * np.inf)[()], cost))
                domain[k] = sign * np.inf
        self.domain = (domain[0], domain[1])

    def on_rows(self, rows: slice | Array) -> Divergence:
        inner = self.divergence.on_rows(rows)
        if inner is self.divergence and not (np.ndim(self.lower) or np.ndim(self.upper)):
            return self

        def select(values: Any) -> Any:
            return values[rows] if np.size(values) > 1 else values

        restricted = copy(self)
        restricted.divergence = inner
        restricted.lower = select(self.lower)
        restricted.upper = select(self.upper)
        restricted._given = {}
        restricted.ratio_range = select(self.ratio_range[0]), select(self.ratio_range[1])
        restricted._sides = [
            (sign, select(bound), select(cost)) for sign, bound, cost in self._sides
        ]
        return restricted

    def for_pool(self, pool: Pool) -> Divergence:
        inner = self.divergence.for_pool(pool)
        are_numbers = all(isinstance(bound, float) for bound in self._given.values())
        if inner is self.divergence and are_numbers:
            return self
        bounds = [_on_pool(bound, argument, pool) for argument, bound in self._given.items()]
        return Bounded.between(inner, *bounds)

    def relaxations(self) -> list[tuple[str, Divergence]]:
        inner, found = self.divergence, list[tuple[str, Divergence]]()
        lower, upper = f"lower={show_bound(self.lower)}", f"upper={show_bound(self.upper)}"
        if np.isfinite(self.upper).any():
            found.append(
                (f"the bound {upper} of Bounded", Bounded.between(inner, self.lower, np.inf))
            )
        if np.isfinite(self.lower).any():
            found.append(
                (f"the bound {lower} of Bounded", Bounded.between(inner, -np.inf, self.upper))
            )
        return [*found, (f"the pair of bounds {lower}, {upper} of Bounded", inner)]

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        value, ratios, curvature = self.divergence.psi(x)
        past_domain = ~np.isfinite(value)
        for sign, bound, cost in self._sides:
            held = ratios > bound if sign > 0 else ratios < bound
            if np.count_nonzero(past_domain):
                held = np.where(past_domain, (sign * x > 0) & np.isfinite(bound), held)
            if np.count_nonzero(held):
                value = np.where(held, bound * x - cost, value)
                ratios = np.where(held, bound, ratios)
                curvature = np.where(held, 0.0, curvature)
        return value, ratios, curvature

    def cost(self, ratios: Array) -> Array:
        return self.divergence.cost(ratios)

    def score_near(self, ratios: Array) -> Array:
        return self.divergence.score_near(ratios)

    def tails(self) -> dict[int, str]:
        lines = self.divergence.tails()
        for sign, bound, cost in self._sides:
            if np.ndim(bound):
                end, side = ("l_i", "lower") if sign < 0 else ("u_i", "upper")
                formula = f'{end} x − φ^*({end} − 1) "once its slope is the {side} bound" {end}'
            else:
                where = f"x {'≤' if sign < 0 else '≥'} {self._score_at(sign, float(bound)):.7g}"
                line = f"{bound:.7g} x − {cost.item():.7g}" if bound else f"−{cost.item():.7g}"
                formula = f'{line} "for" {where}'
            lines[sign] = f"ψ(x) = {formula}".replace(" -", " −")
        return lines

    def _score_at(self, sign: int, bound: float) -> float:
        """The score at which the ratio reaches a bound. The search is in asinh of the score."""

        def beyond(t: float) -> float:
            with np.errstate(all="ignore"):
                value, ratio, _ = self.divergence.psi(np.sinh([sign * t]))
            return np.sign(sign * (ratio[0] - bound)) if np.isfinite(value[0]) else 1.0

        return float(np.sinh(sign * optimize.bisect(beyond, 0, _FARTHEST))) + 0.0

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
        bounds = {-1: -np.inf, 1: np.inf} | {sign: bound for sign, bound, _ in self._sides}
        return between(ratios, bounds[-1], bounds[1])

    def psi_dcp(self, x: cp.Expression, masses: Array) -> Dcp:
        # Each bound has a multiplier per row, which takes over the part of x beyond it.
        paid = cp.Constant(0)
        for sign, bound, _ in self._sides:
            is_bounded = np.broadcast_to(np.isfinite(bound), x.shape)
            name = "below_lower" if sign < 0 else "above_upper"
            beyond = cp.multiply(sign * is_bounded, cp.Variable(x.shape, nonneg=True, name=name))
            x, paid = x - beyond, paid + (masses * np.where(is_bounded, bound, 0)) @ beyond
        value, constraints = self.divergence.psi_dcp(x, masses)
        return value + paid, constraints

    def __repr__(self) -> str:
        bounds = {"lower": self.lower, "upper": self.upper}
        shown = [
            f", {key}={show_bound(bound)}"
            for key, bound in bounds.items()
            if np.isfinite(bound).any()
        ]
        return f"Bounded({self.divergence!r}{''.join(shown)})"


def show_bound(bound: Array | float) -> str:
    """One bound, or that there is one per row."""
    return "<by row>" if np.ndim(bound) else f"{bound:g}"


def _read_bound(bound: Any, argument: str, absent: float) -> Any:
    """A number, a sheet with one per row, or a dict of those by sample."""
    if isinstance(bound, cp.Expression):
        raise ValueError(
            f"{argument} of Bounded must be numbers; for a Parameter, bound weights(n) by it "
            "instead"
        )
    if isinstance(bound, Mapping):
        return {label: _read_bound(entry, argument, absent) for label, entry in bound.items()}
    if bound is None or (np.ndim(bound) == 0 and bound == absent):
        return absent
    if np.ndim(bound) == 0:
        return read_number(bound, argument)
    values = read_array(bound, argument)
    sheet = read_column(np.where(values == absent, 1.0, values), argument)
    index = bound.index if hasattr(bound, "iloc") else None
    return replace(sheet, values=values.reshape(-1, 1).copy(), index=index)


def _joined(bound: Any) -> Any:
    if isinstance(bound, dict):
        return np.array(
            [extreme(_joined(entry)) for entry in bound.values() for extreme in (np.min, np.max)]
        )
    return bound.values[:, 0] if isinstance(bound, Sheet) else bound


def _on_pool(bound: Any, argument: str, pool: Pool) -> Array | float:
    if isinstance(bound, float):
        return bound
    parts = []
    for sample, entry in zip(pool, by_sample(bound, pool.labels, argument), strict=True):
        if isinstance(entry, Sheet):
            sample.require_rows(entry, argument)
            parts.append(sample.select(entry.values[:, 0]))
        else:
            absent = np.inf if argument == "upper" else -np.inf
            parts.append(np.full(sample.size, absent if entry is None else entry))
    return np.concatenate(parts)
