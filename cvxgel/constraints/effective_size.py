"""A floor on the effective sample size."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from copy import copy
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.witness import Solved
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifted import Layout, LiftedSet, Location
from cvxgel.constraints.base import Constraint, Source, SummaryLine, about_weights
from cvxgel.constraints.custom.custom_set import CustomSet
from cvxgel.constraints.custom.variables import Weights
from cvxgel.data.inputs.arguments import read_number
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns, Identity
from cvxgel.data.numeric.matrices import from_entries
from cvxgel.data.numeric.samples import Pool, Sample


class EffectiveSize(Constraint):
    r"""Keep the effective sample size from falling below a floor.

    .. math:: 1 / \sum_i w_i^2 \ge \text{lower}

    With `counts`, the sum is over the observations. The multiplier λ is positive if the floor
    binds, and W rises by 2nλ for each unit of `lower`.

    Parameters
    ----------
    lower : float
    sample : str, optional
        The label of the sample that it speaks of, in a problem with several.
    name : str, optional
        Used in tables and messages.

    See Also
    --------
    Solution.effective_size : The size that a solution has.

    Examples
    --------
    Move the Nile's mean flow to 1,000, with weights that are worth at least 80 of the 100 years.
    The floor binds.

    >>> import cvxgel as gel
    >>> flow = gel.datasets.nile()["volume"]
    >>> constraints = [gel.Moments(flow, 1000), gel.EffectiveSize(80)]
    >>> print(round(gel.Problem(gel.EL(), constraints).solve().effective_size, 1))
    80.0
    """

    exact_kind = "effective size"

    def __init__(self, lower: float, *, sample: Hashable = None, name: str | None = None) -> None:
        self.name, self.sample = name, sample
        self._take(lower=lower)

    def _read(self, **numbers: Any) -> None:
        self.lower = read_number(numbers["lower"], "lower", 0, strict=True)

    def sources(self) -> list[Source]:
        return [Source(self.title, None, None, self.sample)]

    def written(self, pool: Pool) -> CustomSet:
        sample = pool[self.sample]
        w = Weights(sample.rows, sample.label, "w")
        each = w if sample.counts is None else cp.multiply(sample.restore(sample.counts**-0.5), w)
        return CustomSet([cp.sum_squares(each) <= 1 / self.lower])

    def condition(self, pool: Pool) -> AsWritten:
        """What reading `written` would give, in a fraction of the time."""
        sample = pool[self.sample]
        columns = Columns(sample, Identity.of(sample.size), np.zeros(sample.size))
        condition = AsWritten([columns], _squares_below(sample.repeats**-0.5, 1 / self.lower))
        condition.checked_by = "numpy"
        return condition

    def tightened(self, margin: float, unit: Array | None) -> Constraint:
        stricter = copy(self)
        stricter.lower *= 1 + margin
        return stricter

    def why_untestable(self) -> str | None:
        return about_weights("EffectiveSize")

    def effective_size_floor(self) -> float:
        return self.lower

    def export(self, condition: AsWritten, multiplier: Combination | None) -> dict[Any, Any]:
        price = 0.0 if multiplier is None else float(multiplier.rows[-1])
        return {self: price / self.lower**2 / condition.columns[0].sample.share}

    def adopt(self, condition: AsWritten, given: Mapping[Any, Any]) -> Any:
        price = read_number(given.get(self, 0.0), "multipliers")
        if not price:
            return None
        rows = np.zeros(len(condition.lifted.rows.offset))
        rows[-1] = price * self.lower**2 * condition.columns[0].sample.share
        return Combination(rows)

    def summary(self, condition: AsWritten, multiplier: Any, solved: Solved) -> list[SummaryLine]:
        sample = condition.columns[0].sample
        size = 1 / sum_of_squares(sample, solved.weights(sample))
        price = self.export(condition, multiplier)[self]
        return [
            SummaryLine(
                "1 / sum(w**2)", f"at least {self.lower:.10g}", size, size - self.lower, price
            )
        ]

    def __repr__(self) -> str:
        return (
            f"<EffectiveSize of at least {self._symbols['lower'] if self._symbols else self.lower}>"
        )


def _squares_below(factors: Array, bound: float) -> LiftedSet:
    """The set Σ (factors · w)² ≤ bound, in z = (w, t), where the node t is that sum."""
    n = len(factors)
    # The row t - bound comes first. Then the node's arguments: factors · w, and the divisor 1.
    columns, slopes = np.concatenate([[n], np.arange(n)]), np.concatenate([[1.0], factors])
    matrix = from_entries(np.arange(n + 1), columns, slopes, (n + 2, n + 1))
    offset = np.concatenate([[-bound], np.zeros(n), [1.0]])
    return LiftedSet.of(_layout(n), Affine(matrix, offset, offset.shape))


@lru_cache
def _layout(n: int) -> Layout:
    first, no = slice(0, 1), np.zeros(1, dtype=bool)
    node = Node(cp.sum_squares(cp.Variable(n)), [], slice(n, n + 1), 1.0, False, [], None)
    where, nodes = [Location(first, first, slice(0, 0))], [(node, [(n,), ()])]
    return Layout(n, n + 1, np.zeros(0, dtype=int), {}, no, no, where, nodes, [], np.zeros(1))


def sum_of_squares(sample: Sample, weights: Array) -> np.floating:
    """Σw² over the observations, each of which has its share of its row's weight."""
    return np.vdot(weights, weights if sample.counts is None else weights / sample.counts)
