"""CVXPY variables that stand for the reweighting in constraints of the user's own."""

from __future__ import annotations

import os
from collections.abc import Hashable
from uuid import uuid4

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import GuardedVariable, IdsInUse
from cvxgel.constraints.custom.axes import Axis
from cvxgel.constraints.custom.operators import MatchesLabels, MeetsPandas
from cvxgel.data.inputs.arguments import read_count
from cvxgel.data.inputs.tables import Sheet, read_stack

MAX_WEIGHTS = 2_000_000
# Our ids lie from here to twice this: above CVXPY's own, and within its backend's 32 bits.
_FIRST_ID = 2**30
_SALT = uuid4().int


class Linked(GuardedVariable):
    """A variable that means something only where cvxgel ties it to the weights."""

    id: int
    rows: int

    def __init__(self, shape: int | tuple[int, ...], sample: Hashable, name: str | None) -> None:
        super().__init__(shape, name=name)
        self.sample, self.identity = sample, os.urandom(16)
        # Each process, even a fork, counts from a random place, so that pickles can be mixed.
        self.id = _FIRST_ID + (hash((_SALT, os.getpid())) + self.id) % _FIRST_ID
        self._ids = IdsInUse()
        self.refusal = (
            f"{self.name()} comes from cvxgel's expect or weights, and in a plain cp.Problem it "
            "would be a free variable that constrains nothing. Pass its constraints to "
            "cvxgel.Problem, or as constraints= to worst_case or minimize_worst_case"
        )

    def stand_in(self, problem: cp.Problem | None) -> cp.Expression | None:
        return self if problem is None else tied_to(self, problem)


def tied_to(variable: cp.Variable, problem: cp.Problem) -> cp.Expression | None:
    """Only `Problem.primal` and its extensions have a variable that `ties` one of the user's."""
    ties = (getattr(each, "ties", {}) for each in problem.variables())
    return next((found[variable.id].stand_in for found in ties if variable.id in found), None)


class Expectation(MatchesLabels, Linked):
    """A variable that carries the data whose mean it stands for."""

    def __init__(
        self, sheet: Sheet, shape: tuple[int, ...], sample: Hashable, name: str | None
    ) -> None:
        shown = sheet.labels[0] if name is None and sheet.is_vector and sheet.columns else name
        super().__init__(shape, sample, shown)
        self.sheet, self.rows, self.given_name = sheet, sheet.rows, name
        is_labelled = sheet.columns is not None and not sheet.is_vector
        self.cvxgel_axes = (Axis(sheet.columns, self.id),) if is_labelled else ()

    @property
    def labels(self) -> list[str]:
        """A name for each entry, in row-major order."""
        return [str([*at]) for at in np.ndindex(self.shape)] if self.ndim > 1 else self.sheet.labels


class Weights(MeetsPandas, Linked):
    """A variable that stands for the weights themselves."""

    is_weights = True

    def __init__(self, rows: int, sample: Hashable, name: str | None) -> None:
        super().__init__(rows, sample, name)
        self.rows = rows


def expect(data: object, *, sample: Hashable = None, name: str | None = None) -> cp.Variable:
    r"""The mean of `data` under the reweighting, as a CVXPY variable.

    .. math:: m = \sum_i w_i \, \text{data}_i

    Write any DCP constraints on it and pass them to `Problem`. After a solve its ``value`` is
    set, and so is the ``dual_value`` of each constraint, on the scale of the statistic.

    Parameters
    ----------
    data : array_like, shape (n, ...)
        A frame, a dict of columns or a sparse matrix will do. If the columns have labels, the
        variable can be indexed by them, and its operators match a Series or a dict to them.
    sample : str, optional
        The label of the sample that it speaks of, in a problem with several.
    name : str, optional
        Used in tables and in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable
        It has the shape of one row of the data.

    See Also
    --------
    weights, Moments

    Examples
    --------
    Require a mean of at least 3.5 from rows whose mean is 3. The constraint binds, and the weights
    move from 0.2 each towards the larger rows.

    >>> import cvxgel as gel
    >>> mean = gel.expect([1, 2, 3, 4, 5])
    >>> solution = gel.Problem(gel.EL(), [mean >= 3.5]).solve()
    >>> round(float(mean.value), 2), solution.weights.round(2).tolist()
    (3.5, [0.12, 0.14, 0.18, 0.23, 0.33])
    """
    return Expectation(*read_stack(data, "data"), sample, name)


def weights(n: int, *, sample: Hashable = None, name: str | None = None) -> cp.Variable:
    """The weights w of the reweighting, as a CVXPY variable.

    Bounds on them, a few linear rows, and caps on a sum of squares, a 2-norm or a 1-norm take the
    Newton route. Any other constraint has no small dual, and takes the much slower conic route.

    Parameters
    ----------
    n : int
        The number of rows, at most 2,000,000.
    sample : str, optional
        The label of the sample that it speaks of, in a problem with several.
    name : str, optional
        Used in CVXPY's messages.

    Returns
    -------
    cvxpy.Variable

    See Also
    --------
    expect, Bounded, EffectiveSize

    Examples
    --------
    Move the mean of 1, ..., 5 to 3.5, with no weight above 0.3. The last row reaches that cap.

    >>> import cvxgel as gel
    >>> constraints = [gel.expect([1, 2, 3, 4, 5]) == 3.5, gel.weights(5) <= 0.3]
    >>> gel.Problem(gel.EL(), constraints).solve().weights.round(2).tolist()
    [0.11, 0.14, 0.18, 0.27, 0.3]
    """
    if read_count(n, "n") > MAX_WEIGHTS:
        raise ValueError(
            f"weights(n) has a limit of {MAX_WEIGHTS:,} rows, not {n:,}; Bounded, EffectiveSize "
            "and expect have none"
        )
    return Weights(int(n), sample, name)
