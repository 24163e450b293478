"""CVXPY variables that stand for the reweighting in constraints of the user's own."""

from typing import Any
from uuid import uuid4

import cvxpy as cp

from cvxgel.data.arguments import read_count
from cvxgel.data.tables import Sheet, read_sheet


class Expectation(cp.Variable):
    """A variable that carries the data whose mean it stands for."""

    def __init__(self, sheet: Sheet, name: str | None) -> None:
        shown = sheet.labels[0] if name is None and sheet.is_vector and sheet.columns else name
        super().__init__(() if sheet.is_vector else sheet.values.shape[1], name=shown)
        self.sheet, self.rows, self.given_name = sheet, len(sheet.values), name
        self.sample, self.identity = None, uuid4().int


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
    name : str, optional
        Used in tables and in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable
        A scalar for a vector of data, and of length q for a matrix.
    """
    return Expectation(read_sheet(data, "data"), name)


def weights(n: int, *, name: str | None = None) -> cp.Variable:
    """The weights w of the reweighting, as a CVXPY variable.

    A constraint on them has no small dual, so the problem goes to the conic route. Where
    `expect` or `Bounded` can say the same, they are much faster.

    Parameters
    ----------
    n : int
        The number of rows.
    name : str, optional
        Used in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable
    """
    return Weights(read_count(n, "n"), name)
