"""The primal and the dual as CVXPY problems, scaled so that cone solvers get them right."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.arrays import Array
from cvxgel.duality.form import Form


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
    def whiten(cls, form: Form, columns: Array, masses: Array, taken: Array) -> "Equalities":
        """`taken` is what rows outside `columns` add to the moments."""
        design, fixed = form.design, np.flatnonzero(form.region.fixed)
        wanted, root = form.region.fixed_values - taken[fixed], np.sqrt(masses)[:, None]
        unit = design.noise(design.spread, 1 / 16)[fixed]
        left, values, axes = np.linalg.svd(root * columns[:, fixed] / unit, full_matrices=False)
        keep = values > 1
        axes, loading = axes[keep], np.zeros((form.region.size, keep.sum()))
        loading[fixed] = axes.T / values[keep] / unit[:, None]
        null = wanted / unit - (axes @ (wanted / unit)) @ axes
        conflict = np.zeros(form.region.size)
        conflict[fixed] = null / unit
        unreachable = np.linalg.norm(null) > 1e3
        return cls(
            left[:, keep] / root,
            loading,
            wanted @ loading[fixed],
            conflict if unreachable else None,
        )


class Primal:
    """The primal in the ratios r, with a linked copy of the moments for the regions to act on."""

    def __init__(self, form: Form, literal: bool = False) -> None:
        """A `literal` primal keeps every row, and the user's own CVXPY objects."""
        self.form, design, n = form, form.design, form.size
        self._literal = literal
        columns, masses = design.dense(), np.array(form.masses)
        self._free = np.ones(n, dtype=bool) if form.pinned is None else np.isnan(form.pinned)
        self._held = np.zeros(n) if form.pinned is None else np.nan_to_num(form.pinned)
        taken = design.moments(masses * self._held)
        columns, masses = columns[self._free], masses[self._free]
        self._group = np.arange(len(masses))
        if not (literal or design.direct):
            # Equal rows have equal ratios at the optimum, so one variable serves them all.
            columns, self._group = np.unique(columns, axis=0, return_inverse=True)
            masses = np.bincount(self._group, masses)
        self.masses, self.columns, self.taken = masses, columns, taken
        self.equalities = Equalities.whiten(form, columns, masses, taken)
        # In r - 1 the objective has no large constant to blunt a backend's default tolerances.
        # In r itself, a tiny ratio keeps its digits.
        centred = literal or form.divergence.ratio_range[0] < 0
        self.ratios = cp.Variable(len(masses)) + centred
        self._scaled = cp.Variable(form.region.size)
        region_dcp = form.region.literal_dcp if literal else form.region.dcp
        self.penalty, self._inside = region_dcp(self._scaled, design.spread)
        self._others = np.flatnonzero(~form.region.fixed)
        self._links: list[tuple[cp.Constraint, Array | None]] = []

    def _link(
        self, ratios: cp.Expression, pull: cp.Expression | None = None
    ) -> list[cp.Constraint]:
        """Tie the ratios to the moments. A `pull` moves every target that share of the way to P."""
        form, others, root_n = self.form, self._others, np.sqrt(self.form.size)
        unit, basis, target = form.design.spread, self.equalities.basis, self.equalities.target
        dense = others[others < form.design.width]
        reached = (
            [(self.columns[:, dense] * self.masses[:, None] / unit[dense]).T @ ratios]
            if len(dense)
            else []
        )
        if form.design.direct:
            reached.append(self._spread_rows(ratios))
        self._links = []
        if len(target):
            miss = (basis * self.masses[:, None]).T @ ratios - target
            miss = miss if pull is None else miss - pull * (self.masses @ basis - target)
            self._links.append((root_n * miss == 0, self.equalities.loading))
        if len(others):
            miss = cp.hstack(reached) + (self.taken / unit)[others] - self._scaled[others]
            if pull is not None:
                base = form.design.moments(form.masses * np.where(self._free, 1, self._held))
                miss = (
                    miss - pull * ((base - form.region.anchor(np.zeros(len(unit)))) / unit)[others]
                )
            self._links.append((cp.multiply(self._link_scale, miss) == 0, None))
        return [link for link, _ in self._links] + self._inside

    @property
    def _link_scale(self) -> Array:
        """Each row of the link has length about 1."""
        return np.where(self._others < self.form.design.width, np.sqrt(self.form.size), 1.0)

    def _spread_rows(self, ratios: cp.Expression) -> cp.Expression:
        """The free ratios in their places among all rows, with zeros between."""
        if self._free.all():
            return ratios
        return cp.multiply(self._free, ratios[np.maximum(np.cumsum(self._free) - 1, 0)])

    def problem(self) -> cp.Problem:
        """Minimize W: a sum over the rows, which backends solve far better than a mean."""
        cost, constraints = self.form.divergence.cost_dcp(self.ratios)
        n = self.form.size
        if self._literal and self.form.divergence.ratio_range[0] >= 0:
            # CVXPY evaluates the objective again, and at a ratio of -1e-12 it would be inf.
            constraints = [cost <= (cost := cp.Variable(len(self.masses))), *constraints]
        objective = cp.Minimize((2 * n * self.masses) @ cost + 2 * n * self.penalty)
        return cp.Problem(objective, constraints + self._link(self.ratios))

    def hull_problem(self) -> cp.Problem:
        """How little the targets must move towards P to be reachable, whatever the divergence.

        The answer is positive outside the hull and 0 on its boundary, and there the multipliers
        are the direction that shows it.
        """
        pull, (low, high) = cp.Variable(), self.form.divergence.ratio_range
        constraints = [pull >= -1, *self._link(self.ratios, pull)]
        constraints += [self.ratios >= low] if low > -np.inf else []
        constraints += [self.ratios <= high] if high < np.inf else []
        return cp.Problem(cp.Minimize(np.sqrt(self.form.size) * pull), constraints)

    def read_ratios(self) -> Array | None:
        """The ratio of every row, after a solve."""
        if self.ratios.value is None:
            return None
        ratios = self._held.copy()
        ratios[self._free] = self.ratios.value[self._group]
        return ratios

    def read_multipliers(self) -> Array | None:
        """λ is minus the dual value of the link, in the units of the columns and of I."""
        form = self.form
        multipliers = np.zeros(form.region.size)
        for link, loading in self._links:
            if link.dual_value is None:
                return None
            if loading is None:
                multipliers[self._others] -= (
                    link.dual_value * self._link_scale / form.design.spread[self._others]
                )
            else:
                multipliers -= np.sqrt(form.size) * loading @ link.dual_value
        return form.region.admissible(multipliers / (2 * form.size))


class Dual:
    """Maximize 2n (h(λ) - Pψ(Ξλ)), in coordinates that make the columns comparable."""

    def __init__(self, form: Form) -> None:
        design, n, masses = form.design, form.size, np.array(form.masses)
        columns, unit = design.dense(), design.spread
        equalities = Equalities.whiten(form, columns, masses, np.zeros(len(unit)))
        others, rank = np.flatnonzero(~form.region.fixed), len(equalities.target)
        dense = others[others < design.width]
        self.coordinates = cp.Variable(rank + len(others) + 1, name="coordinates")
        whitened, rest, spare = (
            self.coordinates[:rank],
            self.coordinates[rank:-1],
            self.coordinates[-1],
        )
        mixed = np.c_[equalities.basis, columns[:, dense] / unit[dense]]
        self.scores = mixed @ self.coordinates[: mixed.shape[1]] if mixed.size else 0
        if design.direct:
            self.scores = self.scores + rest[len(dense) :]
            unit = design.with_direct(unit[: design.width], np.ones(n))
        place = sparse.csr_array(
            (1 / unit[others], (others, np.arange(len(others)))), (len(unit), len(others))
        )
        free_part = place @ rest if len(others) else cp.Constant(np.zeros(len(unit)))
        self.multipliers = free_part + (equalities.loading @ whitened if rank else 0)
        dual_term, constraints = form.region.dual_dcp(free_part, unit)
        dual_term += equalities.target @ whitened if rank else 0
        # Contradictory equalities leave a direction that costs nothing and gains for ever.
        constraints += [spare == 0] if equalities.conflict is None else []
        self._form, self._gain, self._constraints = form, 2 * n * dual_term + spare, constraints

    def problem(self, scores: cp.Variable) -> cp.Problem:
        """The dual, with the scores Ξλ held in the given variable."""
        form = self._form
        total_psi, needed = form.divergence.psi_dcp(scores, 2 * form.size * np.array(form.masses))
        constraints = [scores == self.scores, *self._constraints, *needed]
        return cp.Problem(cp.Maximize(self._gain - total_psi), constraints)
