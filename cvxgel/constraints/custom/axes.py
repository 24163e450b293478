"""Follow labels through a CVXPY expression, and refuse those that would be paired by position."""

from collections.abc import Callable, Hashable
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    AddExpression,
    DivExpression,
    Elementwise,
    MatrixFrac,
    MulExpression,
    NegExpression,
    QuadForm,
    Wrap,
    index_key,
    noted_labels,
)
from cvxgel.checker.trees import fold, is_a
from cvxgel.data.inputs.labels import axis_labels, same_labels

_ENTRYWISE = (
    Elementwise, AddExpression, NegExpression, DivExpression, cp.multiply, cp.broadcast_to, Wrap,
    cp.constraints.Inequality, cp.constraints.Equality, cp.ExpCone,
)  # fmt: skip


class Axis(NamedTuple):
    """The labels along one axis. Those of the weights are None until their rows have some."""

    labels: Any
    owner: Any = None  # The id of an `expect`; (sample,) for weights; None for a constant.
    is_sliced: bool = False


Axes = tuple[Axis | None, ...]


def constant_axes(labels: list[Any]) -> Axes:
    """The axes of a constant with these `axis_labels`."""
    return tuple(None if each is None else Axis(each) for each in labels)


def axes_of(root: cp.Expression | cp.Constraint, rows: dict[Hashable, Any] | None = None) -> Axes:
    """The labels of an expression or a constraint, once all that meet in it are seen to agree.

    `rows` has the row labels of each sample. One without takes the first that its weights meet.
    """

    def meet(first: Axis | None, second: Axis | None) -> Axis | None:
        if first is None or second is None:
            return first or second
        if first.labels is None or second.labels is None:
            bare, other = (first, second) if first.labels is None else (second, first)
            if rows is None or other.owner is not None or other.is_sliced:
                return bare
            [sample] = bare.owner
            if rows[sample] is None:
                rows[sample] = other.labels
            return meet(bare._replace(labels=rows[sample]), other)
        if same_labels(first.labels, second.labels):
            return second if first.owner is None else first
        if is_by_position(first, second):
            return None
        raise ValueError(
            f"the labels {list(first.labels[:8])} would be paired by position with "
            f"{list(second.labels[:8])}; give both sides the same labels in the same order, or "
            "pass arrays to match by position"
        )

    def of_weights(node: cp.Expression) -> Axes | None:
        if rows is not None and getattr(node, "is_weights", False):
            return (Axis(rows[node.sample], (node.sample,)),)
        return None

    def leaf(node: cp.Expression) -> Axes | None:
        if hasattr(node, "cvxgel_axes") and (rows is None or not node.args):
            return node.cvxgel_axes
        return None if node.args else of_weights(node) or constant_axes(noted_labels(node))

    def combine(node: cp.Expression, parts: list[Axes]) -> Axes:
        # Weights may have taken row labels since the walk first met them.
        parts = [of_weights(arg) or part for arg, part in zip(node.args, parts, strict=True)]
        found = _combined(node, parts, meet) if any(map(any, parts)) else ()
        return found if found and len(found) == len(node.shape) else ()

    return fold(root, leaf, combine)


def is_by_position(first: Axis, second: Axis) -> bool:
    """Whether slices pair other entries on purpose, as in ``m[1:] >= m[:-1]``."""
    pair = first, second
    if not any(a.is_sliced for a in pair) or any(a.owner is None and not a.is_sliced for a in pair):
        return False
    return first.owner == second.owner or set(first.labels) != set(second.labels)


def _combined(
    node: cp.Expression, parts: list[Axes], meet: Callable[[Axis | None, Axis | None], Axis | None]
) -> Axes:
    """The axes of an atom from those of its arguments. It is empty if they are lost."""
    parts = [part or (None,) * arg.ndim for part, arg in zip(parts, node.args, strict=True)]
    if is_a(node, _ENTRYWISE):
        # Axes are paired from the last, and one of length 1 is only broadcast.
        backwards = [
            [axis if size > 1 else None for axis, size in zip(part, arg.shape, strict=True)][::-1]
            for part, arg in zip(parts, node.args, strict=True)
        ]
        met = [reduce(meet, axes) for axes in zip_longest(*backwards)]
        return (None,) * (len(node.shape) - len(met)) + tuple(met[::-1])
    if isinstance(node, MulExpression) and all(len(part) in (1, 2) for part in parts):
        meet(parts[0][-1], parts[1][0])
        return parts[0][:-1] + parts[1][1:]
    if isinstance(node, QuadForm | MatrixFrac) and parts[0]:
        reduce(meet, parts[1], parts[0][0])
    elif isinstance(node, cp.transpose) and node.ndim == 2 and node.axes is None:
        return parts[0][::-1]
    elif (key := index_key(node)) is not None and len(key) <= len(parts[0]):
        pairs = list(zip(parts[0], [*key, *[slice(None)] * len(parts[0])], strict=False))
        for along, mask in pairs:
            if getattr(getattr(mask, "dtype", None), "kind", "") == "b":
                reduce(meet, constant_axes(axis_labels(mask)[:1]), along)
        if not any(k is None or k is Ellipsis or np.ndim(k) > 1 for k in key):
            return tuple(_sliced(a, k) for a, k in pairs if isinstance(k, slice) or np.ndim(k))
    elif isinstance(axis := getattr(node, "axis", None), int) and len(parts) == 1:
        kept = tuple(a for k, a in enumerate(parts[0]) if k != axis % len(parts[0]))
        return parts[0] if node.shape == node.args[0].shape else kept
    return ()


def _sliced(axis: Axis | None, key: Any) -> Axis | None:
    if axis is None or (isinstance(key, slice) and key == slice(None)):
        return axis
    if axis.labels is None:
        return None
    at, labels = np.arange(len(axis.labels))[key], axis.labels
    return Axis(
        [labels[j] for j in at] if isinstance(labels, list) else labels[at], axis.owner, True
    )
