"""The sample P: its base masses, and the rows that take part."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxgel.arrays import Array, constant
from cvxgel.inputs import Sheet, read_column, require_same_row_order


@dataclass(frozen=True)
class Sample:
    """Positive masses that sum to 1, on the rows whose base weight is not 0."""

    masses: Array
    kept: Array | None = None  # A mask over the user's rows, if any are dropped.
    normalize: bool = True
    index: Any = None

    @classmethod
    def read(cls, rows: int, base_weights: Any, normalize: bool = True) -> "Sample":
        """Check the user's base weights against the number of rows, and rescale them."""
        if base_weights is None:
            return cls(constant(1 / rows, rows), None, normalize)
        sheet = read_column(base_weights, "base_weights")
        masses = sheet.values[:, 0]
        if len(masses) != rows:
            raise ValueError(f"base_weights has {len(masses)} rows, but the data have {rows}")
        if masses.min() < 0:
            row = int(masses.argmin())
            raise ValueError(f"base_weights must not be negative, but row {row} is {masses[row]:g}")
        if masses.max() == 0:
            raise ValueError("base_weights are all 0")
        masses = masses / masses.max()
        kept = None if masses.all() else masses > 0
        masses = masses if kept is None else masses[kept]
        return cls(masses / masses.sum(), kept, normalize, sheet.index)

    @property
    def size(self) -> int:
        """The n of the statistic 2nI."""
        return len(self.masses)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether every row that takes part has the same mass."""
        return self.masses.strides == (0,) or bool((self.masses == self.masses[0]).all())

    def masses_of(self, rows: slice) -> Array:
        """The masses of a block of rows, laid out so that BLAS can use them."""
        return np.ascontiguousarray(self.masses[rows])

    @property
    def rows(self) -> int:
        """The number of the user's rows, dropped ones included."""
        return self.size if self.kept is None else len(self.kept)

    @property
    def base_weights(self) -> Array | None:
        """What to give a `Problem` on the rows that take part."""
        return None if self.is_uniform else self.masses

    def require_rows(self, sheet: Sheet, argument: str) -> None:
        """Refuse later input that does not have the user's rows, in their order."""
        if (rows := len(sheet.values)) != self.rows:
            raise ValueError(f"{argument} has {rows} rows, but the problem's data have {self.rows}")
        require_same_row_order([("the problem's data", self.index), (argument, sheet.index)])

    def select(self, values: Any) -> Any:
        """The rows of `values` that take part."""
        return values if self.kept is None else values[np.flatnonzero(self.kept)]

    def restore(self, values: Array) -> Array:
        """Put zeros back for the rows that were dropped."""
        if self.kept is None:
            return values
        full = np.zeros((self.rows, *values.shape[1:]))
        full[self.kept] = values
        return full
