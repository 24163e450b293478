"""The statistic as a function of a hypothesized mean, and the ends of its level sets."""

from collections.abc import Sequence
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
from cvxgel.solvers.levels import Levels, highest_level
from cvxgel.solvers.objectives import Start, mean_levels
from cvxgel.solvers.outcome import InconclusiveError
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
        xi, sample = self._adjusted(data - mean)
        return replace(self, sample=sample).solve(term := Moments(xi)), term

    def highest(self, column: Array, critical: float) -> Array | None:
        """Weights of mass 1 with the highest mean at which W ≤ `critical`; None if unbounded."""
        masses = np.array(self.sample.masses)
        if critical == np.inf or self._admits_zero_measure(critical):
            return None
        if critical == 0 or np.ptp(column) == 0:
            return masses
        # Measuring from the largest value makes the edge of the hull an exact 0.
        found = highest_level(self._levels(column - column.max()), critical, DEFAULT_TOL)
        if found.is_far or found.is_unbounded:
            return None
        if found.certificate(DEFAULT_TOL).status != "optimal" or not found.reached:
            raise InconclusiveError("no solve could locate the end of the region")
        outcome = found.reached.outcome
        weights = outcome.form.masses * outcome.witness.ratios
        if self.adjustment:  # The appended row is a combination of the others.
            weights = weights[:-1] - self.adjustment * weights[-1] * masses
        return weights / weights.sum()

    def _levels(self, column: Array) -> Levels:
        pool = Pool([replace(self.sample, kept=None, index=None)])
        levels = mean_levels(self.divergence, pool, [], column, Start.of(pool, None))
        if not self.adjustment:
            return levels

        def at(mean: float) -> Instance:
            xi, sample = self._adjusted(column - mean)
            return Instance(self.divergence, Pool([sample]), [Moments(xi, lower=0)])

        def price(instance: Instance, multipliers: Sequence[Any], ratios: Array | None) -> float:
            weights = instance.pool.masses * (1.0 if ratios is None else ratios)
            return float(multipliers[-1][0] * (weights[:-1].sum() - self.adjustment * weights[-1]))

        return levels._replace(at=at, price=price)

    def _adjusted(self, xi: Array) -> tuple[Array, Sample]:
        """ξ and the sample, with one more row."""
        masses, n = self.sample.masses, self.sample.n
        longer = Sample(np.r_[n * masses, 1] / (n + 1), n + 1, None, self.sample.normalize)
        return np.concatenate([xi, [-self.adjustment * (masses @ xi)]]), longer

    def _admits_zero_measure(self, critical: float) -> bool:
        """With free mass the zero measure meets every hypothesis, which caps W."""
        if self.sample.normalize or np.any(self.divergence.ratio_range[0] > 0):
            return False
        with np.errstate(all="ignore"):
            return bool(2 * self.sample.n * self.divergence.cost(np.zeros(1))[0] <= critical)
