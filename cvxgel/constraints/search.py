"""Find where weights violate a `ForAll` family, and prove it where the user's promises allow."""

from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import qmc

from cvxgel.arrays import EPS, Array
from cvxgel.constraints.base import Block
from cvxgel.constraints.family import NEGLIGIBLE, Cut, Family, Survey, show
from cvxgel.sample import Sample

_GRID_POINTS = {1: 1001, 2: 65, 3: 17}  # Per axis.
_FRESH_POINTS = 4096
_STARTS = 12
MAX_KNOT_POINTS = 2_000_000
_CACHED_ENTRIES = 2**23
# The curvature proof aims at the first relative violation. It gives up on meeting the second, or
# after so many evaluations.
_PROOF_TARGET = 1e-9
_PROOF_HOPELESS = 1e-5
_PROOF_BUDGET = 300_000

Peak = tuple[float, tuple[float, ...], int]  # Violation, point, side.
Found = list[Peak]


class SearchedFamily(Family):
    """Scan a grid, climb from its peaks, and at the end try points that were never used."""

    def __init__(self, term: Any, sample: Sample) -> None:
        self.term, self.sample, self.sides = term, sample, list(term.bounds)
        self.box, self.dimension = term.box, len(term.box)
        self.masses = np.ascontiguousarray(sample.masses)
        # A promise stands until a point is seen to break it.
        self.promised = term.knots is not None or term.curvature is not None
        self.fresh = qmc.Sobol(self.dimension, rng=0)

    def cut(self, point: tuple[float, ...], side: int) -> Cut:
        if side not in self.sides or (np.clip(point, *self.box.T) != point).any():
            raise ValueError(
                f"the family has no bound for a multiplier of this sign at {show(point)}"
            )
        values = self.sample.select(self.term.values(point))
        return Cut(point, side, values.copy(), self.term.bound(point, side))

    def first_cuts(self) -> list[Cut]:
        """The constraints that the sample itself comes closest to violating."""
        scan = self._scan(self.grid, self.masses)
        best = np.unravel_index(scan.argmax(), scan.shape)
        return [self.cut(tuple(self.grid[best[0]]), self.sides[best[1]])]

    @property
    def _exact_at_knots(self) -> bool:
        return self.promised and self.term.curvature is None

    @cached_property
    def axes(self) -> list[Array]:
        """The coordinates of the grid."""
        count = _GRID_POINTS[self.dimension]
        axes = [np.unique(np.linspace(low, high, count)) for low, high in self.box]
        if self.term.knots is not None:
            # A jump at a knot has a value on each side of it.
            around = [
                np.r_[
                    k,
                    np.nextafter(k[1:], -np.inf),
                    np.nextafter(k[:-1], np.inf),
                    (k[1:] + k[:-1]) / 2,
                ]
                for k in self.term.knots
            ]
            axes = [
                np.unique(k if self._exact_at_knots else np.r_[k, a])
                for k, a in zip(around, axes, strict=True)
            ]
            if (total := prod(map(len, axes))) > MAX_KNOT_POINTS:
                raise ValueError(
                    f"these knots need {total:,} evaluations per round, above the limit of "
                    f"{MAX_KNOT_POINTS:,}; pass fewer knots, or none"
                )
        return axes

    @cached_property
    def grid(self) -> Array:
        """The points of the grid, one per row."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(-1, self.dimension)

    @cached_property
    def _cached_grid(self) -> tuple[Array, Array, Array] | None:
        small = len(self.grid) * self.sample.size <= _CACHED_ENTRIES
        return self._evaluate(self.grid) if small else None

    def _evaluate(self, points: Array) -> tuple[Array, Array, Array]:
        """The values less their first bound, each bound, and the size P|f - bound| of each cut."""
        values = np.array([self.sample.select(self.term.values(tuple(t))) for t in points])
        bounds = np.array(
            [[self.term.bound(tuple(t), side) for side in self.sides] for t in points]
        )
        sizes = np.array([np.abs(values - bound[:, None]) @ self.masses for bound in bounds.T]).T
        return values - bounds[:, :1], bounds, sizes

    def _measure(self, points: Array, weights: Array) -> tuple[Array, Array]:
        """The excess over each bound, beyond rounding, and the size of each cut."""
        cached = self._cached_grid if points is self.grid else None
        count = 1 + len(points) * self.sample.size // 2**18
        parts = (
            [cached]
            if cached
            else map(self._evaluate, np.array_split(points, min(count, len(points))))
        )
        mass, excess, all_sizes = weights.sum(), [], []
        for centred, bounds, sizes in parts:
            means = (centred @ weights)[:, None] + mass * (bounds[:, :1] - bounds)
            excess.append(self.sides * means - 8 * EPS * np.abs(bounds))
            all_sizes.append(sizes)
        return np.concatenate(excess), np.concatenate(all_sizes)

    def _scan(self, points: Array, weights: Array) -> Array:
        """Each cut is measured against its own size: a small violation of a small cut counts."""
        excess, sizes = self._measure(points, weights)
        return np.where(sizes > 0, excess / np.where(sizes > 0, sizes, 1), -1.0)

    def survey(self, weights: Array, cuts: list[Cut], masses: Array, thorough: bool) -> Survey:
        found = self._from_grid(weights)
        if not self._exact_at_knots:
            found += self._from_atoms(weights, cuts, masses, found)
        proved = None
        if thorough:
            if self.promised:
                proved = self._prove(weights, found)
            found += (unseen := self._from_fresh_points(weights))
            if proved is not None and max(unseen)[0] > 2 * proved + _PROOF_TARGET:
                self.promised, proved = False, None
        found.sort(reverse=True)
        worst = [(point, side) for violation, point, side in found if violation > NEGLIGIBLE]
        violation = max(found[0][0], proved or 0.0)
        return Survey(violation, worst, "search" if proved is None else "numpy")

    def _from_grid(self, weights: Array) -> Found:
        found, scan = [], self._scan(self.grid, weights)
        shape = [len(axis) for axis in self.axes]
        for side, heights in zip(self.sides, scan.T, strict=True):
            # On a plateau only the first point counts as the peak.
            ranks = np.argsort(np.argsort(-heights, kind="stable")).reshape(shape)
            peaks = np.flatnonzero(maximum_filter(-ranks, size=3, mode="nearest") == -ranks)
            for j in peaks[
                np.argsort(-heights[peaks])[: _STARTS * (4 if self._exact_at_knots else 1)]
            ]:
                found.append(self._climb(weights, (heights[j], tuple(self.grid[j]), side)))
        return found

    def _from_atoms(self, weights: Array, cuts: list[Cut], masses: Array, peaks: Found) -> Found:
        """Atoms that straddle one touching point locate it, to second order, at their mean."""
        found: Found = []
        groups: dict[Any, Any] = {}
        width = np.maximum(np.diff(self.box)[:, 0], np.finfo(float).tiny)
        for cut, mass in zip(cuts, np.abs(masses), strict=True):
            own = [point for _, point, side in peaks if side == cut.side]
            if mass:
                nearest = int(np.abs((np.array(own) - cut.point) / width).sum(axis=1).argmin())
                groups.setdefault((cut.side, nearest), []).append((mass, *cut.point))
        for (side, _), atoms in groups.items():
            table = np.array(atoms)
            mean = np.average(table[:, 1:], axis=0, weights=table[:, 0]).clip(*self.box.T)
            start = (self._height(mean, weights, side), tuple(mean), side)
            # The grid can be too coarse to show a peak that the atoms have already found.
            known = any(
                np.all(np.abs(np.subtract(p, mean)) <= self._cell) for _, p, s in peaks if s == side
            )
            found += [start] if known else [start, self._climb(weights, start)]
        return found

    def _from_fresh_points(self, weights: Array) -> Found:
        points = self.box[:, 0] + self.fresh.random(_FRESH_POINTS) * np.diff(self.box)[:, 0]
        found = []
        for side, heights in zip(self.sides, self._scan(points, weights).T, strict=True):
            for j in np.argsort(-heights)[:3]:
                found.append(self._climb(weights, (heights[j], tuple(points[j]), side)))
        return found

    @property
    def _cell(self) -> Array:
        return np.diff(self.box)[:, 0] / (_GRID_POINTS[self.dimension] - 1)

    def _height(self, point: Array, weights: Array, side: int) -> float:
        return float(self._scan(point[None], weights)[0, self.sides.index(side)])

    def _climb(self, weights: Array, start: Peak, reach: Array | None = None) -> Peak:
        """The local maximum of the violation near `start`, on the scale of a cell or `reach`."""
        if self._exact_at_knots:
            return start
        _, origin, side = start
        reach = self._cell if reach is None else reach

        def place(steps: Any) -> Array:
            return (origin + steps * reach).clip(*self.box.T)

        def depth(steps: Any) -> float:
            return -self._height(place(steps), weights, side)

        cell = np.where(reach > 0, reach, 1)
        room = (self.box - np.array(origin)[:, None]) / cell[:, None]
        if self.dimension == 1:
            best = minimize_scalar(depth, bounds=room[0].clip(-1, 1), options={"xatol": 1e-7})
        else:
            options = {"ftol": 1e-15, "gtol": 1e-11, "maxfun": 300, "eps": 1e-5}
            best = minimize(
                depth, np.zeros(self.dimension), method="L-BFGS-B", bounds=room, options=options
            )
        return max(start, (-float(best.fun), tuple(place(best.x)), side))

    def _prove(self, weights: Array, found: Found) -> float | None:
        """A bound on the violation at every t, or None. Peaks met on the way join `found`.

        Within a cell of widths h, a function whose second derivatives are at most M exceeds
        the largest of its corners by at most M Σh²/8. Cells that this does not clear are split.
        """
        seen = max(max(found)[0], 0.0)
        if self._exact_at_knots:
            return seen
        excess, sizes = self._measure(self.grid, weights)
        size, bend = sizes.max() or 1.0, self.term.curvature * np.abs(weights).sum() / 8
        allowed = max(_PROOF_TARGET, 2 * seen) * size
        axes = [axis if len(axis) > 1 else np.r_[axis, axis] for axis in self.axes]
        low, high = (
            np.stack(np.meshgrid(*[axis[part] for axis in axes], indexing="ij"), -1).reshape(
                -1, self.dimension
            )
            for part in (slice(None, -1), slice(1, None))
        )
        known = dict(zip(map(tuple, self.grid), excess, strict=True))
        corners = np.array(list(product((False, True), repeat=self.dimension)))[:, None, :]
        while len(known) < len(self.grid) + _PROOF_BUDGET:
            points = list(map(tuple, np.where(corners, high, low).reshape(-1, self.dimension)))
            if new := [point for point in dict.fromkeys(points) if point not in known]:
                known.update(zip(new, self._measure(np.array(new), weights)[0], strict=True))
            heights = np.array([known[point] for point in points])
            if heights.max() > allowed:
                j, k = np.unravel_index(heights.argmax(), heights.shape)
                height = self._height(np.array(points[j]), weights, self.sides[k])
                reach = (high - low)[j % len(low)]
                found.append(self._climb(weights, (height, points[j], self.sides[k]), reach))
                if heights.max() > _PROOF_HOPELESS * size:
                    return None
                allowed = 2 * heights.max()
            top = heights.reshape(len(corners), len(low), -1).max(axis=(0, 2))
            open_ = top + bend * ((high - low) ** 2).sum(axis=1) > allowed
            if not open_.any():
                return allowed / size
            low, high = low[open_], high[open_]
            widest = np.arange(self.dimension) == (high - low).argmax(axis=1)[:, None]
            middle = (low + high) / 2
            low, high = (
                np.r_[low, np.where(widest, middle, low)],
                np.r_[np.where(widest, middle, high), high],
            )
        return None

    def tightened(self, margin: float) -> Block | None:
        if self.term.knots is not None and self.term.curvature is None:
            return None
        return self.term.with_margin(10 * margin).block(self.sample)

    def profile(self, weights: Array) -> tuple[Array, Array, dict[int, Array]]:
        cuts = ([self.cut(tuple(point), side) for side in self.sides] for point in self.grid)
        table = np.array([[weights @ own[0].values, *(cut.bound for cut in own)] for own in cuts])
        bounds = dict(zip(self.sides, weights.sum() * table[:, 1:].T, strict=True))
        return self.grid.squeeze(), table[:, 0], bounds
