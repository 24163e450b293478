"""The columns whose means a constraint speaks of, dense or sparse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cvxgel.data.numeric.arrays import EPS, ROUNDING, Array, glance
from cvxgel.data.numeric.matrices import Matrix
from cvxgel.data.numeric.samples import Sample

# A centre this many times their range away from the data would cost them digits.
_FAR = 16
# The mean absolute deviation of a column that does not vary is taken as this share of its value.
_CONSTANT = 1e-6
# A computed mean can miss a constant column by this share of itself.
_TARGET_ROUNDING = 64 * EPS


class Identity(sparse.csr_array):
    """The data whose means are the weights themselves."""

    @classmethod
    def of(cls, rows: int) -> "Identity":
        """For so many rows."""
        places = np.arange(rows + 1, dtype=np.int32)
        return cls((np.ones(rows), places[:-1], places), (rows, rows))


class Columns(NamedTuple):
    """ξ = data - centre on the rows of one sample. The difference is never stored whole.

    Qξ adds to the moments of its constraint from `start` on, so one moment can span samples.
    """

    sample: Sample
    data: Matrix
    centre: Array
    start: int = 0
    # The rounding error of each mean, if the user's numbers came in a type such as float32.
    rounding: Array | float = 0.0

    @property
    def place(self) -> slice:
        """Its moments among those of its constraint."""
        return slice(self.start, self.start + len(self.centre))

    @property
    def is_constant(self) -> bool:
        """Whether every row is stored as the same one, as in the column of ones."""
        return isinstance(self.data, np.ndarray) and self.data.strides[0] == 0

    @property
    def is_identity(self) -> bool:
        """Whether its moments are the weights themselves."""
        return type(self.data) is Identity

    def centred(self) -> Matrix:
        """ξ, all at once."""
        return self.data - self.centre if np.count_nonzero(self.centre) else self.data

    def moved(self, by: int) -> "Columns":
        """The same columns, so many places further on among the moments."""
        return Columns(self.sample, self.data, self.centre, self.start + by, self.rounding)


def moments_of(columns: Sequence[Columns], ratios: Array) -> Array:
    """Qξ for columns that lie side by side, given the ratios of the whole pool."""
    each = [_sums(c.sample.masses * ratios[c.sample.place], c.centred()) for c in columns]
    return np.concatenate([np.zeros(0), *each])


def base_moments(columns: Sequence[Columns]) -> Array:
    """Pξ for columns that lie side by side."""
    each = [_sums(np.ascontiguousarray(c.sample.masses), c.data) - c.centre for c in columns]
    return np.concatenate([np.zeros(0), *each])


def _sums(weights: Array, data: Matrix) -> Array:
    return weights if type(data) is Identity else weights @ data


def centre_near(data: Matrix, bounds: Array) -> Array:
    """A centre for each column: its bound, which makes the edge of the hull an exact 0.

    Where the bound is infinite or far from the data, the centre is a value of the data.
    """
    rows = glance(data)
    near = np.abs(bounds - rows[0]) <= _FAR * (rows.max(axis=0) - rows.min(axis=0))
    return np.where(near, bounds, rows[0])


def snap_to_constants(data: Array, target: Array) -> Array:
    """Treat a target within a few roundings of a constant column as equal to it.

    The computed mean of a column of 0.1 is not 0.1, and that is no reason to be infeasible.
    """
    if not isinstance(data, np.ndarray) or not np.count_nonzero(target):
        return target
    miss = np.abs(data[0] - target)
    for j in ((miss > 0) & (miss <= _TARGET_ROUNDING * np.abs(target))).nonzero()[0]:
        if (data[:, j] == data[0, j]).all():
            target = np.where(np.arange(len(target)) == j, data[0, j], target)
    return target


def largest_entry(columns: Sequence[Columns]) -> float:
    """The size of the largest number in some columns or their centres."""
    return max(
        (max(abs(c.data).max(), np.abs(c.centre).max()) for c in columns if c.centre.size),
        default=0.0,
    )


def standard_errors(columns: Sequence[Columns]) -> Array:
    """Roughly, for the mean of each column. A column that does not vary gets a small one."""
    errors = [np.zeros(0)]
    for sample, data, *_ in columns:
        if type(data) is Identity:
            errors.append(sample.masses)
            continue
        if not isinstance(data, np.ndarray):
            deviation = sample.masses @ abs(data)
            size = 0 * deviation
        else:
            mean = (rows := glance(data)).sum(axis=0) / len(rows)
            deviation, size = np.abs(rows - mean).sum(axis=0) / len(rows), np.abs(mean)
            # A glance can miss rare values, so these columns are read whole.
            if np.count_nonzero(is_rare := deviation <= ROUNDING * size):
                deviation[is_rare] = sample.masses @ np.abs(data[:, is_rare] - mean[is_rare])
        if np.count_nonzero(is_constant := deviation <= ROUNDING * size):
            deviation = np.where(is_constant, np.where(size > 0, _CONSTANT * size, 1.0), deviation)
        errors.append(deviation / np.sqrt(sample.size))
    return np.concatenate(errors)
