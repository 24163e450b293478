"""The array type, and what counts as rounding error."""

from struct import pack
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]

EPS = float(np.finfo(float).eps)

# A sum that is this small beside the size of its terms is taken to be zero. It decides what is
# collinear, what lies on a face of the hull, and which weights are exactly feasible.
ROUNDING = 256 * EPS

_GLANCE = 256


def quotient(numerator: Array, denominator: Array) -> Array:
    """Divide elementwise, with 0 / 0 = 0."""
    return np.divide(
        numerator, denominator, out=np.zeros(np.shape(numerator)), where=numerator != 0
    )


def all_finite(values: Array) -> bool:
    """Whether no entry is infinite or NaN. On a few entries, counting is quicker than ``all``."""
    is_finite = np.isfinite(values)
    return np.count_nonzero(is_finite) == is_finite.size


def finite_part(values: Array) -> Array:
    """With 0 for each entry that is infinite or NaN."""
    return np.where(np.isfinite(values), values, 0.0)


def constant(value: float, *shape: int) -> Array:
    """A read-only array of equal entries, which takes no memory."""
    return np.ndarray(shape, float, pack("d", value), 0, (0,) * len(shape))


def frozen(values: Array) -> Array:
    """Make an array of ours read-only before it is handed to the user."""
    values.flags.writeable = False
    return values


def dense(data: Any) -> Array:
    """An array, whether or not `data` is sparse."""
    return data if type(data) is np.ndarray or not sparse.issparse(data) else data.toarray()


def glance(data: Any) -> Array:
    """A few hundred rows, evenly spaced, from which to judge location and scale."""
    return dense(data[:: 1 + data.shape[0] // _GLANCE])
