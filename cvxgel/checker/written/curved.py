"""The two curved parts of a user's set: the value of an atom, and a semidefinite matrix.

Each gives linear inequalities that hold on the whole set, wherever it is asked for them.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.cvxpy_internals import Elementwise
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.atoms import MATRIX_ARGUMENT, jacobians, value_at
from cvxgel.data.arrays import Array
from cvxgel.data.matrices import Matrix, diagonal, matmul, stored


class Inequalities(NamedTuple):
    """matrix @ z + offset ≤ 0, with the size of the terms that were rounded in each offset."""

    matrix: Matrix
    offset: Array
    sizes: Array


class Node(NamedTuple):
    """The coordinates of z at `place` are f(arguments), for a convex or a concave atom f."""

    atom: Any  # On variables and constants of its own.
    arguments: list[Affine]
    place: slice
    sign: float  # 1 if convex, and -1 if concave.
    is_defined: bool  # Whether it also has a definition among the set's constraints.
    edges: list[tuple[int, Array | float]]  # The arguments that are bounded below, and by what.
    definite: int | None  # The argument that must be a definite matrix, if any.

    def value(self, point: Sequence[Array]) -> Array:
        """f at a point, and infinite outside its domain."""
        inside: Any = all(np.isfinite(x).all() for x in point)
        if inside and (k := self.definite) is not None:
            inside = _least_eigenvalue(point[k], 0 * point[k]) > 0
        for k, edge in self.edges:
            above = point[k] >= edge
            inside = inside & (above if isinstance(self.atom, Elementwise) else above.all())
        if not np.count_nonzero(inside):
            return np.full(self.atom.shape, self.sign * np.inf)
        value = value_at(self.atom, point)
        return np.where(inside & (value == value), value, self.sign * np.inf)

    def on(self, arguments: list[Affine]) -> "Node":
        """The same atom, with other numbers in its arguments."""
        return Node(self.atom, arguments, *self[2:])

    def slopes(self, point: Sequence[Array], value: Array | None = None) -> list[Matrix] | None:
        """The derivatives of f in each argument, or None where it has none."""
        is_inside = np.isfinite(self.value(point) if value is None else value).all()
        found = jacobians(self.atom, point) if is_inside else None
        return found if found and all(np.isfinite(stored(slope)).all() for slope in found) else None

    def tangent(self, point: Sequence[Array]) -> Inequalities | None:
        """f(x) ≥ f(point) + f'(point)(x - point) for convex f, and the reverse for concave."""
        # A constant argument stays what it is: f need not be convex in it.
        moving = [not argument.is_constant for argument in self.arguments]
        point = [
            np.asarray(at).reshape(argument.shape) if moves else argument.shaped(argument.offset)
            for at, argument, moves in zip(point, self.arguments, moving, strict=True)
        ]
        if (k := MATRIX_ARGUMENT.get(type(self.atom))) is not None:
            point[k] = (point[k] + point[k].T) / 2
        if (slopes := self.slopes(point, value := self.value(point))) is None:
            return None
        offset = value.flatten("F")
        sizes = abs(offset)
        matrix = diagonal(
            -np.ones(len(offset)), self.arguments[0].matrix.shape[1], self.place.start
        )
        for slope, at, argument in compress(
            zip(slopes, point, self.arguments, strict=True), moving
        ):
            away = argument.offset - at.flatten("F")
            matrix, offset = matrix + matmul(slope, argument.matrix), offset + slope @ away
            sizes = sizes + abs(slope) @ (np.abs(away) + np.abs(argument.offset) / 2)
        return Inequalities(self.sign * matrix, self.sign * offset, sizes)

    def best_value(
        self, point: list[Array], noises: list[Array], slopes: list[Matrix] | None
    ) -> Array:
        """The most favourable value of f that the rounding of its arguments allows.

        Each is a true value of f. A bound through the slope would forgive anything near a pole.
        """
        pairs = list(zip(point, noises, strict=True))
        trials = [point, [np.where(np.abs(x) <= noise, 0.0, x) for x, noise in pairs]]
        if slopes is not None:
            uphill = [np.sign(slope.sum(axis=0)) * self.sign for slope in slopes]
            moves = zip(pairs, uphill, strict=True)
            trials.append([x - noise * up.reshape(x.shape, order="F") for (x, noise), up in moves])
        return self.sign * np.min([self.sign * self.value(trial) for trial in trials], axis=0)


class Semidefinite(NamedTuple):
    """A symmetric matrix that is affine in z has no negative eigenvalue."""

    matrix: Affine
    is_definition: bool

    def tangent(self, vectors: Array) -> Inequalities:
        """v'Xv ≥ 0 for each row v."""
        outer = (vectors[:, :, None] * vectors[:, None]).reshape(len(vectors), -1)
        matrix, offset, _ = self.matrix.mapped(-outer)
        return Inequalities(matrix, offset, abs(outer) @ np.abs(self.matrix.offset))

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
    sizes = np.where(sizes > 0, sizes, np.inf)
    scale = sizes[:, None] * sizes
    allowance = np.diag(np.minimum(noise / scale, 1).sum(axis=1))
    return float(np.linalg.eigvalsh(matrix / scale + allowance)[0])
