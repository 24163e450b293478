"""The statistic as a function of a hypothesized mean, and the ends of its level sets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxgel.checker import DEFAULT_TOL
from cvxgel.constraints import Constraint, Instance, Moments
from cvxgel.data.arguments import require_choice
from cvxgel.data.arrays import Array
from cvxgel.data.labels import shared_index
from cvxgel.data.samples import Pool, Sample
from cvxgel.data.tables import Sheet
from cvxgel.divergences import Divergence, require_divergence
from cvxgel.solution import Solution
from cvxgel.solvers.crossing import InconclusiveError, crossing
from cvxgel.solvers.routes import solve_instance


@dataclass(frozen=True)
class Likelihood:
    """A divergence on a sample. The data that its methods take have only the rows that take part.

    With an `adjustment` a, the row -a·Pξ is appended to ξ, which puts 0 inside the hull.
    """

    divergence: Divergence
    sample: Sample
    adjustment: float = 0.0
    diagnoses: bool = False  # Whether to seek the cause of infeasibility, for a result to show.

    @classmethod
    def read(
        cls, sheet: Sheet, divergence: Divergence, base_weights: Any, normalize: bool
    ) -> "Likelihood":
        """Check the user's arguments against their data."""
        require_divergence(divergence)
        require_choice(normalize, "normalize", (True, False))
        sample = Sample.read(sheet.rows, base_weights, bool(normalize))
        index = shared_index([("the data", sheet.index), ("base_weights", sample.index)])
        sample = replace(sample, index=index)
        return cls(divergence.for_pool(Pool([sample])), sample)

    def solve(
        self, term: Constraint, base_weights: Array | None = None, solver: str | None = None
    ) -> Solution:
        """A solution that is optimal or infeasible. A `term` may also cover the dropped rows."""
        sample = self.sample
        if base_weights is not None:
            sample = Sample.read(term.rows, base_weights, sample.normalize)
        elif term.rows < sample.rows:
            sample = replace(sample, kept=None, index=None)
        instance = Instance(self.divergence, Pool([sample]), [term])
        solution = Solution.of(*solve_instance(instance, solver, DEFAULT_TOL), self.diagnoses)
        if solution.status == "inconclusive":
            raise InconclusiveError(solution.message)
        return solution

    def solve_at(self, data: Array, mean: Any) -> tuple[Solution, Moments]:
        """Solve for the mean of `data` held at `mean`."""
        if not self.adjustment:
            return self.solve(term := Moments(data, mean)), term
        xi, masses = data - mean, self.sample.masses
        term = Moments(np.concatenate([xi, [-self.adjustment * (masses @ xi)]]))
        return self.solve(term, np.r_[masses, 1 / len(masses)]), term

    def highest(self, column: Array, critical: float) -> Array | None:
        """Weights of mass 1 with the highest mean at which W ≤ `critical`; None if unbounded."""
        masses = np.array(self.sample.masses)
        if critical == np.inf or self._admits_zero_measure(critical):
            return None
        if critical == 0 or np.ptp(column) == 0:
            return masses
        # Measuring from the largest value makes the edge of the hull an exact 0.
        column = (column - column.max()) / np.ptp(column)
        mean = masses @ column
        if (edge := self._edge(column) - mean) <= 0:
            return masses
        found: dict[float, Array] = {0.0: masses}

        def evaluate(distance: float) -> tuple[float, float]:
            solution, term = self.solve_at(column, mean + distance)
            if solution.weights is None:
                return np.inf, np.nan
            weights, size = np.asarray(solution.weights), 2 * len(solution.weights)
            if self.adjustment:  # The appended row is a combination of the others.
                weights = weights[:-1] - self.adjustment * weights[-1] * masses
            found[distance] = weights
            return solution.statistic, size * solution.multiplier(term) * weights.sum()

        step = np.sqrt(critical / len(masses) * (masses @ (column - mean) ** 2))
        distance = crossing(evaluate, critical, step, edge)
        return None if distance == np.inf else found[distance] / found[distance].sum()

    def _admits_zero_measure(self, critical: float) -> bool:
        """With free mass the zero measure meets every hypothesis, which caps W."""
        if self.sample.normalize or np.any(self.divergence.ratio_range[0] > 0):
            return False
        with np.errstate(all="ignore"):
            return bool(2 * self.sample.size * self.divergence.cost(np.zeros(1))[0] <= critical)

    def _edge(self, column: Array) -> float:
        """A mean that no weights of finite divergence exceed. The largest value is 0."""
        masses, (low, high) = self.sample.masses, self.divergence.ratio_range
        if self.adjustment or not self.sample.normalize:
            return 0.0 if low >= 0 and not self.adjustment else np.inf
        if low == -np.inf:
            return np.inf if high == np.inf else high * (masses @ column) + (high - 1)
        # Start every ratio at its least, and fill from the top.
        order = np.argsort(-column)
        added = np.diff(np.minimum(np.cumsum((high - low) * masses[order]), 1 - low), prepend=0)
        return float(low * (masses @ column) + added @ column[order])
