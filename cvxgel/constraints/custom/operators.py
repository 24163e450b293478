"""Operators on `expect` variables that match labels, where CVXPY would go by position."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import Annotated
from cvxgel.checker.trees import is_a
from cvxgel.constraints.custom.axes import Axes, Axis, axes_of, constant_axes, is_by_position
from cvxgel.data.inputs.conversion import read_array
from cvxgel.data.inputs.labels import axis_labels, label_order, position_of, same_labels
from cvxgel.data.inputs.targets import labelled_entries, target_precision

_REFLECTED = {"__ge__": "__le__"} | {
    f"__r{name}__": f"__{name}__" for name in ("add", "sub", "mul", "matmul")
}


class ShortConstant(cp.Constant):
    """A constant that came in a type shorter than a double."""

    precision = 0.0


def _matching(name: str) -> Callable[[Any, object], Any]:
    """The operator of this name, with a labelled operand first put in the order of our columns."""
    # Which of our axes meets which of the operand's.
    ours, theirs = {"__matmul__": (-1, 0), "__rmatmul__": (0, -1)}.get(name, (-1, -1))

    def operator(self: Any, other: Any) -> Any:
        axis = self.cvxgel_axes[ours] if self.cvxgel_axes else None
        if name == "__matmul__" and isinstance(self, Labelled) and self.is_product_with(other):
            return cp.quad_form(other, _in_order(self.args[0].args[1], other.cvxgel_axes[0], -1))
        other = _in_order(_as_operand(other, axis, theirs), axis, theirs)
        # CVXPY reflects with the operator itself, which Python would hand back to us.
        if name in _REFLECTED and isinstance(other, cp.Expression):
            result = getattr(cp.Expression, _REFLECTED[name])(other, self)
        else:
            result = getattr(cp.Expression, name)(self, other)
        return _labelled(result) if axis else result

    return operator


def _as_operand(other: Any, axis: Any, along: int) -> Any:
    """A constant that knows its labels and its precision, if it has either."""
    is_number = type(other) in (float, int) and axis is None
    if is_number or is_a(other, cp.Expression) or sparse.issparse(other):
        return other
    if isinstance(other, Mapping) and axis is None:
        raise ValueError("the constant has labels but the data's columns have none")
    labels = axis_labels(other, axis and axis.labels)
    is_vector = len(labels) < 2 if labels or isinstance(other, Mapping) else np.ndim(other) < 2
    precision = target_precision(other) if is_vector else 0
    if axis and (is_vector or along or len(axis.labels) > 1):
        entries = labelled_entries(other, "the constant", axis.labels)
        if entries is not None:
            other, labels = [*entries.values()], [[*entries]]
    if not (labels or precision):
        return np.asarray(other) if hasattr(other, "to_numpy") else other
    constant = (ShortConstant if precision else cp.Constant)(read_array(other, "the constant"))
    constant.precision, constant.cvxgel_axes = precision, constant_axes(labels)
    if axis and len(labels) == 2 and labels[along] is None:
        raise ValueError(f"the frame's rows need the labels {axis.labels}; or pass an array")
    return constant


def _in_order(other: Any, axis: Axis | None, along: int) -> Any:
    """An operand with the entries along one of its axes in the order of our `axis`."""
    if axis is None or not isinstance(other, cp.Expression):
        return other
    axes = [*axes_of(other)]
    theirs = axes[along] if axes else None
    if theirs is None or same_labels(axis.labels, theirs.labels) or is_by_position(axis, theirs):
        return other
    if theirs.owner is not None and 1 in (len(axis.labels), len(theirs.labels)):
        return other  # A single mean is broadcast, whatever its name.
    order = label_order(theirs.labels, axis.labels, "the other side")
    key = (slice(None),) * (along % other.ndim) + (order,)
    if not isinstance(other, cp.Constant):
        return cp.Expression.__getitem__(other, key)
    ordered, axes[along] = type(other)(other.value[key]), theirs._replace(labels=axis.labels)
    ordered.precision, ordered.cvxgel_axes = getattr(other, "precision", 0), tuple(axes)
    return ordered


def _labelled(result: cp.Expression | cp.Constraint) -> cp.Expression | cp.Constraint:
    axes = axes_of(result)
    return Labelled(result, axes) if any(axes) and isinstance(result, cp.Expression) else result


class MeetsPandas:
    """An expression that pandas must not take for one entry of a column."""

    __pandas_priority__ = 5000  # So that pandas leaves ``series <= m`` to us.

    @property
    def __array__(self) -> Any:
        # Only a product ignores the priority. Others, such as SciPy's, rely on finding no array.
        if sys._getframe(1).f_code.co_qualname in ("DataFrame.dot", "Series.dot"):
            raise TypeError("pandas cannot compute frame @ m; write m @ frame.T, or m @ series")
        raise AttributeError("__array__")


class MatchesLabels(MeetsPandas):
    """CVXPY reads pandas objects by position. These operators read them by label."""

    cvxgel_axes: Axes

    @property
    def columns(self) -> list[Any] | None:
        """The label of each entry, if this is a vector that has them."""
        axes = self.cvxgel_axes
        return list(axes[0].labels) if len(axes) == 1 and axes[0] else None

    __add__, __radd__, __sub__, __rsub__, __mul__, __rmul__, __truediv__ = (
        _matching(f"__{name}__")
        for name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv")
    )
    __eq__, __le__, __ge__, __matmul__, __rmatmul__ = (  # type: ignore[assignment]
        _matching(f"__{name}__") for name in ("eq", "le", "ge", "matmul", "rmatmul")
    )

    def __neg__(self) -> cp.Expression:
        return _labelled(cp.Expression.__neg__(self))

    def __abs__(self) -> cp.Expression:
        return _labelled(cp.abs(self))

    def __getitem__(self, key: Any) -> cp.Expression:
        if (columns := self.columns) is None:
            return cp.Expression.__getitem__(self, key)
        if str(getattr(key, "dtype", "")).startswith("bool") and (
            mask := labelled_entries(key, "the mask")
        ):
            key = np.array([*mask.values()])[label_order(mask, columns, "the mask")]
        elif isinstance(key, list) or np.ndim(key) == 1 and not isinstance(key, tuple):
            key = [_position(each, columns) for each in key]
        else:
            key = _position(key, columns)
        return _labelled(cp.Expression.__getitem__(self, key))

    def __iter__(self) -> Iterator[cp.Expression]:
        return (cp.Expression.__getitem__(self, j) for j in range(self.shape[0]))  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return id(self)


def _position(key: Any, columns: list[Any]) -> Any:
    """The position of a label. Any other key is left to CVXPY."""
    if isinstance(key, str):
        return position_of(key, columns)
    is_plain = all(map(np.isscalar, key)) if isinstance(key, tuple) else np.isscalar(key)
    if not is_plain or isinstance(key, bool | np.bool_) or key not in columns:
        return key
    at, count = columns.index(key), len(columns)
    if isinstance(key, int | np.integer) and -count <= key < count and key % count != at:
        raise ValueError(
            f"{key} is the label of one column and the position of another; give the columns "
            "names, or pass an array"
        )
    return at


class Labelled(MatchesLabels, Annotated):
    """An expression whose entries still have labels."""

    def __init__(self, expression: cp.Expression, axes: Axes) -> None:
        self.cvxgel_axes = axes
        super().__init__(expression)  # type: ignore[call-arg]

    def is_product_with(self, other: object) -> bool:
        """Whether this is ``other @ A``, which CVXPY joins with ``@ other`` in a quadratic form."""
        inner = self.args[0]
        is_product = type(inner) is cp.MulExpression and inner.args[0] is other
        return is_product and inner.args[1].is_constant() and isinstance(other, MatchesLabels)

    def name(self) -> str:
        return f"({self.args[0].name()})"
