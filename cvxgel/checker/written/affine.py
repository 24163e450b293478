"""Affine maps z ↦ Az + b, and the affine atoms of CVXPY as operations on them."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxgel.checker.cvxpy_internals import (
    REARRANGEMENTS,
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Sum,
    atom_jacobians,
    atom_value,
    constant_value,
)
from cvxgel.checker.summation import compensated_dot
from cvxgel.checker.trees import is_a
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import (
    Matrix,
    fitted,
    from_entries,
    matmul,
    matvec,
    row_range,
    scale_rows,
    stack_rows,
    stored,
    take_rows,
    widened,
)

# An atom with this few inputs is read by trying each, which is quicker than CVXPY's derivative.
_PROBED_INPUTS, _PROBED_ENTRIES = 64, 2**24
# These need no derivative at all.
_SIMPLE = AddExpression, NegExpression, *REARRANGEMENTS


class Affine(NamedTuple):
    """An array of any shape, as a function of the first coordinates of z.

    Its entries are in column order.
    """

    matrix: Matrix
    offset: Array
    shape: tuple[int, ...]

    @classmethod
    def constant(cls, value: ArrayLike) -> "Affine":
        """The map with this value everywhere."""
        value = np.asarray(dense(value), dtype=float)
        return cls(np.zeros((value.size, 0)), value.flatten("F"), value.shape)

    @classmethod
    def coordinates(cls, numbers: Array) -> "Affine":
        """The map whose entries are these coordinates of z, or 0 where the number is -1."""
        flat = numbers.flatten("F")
        [rows] = (flat >= 0).nonzero()
        matrix = from_entries(rows, flat[rows], 1.0, (len(flat), int(flat.max(initial=-1)) + 1))
        return cls(matrix, np.zeros(len(flat)), numbers.shape)

    @property
    def is_constant(self) -> bool:
        """Whether it has the same value at every z."""
        return not np.count_nonzero(stored(self.matrix))

    def wide(self, width: int) -> Matrix:
        """The matrix, for a z that has since grown to this length."""
        return widened(self.matrix, width)

    def take(self, positions: Array) -> "Affine":
        """The entries at these positions, in their shape."""
        flat = positions.flatten("F")
        return Affine(take_rows(self.matrix, flat), self.offset[flat], positions.shape)

    def stretch(self, place: slice, shape: tuple[int, ...]) -> "Affine":
        """Some consecutive entries, in a shape."""
        matrix = row_range(self.matrix, place)
        is_dense = isinstance(matrix, np.ndarray)
        return Affine(matrix if is_dense else fitted(matrix), self.offset[place], shape)

    def positions(self) -> Array:
        """The position of each entry, in the shape of the array."""
        return np.arange(len(self.offset)).reshape(self.shape, order="F")

    def broadcast(self, shape: tuple[int, ...]) -> "Affine":
        """As NumPy would repeat it."""
        return self if shape == self.shape else self.take(self.positions() + np.zeros(shape, int))

    def scaled(self, factors: Array | float) -> "Affine":
        """Each entry times its own factor."""
        if isinstance(factors, np.ndarray) and factors.ndim:
            return Affine(scale_rows(self.matrix, factors), factors * self.offset, self.shape)
        return Affine(self.matrix * factors, factors * self.offset, self.shape)

    def shifted(self, change: Array | float) -> "Affine":
        """Each entry plus a constant."""
        return Affine(self.matrix, self.offset + change, self.shape)

    def mapped(self, matrix: Matrix) -> "Affine":
        """A matrix times the vector of its entries."""
        return Affine(matmul(matrix, self.matrix), matrix @ self.offset, matrix.shape[:1])

    def symmetrized(self) -> "Affine":
        """(X + X')/2."""
        return total([self, self.take(np.swapaxes(self.positions(), -1, -2))]).scaled(0.5)

    def about(self, origin: Array) -> "Affine":
        """The same map in terms of z - origin. The new offset is rounded only once."""
        if not len(moved := origin.nonzero()[0]):
            return self
        offset, loadings = self.offset.copy(), self.matrix[:, moved]
        [touched] = (abs(loadings) @ np.abs(origin[moved]) * np.isfinite(offset)).nonzero()
        table = np.concatenate([dense(loadings[touched]), offset[touched, None]], axis=1)
        offset[touched] = compensated_dot(table, np.concatenate([origin[moved], [1.0]]))
        return Affine(self.matrix, offset, self.shape)

    def __call__(self, z: Array) -> Array:
        return self.shaped(matvec(self.matrix, z[: self.matrix.shape[1]]) + self.offset)

    def propagate(self, sizes: Array) -> Array:
        """How far each entry moves when the entries of z move by `sizes`."""
        return self.shaped(matvec(abs(self.matrix), sizes))

    def shaped(self, flat: Array) -> Array:
        """One number per entry, in the shape of the array."""
        return flat if flat.shape == self.shape else flat.reshape(self.shape, order="F")


def stack(maps: Sequence[Affine], width: int = 0) -> Affine:
    """All the entries of some maps, as one vector. Its matrix has at least this `width`."""
    maps = maps or [Affine.constant(np.zeros(0))]
    width = max(width, *(affine.matrix.shape[1] for affine in maps))
    if len(maps) == 1:
        return Affine(maps[0].wide(width), maps[0].offset, maps[0].offset.shape)
    offset = np.concatenate([affine.offset for affine in maps])
    return Affine(stack_rows([affine.matrix for affine in maps], width), offset, offset.shape)


def total(maps: Sequence[Affine]) -> Affine:
    """The sum of maps of one shape."""
    matrix, offset, shape = maps[0]
    for other in maps[1:]:
        offset = offset + other.offset
        if not matrix.shape[1]:
            matrix = other.matrix
        elif width := other.matrix.shape[1]:
            width = max(width, matrix.shape[1])
            matrix = widened(matrix, width) + other.wide(width)
    return Affine(matrix, offset, shape)


def apply_affine(atom: cp.Expression, *maps: Affine | None) -> Affine:
    """An affine atom, given the map of each argument, or None for a constant."""
    if is_a(atom, (cp.multiply, DivExpression)):
        k = int(maps[0] is not None)  # The place of the constant.
        factors = (dense(constant_value(atom.args[k])) + np.zeros(atom.shape)).flatten("F")
        factors = 1 / factors if is_a(atom, DivExpression) else factors
        return next(filter(None, maps)).broadcast(atom.shape).scaled(factors)
    if not is_a(atom, _SIMPLE):
        return _by_derivative(atom, maps)
    terms = [affine or value_of(argument) for affine, argument in zip(maps, atom.args, strict=True)]
    if is_a(atom, AddExpression):
        return total([term.broadcast(atom.shape) for term in terms])
    if is_a(atom, NegExpression):
        return terms[0].scaled(-1.0)
    # Where the atom puts the numbers 0, 1, 2, ..., it puts those entries of its arguments.
    firsts = accumulate((len(term.offset) for term in terms), initial=0)
    numbers = [term.positions() + first for term, first in zip(terms, firsts, strict=False)]
    return stack(terms).take(atom_value(atom, numbers).astype(int))


def value_of(constant: cp.Expression) -> Affine:
    """A constant expression, at the present values of its Parameters."""
    value = dense(constant_value(constant)) if constant.size else np.zeros(0)
    return Affine.constant(np.asarray(value).reshape(constant.shape))


def _by_derivative(atom: cp.Expression, maps: Sequence[Affine | None]) -> Affine:
    """Any other atom is linear in the arguments that are not constant."""
    inner = {k: affine for k, affine in enumerate(maps) if affine}
    at_zero = [
        inner[k].shaped(inner[k].offset) if k in inner else constant_value(argument)
        for k, argument in enumerate(atom.args)
    ]
    jacobians: Any = {k: _jacobian(atom, at_zero, k) for k in inner}
    if any(jacobian is None for jacobian in jacobians.values()):
        jacobians = atom_jacobians(atom, at_zero)
    zero = np.zeros(atom.size)
    slopes = [Affine(matmul(jacobians[k], x.matrix), zero, atom.shape) for k, x in inner.items()]
    return total([*slopes, Affine.constant(atom_value(atom, at_zero))])


def _jacobian(atom: cp.Expression, values: list[Any], k: int) -> Matrix | None:
    """The derivative in argument k, if there is a quicker way to it than CVXPY's."""
    shape = atom.args[k].shape
    if type(atom) is Sum and atom.size == 1:
        return np.ones((1, prod(shape)))
    if type(atom) is MulExpression and len(shape) == 1 and atom.args[1 - k].ndim in (1, 2):
        return fitted((values[0] if k else values[1].T).reshape(-1, *shape))
    is_alone = sum(not argument.is_constant() for argument in atom.args) == 1
    if not is_alone or prod(shape) > min(_PROBED_INPUTS, _PROBED_ENTRIES // atom.size):
        return None
    # Column j is the value at the j-th unit vector.
    units = (unit.reshape(shape, order="F") for unit in np.eye(prod(shape)))
    columns = [atom_value(atom, [*values[:k], unit, *values[k + 1 :]]).ravel("F") for unit in units]
    return np.array(columns, dtype=float).T
