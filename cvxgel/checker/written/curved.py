"""The two curved parts of a user's set: the value of an atom, and a semidefinite matrix.

Each gives linear inequalities that hold on the whole set, wherever it is asked for them.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.condition import is_doubles
from cvxgel.checker.cvxpy_internals import Elementwise
from cvxgel.checker.tolerances import ATOM_ROUNDING, EVALUATION
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.atoms import MATRIX_ARGUMENT, SPECTRAL
from cvxgel.checker.written.slopes import jacobians, size_of_terms, value_at
from cvxgel.data.numeric.arrays import Array, all_finite
from cvxgel.data.numeric.matrices import Matrix, diagonal, matmul, stored

_TINY = np.finfo(float).tiny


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
        inside: Any = all(map(all_finite, point))
        if inside and (k := self.definite) is not None:
            inside = _least_eigenvalue(point[k], EVALUATION * np.abs(point[k]), 1.0)[0] > 0
        for k, edge in self.edges:
            above = point[k] >= edge
            inside = inside & (above if isinstance(self.atom, Elementwise) else above.all())
        if not np.count_nonzero(inside):
            return np.full(self.atom.shape, self.sign * np.inf)
        value = value_at(self.atom, point)
        if inside is True and all_finite(value):
            return value
        return np.where(inside & (value == value), value, self.sign * np.inf)

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether f is, as `abs` and `max` are."""
        return self.is_defined and type(self.atom) not in SPECTRAL

    def rounded_value(self, point: Sequence[Array]) -> Array:
        """f at a point, rounded upward if it is convex and downward if it is concave."""
        underflows: list[str] = []
        with np.errstate(under="call", call=lambda kind, _: underflows.append(kind)):
            value = self.value(point)
        return value + self.sign * (ATOM_ROUNDING * np.abs(value) + _TINY * bool(underflows))

    def on(self, arguments: list[Affine]) -> "Node":
        """The same atom, with other numbers in its arguments."""
        return Node(self.atom, arguments, *self[2:])

    def slopes(self, point: Sequence[Array], value: Array | None = None) -> list[Matrix] | None:
        """The derivatives of f in each argument, or None where it has none."""
        is_inside = all_finite(self.value(point) if value is None else value)
        found = jacobians(self.atom, point) if is_inside else None
        return found if found and all(map(all_finite, map(stored, found))) else None

    def tangent(self, point: Sequence[Array]) -> Inequalities | None:
        """f(x) ≥ f(point) + f'(point)(x - point) for convex f, and the reverse for concave."""
        # A constant argument stays what it is: f need not be convex in it.
        moving = [not argument.is_constant for argument in self.arguments]
        if not _is_point(point, [len(argument.offset) for argument in self.arguments]):
            return None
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
        width = self.arguments[0].matrix.shape[1]
        matrix = diagonal(np.full(len(offset), -1.0), width, self.place.start)
        for slope, at, argument in compress(
            zip(slopes, point, self.arguments, strict=True), moving
        ):
            away = argument.offset - at.flatten("F")
            matrix, offset = matrix + matmul(slope, argument.matrix), offset + slope.dot(away)
            sizes = sizes + abs(slope).dot(np.abs(away) + np.abs(argument.offset) / 2)
        return Inequalities(self.sign * matrix, self.sign * offset, sizes)

    def best_value(
        self, point: list[Array], noises: list[Array], slopes: list[Matrix] | None
    ) -> Array:
        """The most favourable value of f that the noise of its arguments allows.

        Each is a true value of f. A bound through the slope would forgive anything near a pole.
        """
        shrunk = [x - x.clip(-noise, noise) for x, noise in zip(point, noises, strict=True)]
        trials = [point, shrunk, self._moved(point, noises, slopes, -1)]
        return self.sign * reduce(np.minimum, [self.sign * self.rounded_value(x) for x in trials])

    def worst_value(
        self, point: list[Array], noises: list[Array], slopes: list[Matrix] | None
    ) -> Array:
        """The least favourable one. An argument within its noise of 0 is taken to be 0."""
        point = _snapped(point, noises)
        triples = zip(point, noises, self.arguments, strict=True)
        moves = [
            (noise + EVALUATION * np.abs(x)) * (x != 0) * (not argument.is_constant)
            for x, noise, argument in triples
        ]
        value = self.rounded_value(self._moved(point, moves, slopes, 1))
        return value + self.sign * EVALUATION * size_of_terms(self.atom, point, value)

    def _moved(
        self, point: list[Array], moves: list[Array], slopes: list[Matrix] | None, side: int
    ) -> list[Array]:
        """The arguments moved so as to raise a convex f if `side` is 1, and else to lower it."""
        if slopes is None:
            return point
        moved = []
        for k, (x, move, slope) in enumerate(zip(point, moves, slopes, strict=True)):
            # The slope has the first word, as CVXPY calls an exact even power increasing.
            uphill = np.sign(slope.sum(axis=0))
            if self.atom.is_incr(k):  # At a near tie in a maximum, no slope still means upward.
                uphill = np.where(uphill == 0, 1.0, uphill)
            moved.append(x + self.sign * side * move * uphill.reshape(x.shape, order="F"))
        return moved


class Semidefinite(NamedTuple):
    """A symmetric matrix that is affine in z has no negative eigenvalue."""

    matrix: Affine
    is_definition: bool

    def tangent(self, vectors: Array) -> Inequalities | None:
        """v'Xv ≥ 0 for each row v."""
        if not is_doubles(vectors, (*np.shape(vectors)[:1], self.matrix.shape[0])):
            return None
        outer = (vectors[:, :, None] * vectors[:, None]).reshape(-1, len(self.matrix.offset))
        matrix, offset, _ = self.matrix.mapped(-outer)
        return Inequalities(matrix, offset, abs(outer) @ np.abs(self.matrix.offset))

    @staticmethod
    def least_eigenvalue(matrix: Array, noise: Array, is_strict: bool) -> tuple[float, Array]:
        """That of X less a margin on its diagonal, and that margin.

        The margin outweighs the `noise`, as in Gershgorin's theorem. It is negative, and so a
        favour, unless the test `is_strict`.
        """
        if is_strict:
            [matrix] = _snapped([matrix], [noise])
            noise = (noise + EVALUATION * np.abs(matrix)) * (matrix != 0)
        return _least_eigenvalue(matrix, noise, 1.0 if is_strict else -1.0)


def _least_eigenvalue(matrix: Array, noise: Array, side: float) -> tuple[float, Array]:
    """Scaling the diagonal to 1 keeps the sign, and takes out the units of each row."""
    if not np.isfinite(np.abs(matrix).sum() + noise.sum()):
        return -np.inf, np.zeros(len(matrix))
    sizes = np.sqrt(np.abs(matrix.diagonal()) + noise.diagonal())
    if (np.abs(matrix) > noise)[sizes == 0].any():
        # A zero on the diagonal leaves no room in its row. Measure that against the others.
        return -float(np.abs(matrix)[sizes == 0].max() / np.abs(matrix).max()), 0 * sizes
    [kept] = sizes.nonzero()
    block, scale = np.ix_(kept, kept), np.outer(sizes[kept], sizes[kept])
    scaled, shares = matrix[block] / scale, np.zeros(len(matrix))
    shares[kept] = side * np.minimum(noise[block] / scale, 1).sum(axis=1)
    if not np.isfinite(scaled).all():
        return -np.inf, 0 * sizes
    least = np.linalg.eigvalsh(scaled - np.diag(shares[kept])).min(initial=np.inf)
    return float(least if len(kept) == len(sizes) else min(least, 0.0)), shares * sizes**2


def _snapped(point: list[Array], noises: list[Array]) -> list[Array]:
    """With 0 for each entry that is within its noise of 0."""
    return [np.where(np.abs(x) <= noise, 0.0, x) for x, noise in zip(point, noises, strict=True)]


def _is_point(point: object, sizes: list[int]) -> bool:
    """Whether it has so many doubles for each argument of an atom."""
    if not isinstance(point, list | tuple) or len(point) != len(sizes):
        return False
    pairs = zip(point, sizes, strict=True)
    return all(
        isinstance(x, np.ndarray | float) and is_doubles(np.ravel(x), (k,)) for x, k in pairs
    )
