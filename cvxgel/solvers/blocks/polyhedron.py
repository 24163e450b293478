"""A custom set as linear inequalities in the moments: bounds on the means of new columns.

For the moments m of the data ξ, the set Am + b ≤ 0 is a box for the columns ξA'. That gives its
dual term a formula, and the same accuracy at the edge of the convex hull as `Moments`.

A curved set is approached from outside by cutting planes, or *facets*. After each solve, `audit`
looks for tangents of the set that the moments violate, and the next solve has them as more rows of
A. Each is kept as a `Combination`, a weighted sum of the user's own inequalities and their
tangents, so that the checker can verify it. `facets.py` defines the *lifted* set and its point z.

`base.py` defines a block and its dual term. A *unit* is the typical change in a coordinate of z:
for a moment, its standard error.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from math import isfinite, prod
from typing import Self

import numpy as np
from scipy import sparse

from cvxgel.checker.condition import Finding, Support
from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import AsWritten, Combination, TangentAt
from cvxgel.constraints.indexed.family import score_sizes
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.columns import Columns, centre_near, moments_of
from cvxgel.data.numeric.matrices import Matrix, compressed, matmul
from cvxgel.data.numeric.samples import Sample
from cvxgel.solvers.blocks.base import Block, Proposal
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.cuts import NEGLIGIBLE
from cvxgel.solvers.blocks.facets import LinearPart, linear_part, tangent_facets
from cvxgel.solvers.blocks.roles import Audit
from cvxgel.solvers.cones.frame import elimination, frame_of
from cvxgel.solvers.cones.small_solves import nearest

# The new columns are formed only if there are not too many of them.
_MOST_ROWS, _MOST_ENTRIES = 200, 2**24
# A set with no interior is enclosed by tangents on all sides of a point. They are taken this many
# units away along each axis, if there are not too many axes.
_PROBE_STEP = 1e-7
_MOST_PROBED_AXES = 50
# A facet is dropped after this many rounds with no multiplier.
_IDLE_ROUNDS = 20
# So few new columns are quicker dense, even if the data are sparse.
_FEW_COLUMNS = 8
# Normals of length 1 that differ by less than this are parallel.
_PARALLEL = 1e-11


class Polyhedron(Box):
    """The set's linear rows, and some `facets`: combinations that involve only the moments."""

    condition: AsWritten

    def __init__(
        self, condition: AsWritten, linear: LinearPart, facets: Sequence[Combination] = ()
    ) -> None:
        rows, is_equality, mixing, *_ = linear
        if np.count_nonzero(is_equality):
            step = elimination(rows, is_equality, condition.standard_errors)
            if step is not None:
                linear = linear._replace(rows=rows.mapped(step), mixing=matmul(step, mixing))
        self.condition, self.linear, self.facets = condition, linear, list(facets)
        self.idle = np.zeros(len(facets), dtype=int)
        self.is_exact = linear.is_whole
        self._supports: dict[int, tuple[Combination, Support]] = {}
        self._impose()

    @classmethod
    def about(cls, condition: AsWritten, found: Combination, point: Array) -> "Polyhedron":
        """Start from the combination and the point z at which a conic solve of the set ended."""
        lifted, unit = condition.lifted, frame_of(condition).unit
        facets = [found]
        if not len(lifted.free) and lifted.known <= _MOST_PROBED_AXES:
            steps = np.diag(_PROBE_STEP * unit)[: lifted.known]
            for z in (point, *(point + steps), *(point - steps)):
                facets += tangent_facets(lifted, z, unit, reach=10 * _PROBE_STEP)
        return cls(condition, linear_part(lifted), _usable(condition, facets))

    def _impose(self) -> None:
        """Make a column for each row of Am + b ≤ 0, or = 0."""
        facets = [
            Affine(-support.multipliers[None], np.array([support.value]), (1,))
            for support in map(self.support_of, self.facets)
        ]
        self._normals, offset, _ = stack([self.linear.rows, *facets])
        is_equality = np.concatenate([self.linear.is_equality, np.zeros(len(facets), dtype=bool)])
        if not len(offset) and not any(part.sample.normalize for part in self.condition.columns):
            # A solver needs a column, so until the first cut 0 ≤ 1 stands in.
            self._normals = np.zeros((1, self._normals.shape[1]))
            offset, is_equality = -np.ones(1), np.zeros(1, dtype=bool)
        columns, upper = self._columns(-offset)
        Box.__init__(self, self.condition, columns, np.where(is_equality, upper, -np.inf), upper)

    def _columns(self, upper: Array) -> tuple[list[Columns], Array]:
        """ξA' for each sample, centred near the `upper` bounds; and the bounds after centring."""
        tables: dict[Sample, Matrix] = {}
        columns, rounding = [], np.zeros(len(upper))
        for part in self.condition.columns if len(upper) else ():
            loading = self._normals[:, part.place].T
            if not part.is_identity:
                loading = compressed(loading) if sparse.issparse(part.data) else dense(loading)
            table = loading if part.is_identity else part.centred() @ loading
            tables[part.sample] = tables[part.sample] + table if part.sample in tables else table
            if np.count_nonzero(part.rounding):
                rounding += np.resize(part.rounding, len(part.centre)) @ abs(loading)
        for sample, table in tables.items():
            if sparse.issparse(table):
                is_thin = table.shape[1] <= _FEW_COLUMNS or table.nnz > prod(table.shape) / 4
                table = table.toarray() if is_thin else sparse.csr_array(table)
            centre = centre_near(table, upper) if sample.normalize else np.zeros(len(upper))
            columns.append(Columns(sample, table, centre, 0, rounding))
            upper, rounding = upper - centre, 0 * rounding
        return columns, upper

    def support_of(self, facet: Combination) -> Support:
        """The facet added up into one inequality, multipliers'm ≥ value."""
        if id(facet) not in self._supports:
            self._supports[id(facet)] = facet, self.condition.support(facet)
        return self._supports[id(facet)][1]

    def with_facets(self, facets: Sequence[Combination]) -> Self:
        """The same linear rows with other facets."""
        other = copy(self)
        other.facets = list(facets)
        other._supports = {id(facet): (facet, self.support_of(facet)) for facet in facets}
        other._impose()
        return other

    def mass_shift(self, multipliers: Array, sample: Sample) -> float:
        return sum(float(multipliers @ c.centre) for c in self.columns if c.sample is sample)

    def centring(self, multipliers: Array, sample: Sample) -> float:
        in_means = multipliers @ self._normals
        centred = (columns for columns in self.condition.columns if columns.sample is sample)
        first = sum(float(in_means[columns.place] @ columns.centre) for columns in centred)
        return first + self.mass_shift(multipliers, sample)

    @property
    def as_relaxation(self) -> Self:
        return self

    def cut_points(self) -> None:
        return None

    def level_shift(self, row: int) -> Array | None:
        of_rows = dense(self.linear.mixing[:, row : row + 1])[:, 0]
        shift = -np.concatenate([of_rows, [facet.rows[row] for facet in self.facets]])
        return shift if shift.any() else None

    def multiplier(self, multipliers: Array, proposal: Proposal) -> Combination:
        count = len(self.linear.rows.offset)
        nu = -self.admissible(multipliers)
        rows, cuts = nu[:count] @ self.linear.mixing, list[TangentAt]()
        for facet, share in zip(self.facets, nu[count:], strict=False):
            if share:
                rows = rows + share * facet.rows
                cuts += facet.scaled(share).cuts
        return Combination(rows, tuple(cuts))

    @cached_property
    def unit(self) -> Array:
        """How far one standard error of the moments moves each coordinate of the set."""
        return frame_of(self.condition).unit

    def audit(self, ratios: Array, multipliers: Array, finding: Finding | None) -> Audit:
        condition, lifted = self.condition, self.condition.lifted
        z = np.r_[moments_of(condition.columns, ratios), np.zeros(lifted.size - lifted.known)]
        if len(lifted.free):
            # With variables of the user's in the set, only a solve can find a cut.
            found = list(filter(None, nearest(condition, z[: lifted.known])[1:]))
        else:
            found = tangent_facets(lifted, z, self.unit)
        found = _usable(condition, found)
        distances = [self.distance(facet, z) for facet in found]
        new = [f for f, d in zip(found, distances, strict=True) if d > NEGLIGIBLE]
        count = len(self.linear.rows.offset)

        def refine() -> tuple[Block, Array]:
            """Add the new facets, drop the idle and the superseded, and carry λ over."""
            mine = multipliers[count : count + len(self.facets)]
            idle = np.where(mine != 0, 0, self.idle + 1)
            fresh = np.zeros(len(new), dtype=int)
            # A new facet that is parallel to an old one is tighter, so the old one can go.
            normals = [self._normal(facet) for facet in new]
            gaps = [
                min(np.abs(self._normal(old) - normal).max() for normal in normals)
                for old in self.facets
            ]
            keep = np.flatnonzero((idle < _IDLE_ROUNDS) & (np.array(gaps) > _PARALLEL))
            larger = self.with_facets([self.facets[j] for j in keep] + new)
            larger.idle = np.r_[idle[keep], fresh]
            return larger, np.r_[multipliers[:count], mine[keep], fresh]

        # Distances are in standard errors, and a residual is relative to the size of a column.
        residual = max([0.0, *distances]) / np.sqrt(len(ratios))
        price = residual * float(score_sizes(self.columns, multipliers).sum())
        return Audit(residual, price, refine if new else None)

    def _normal(self, facet: Combination) -> Array:
        normal = self.support_of(facet).multipliers * self.unit[: self.condition.lifted.known]
        return normal / (np.abs(normal).sum() or 1.0)

    def distance(self, facet: Combination, z: Array) -> float:
        """How far z lies beyond a facet, in units."""
        support = self.support_of(facet)
        lam, known = support.multipliers, self.condition.lifted.known
        miss = support.value - float(lam @ z[:known])
        return miss / (float(np.abs(lam) @ self.unit[:known]) or abs(miss) or 1.0)


def _usable(condition: AsWritten, facets: Sequence[Combination]) -> list[Combination]:
    return [facet for facet in facets if isfinite(condition.support(facet).value)]


def has_few_rows(condition: AsWritten, linear: LinearPart) -> bool:
    """Whether a column for each row is cheaper than a conic solve at each step."""
    count = len(linear.rows.offset)
    rows = sum(c.sample.size for c in condition.columns)
    is_sparse = all(sparse.issparse(part.data) for part in condition.columns)
    is_few = count <= max(4 * condition.lifted.known, _MOST_ROWS)
    return is_few and (is_sparse or count * rows <= _MOST_ENTRIES)
