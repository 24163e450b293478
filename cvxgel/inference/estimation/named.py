"""Arrays with one entry per parameter, and the look-up of a parameter."""

from numbers import Integral
from typing import Any

import numpy as np

from cvxgel.data.arrays import Array


def position_of(key: Any, names: list[str]) -> int:
    """The position of a parameter that is given by name or by index."""
    if isinstance(key, str) and key in names:
        return names.index(key)
    if (
        isinstance(key, Integral)
        and not isinstance(key, bool)
        and -len(names) <= int(key) < len(names)
    ):
        return int(key) % len(names)
    raise UnknownParameterError(f"there is no parameter {key!r}; give an index or one of {names}")


class UnknownParameterError(ValueError, KeyError):
    """Bad input like any other, which is also a failed look-up."""

    __str__ = ValueError.__str__


class NamedArray(np.ndarray):
    """An array with one row per parameter, which can also be indexed by a parameter's name."""

    _names: list[str] | None = None  # A slice, a copy or a result of arithmetic has none.

    @classmethod
    def _of(cls, values: Array, names: list[str]) -> "NamedArray":
        array = np.array(values, dtype=float).view(cls)
        array._names = names
        return array

    def __getitem__(self, key: Any) -> Any:
        row, *rest = key if isinstance(key, tuple) and key else (key,)
        if isinstance(row, str) and self._names is not None:
            key = (position_of(row, self._names), *rest)
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return self._of, (np.asarray(self), self._names)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
