"""The two curved parts of a user's set: the value of an atom, and a semidefinite matrix.

Each gives linear inequalities that hold on the whole set, wherever it is asked for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import atom_value
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.atoms import MATRIX_ARGUMENT, domain, jacobians
from cvxgel.data.arrays import Array


class Inequalities(NamedTuple):
    """matrix @ z + offset ≤ 0, with the size of the terms that were rounded in each offset."""

    matrix: Any
    offset: Array
    sizes: Array


@dataclass(frozen=True, eq=False)
class Node:
    """The coordinates of z at `place` are f(arguments), for a convex or a concave atom f."""

    atom: Any  # On variables and constants of its own.
    arguments: list[Affine]
    place: slice
    sign: float  # 1 if convex, and -1 if concave.
    is_defined: bool  # Whether it also has a definition among the set's constraints.

    @cached_property
    def _domain(self) -> list[cp.Constraint]:
        return domain(self.atom)

    def value(self, point: Sequence[Array]) -> Array:
        """f at a point, and infinite outside its domain."""
        inside: Any = True
        for constraint in self._domain:
            value = self._evaluate(constraint.expr, point)
            if isinstance(constraint, cp.PSD):
                inside = inside & (_least_eigenvalue(value, 0 * value) > 0)
            else:
                inside = inside & (
                    value <= 0 if value.shape == self.atom.shape else value.max() <= 0
                )
        if not np.any(inside) or not all(np.isfinite(own).all() for own in point):
            return np.full(self.atom.shape, self.sign * np.inf)
        value = atom_value(self.atom, point)
        return np.where(inside & ~np.isnan(value), value, self.sign * np.inf)

    def _evaluate(self, expression: cp.Expression, point: Sequence[Array]) -> Array:
        for argument, value in zip(self.atom.args, point, strict=True):
            if expression is argument:
                return np.asarray(value)
        if expression.is_constant():
            return np.asarray(expression.value)
        return atom_value(
            expression, [self._evaluate(argument, point) for argument in expression.args]
        )

    def slopes(self, point: Sequence[Array]) -> list[Any] | None:
        """The derivatives of f in each argument, or None where it has none."""
        found = jacobians(self.atom, point) if np.isfinite(self.value(point)).all() else None
        return found if found and all(np.isfinite(own.data).all() for own in found) else None

    def tangent(self, point: Sequence[Array]) -> Inequalities | None:
        """f(x) ≥ f(point) + f'(point)(x - point) for convex f, and the reverse for concave."""
        # A constant argument stays what it is: f need not be convex in it.
        point = [
            np.reshape(at, own.shape) if own.matrix.nnz else own.shaped(own.offset)
            for at, own in zip(point, self.arguments, strict=True)
        ]
        if type(self.atom) in MATRIX_ARGUMENT:
            k = MATRIX_ARGUMENT[type(self.atom)]
            point[k] = (point[k] + point[k].T) / 2
        if (slopes := self.slopes(point)) is None:
            return None
        offset = self.value(point).flatten("F")
        count = len(offset)
        width = self.arguments[0].matrix.shape[1]
        matrix = -sparse.eye_array(count, width, k=self.place.start, format="csr")
        sizes = abs(offset)
        for slope, at, own in zip(slopes, point, self.arguments, strict=True):
            if own.matrix.nnz:
                away = own.offset - at.flatten("F")
                matrix, offset = matrix + slope @ own.matrix, offset + slope @ away
                sizes = sizes + abs(slope) @ (np.abs(away) + np.abs(own.offset) / 2)
        return Inequalities(self.sign * matrix, self.sign * offset, sizes)

    def best_value(self, point: list[Array], noise: list[Array], slopes: Any) -> Array:
        """The most favourable value of f that the rounding of its arguments allows.

        Each is a true value of f. A bound through the slope would forgive anything near a pole.
        """
        at_zero = [np.where(np.abs(x) <= own, 0.0, x) for x, own in zip(point, noise, strict=True)]
        trials = [point, at_zero]
        if slopes is not None:
            uphill = [np.sign(slope.sum(axis=0)) * self.sign for slope in slopes]
            moves = zip(point, noise, uphill, strict=True)
            trials.append([x - own * up.reshape(x.shape, order="F") for x, own, up in moves])
        return self.sign * np.min([self.sign * self.value(trial) for trial in trials], axis=0)


@dataclass(frozen=True, eq=False)
class Semidefinite:
    """A symmetric matrix that is affine in z has no negative eigenvalue."""

    matrix: Affine
    is_definition: bool

    def tangent(self, vectors: Array) -> Inequalities:
        """v'Xv ≥ 0 for each row v."""
        outer = sparse.csr_array(
            np.einsum("ki,kj->kij", vectors, vectors).reshape(len(vectors), -1)
        )
        matrix, offset, _ = self.matrix
        return Inequalities(-(outer @ matrix), -(outer @ offset), abs(outer) @ np.abs(offset))

    def excess(self, z: Array, noise: Array) -> float:
        """How negative the least eigenvalue is beyond rounding, for a unit diagonal."""
        return -_least_eigenvalue(self.matrix(z), noise)


def _least_eigenvalue(matrix: Array, noise: Array) -> float:
    """Scaling the diagonal to 1 keeps the sign, and takes out the units of each row."""
    if not np.isfinite(matrix).all():
        return -np.inf
    sizes = np.sqrt(np.abs(matrix.diagonal()) + noise.diagonal())
    if (np.abs(matrix) > noise)[sizes == 0].any():
        # A zero on the diagonal leaves no room in its row. Measure that against the others.
        return -float(np.abs(matrix)[sizes == 0].max() / np.abs(matrix).max())
    scale = np.outer(*[np.where(sizes > 0, sizes, np.inf)] * 2)
    allowance = np.diag(np.minimum(noise / scale, 1).sum(axis=1))
    return float(np.linalg.eigvalsh(matrix / scale + allowance)[0])
