"""What stands in for t when the user's function is called on whole cells."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from cvxgel.checker.intervals.jets import (
    Jet,
    NotEnclosedError,
    as_truth,
    constant_jet,
    elementary,
    end_to_end,
    where,
)
from cvxgel.checker.intervals.operations import ARRAY_FUNCTIONS, UFUNCS, VIEWS, matrix_product
from cvxgel.checker.intervals.span import Span
from cvxgel.data.arrays import Array, dense

# A function may take this many turns, by ``if``, ``max`` or ``min``, that differ within a cell.
_MOST_BRANCHES = 8
_ALIASED = "an array that is changed in place, and then read under another name"


@dataclass
class _Call:
    """One call of the user's function."""

    turns: Iterator[bool]
    # The first thing that could not be followed. The function may catch the error, and go on.
    refusal: NotEnclosedError | None = None
    # Plain arrays that were written to, each with what it held before.
    overwritten: list[tuple[Array, Array]] = field(default_factory=list)


_CALL: ContextVar[_Call] = ContextVar("call")


def _refuse(what: str) -> NoReturn:
    call = _CALL.get()
    call.refusal = call.refusal or NotEnclosedError(what)
    raise call.refusal


@dataclass
class _Memory:
    """What an array shares with its views."""

    is_stale: bool = False


class _Undecided(BaseException):
    """Python has asked for a truth value that is not the same throughout the cells."""

    def __init__(self, condition: Jet) -> None:
        self.condition = condition


class Enclosure(NDArrayOperatorsMixin):
    """It acts as a NumPy array, and carries a `Jet`."""

    __pandas_priority__ = 5000

    def __init__(self, jet: Jet, memory: _Memory | None = None) -> None:
        self._jet, self.shape, self._memory = jet, jet.shape, memory or _Memory()

    @property
    def jet(self) -> Jet:
        """Its value and its slopes."""
        if self._memory.is_stale:
            _refuse(_ALIASED)
        return self._jet

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "outer" and not options:
            first, second = map(lift, inputs)
            return ufunc(Enclosure(first)[(..., *[None] * len(second.shape))], Enclosure(second))
        if ufunc not in UFUNCS or method != "__call__":
            _refuse(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")
        if not all(key == "out" and value[0] is inputs[0] for key, value in options.items()):
            _refuse(f"{ufunc.__name__} with {', '.join(options)}=")
        result = UFUNCS[ufunc](*map(lift, inputs))
        return Enclosure.written(result, inputs[0]) if options else Enclosure(result)

    @staticmethod
    def written(result: Jet, target: "Enclosure | Array") -> "Enclosure":
        """An assignment such as +=. Whatever else sees the old entries must not be used again."""
        if not isinstance(target, Enclosure):
            if target.dtype.kind not in "fO":
                _refuse(f"an update in place of an array of {target.dtype}; write x = x & y")
            _CALL.get().overwritten.append((target, target.copy()))
            target[...] = np.nan
        elif target.shape:  # A number is never changed in place.
            target._memory.is_stale = True
            target._jet, target._memory = result, _Memory()
            return target
        return Enclosure(result)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[object],
        options: dict[str, object],
    ) -> Any:
        if function in (np.shape, np.ndim, np.size, np.ones_like, np.zeros_like):
            return function(np.zeros(self.shape), *arguments[1:], **options)
        if function not in ARRAY_FUNCTIONS:
            _refuse(f"{function.__module__}.{function.__name__}")
        result = ARRAY_FUNCTIONS[function](lift, *arguments, **options)
        return self._view(result) if function in VIEWS else Enclosure(result)

    def _view(self, jet: Jet) -> "Enclosure":
        return Enclosure(jet, self._memory if jet.shape else None)

    def __getattr__(self, name: str) -> Any:
        """Methods such as ``sum``; and ``exp``, which NumPy seeks on entries of object arrays."""
        if name in ("ndim", "size"):
            return getattr(np, name)(self)
        if name == "T":
            return np.transpose(self)
        if name.startswith("_") or not hasattr(np, name):
            raise AttributeError(f"the attribute {name}")
        return partial(getattr(np, name), self)

    def astype(self, kind: DTypeLike) -> "Enclosure":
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
        jet = self.jet.map(lambda ends: ends[(*key, slice(None))])
        is_copy = any(isinstance(part, np.ndarray | list) for part in key)
        return Enclosure(jet) if is_copy else self._view(jet)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a number")
        return self.shape[0]

    def __bool__(self) -> bool:
        truth = as_truth(self.jet)
        if truth.value.low.all() or not truth.value.high.any():
            return bool(truth.value.low.all())
        if (turn := next(_CALL.get().turns, None)) is None:
            raise _Undecided(truth)
        return turn

    def __float__(self) -> float:
        _refuse(
            "a conversion of t to a plain number, as by float(), dtype=float or the math module"
        )

    __int__ = __index__ = __float__  # type: ignore[assignment]

    def __rmul__(self, other: Any) -> Any:
        return (
            _LazySum([(other, self)])
            if type(other) is float and not self.shape
            else np.multiply(other, self)
        )

    def __mul__(self, other: Any) -> Any:
        return self.__rmul__(other)


class _LazySum(Enclosure):
    """Σ number · scalar, left undone. NumPy makes one per row of ``X @ np.array([t, t**2])``."""

    def __init__(self, terms: list[tuple[float, Enclosure]]) -> None:
        self.terms, self.shape, self._memory = terms, (), _Memory()

    @cached_property
    def jet(self) -> Jet:  # type: ignore[override]
        return _combined([self]).map(lambda ends: ends[0])

    def __add__(self, other: Any) -> Any:
        return (
            _LazySum(self.terms + other.terms)
            if isinstance(other, _LazySum)
            else np.add(self, other)
        )


def _combined(rows: Sequence[_LazySum]) -> Jet:
    """Combinations of the same scalars, as a product with a matrix."""
    factors = constant_jet([[factor for factor, _ in row.terms] for row in rows])
    scalars = end_to_end(
        [scalar.jet.map(lambda ends: ends[None]) for _, scalar in rows[0].terms], 0
    )
    return matrix_product(factors, scalars)


def lift(value: object) -> Jet:
    """The jet of an enclosure, of plain data, or of a list or an object array with some of each."""
    if isinstance(value, Enclosure):
        return value.jet
    if np.ma.is_masked(value):
        _refuse("a masked array")
    if (array := np.asarray(dense(value))).dtype != object:
        return _constant(array)
    entries = array.ravel().tolist()
    bases = {
        tuple(id(scalar) for _, scalar in e.terms) if isinstance(e, _LazySum) else ()
        for e in entries
    }
    if len(bases) == 1 and bases != {()}:
        flat = _combined(entries)
    else:
        jets = [e.jet if isinstance(e, Enclosure) else _constant(float(e)) for e in entries]
        flat = end_to_end([jet.map(lambda ends: ends[None]) for jet in jets], 0)
    return flat.map(lambda ends: ends.reshape(*array.shape, -1))


def _constant(values: Array | float) -> Jet:
    if _CALL.get().overwritten and np.isnan(values).any():
        _refuse(_ALIASED)
    return constant_jet(values)


@np.errstate(all="ignore")
def enclose(function: Callable[[Enclosure], object], t: Jet, turns: tuple[bool, ...] = ()) -> Jet:
    """Call a function on cells. Where it branches on t, follow both ways and join them."""
    try:
        return _call(function, t, turns)
    except _Undecided as branch:
        if len(turns) == _MOST_BRANCHES:
            raise NotEnclosedError(f"more than {_MOST_BRANCHES} branches on t") from None
        ways = [enclose(function, t, (*turns, turn)) for turn in (True, False)]
        return where(branch.condition, *ways)


def _call(function: Callable[[Enclosure], object], t: Jet, turns: tuple[bool, ...]) -> Jet:
    token = _CALL.set(call := _Call(iter(turns)))
    try:
        result = lift(function(Enclosure(t)))
    except Exception as error:
        # It has run on numbers, so it is the intervals that it cannot take.
        raise NotEnclosedError(_culprit(error, call.refusal)) from error
    finally:
        _CALL.reset(token)
        for target, before in reversed(call.overwritten):
            target[...] = before
    if call.refusal:
        raise call.refusal
    return result


def _culprit(error: Exception, refusal: NotEnclosedError | None) -> str:
    """The user's own call that failed, in words."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith("scipy.stats"):
            return f"{frame.f_code.co_name} of scipy.stats; scipy.special has ndtr and others"
    if refusal or isinstance(error, NotEnclosedError):
        return str(refusal or error)
    return f"this function ({type(error).__name__}: {error})"


def index_jet(low: Array, high: Array, with_slopes: bool) -> Jet:
    """The vector t itself, on cells that have one row each."""
    axes = np.eye(low.shape[1])[:, :, None]
    slopes = {axis: Span(unit) for axis, unit in enumerate(axes) if with_slopes}
    return Jet(Span(low.T.copy(), high.T.copy()), slopes)
