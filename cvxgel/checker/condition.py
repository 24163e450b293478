"""One constraint as the checker judges it: what its multiplier proves, and how weights fare."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxgel.data.numeric.arrays import Array, frozen
from cvxgel.data.numeric.columns import Columns, largest_entry, standard_errors

# Each kind of condition has its own kind: an array, a measure, a combination. None is 0.
Multiplier = Any


class Support(NamedTuple):
    """What one multiplier proves: λ'm + g(m) ≥ `value` at every m that its condition allows."""

    columns: Sequence[Columns]
    multipliers: Array  # λ.
    value: float  # h(λ), or -inf if the multiplier proves nothing.
    size: float = 0.0  # Of the terms that were rounded to give `value`.
    # The rounding error of each entry of λ, if it was itself a sum.
    error: Array | None = None
    # For the user's own penalty: the multiple of it that stands for g above, or NaN if there is no
    # one multiple. Only 1 bounds W, and only 0 rules out weights.
    penalty_share: float | None = None


class Means(NamedTuple):
    """Qξ for the columns of one condition."""

    values: Array
    noise: Array  # A miss within this is rounding.
    scale: Array  # The size of each column, against which a residual is measured.


class Finding(NamedTuple):
    """How weights fare against one condition."""

    residual: float = 0.0  # The largest violation, relative to the size of its column.
    feasible: bool = True
    penalty: float = 0.0  # g(m).
    # What the weights could gain, to first order, by any miss that was forgiven.
    price: float = 0.0
    checked_by: str = "numpy"
    worst: Any = None  # Where it is violated most, for whoever wants to try again.
    note: str = ""  # Why it could not be proved.


class Condition(ABC):
    """One constraint, on the user's own data."""

    # A penalty rules out no weights, so a proof of infeasibility must draw no loss from it.
    is_penalty = False
    checked_by = "numpy"
    is_written = False  # Whether it is read from CVXPY expressions.
    penalty_rows: Array = np.zeros(0, dtype=int)  # Those of the user's own penalties.

    @cached_property
    def standard_errors(self) -> Array:
        """Roughly, of each of its moments."""
        return frozen(standard_errors(self.support(None).columns))

    def is_multiplier(self, multiplier: Multiplier) -> bool:
        """Whether something in a witness has the form of a multiplier of this condition."""
        return is_doubles(multiplier, self.support(None).multipliers.shape)

    @abstractmethod
    def support(self, multiplier: Multiplier) -> Support:
        """The linear inequality that `multiplier` draws from this condition. None is 0."""

    @abstractmethod
    def inspect(self, moments: Means, trial: "Trial") -> Finding:
        """Judge weights, whose `moments` are those of the columns of the support."""

    def scaled(self, multiplier: Multiplier, factor: float) -> Multiplier:
        """A multiplier times a positive number."""
        return factor * multiplier

    def largest_number(self) -> float:
        """The size of the largest of its bounds and its data."""
        return largest_entry(self.support(None).columns)

    def with_penalty_below(self, bound: float) -> "Condition":
        """With a bound on the sum of its `penalty_rows` in place of their cost."""
        return self

    def prices(self, multiplier: Multiplier) -> Array:
        """For a condition that can hold an objective: the multiplier of each of its rows."""
        raise NotImplementedError

    def row_values(self, moments: Array, auxiliary: Array | None) -> Array:
        """The value of each of those rows at these moments."""
        raise NotImplementedError

    def level_error(self, row: int, level: float) -> float:
        """How far rounding may have moved one of those rows, when a level was added to it."""
        return 0.0

    def loadings(self, row: int) -> "Loadings":
        """What one of those rows depends on."""
        raise NotImplementedError


class Loadings(NamedTuple):
    """How much a row moves with each moment, and with the user's variables at their usual sizes.

    An atom counts as if it had the slope 1.
    """

    moments: Array
    variables: float = 0.0
    is_linear: bool = True


class Trial(NamedTuple):
    """All else that a condition may need in order to judge weights."""

    ratios: Array  # Of every row of the pool.
    support: Support
    multiplier: Multiplier
    auxiliary: Array | None
    tol: float
    reach: float = 1.0  # How many times further out than its data the claim holds the answer.


def is_doubles(given: object, shape: tuple[int, ...]) -> bool:
    """Whether it is an array of doubles with this shape."""
    return type(given) is np.ndarray and given.shape == shape and given.dtype == float


def is_vector(given: object) -> bool:
    """Whether it is a vector of doubles, of any length."""
    return is_doubles(given, (getattr(given, "size", 0),))
