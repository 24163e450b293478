"""Affine maps z ↦ Az + b, and the affine atoms of CVXPY as operations on them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import (
    REARRANGEMENTS,
    AddExpression,
    DivExpression,
    NegExpression,
    atom_jacobians,
    atom_value,
)
from cvxgel.checker.rows import compensated_dot
from cvxgel.data.arrays import Array, dense


class Affine(NamedTuple):
    """An array of any shape, as a function of z. Its entries are in column order."""

    matrix: Any  # A CSR array.
    offset: Array
    shape: tuple[int, ...]

    @classmethod
    def constant(cls, value: Any) -> "Affine":
        """The map with this value everywhere."""
        value = np.asarray(dense(value), dtype=float)
        return cls(sparse.csr_array((value.size, 0)), value.flatten("F"), value.shape)

    @classmethod
    def coordinates(cls, numbers: Array) -> "Affine":
        """The map whose entries are these coordinates of z, or 0 where the number is -1."""
        flat = numbers.flatten("F")
        ends = np.r_[0, np.cumsum(flat >= 0)]
        entries = np.ones(ends[-1]), flat[flat >= 0], ends
        matrix = sparse.csr_array(entries, shape=(len(flat), flat.max(initial=-1) + 1))
        return cls(matrix, np.zeros(len(flat)), numbers.shape)

    def wide(self, width: int) -> Any:
        """The matrix, for a z that has since grown to this length."""
        matrix = self.matrix
        if matrix.shape[1] == width:
            return matrix
        entries = matrix.data, matrix.indices, matrix.indptr
        return sparse.csr_array(entries, shape=(matrix.shape[0], width))

    def take(self, positions: Array) -> "Affine":
        """The entries at these positions, in their shape."""
        flat = positions.flatten("F")
        if not self.matrix.nnz:
            return Affine.constant(self.offset[positions])
        return Affine(self.matrix[flat], self.offset[flat], positions.shape)

    def positions(self) -> Array:
        """The position of each entry, in the shape of the array."""
        return np.arange(len(self.offset)).reshape(self.shape, order="F")

    def broadcast(self, shape: tuple[int, ...]) -> "Affine":
        """As NumPy would repeat it."""
        return self if shape == self.shape else self.take(np.broadcast_to(self.positions(), shape))

    def scaled(self, factors: Array | float) -> "Affine":
        """Each entry times its own factor."""
        factors = np.broadcast_to(factors, self.offset.shape)
        matrix = self.matrix.copy()
        matrix.data *= np.repeat(factors, np.diff(matrix.indptr))
        return Affine(matrix, factors * self.offset, self.shape)

    def symmetrized(self) -> "Affine":
        """(X + X')/2."""
        return total([self, self.take(np.swapaxes(self.positions(), -1, -2))]).scaled(0.5)

    def about(self, origin: Array) -> "Affine":
        """The same map in terms of z - origin. The new offset is rounded only once."""
        matrix = self.wide(len(origin))
        offset = self.offset.copy()
        if len(moved := np.flatnonzero(origin)):
            touched = np.flatnonzero(abs(matrix) @ np.abs(origin) * np.isfinite(offset))
            table = np.c_[matrix[touched][:, moved].toarray(), offset[touched]]
            offset[touched] = compensated_dot(table, np.r_[origin[moved], 1.0])
        return Affine(matrix, offset, self.shape)

    def __call__(self, z: Array) -> Array:
        return self.shaped(self.matrix @ z + self.offset)

    def absolute(self) -> Any:
        """|A|."""
        matrix = self.matrix
        return sparse.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)

    def spread(self, sizes: Array) -> Array:
        """How far each entry moves when the entries of z move by `sizes`."""
        return self.shaped(self.absolute() @ sizes)

    def shaped(self, flat: Array) -> Array:
        """One number per entry, in the shape of the array."""
        return flat.reshape(self.shape, order="F")


def stack(maps: Sequence[Affine]) -> Affine:
    """All the entries of some maps, as one vector."""
    if len(maps) == 1:
        return maps[0]._replace(shape=maps[0].offset.shape)
    maps = maps or [Affine.constant(np.zeros(0))]
    width = max(affine.matrix.shape[1] for affine in maps)
    offset = np.concatenate([affine.offset for affine in maps])
    return Affine(
        sparse.vstack([affine.wide(width) for affine in maps], "csr"), offset, offset.shape
    )


def total(maps: Sequence[Affine]) -> Affine:
    """The sum of maps of one shape."""
    width = max(affine.matrix.shape[1] for affine in maps)
    matrices = [affine.wide(width) for affine in maps if affine.matrix.nnz] or [maps[0].matrix]
    offset = np.sum([affine.offset for affine in maps], axis=0)
    return Affine(sum(matrices[1:], matrices[0]), offset, maps[0].shape)


def apply_affine(atom: cp.Expression, read: Callable[[cp.Expression], Affine]) -> Affine:
    """An affine atom, given how to `read` its arguments. The common ones need no derivative."""
    if isinstance(atom, AddExpression):
        return total([read(argument).broadcast(atom.shape) for argument in atom.args])
    if isinstance(atom, NegExpression):
        return read(atom.args[0]).scaled(-1.0)
    if isinstance(atom, cp.multiply | DivExpression):
        factor, other = sorted(atom.args, key=lambda argument: not argument.is_constant())
        factors = np.broadcast_to(dense(factor.value), atom.shape).flatten("F").astype(float)
        factors = 1 / factors if isinstance(atom, DivExpression) else factors
        return read(other).broadcast(atom.shape).scaled(factors)
    if isinstance(atom, REARRANGEMENTS):
        maps = [read(argument) for argument in atom.args]
        firsts = accumulate((len(affine.offset) for affine in maps), initial=0)
        numbers = [own.positions() + first for own, first in zip(maps, firsts, strict=False)]
        return stack(maps).take(atom_value(atom, numbers).astype(int))

    inner = {k: read(own) for k, own in enumerate(atom.args) if not own.is_constant()}
    at_zero = [
        inner[k].shaped(inner[k].offset) if k in inner else argument.value
        for k, argument in enumerate(atom.args)
    ]
    jacobians = atom_jacobians(atom, at_zero)
    assert jacobians is not None
    zero = np.zeros(atom.size)
    slopes = [Affine(jacobians[k] @ own.matrix, zero, atom.shape) for k, own in inner.items()]
    return total([*slopes, Affine.constant(atom_value(atom, at_zero))])
