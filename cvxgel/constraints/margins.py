"""The shares of the levels of a categorical column."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from cvxgel.checker.claim import Claim
from cvxgel.checker.finite import Between
from cvxgel.checker.witness import Solved
from cvxgel.constraints.base import Statement, read_multiplier
from cvxgel.constraints.moments import Moments
from cvxgel.data.inputs.arguments import require_choice
from cvxgel.data.inputs.categories import dummies, read_coded, read_shares
from cvxgel.data.inputs.labels import list_some
from cvxgel.data.inputs.tables import Sheet
from cvxgel.data.numeric.arrays import ROUNDING, Array
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import fitted
from cvxgel.data.numeric.samples import Pool, Sample

# On few rows, the indicators of so few levels are quicker dense, however many margins there are.
_FEW_LEVELS = 8


class Margins(Moments):
    r"""Fix the weighted share of each level of a categorical column.

    .. math:: \sum_{i:\ \text{data}_i = k} w_i = \text{share}_k \quad \text{for each level } k

    Under `ET` this is raking. The indicators of the levels are kept sparse, unless they are few.

    Parameters
    ----------
    data : array_like of shape (n,), or a frame of several columns
        With several columns, the levels are their cross-classes, as tuples.
    target : mapping
        From each level to its share or its count. Shares may miss a total of 1 by rounding, and
        are then rescaled. A pandas Series will do, and so will a frame with the data's columns
        and one more.
    missing : {"refuse", "ignore"}, default "refuse"
        With "ignore", the shares hold among the rows that have a value, and the weight of the
        other rows is free. A cross-class is missing if any of its columns is.
    sample : str, optional
        The label of the sample that it speaks of, in a problem with several.
    name : str, optional
        Used in tables and messages. By default, the names of the columns.

    Attributes
    ----------
    total : float or None
        The sum of the counts, if counts were given. Weights times this add up to the population.

    See Also
    --------
    Moments : For the means of numeric columns.

    Examples
    --------
    One woman and three men stand for a population of 500 of each. This is how many people each row
    counts for.

    >>> import cvxgel as gel
    >>> sex = gel.Margins(["f", "m", "m", "m"], {"f": 500, "m": 500})
    >>> (sex.total * gel.Problem(gel.ET(), [sex]).solve().weights).round(1)
    array([500. , 166.7, 166.7, 166.7])
    """

    exact_kind = "margins"

    def __init__(
        self,
        data: object,
        target: object,
        *,
        missing: str = "refuse",
        sample: Hashable = None,
        name: str | None = None,
    ) -> None:
        require_choice(missing, "missing", ("refuse", "ignore"))
        self.missing = missing
        self._categories = categories = read_coded(data)
        self.rows = len(categories.codes)
        self.index = categories.index
        self.sample = sample
        self.name = name or " × ".join(map(str, categories.names)) or None
        self._take(target=target)

    def _read(
        self, target: object = None, lower: object = None, upper: object = None, **_: Any
    ) -> None:
        categories = self._categories
        shares, self.total = read_shares(target, categories.names)
        values, levels, gaps = dummies(categories, shares)
        self.sheet = Sheet(values, levels, categories.index, is_vector=False, gaps=gaps)
        self.amounts = np.array([shares[level] for level in levels])
        self.lower = self.upper = self.given_target = self.amounts / self.amounts.sum()
        self.has_bounds, self.rounding = False, 0.0
        self.is_present: Array | None = None
        if gaps is not None and self.missing == "ignore":
            self.is_present = values.sum(axis=1) > 0
            self.sheet = replace(self.sheet, gaps=None)

    def condition(self, pool: Pool) -> Between:
        sample, zeros = pool[self.sample], np.zeros(len(self.lower))
        data = sample.values_of(self.sheet, self.title)
        data = fitted(data) if len(zeros) <= _FEW_LEVELS else data
        if self.is_present is None:
            return Between([Columns(sample, data, self.lower)], zeros, zeros)
        return Between([Columns(sample, data @ _proportions(self.lower), zeros)], zeros, zeros)

    def statement(self, normalize: bool) -> Statement:
        if self.is_present is None:
            return super().statement(normalize)
        legend = (
            "ξ is the indicator of each level, less that of another times their targets' ratio."
        )
        return Statement(legend, ("m_# = 0",))

    def _by_column(self, condition: Between, multiplier: Array) -> Array:
        found = super()._by_column(condition, multiplier)
        return found if self.is_present is None else _proportions(self.lower) @ found

    def adopt(self, condition: Between, given: Mapping[Any, Any]) -> Array:
        if self.is_present is None:
            return super().adopt(condition, given)
        lam = condition.columns[0].sample.share * read_multiplier(given, self, self.sheet)
        # The column of the largest share is 0. Fill it, or the system is singular.
        largest = sparse.diags_array(1.0 * (np.arange(len(lam)) == np.argmax(self.lower)))
        return np.atleast_1d(spsolve(_proportions(self.lower) + largest, lam - lam @ self.lower))

    def _achieved(self, sample: Sample, weights: Array) -> Array:
        found = super()._achieved(sample, weights)
        return found if self.is_present is None else found * weights.sum() / (found.sum() or np.nan)

    def narrowed(self, columns: list[int]) -> Moments:
        other = super().narrowed(columns)
        if self.is_present is not None:
            # A row with no value counts as each level in its target share.
            filled = sparse.csr_array(np.outer(~self.is_present, other.lower))
            other.sheet = replace(other.sheet, values=other.sheet.values + filled)
            other.is_present = None  # type: ignore[attr-defined]
        return other

    def culprits(self, condition: Between, direction: Array) -> str:
        return super().culprits(condition, direction) if self.is_present is None else self.title

    def observed(self) -> tuple[Sheet, Array | None, Array, Array]:
        return self.sheet, self.is_present, self.lower, self.upper

    def obstacle(
        self, condition: Between, direction: Array, signed: bool, may_vanish: bool
    ) -> str | None:
        rows = (condition.columns[0].sample.select(self.sheet.values) == 1).sum(axis=0)
        if len(bare := np.flatnonzero((rows == 0) & (self.lower > 0))):
            levels = list_some([self.sheet.labels[j] for j in bare])
            return (
                f"the level {levels} has no weight, as all its rows have a base weight or a count "
                f"of 0, so its share cannot be {self.lower[bare].sum():.10g}"
            )
        if self.is_present is not None:
            return None
        return super().obstacle(condition, direction, signed, may_vanish)

    def target_slopes(self, condition: Between, slopes: Array, weights: Array) -> Array:
        found, sample = (
            super().target_slopes(condition, slopes, weights),
            condition.columns[0].sample,
        )
        present = 1.0 if self.is_present is None else weights @ sample.select(self.is_present)
        # The amounts are divided by their total.
        return present * (found - found @ self.lower) / self.amounts.sum()

    def data_slopes(
        self, key: Any, condition: Between, multiplier: Array, solved: Solved
    ) -> tuple[Sheet, Array]:
        raise ValueError(f"the data of {self.title} are categories, so W has no derivative in them")


def _proportions(shares: Array) -> sparse.csr_array:
    """Column k is e_k - (s_k / s_j) e_j: shares among some rows hold if these proportions do.

    Comparing each level with the total would fill the columns in. Level j is instead the parent of
    k in a heap of the shares, so that a row enters three columns and no ratio is above 1.
    """
    levels = np.argsort(-shares, kind="stable")
    parents = levels[np.maximum(np.arange(len(levels)) - 1, 0) // 2]
    ratios = shares[levels] / np.where(shares[parents] > 0, shares[parents], 1.0)
    return sparse.eye_array(len(levels), format="csr") - sparse.csr_array(
        (ratios, (parents, levels)), shape=(len(levels),) * 2
    )


def describe_totals(claim: Claim) -> list[str]:
    """A sentence for each sample whose `Margins` were given as counts of different totals."""
    sentences = []
    margins = [term for term in claim.terms if isinstance(term, Margins)]
    for label in claim.pool.labels:
        # Shares of 0 and 1 look like counts.
        totals = [(m.title, m.total) for m in margins if m.sample == label and m.total]
        totals = [(title, total) for title, total in totals if total != 1]
        if any(abs(total - totals[0][1]) > ROUNDING * total for _, total in totals):
            listed = ", ".join(f"{total:,.12g} in {title}" for title, total in totals)
            sentences.append(
                f"The counts of the margins have different totals: {listed}. Each is taken as "
                "shares of its own total."
            )
    return sentences
