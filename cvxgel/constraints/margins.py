"""The shares of the levels of a categorical column."""

from typing import Any

import numpy as np

from cvxgel.checker.finite import Between
from cvxgel.checker.witness import Solved
from cvxgel.constraints.moments import Moments
from cvxgel.data.arrays import Array
from cvxgel.data.categories import dummies, read_categories, read_shares
from cvxgel.data.tables import Sheet


class Margins(Moments):
    r"""Fix the weighted share of each level of a categorical column.

    .. math:: \sum_{i:\ \text{data}_i = k} w_i = \text{share}_k \quad \text{for each level } k

    Under `ET` this is raking. The indicators of the levels are kept sparse.

    Parameters
    ----------
    data : array_like of shape (n,), or a frame of several columns
        With several columns, the levels are their cross-classes, as tuples.
    target : mapping
        From each level to its share or its count. Shares may miss a total of 1 by rounding, and
        are then rescaled. A pandas Series will do, and so will a frame with the data's columns
        and one more.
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
    >>> import cvxgel as gel
    >>> sex = gel.Margins(["f", "m", "m", "m"], {"f": 500, "m": 500})
    >>> (sex.total * gel.Problem(gel.ET(), [sex]).solve().weights).round(1)
    array([500. , 166.7, 166.7, 166.7])
    """

    exact_kind = "margins"

    def __init__(
        self, data: Any, target: Any, *, sample: Any = None, name: str | None = None
    ) -> None:
        self._categories = categories = read_categories(data)
        self.rows = len(categories.levels)
        self.index = categories.index
        self.sample = sample
        self.name = name or " × ".join(map(str, categories.names)) or None
        self._take(target=target)

    def _read(self, target: Any = None, lower: Any = None, upper: Any = None, **_: Any) -> None:
        categories = self._categories
        shares, self.total = read_shares(target, categories.names)
        values, levels = dummies(categories, shares)
        self.sheet = Sheet(values, levels, categories.index, is_vector=False)
        self.amounts = np.array([shares[level] for level in levels])
        self.lower = self.upper = self.given_target = self.amounts / self.amounts.sum()
        self.has_bounds, self.rounding = False, 0.0

    def data_slopes(
        self, key: Any, condition: Between, multiplier: Array, solved: Solved
    ) -> tuple[Sheet, Array]:
        raise ValueError(f"the data of {self.title} are categories, so W has no derivative in them")
