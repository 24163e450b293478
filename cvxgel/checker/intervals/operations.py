"""NumPy's and SciPy's operations, in terms of the few that `jets` defines."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import special

from cvxgel.checker.intervals.functions import FUNCTIONS
from cvxgel.checker.intervals.jets import (
    Jet,
    NotEnclosedError,
    add,
    add_up,
    both,
    compare,
    constant_jet,
    either,
    elementary,
    end_to_end,
    maximum,
    minimum,
    multiply,
    opposite,
    power,
    subtract,
    where,
)

Lift = Callable[[object], Jet]
Axis = int | tuple[int, ...] | None


def _divide(x: Jet, y: Jet) -> Jet:
    return multiply(x, elementary(np.reciprocal, y))


def _hypot(x: Jet, y: Jet) -> Jet:
    return elementary(np.sqrt, add(elementary(np.square, x), elementary(np.square, y)))


def _log_add_exp(x: Jet, y: Jet) -> Jet:
    return subtract(x, elementary(special.log_expit, subtract(x, y)))


def _equal(x: Jet, y: Jet) -> Jet:
    return both(compare(np.less_equal, x, y), compare(np.less_equal, y, x))


def _differ(x: Jet, y: Jet) -> Jet:
    return either(both(x, opposite(y)), both(opposite(x), y))


def _heaviside(x: Jet, at_zero: Jet) -> Jet:
    zero = constant_jet(0.0)
    return where(_equal(x, zero), at_zero, compare(np.less, zero, x))._replace(is_boolean=False)


def _x_log_y(x: Jet, y: Jet) -> Jet:
    return multiply(x, elementary(np.log, y))


def _on_booleans(operation: Callable[..., Jet]) -> Callable[..., Jet]:
    def checked(*jets: Jet) -> Jet:
        if not all(jet.is_boolean for jet in jets):
            raise NotEnclosedError("a bitwise operation on numbers")
        return operation(*jets)

    return checked


def matrix_product(x: Jet, y: Jet) -> Jet:
    """x @ y, one term of the inner sum at a time, which takes only the memory of its result."""
    if not (1 <= len(x.shape) <= 2 and 1 <= len(y.shape) <= 2):
        raise NotEnclosedError("a product of arrays that are not vectors or matrices")
    if len(x.shape) == len(y.shape) == 1:
        return add_up(multiply(x, y), (0,))
    column = (None,) * (len(y.shape) - 1)

    def term(k: int) -> Jet:
        return multiply(x.map(lambda e: e[(..., k, *column, slice(None))]), y.map(lambda e: e[k]))

    return reduce(add, map(term, range(y.shape[0])))


UFUNCS: dict[np.ufunc, Callable[..., Jet]] = {
    **{function: partial(elementary, function) for function in FUNCTIONS},
    np.add: add, np.subtract: subtract, np.multiply: multiply, np.divide: _divide,
    np.power: power, np.float_power: power, np.hypot: _hypot, np.logaddexp: _log_add_exp,
    np.maximum: maximum, np.fmax: maximum, np.minimum: minimum, np.fmin: minimum,
    np.heaviside: _heaviside, np.matmul: matrix_product, special.xlogy: _x_log_y,
    np.less: partial(compare, np.less), np.less_equal: partial(compare, np.less_equal),
    np.greater: lambda x, y: compare(np.less, y, x),
    np.greater_equal: lambda x, y: compare(np.less_equal, y, x),
    np.equal: _equal, np.not_equal: lambda x, y: opposite(_equal(x, y)),
    np.logical_and: both, np.logical_or: either, np.logical_not: opposite, np.logical_xor: _differ,
    np.bitwise_and: _on_booleans(both), np.bitwise_or: _on_booleans(either),
    np.invert: _on_booleans(opposite), np.bitwise_xor: _on_booleans(_differ),
}  # fmt: skip


def _axes(x: Jet, axis: Axis) -> tuple[int, ...]:
    count = len(x.shape)
    return tuple(range(count)) if axis is None else normalize_axis_tuple(axis, count)


def _sum(lift: Lift, x: object, axis: Axis = None) -> Jet:
    return add_up(jet := lift(x), _axes(jet, axis))


def _mean(lift: Lift, x: object, axis: Axis = None) -> Jet:
    total = _sum(lift, x, axis)
    return _divide(total, constant_jet(prod(lift(x).shape) / prod(total.shape)))


def _reduction(operation: Callable[[Jet, Jet], Jet]) -> Callable[..., Jet]:
    def reduced(lift: Lift, x: object, axis: Axis = None) -> Jet:
        jet = lift(x)
        for along in sorted(_axes(jet, axis), reverse=True):
            slices = [
                jet.map(partial(np.take, indices=k, axis=along)) for k in range(jet.shape[along])
            ]
            jet = reduce(operation, slices)
        return jet

    return reduced


def _norm(lift: Lift, x: object, ord: float | str | None = None, axis: Axis = None) -> Jet:
    jet = lift(x)
    if ord is not None and (len(_axes(jet, axis)) > 1 or ord not in (1, 2)):
        raise NotEnclosedError(f"norm with ord={ord}")
    total = add_up(elementary(np.absolute if ord == 1 else np.square, jet), _axes(jet, axis))
    return total if ord == 1 else elementary(np.sqrt, total)


def _clip(
    lift: Lift, x: object, a_min: object = None, a_max: object = None, **named: object
) -> Jet:
    jet = lift(x)
    low = named.get("min", a_min)
    high = named.get("max", a_max)
    jet = jet if low is None else maximum(jet, lift(low))
    return jet if high is None else minimum(jet, lift(high))


def _rearranged(function: Callable[..., Any]) -> Callable[..., Jet]:
    """A function that only moves entries is run on their positions."""

    def rearrange(lift: Lift, x: Any, *arguments: object, **options: object) -> Jet:
        takes_many = function in _JOINS
        jets = [lift(array) for array in (x if takes_many else [x])]
        firsts = accumulate((prod(jet.shape) for jet in jets), initial=0)
        places = [
            k + np.arange(prod(jet.shape)).reshape(jet.shape)
            for jet, k in zip(jets, firsts, strict=False)
        ]
        moved = function(places if takes_many else places[0], *arguments, **options)
        flat = end_to_end(
            [jet.map(lambda ends: ends.reshape(-1, ends.shape[-1])) for jet in jets], 0
        )
        return flat.map(lambda ends: ends[moved])

    return rearrange


def _dot(lift: Lift, x: object, y: object) -> Jet:
    left, right = lift(x), lift(y)
    return matrix_product(left, right) if left.shape and right.shape else multiply(left, right)


def _full_like(lift: Lift, like: object, value: object) -> Jet:
    return lift(value).map(np.asarray, lift(like).shape)


_JOINS = (np.stack, np.hstack, np.vstack, np.column_stack, np.concatenate)
# What these give may share its memory with their argument.
VIEWS = (
    np.reshape, np.ravel, np.squeeze, np.transpose, np.expand_dims, np.broadcast_to, np.atleast_1d,
)  # fmt: skip
ARRAY_FUNCTIONS: dict[object, Callable[..., Jet]] = {
    **{function: _rearranged(function) for function in (*_JOINS, *VIEWS, np.copy)},
    np.where: lambda lift, *parts: where(*map(lift, parts)),
    np.clip: _clip, np.sum: _sum, np.mean: _mean, np.dot: _dot, np.linalg.norm: _norm,
    np.full_like: _full_like, np.prod: _reduction(multiply), np.max: _reduction(maximum),
    np.min: _reduction(minimum), np.all: _reduction(both), np.any: _reduction(either),
}  # fmt: skip
