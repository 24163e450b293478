"""CVXPY variables that stand for the reweighting in constraints of the user's own."""

from typing import Any
from uuid import uuid4

import cvxpy as cp

from cvxgel.constraints.custom.operators import MatchesLabels
from cvxgel.data.arguments import read_count
from cvxgel.data.labels import position_of
from cvxgel.data.tables import Sheet, read_sheet

MAX_WEIGHTS = 2_000_000


class Expectation(MatchesLabels, cp.Variable):
    """A variable that carries the data whose mean it stands for."""

    def __init__(self, sheet: Sheet, name: str | None) -> None:
        shown = sheet.labels[0] if name is None and sheet.is_vector and sheet.columns else name
        super().__init__(() if sheet.is_vector else sheet.values.shape[1], name=shown)
        self.sheet, self.rows, self.given_name = sheet, sheet.rows, name
        self.columns = None if sheet.is_vector else sheet.columns
        self.sample, self.identity = None, uuid4().int

    def __getitem__(self, key: Any) -> cp.Expression:
        is_label = self.columns is not None and isinstance(key, str)
        return super().__getitem__(position_of(key, self.columns or []) if is_label else key)


class Weights(cp.Variable):
    """A variable that stands for the weights themselves."""

    def __init__(self, rows: int, name: str | None) -> None:
        super().__init__(rows, name=name)
        self.rows, self.sample, self.identity = rows, None, uuid4().int


def expect(data: Any, *, name: str | None = None) -> cp.Variable:
    r"""The mean of `data` under the reweighting, as a CVXPY variable.

    .. math:: m = \sum_i w_i \, \text{data}_i

    Write any DCP constraints on it and pass them to `Problem`. After a solve its ``value`` is
    set, and so is the ``dual_value`` of each constraint, on the scale of the statistic.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
        A frame, a dict of columns or a sparse matrix will do. If the columns have labels, the
        variable can be indexed by them, and its operators match a Series or a dict to them.
    name : str, optional
        Used in tables and in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable
        A scalar for a vector of data, and of length q for a matrix.
    """
    return Expectation(read_sheet(data, "data", keep_sparse=True), name)


def weights(n: int, *, name: str | None = None) -> cp.Variable:
    """The weights w of the reweighting, as a CVXPY variable.

    Bounds on them, a few linear rows, and caps on a sum of squares or a 2-norm take the Newton
    route. Any other constraint has no small dual, and takes the much slower conic route.

    Parameters
    ----------
    n : int
        The number of rows, at most 2,000,000.
    name : str, optional
        Used in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable
    """
    if read_count(n, "n") > MAX_WEIGHTS:
        raise ValueError(
            f"weights(n) has a limit of {MAX_WEIGHTS:,} rows, not {n:,}; Bounded, EffectiveSize "
            "and expect have none"
        )
    return Weights(int(n), name)
