"""The primal as a CVXPY problem, scaled so that cone solvers get it right.

    minimize  P φ*(r - 1) + g(m)   over ratios r and moments m in C,   subject to  P rξ = m.

P is the mean under the base masses, and g and C come from the blocks. The last constraint is called
the link, and its multiplier is -λ. Ratios that a face of the hull has pinned are not variables.
φ* is the divergence's cost of a ratio, and solvers/form.py has the rest of the notation.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.divergences.base import between
from cvxgel.solvers.blocks.base import Block
from cvxgel.solvers.cones.small_solves import nearest
from cvxgel.solvers.form import Candidate, Form

# A multiplier that moves the scores by less than this is a backend's 0 on a slack bound. Times a
# bound that is far away, it would lower the dual value.
_NEGLIGIBLE_EFFECT = 1e-13
# Columns are whitened in units of their rounding error, of which a target's own rounding counts
# only by this share. Equalities conflict if they miss by so many of those units.
_TARGET_SHARE, _CONFLICT = 1 / 16, 1e3


class Equalities(NamedTuple):
    """The equality constraints Ξ'w = b, restated on orthonormal columns.

    This is what removes their units and their collinearity. Other constraints cannot be treated
    so, as it would change their shape.
    """

    basis: Array  # Ξ @ loading, with orthonormal columns under P.
    loading: Array
    target: Array
    # The part of b that no weights can reach, as a direction of the multipliers, if any.
    conflict: Array | None

    @classmethod
    def whiten(cls, form: Form, columns: Array, masses: Array, from_pinned: Array) -> "Equalities":
        """`columns` has the free rows, and `from_pinned` is what the others add to the moments."""
        matrix = form.matrix
        fixed = np.flatnonzero(form.product.fixed)
        wanted = form.product.fixed_values - from_pinned[fixed]
        root = np.sqrt(masses)[:, None]
        unit = matrix.noise(matrix.column_sizes, _TARGET_SHARE)[fixed]
        left, values, axes = np.linalg.svd(
            root * dense(columns[:, fixed]) / unit, full_matrices=False
        )
        keep = values > 1
        axes = axes[keep]
        loading = np.zeros((form.product.size, keep.sum()))
        loading[fixed] = axes.T / values[keep] / unit[:, None]
        null = wanted / unit - (axes @ (wanted / unit)) @ axes
        conflict = np.zeros(form.product.size)
        conflict[fixed] = null / unit
        unreachable = np.linalg.norm(null) > _CONFLICT
        return cls(
            left[:, keep] / root,
            loading,
            wanted @ loading[fixed],
            conflict if unreachable else None,
        )


class Primal:
    """The primal in the ratios r, with a linked copy of the moments for the sets to act on."""

    def __init__(self, form: Form, every_row: bool = False) -> None:
        """Equal rows share a variable. With `every_row` they do not, and the objective is W."""
        self.form, matrix, self._every_row = form, form.matrix, every_row
        # The free rows. The others are held at their pinned ratios, and add a constant to m.
        self._free = (
            np.ones(form.size, dtype=bool) if form.pinned is None else np.isnan(form.pinned)
        )
        self._held = np.zeros(form.size) if form.pinned is None else np.nan_to_num(form.pinned)
        self.from_pinned, self._rows = matrix.moments(self._held), np.flatnonzero(self._free)
        columns = matrix.select(np.arange(matrix.width))[self._rows]
        masses = form.masses[self._rows]
        self._group = np.arange(len(masses))
        is_alike = form.divergence.on_rows(self._rows) is form.divergence
        if is_alike and not (every_row or matrix.is_sparse):
            # Equal rows have equal ratios at the optimum.
            columns, self._group = np.unique(columns, axis=0, return_inverse=True)
            masses = np.bincount(self._group, masses)
        self.masses, self.columns = masses, columns
        self.divergence = form.divergence.on_rows(self._rows)
        self.equalities = Equalities.whiten(form, columns, masses, self.from_pinned)
        # In r - 1 the objective has no large constant to blunt a backend's default tolerances.
        # In r itself, a tiny ratio keeps its digits.
        self.ratios = cp.Variable(len(masses)) + form.divergence.is_signed
        self._stated = form.product.in_cvxpy(matrix.column_sizes)
        # The moments that no equality fixes are linked one by one, in units of their columns.
        self._others = np.flatnonzero(~form.product.fixed)
        self._to_moments = (
            self.columns[:, self._others].T * masses / matrix.column_sizes[self._others, None]
        )
        # Each row of the link has length about 1.
        lengths = np.sqrt((self._to_moments * self._to_moments).sum(axis=1))
        self._link_scale = np.where(lengths > 0.5, 1.0, np.sqrt(form.size))
        self._links: list[tuple[cp.Constraint, Array | None]] = []
        # The objective is this multiple of I + g.
        self._scale = 2 * (form.n if every_row else form.size)

    def _link(self, retreat: cp.Expression | None = None) -> list[cp.Constraint]:
        """Tie the ratios to the moments. Targets move a share `retreat` of the way to Pξ."""
        form, others, unit = self.form, self._others, self.form.matrix.column_sizes
        basis, loading, target, _ = self.equalities
        self._links = []
        if len(target):
            miss = (basis * self.masses[:, None]).T @ self.ratios - target
            miss = miss if retreat is None else miss - retreat * (self.masses @ basis - target)
            self._links.append((np.sqrt(form.size) * miss == 0, loading))
        if len(others):
            wanted = cp.multiply(
                1 / unit[others], self._stated.moments[others] - self.from_pinned[others]
            )
            miss = self._to_moments @ self.ratios - wanted
            if retreat is not None:
                base = form.matrix.moments(np.where(self._free, 1, self._held))
                miss -= retreat * ((base - self._inside_point()) / unit)[others]
            self._links.append((cp.multiply(self._link_scale, miss) == 0, None))
        return [link for link, _ in self._links] + self._stated.constraints

    def variables_of(self, block: Block) -> cp.Variable:
        """The x of a block's cone program."""
        return self._stated.variables[block]

    def _inside_point(self) -> Array:
        """Moments that meet every set, or nearly."""
        point = self.form.product.support_point(np.zeros(self.form.product.size))
        for block, moments in self.form.split(point):
            if not block.closed_form:
                found = nearest(block.condition, moments)[0]
                moments[:] = moments if found is None else found[: len(moments)]
        return point

    def problem(self) -> cp.Problem:
        """Minimize W: a sum over the rows, which backends solve far better than a mean."""
        cost, constraints = self.divergence.cost_dcp(self.ratios)
        scale = self._scale
        if self._every_row and not self.divergence.is_signed:
            # CVXPY evaluates the objective again, and at a ratio of -1e-12 it would be inf.
            constraints = [cost <= (cost := cp.Variable(len(self.masses))), *constraints]
        objective = cp.Minimize((scale * self.masses) @ cost + scale * self._stated.penalty)
        return cp.Problem(objective, constraints + self._link())

    def hull_problem(self) -> cp.Problem:
        """How little the targets must move towards P to be reachable, whatever the divergence.

        The answer is positive outside the hull and 0 on its boundary, and there the multipliers
        are the direction that shows it.
        """
        retreat = cp.Variable()
        constraints = [
            retreat >= -1,
            *self._link(retreat),
            *between(self.ratios, *self.divergence.ratio_range),
        ]
        return cp.Problem(cp.Minimize(np.sqrt(self.form.size) * retreat), constraints)

    def read(self) -> Candidate | None:
        """A backend's answer, or its proof that there is none. λ is minus the link's dual value."""
        form = self.form
        multipliers = np.zeros(self.form.product.size)
        for link, loading in self._links:
            if link.dual_value is None:
                return None
            if loading is None:
                unit = form.matrix.column_sizes[self._others]
                multipliers[self._others] -= link.dual_value * self._link_scale / unit
            else:
                multipliers -= np.sqrt(form.size) * loading @ link.dual_value
        multipliers = without_negligible(form, form.product.admissible(multipliers / self._scale))
        cones = self._stated.read(self._scale)
        if self.ratios.value is None:
            return Candidate(multipliers, None, True, cones)
        ratios = self._held.copy()
        ratios[self._free] = self.ratios.value[self._group]
        return Candidate(multipliers, ratios.clip(*form.divergence.ratio_range), False, cones)


def without_negligible(form: Form, multipliers: Array) -> Array:
    """With 0 for each multiplier of an inequality that is only a backend's error."""
    effects = np.abs(multipliers) * form.matrix.column_sizes
    return np.where((effects < _NEGLIGIBLE_EFFECT) & ~form.product.fixed, 0.0, multipliers)
