"""What the type of a value, as the function has it on numbers, means for its enclosure."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxgel.checker.intervals.jets import Jet, NotEnclosedError, as_truth

PYTHON_TYPES = (bool, int, float)


def is_pandas(value: object) -> bool:
    """Whether it is a Series or a DataFrame."""
    return hasattr(type(value), "iloc")


def positional(operands: Sequence[Any], ufunc: np.ufunc | None = None) -> bool:
    """Whether matching these by label, as pandas does, is matching them by position."""
    axes = [x.axes for x in operands if is_pandas(x)]
    if ufunc is np.matmul:
        return len(axes) < 2 or axes[0][-1].equals(axes[1][0])
    return all(a.equals(b) for x in axes for a, b in zip(x[::-1], axes[0][::-1], strict=False))


def as_type_of(jet: Jet, like: Any) -> Jet:
    """A result in real arithmetic, as a value of the type of `like`."""
    kind = np.asarray(like).dtype
    if np.shape(like) != jet.shape:
        raise NotEnclosedError("this function, which has another shape on intervals")
    if kind.kind == "b":
        return as_truth(jet)
    if kind.kind in "iu" and type(like) is not int:
        ends = np.iinfo(kind)
        is_real = (jet.value.low > ends.min - 0.5).all() and (jet.value.high < ends.max + 0.5).all()
    else:
        is_real = kind.kind != "c" and kind != np.float16
    if not is_real:
        raise NotEnclosedError(f"arithmetic in {kind}, which may wrap or round; use astype(float)")
    return jet._replace(is_boolean=False)
