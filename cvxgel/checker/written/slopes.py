"""The value and the derivatives, at a point, of each nonlinear atom that `atoms.py` knows.

tests/checker/test_atoms.py holds them against the atom's cone form.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cvxgel.checker.cvxpy_internals import (
    GeoMean,
    HuberAtom,
    Pnorm,
    Power,
    QuadForm,
    atom_jacobians,
    atom_value,
)
from cvxgel.checker.trees import is_a
from cvxgel.checker.written.atoms import SPECTRAL, by_reduction, by_result, mean_powers
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, diagonal, fitted, widened


def value_at(atom: Any, arguments: Sequence[Array]) -> Array:
    """CVXPY's value, or a quicker way to it."""
    if (quick := _QUICK_VALUES.get(type(atom))) is None:
        return atom_value(atom, arguments)
    return np.asarray(quick(atom, *arguments)).reshape(atom.shape)


def _log_sum_exp(atom: Any, x: Array) -> Array:
    top = x.max(atom.axis, keepdims=True)
    return top + np.log(np.exp(x - top).sum(atom.axis, keepdims=True))


_QUICK_VALUES: dict[type, Any] = {
    cp.abs: lambda atom, x: np.abs(x),
    cp.norm1: lambda atom, x: np.abs(x).sum(atom.axis),
    cp.quad_over_lin: lambda atom, x, y: np.square(x).sum(atom.axis) / np.asarray(y).item(),
    cp.log_sum_exp: _log_sum_exp,
}


def size_of_terms(atom: Any, arguments: Sequence[Array], value: Array) -> Array:
    """The size of the terms that were rounded to give the value. In some atoms they cancel."""
    x = np.abs(arguments[0])
    if is_a(atom, cp.kl_div):
        return x + np.abs(arguments[1]) + np.abs(value)
    if is_a(atom, QuadForm):
        return x.ravel() @ np.abs(arguments[1]) @ x.ravel() + np.abs(value)
    return np.abs(value) + (x.sum() if is_a(atom, SPECTRAL) else 0.0)


def jacobians(atom: Any, arguments: Sequence[Array]) -> list[Matrix] | None:
    """A subgradient in each argument. For these atoms CVXPY lacks one, or is slow to give it."""
    x = arguments[0]
    if (entrywise := _ENTRYWISE_SLOPES.get(type(atom))) is not None:
        return [diagonal(np.ravel(slopes, "F")) for slopes in entrywise(atom, *arguments)]
    if is_a(atom, cp.quad_over_lin):
        y = np.asarray(arguments[1]).item()
        in_y = -(np.square(x).sum(atom.axis) / y).reshape(-1, 1, order="F") / y
        return [by_reduction(atom, 2 * x / y), fitted(in_y)]
    if is_a(atom, cp.norm_inf):
        tops = np.abs(x) == np.abs(x).max(atom.axis, keepdims=True)
        return [by_reduction(atom, np.sign(x) * _shared(tops, atom))]
    if is_a(atom, cp.norm1):
        return [by_reduction(atom, np.sign(x))]
    if is_a(atom, (cp.max, cp.min)):
        end = (np.max if is_a(atom, cp.max) else np.min)(x, atom.axis, keepdims=True)
        return [by_reduction(atom, _shared(x == end, atom))]
    if is_a(atom, cp.log_sum_exp):
        return [by_reduction(atom, _shared(np.exp(x - x.max(atom.axis, keepdims=True)), atom))]
    if is_a(atom, Pnorm) and atom.p > 1:
        power, largest = float(atom.p), np.abs(x).max(atom.axis, keepdims=True)
        sizes = np.abs(x) / np.where(largest > 0, largest, 1.0)
        sums = np.maximum((sizes**power).sum(atom.axis, keepdims=True), 1.0)
        return [by_reduction(atom, np.sign(x) * sizes ** (power - 1) / sums ** (1 - 1 / power))]
    if is_a(atom, GeoMean):
        powers = mean_powers(atom)
        # Each entry's power times the mean, over the entry; but an entry to the power 1 may be 0.
        means = np.prod(x**powers, atom.axis, keepdims=True)
        return [by_reduction(atom, np.where(powers % 1 == 0, powers, powers * means / x))]
    if is_a(atom, cp.lambda_sum_largest):
        vectors = np.linalg.eigh(x)[1][:, ::-1]
        shares = np.clip(atom.k - np.arange(len(x)), 0, 1)
        return [by_reduction(atom, (vectors * shares) @ vectors.T)]
    if is_a(atom, cp.sum_largest):
        # Tied entries take different ranks, so that the shares always add up to k.
        places = by_result(atom)
        ranks = np.empty(x.size)
        ranks[places] = np.argsort(np.argsort(-x.flatten("F")[places], axis=0), axis=0)
        return [by_reduction(atom, np.clip(atom.k - ranks, 0, 1).reshape(x.shape, order="F"))]
    if is_a(atom, cp.log_det):
        return [fitted(np.linalg.inv(x).reshape(1, -1))]
    if is_a(atom, QuadForm):
        x, matrix = np.ravel(x), arguments[1]
        return [fitted((matrix @ x + x @ matrix)[None]), widened(np.zeros((1, 0)), matrix.size)]
    return atom_jacobians(atom, arguments)


def _power_slope(atom: Any, x: Array) -> list[Array]:
    power = float(atom.p.value)
    return [power * np.power(x, power - 1) if power else 0 * x]


def _first_at(end: Array, *arguments: Array) -> list[Array]:
    """For each argument, 1 where it is the first to reach the `end`."""
    first = np.array([x == end for x in arguments]).argmax(axis=0)
    return [1.0 * (first == k) for k in range(len(arguments))]


# For atoms that act entry by entry: the slope of each entry in each argument.
_ENTRYWISE_SLOPES: dict[type, Any] = {
    Power: _power_slope,
    cp.exp: lambda atom, x: [np.exp(x)],
    cp.log: lambda atom, x: [1 / x],
    cp.log1p: lambda atom, x: [1 / (1 + x)],
    cp.entr: lambda atom, x: [-np.log(x) - 1],
    cp.logistic: lambda atom, x: [special.expit(x)],
    cp.abs: lambda atom, x: [np.sign(x)],
    cp.maximum: lambda atom, *xs: _first_at(reduce(np.maximum, xs), *xs),
    cp.minimum: lambda atom, *xs: _first_at(reduce(np.minimum, xs), *xs),
    cp.xexp: lambda atom, x: [np.exp(x) * (1 + x)],
    HuberAtom: lambda atom, x: [2 * np.minimum(np.abs(x), atom.M.value) * np.sign(x)],
    cp.rel_entr: lambda atom, x, y: [np.log(x / y) + 1, -x / y],
    cp.kl_div: lambda atom, x, y: [np.log(x / y), 1 - x / y],
}


def _shared(amounts: Array, atom: Any) -> Array:
    """The share of each entry in the total of its own result of a reduction."""
    return amounts / amounts.sum(atom.axis, keepdims=True)
