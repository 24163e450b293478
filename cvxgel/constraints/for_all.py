"""A constraint for every t in an interval or a box."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints.base import Block, Constraint, Statement
from cvxgel.constraints.family import LOWER, UPPER, FamilyBlock, family_statement, read_box, show
from cvxgel.constraints.search import SearchedFamily
from cvxgel.inputs import read_array, read_number, require_finite
from cvxgel.sample import Sample

Bound = float | Callable[[Any], float] | None


class ForAll(Constraint):
    r"""Bound a mean for every value of an index t: a semi-infinite constraint.

    .. math:: Q(f_t - \text{lower}(t)) \ge 0 \ge Q(f_t - \text{upper}(t))
              \quad \text{for all } t

    It is solved by exchange: solve at finitely many t, add the worst t, and repeat. With
    `knots` or `curvature` the weights are proved feasible at every t. With neither, the index
    set can only be searched, and the statistic is proved only as a lower bound.

    Parameters
    ----------
    function : callable
        ``function(t)`` gives the n values of :math:`f_t`. t is a float on an interval, and an
        array on a box.
    over : (float, float) or list of such pairs
        An interval, or a box of up to three dimensions.
    lower, upper : float or callable, optional
        At least one is needed, and they must not coincide.
    knots : array_like, optional
        A promise that the function and its bounds are linear or constant in t between these
        points. For a box, one array per axis.
    curvature : float, optional
        A promise that in each row the second derivative of :math:`f_t` minus its bound, along
        each axis and between any knots, is at most this in absolute value.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        over: Any,
        *,
        lower: Bound = None,
        upper: Bound = None,
        knots: Any = None,
        curvature: float | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError("function must be callable: function(t) gives one value per row")
        self.function, self.name, self.box = function, name, read_box(over)
        if len(self.box) > 3 or not np.isfinite(self.box).all():
            raise ValueError("over must be a bounded interval or box of at most three dimensions")
        self._scalar_index = np.ndim(over) == 1
        self.bounds = {
            side: bound if callable(bound) else read_number(bound, argument)
            for side, bound, argument in ((UPPER, upper, "upper"), (LOWER, lower, "lower"))
            if bound is not None and (callable(bound) or not np.array_equal(bound, side * np.inf))
        }
        if not self.bounds:
            raise ValueError(f"ForAll needs lower or upper. {_NO_EQUALITY}")
        self.knots = None if knots is None else self._read_knots(knots)
        self.curvature = None if curvature is None else read_number(curvature, "curvature", 0)
        middle = tuple(self.box.mean(axis=1))
        first = self._call(function, middle)
        self.rows = len(np.atleast_1d(first))
        self.index = first.index if hasattr(first, "iloc") else None
        if np.ndim(first) == 0:
            raise ValueError(
                f"function must give one value per row, but gives one number at {show(middle)}"
            )
        self.values(middle)
        if len(self.bounds) == 2:
            self._require_band()

    def _call(self, function: Callable[[Any], Any], point: tuple[float, ...]) -> Any:
        return function(float(point[0]) if self._scalar_index else np.array(point, dtype=float))

    def values(self, point: tuple[float, ...]) -> Array:
        """The checked values of the function at one index."""
        values = np.asarray(self._call(self.function, point))
        if values.dtype != float or values.shape != (self.rows,) or not np.isfinite(values.sum()):
            argument = f"function at {show(point)}"
            values = read_array(values, argument)
            if values.shape not in ((self.rows,), (self.rows, 1)):
                raise ValueError(
                    f"{argument} has shape {values.shape}; it must give {self.rows} values"
                )
            require_finite(values, argument)
        return values.reshape(-1)

    def bound(self, point: tuple[float, ...], side: int) -> float:
        """The checked bound on one side at one index."""
        bound = self.bounds[side]
        if not callable(bound):
            return bound
        value = self._call(bound, point)
        if isinstance(value, float) and np.isfinite(value):
            return value
        argument = f"{'upper' if side == UPPER else 'lower'} at {show(point)}"
        return read_number(np.squeeze(value), argument)

    def _read_knots(self, knots: Any) -> list[Array]:
        if len(self.box) > 1 and len(knots) != len(self.box):
            raise ValueError(f"knots must be a list of {len(self.box)} arrays, one per axis")
        axes = [
            read_array(axis, "knots").ravel() for axis in ([knots] if len(self.box) == 1 else knots)
        ]
        for axis in axes:
            require_finite(axis, "knots")
        return [
            np.unique(np.r_[a, axis.clip(a, b), b])
            for axis, (a, b) in zip(axes, self.box, strict=True)
        ]

    def _require_band(self) -> None:
        """Refuse bounds that cross, or that coincide on a whole stretch of the index set."""
        shares = np.linspace(0, 1, 65)[:, None]
        points = [tuple(point) for point in self.box[:, 0] + shares * np.diff(self.box).T]
        lower, upper = (np.array([self.bound(t, side) for t in points]) for side in (LOWER, UPPER))
        closed = np.abs(upper - lower) <= 1e-15 * np.abs(upper)
        if (crossed := (lower > upper) & ~closed).any():
            raise ValueError(f"lower is above upper at {show(points[int(crossed.argmax())])}")
        if (
            (closed[1:] & closed[:-1]).any()
            and points[0] != points[-1]
            and (self.knots is None or closed.all())
        ):
            raise ValueError(f"lower and upper coincide. {_NO_EQUALITY}")

    def block(self, sample: Sample) -> Block:
        family = SearchedFamily(self, sample)
        return FamilyBlock(self, sample, family, family.first_cuts())

    def with_margin(self, margin: float) -> "ForAll":
        """The same family with its bounds moved inwards, by `margin` times the function's spread.

        :meta private:
        """
        corners = (self.box[:, 0], self.box.mean(axis=1), self.box[:, 1])
        spreads = np.array([self.values(tuple(point)).std() for point in corners])
        margin *= min(spreads[spreads > 0], default=1.0)

        def moved(side: int, t: Any) -> float:
            return self.bound(tuple(np.atleast_1d(t)), side) - side * margin

        stricter = copy(self)
        stricter.bounds = {side: partial(moved, side) for side in self.bounds}
        return stricter

    def statement(self, normalize: bool) -> Statement:
        over = " by ".join(f"[{a:.7g}, {b:.7g}]" for a, b in self.box)
        return family_statement(f"f is the function, for t in {over}", list(self.bounds))


_NO_EQUALITY = (
    "An equality for every t is ill-posed, as its answer would depend on the tolerance. Give a "
    "band, such as lower=target - margin and upper=target + margin, or use Moments at "
    "finitely many t"
)
