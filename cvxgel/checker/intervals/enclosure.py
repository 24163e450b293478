"""What stands in for t when the user's function is called on whole cells."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cvxgel.checker.intervals.jets import (
    Jet,
    NotEnclosedError,
    as_truth,
    constant_jet,
    elementary,
    end_to_end,
    where,
)
from cvxgel.checker.intervals.operations import ARRAY_FUNCTIONS, UFUNCS, matrix_product
from cvxgel.checker.intervals.span import Span
from cvxgel.data.arrays import Array, dense

# A function may take this many turns, by ``if``, ``max`` or ``min``, that differ within a cell.
_MOST_BRANCHES = 8
_TURNS: ContextVar[Iterator[bool]] = ContextVar("turns")


class _Undecided(BaseException):
    """Python has asked for a truth value that is not the same throughout the cells."""

    def __init__(self, condition: Jet) -> None:
        self.condition = condition


class Enclosure(NDArrayOperatorsMixin):
    """It acts as a NumPy array, and carries a `Jet`."""

    __pandas_priority__ = 5000

    def __init__(self, jet: Jet) -> None:
        self.jet, self.shape = jet, jet.shape

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # An assignment such as += rebinds its name to the result, so nothing need be written.
        is_plain = all(key == "out" and own[0] is inputs[0] for key, own in options.items())
        if method == "outer" and not options:
            first, second = map(lift, inputs)
            return ufunc(Enclosure(first)[(..., *[None] * len(second.shape))], Enclosure(second))
        if ufunc not in UFUNCS or method != "__call__" or not is_plain:
            details = "" if method == "__call__" else f".{method}"
            raise NotEnclosedError(
                f"{ufunc.__name__}{details}" + f" with {', '.join(options)}=" * (not is_plain)
            )
        return Enclosure(UFUNCS[ufunc](*map(lift, inputs)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size, np.ones_like, np.zeros_like):
            return function(np.zeros(self.shape), *arguments[1:], **options)
        if function not in ARRAY_FUNCTIONS:
            raise NotEnclosedError(f"{function.__module__}.{function.__name__}")
        return Enclosure(ARRAY_FUNCTIONS[function](lift, *arguments, **options))

    def __getattr__(self, name: str) -> Any:
        """Methods such as ``sum``; and ``exp``, which NumPy seeks on each entry of an object array."""
        if name in ("ndim", "size"):
            return getattr(np, name)(self)
        if name == "T":
            return np.transpose(self)
        if name.startswith("_") or not hasattr(np, name):
            raise AttributeError(f"the attribute {name}")
        return partial(getattr(np, name), self)

    def astype(self, kind: Any) -> "Enclosure":
        """As NumPy converts."""
        if np.dtype(kind) == bool:
            return Enclosure(as_truth(self.jet))
        jet = self.jet if np.dtype(kind).kind == "f" else elementary(np.trunc, self.jet)
        return Enclosure(jet._replace(is_boolean=False))

    def reshape(self, *shape: Any) -> Any:
        """As an array's."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)  # type: ignore[call-overload]

    def __getitem__(self, key: Any) -> "Enclosure":
        key = key if isinstance(key, tuple) else (key,)
        return Enclosure(self.jet.map(lambda ends: ends[(*key, slice(None))]))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a number")
        return self.shape[0]

    def __bool__(self) -> bool:
        truth = as_truth(self.jet)
        if truth.value.low.all() or not truth.value.high.any():
            return bool(truth.value.low.all())
        if (turn := next(_TURNS.get(), None)) is None:
            raise _Undecided(truth)
        return turn

    def __float__(self) -> float:
        raise NotEnclosedError(
            "a conversion of t to a plain number, as by float() or the math module"
        )

    __int__ = __index__ = __float__  # type: ignore[assignment]

    def __rmul__(self, other: Any) -> Any:
        return (
            _Combination([(other, self)])
            if type(other) is float and not self.shape
            else np.multiply(other, self)
        )

    def __mul__(self, other: Any) -> Any:
        return self.__rmul__(other)


class _Combination(Enclosure):
    """Σ number · scalar, left undone. NumPy makes one for each row of ``X @ np.array([t, t**2])``."""

    def __init__(self, terms: list[tuple[float, Enclosure]]) -> None:
        self.terms, self.shape = terms, ()

    @cached_property
    def jet(self) -> Jet:  # type: ignore[override]
        return _combined([self]).map(lambda ends: ends[0])

    def __add__(self, other: Any) -> Any:
        return (
            _Combination(self.terms + other.terms)
            if isinstance(other, _Combination)
            else np.add(self, other)
        )


def _combined(rows: Sequence[_Combination]) -> Jet:
    """Combinations of the same scalars, as a product with a matrix."""
    factors = constant_jet([[factor for factor, _ in row.terms] for row in rows])
    scalars = end_to_end([own.jet.map(lambda ends: ends[None]) for _, own in rows[0].terms], 0)
    return matrix_product(factors, scalars)


def lift(value: Any) -> Jet:
    """The jet of an enclosure, of plain data, or of a list or an object array with some of each."""
    if isinstance(value, Enclosure):
        return value.jet
    if np.ma.is_masked(value):
        raise NotEnclosedError("a masked array")
    if (array := np.asarray(dense(value))).dtype != object:
        return constant_jet(array)
    entries = array.ravel().tolist()
    bases = {
        tuple(id(own) for _, own in e.terms) if isinstance(e, _Combination) else () for e in entries
    }
    if len(bases) == 1 and bases != {()}:
        flat = _combined(entries)
    else:
        jets = [e.jet if isinstance(e, Enclosure) else constant_jet(float(e)) for e in entries]
        flat = end_to_end([own.map(lambda ends: ends[None]) for own in jets], 0)
    return flat.map(lambda ends: ends.reshape(*array.shape, -1))


@np.errstate(all="ignore")
def enclose(function: Callable[[Any], Any], t: Jet, turns: tuple[bool, ...] = ()) -> Jet:
    """Call a function on cells. Where it branches on t, follow both ways and join them."""
    token = _TURNS.set(iter(turns))
    try:
        return lift(function(Enclosure(t)))
    except _Undecided as branch:
        if len(turns) == _MOST_BRANCHES:
            raise NotEnclosedError(f"more than {_MOST_BRANCHES} branches on t") from None
        return where(
            branch.condition, *(enclose(function, t, (*turns, own)) for own in (True, False))
        )
    finally:
        _TURNS.reset(token)


def index_jet(low: Array, high: Array, with_slopes: bool) -> Jet:
    """The vector t itself, on cells that have one row each."""
    axes = np.eye(low.shape[1])[:, :, None]
    slopes = {axis: Span(own) for axis, own in enumerate(axes) if with_slopes}
    return Jet(Span(low.T.copy(), high.T.copy()), slopes)
