"""Operators on `expect` variables that match labels, where CVXPY would go by position."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import Annotated
from cvxgel.data.arrays import Array
from cvxgel.data.conversion import read_array
from cvxgel.data.labels import label_order
from cvxgel.data.targets import labelled_entries, target_precision

_REFLECTED = {"__ge__": "__le__"} | {
    f"__r{name}__": f"__{name}__" for name in ("add", "sub", "mul", "matmul")
}


class ShortConstant(cp.Constant):
    """A constant that came in a type shorter than a double."""

    precision = 0.0


def _matching(name: str, keeps_labels: bool) -> Callable[[cp.Expression, object], cp.Expression]:
    """The operator of this name, with a labelled operand first put in the order of our columns."""

    def operator(self: cp.Expression, other: object) -> cp.Expression:
        other = self.in_order(other)
        # CVXPY reflects with the operator itself, which Python would hand back to us.
        if name in _REFLECTED and isinstance(other, cp.Expression):
            result = getattr(cp.Expression, _REFLECTED[name])(other, self)
        else:
            result = getattr(cp.Expression, name)(self, other)
        is_labelled = self.columns is not None and keeps_labels and result.shape == self.shape
        return Labelled(result, self.columns) if is_labelled else result

    return operator


class MatchesLabels:
    """CVXPY reads pandas objects by position. These operators read them by label."""

    columns: list[Hashable] | None
    __pandas_priority__ = 5000  # So that pandas leaves ``series @ m`` to us.

    def in_order(self, other: Any) -> Any:
        """An operand with its entries in the order of our columns, if it has their labels."""
        theirs = other.columns if isinstance(other, MatchesLabels) else None
        if theirs and self.columns and theirs != self.columns and set(theirs) == set(self.columns):
            return other[label_order(theirs, self.columns, "the other side")]
        if isinstance(other, cp.Expression) or sparse.issparse(other):
            return other
        precision = (
            target_precision(other) if isinstance(other, Mapping) or np.ndim(other) < 2 else 0
        )
        if (entries := labelled_entries(other, "the constant")) is not None and self.columns:
            other = np.array([*entries.values()])[
                label_order(entries, self.columns, "the constant")
            ]
        elif hasattr(other, "columns") and self.columns:
            other = self._frame_in_order(other)
        elif isinstance(other, Mapping):
            raise ValueError("the constant has labels but the data's columns have none")
        if not precision:
            return np.asarray(other) if hasattr(other, "to_numpy") else other
        constant = ShortConstant(np.asarray(other, dtype=float))
        constant.precision = precision
        return constant

    def _frame_in_order(self, frame: Any) -> Array:
        """Each axis that has our labels is put in their order. One of them must."""
        values = read_array(frame, "the constant")
        matched = False
        for axis, labels in enumerate((getattr(frame, "index", ()), frame.columns)):
            if set(labels) == set(self.columns or ()):
                order = label_order(labels, self.columns or [], "the constant")
                values, matched = values.take(order, axis), True
        if not matched:
            raise ValueError(f"the frame has no axis with the labels {self.columns}; pass an array")
        return values

    __add__, __radd__, __sub__, __rsub__, __mul__, __rmul__, __truediv__ = (
        _matching(f"__{name}__", True)
        for name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv")
    )
    __eq__, __le__, __ge__, __matmul__, __rmatmul__ = (  # type: ignore[assignment]
        _matching(f"__{name}__", False) for name in ("eq", "le", "ge", "matmul", "rmatmul")
    )

    def __neg__(self) -> cp.Expression:
        result = cp.Expression.__neg__(self)
        return result if self.columns is None else Labelled(result, self.columns)

    def __hash__(self) -> int:
        return id(self)


class Labelled(MatchesLabels, Annotated):
    """An expression that still has one entry for each column of an `expect`."""

    def __init__(self, expression: cp.Expression, columns: list[Hashable]) -> None:
        self.columns = columns
        super().__init__(expression)  # type: ignore[call-arg]

    def name(self) -> str:
        return f"({self.args[0].name()})"
