"""Read CVXPY constraints as linear rows in z, where each nonlinear atom has coordinates too.

z holds the moments, then in any order the user's other variables and the values of the atoms.
Nothing is rescaled or rewritten: the rows are the user's affine maps.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    AffAtom,
    Elementwise,
    Power,
    approximating_cones,
    cone_form,
    coordinates_of,
)
from cvxgel.checker.written.affine import Affine, apply_affine, stack
from cvxgel.checker.written.atoms import (
    DEFINITIONS,
    MATRIX_ARGUMENT,
    as_inequalities,
    asymptote,
    domain,
    is_known,
    rebuilt,
)
from cvxgel.checker.written.curved import Node, Semidefinite
from cvxgel.data.arrays import Array, dense

# The derivative of a longer running sum would be a huge dense triangle.
_LONGEST_CUMSUM = 500
_SIGNS = {
    cp.constraints.Inequality: 1, cp.constraints.Equality: 1, cp.NonPos: 1, cp.Zero: 1,
    cp.NonNeg: -1,
}  # fmt: skip


def is_linear_atom(atom: cp.Expression) -> bool:
    """Whether the atom is read as a matrix."""
    is_long = isinstance(atom, cp.cumsum) and atom.size > _LONGEST_CUMSUM
    return isinstance(atom, AffAtom) and not is_long


class EmptySetError(ValueError):
    """The user's constraints contradict each other, whatever the data."""


class Location(NamedTuple):
    """What one of the user's constraints became."""

    rows: slice
    nodes: slice
    matrices: slice


class LiftedSet:
    """rows(z) ≤ 0, or = 0 where `is_equality`; each node holds; each matrix is semidefinite.

    A row that `is_definition` follows from a node, for suitable values of its own variables.
    """

    def __init__(
        self,
        constraints: Sequence[cp.Constraint],
        moments: Mapping[int, Array],
        known: int,
        define: bool = True,
    ) -> None:
        """`moments` gives, by a variable's id, its coordinates among the first `known`.

        A set that is only to be evaluated need not `define` its atoms.
        """
        self._define = define
        self.known = self.size = known
        self.variables = {key: Affine.coordinates(own) for key, own in moments.items()}
        self.nodes: list[Node] = []
        self.matrices: list[Semidefinite] = []
        self._rows: list[tuple[Affine, bool, bool]] = []
        self._free: list[int] = []
        self._read: dict[int, tuple[cp.Expression, Affine]] = {}
        self._defining = False
        with np.errstate(all="ignore"):
            self.locations = [self._locate(constraint) for constraint in constraints]
            self._finish()

    def _locate(self, constraint: cp.Constraint) -> Location:
        def ends() -> tuple[int, int, int]:
            return (
                sum(len(own[0].offset) for own in self._rows),
                len(self.nodes),
                len(self.matrices),
            )

        before = ends()
        self._add(constraint)
        after = ends()
        # Its own rows come last, after those that its atoms and variables bring.
        own = len(self._rows[-1][0].offset) if after[0] > before[0] else 0
        rows = slice(after[0] - own, after[0])
        return Location(rows, slice(before[1], after[1]), slice(before[2], after[2]))

    def _add(self, constraint: cp.Constraint) -> None:
        if any(argument.size == 0 for argument in constraint.args):
            return
        if type(constraint) in _SIGNS:
            rows = self._map(constraint.expr).scaled(_SIGNS[type(constraint)])
            is_equality = isinstance(constraint, cp.constraints.Equality | cp.Zero)
            self._rows.append((rows, is_equality, self._defining))
        elif isinstance(constraint, cp.PSD):
            matrix = self._map(constraint.expr).symmetrized()
            for positions in matrix.positions().reshape(-1, *matrix.shape[-2:]):
                self.matrices.append(Semidefinite(matrix.take(positions), self._defining))
        elif (inequalities := as_inequalities(constraint)) is not None:
            self._add_all(inequalities)
        else:
            self._add_all(approximating_cones(constraint))

    def _add_all(self, constraints: Iterable[cp.Constraint]) -> None:
        for constraint in constraints:
            self._add(constraint)

    def _map(self, expression: cp.Expression) -> Affine:
        if id(expression) not in self._read:
            self._read[id(expression)] = expression, self._first_map(expression)
        return self._read[id(expression)][1]

    def _first_map(self, expression: Any) -> Affine:
        if isinstance(expression, cp.Variable):
            if expression.id not in self.variables:
                self._declare(expression)
            return self.variables[expression.id]
        if not expression.size:
            return Affine.constant(np.zeros(expression.shape))
        if expression.is_constant():
            return Affine.constant(np.reshape(dense(expression.value), expression.shape))
        if is_known(expression):
            return self._node(expression)
        if is_linear_atom(expression):
            return apply_affine(expression, self._map)
        affine, cones = cone_form(expression)
        self._add_all(cones)
        return self._map(affine).take(np.arange(affine.size).reshape(expression.shape, order="F"))

    def _allocate(self, numbers: Array) -> Affine:
        first = self.size
        self.size = self.size + numbers.max(initial=-1) + 1
        return Affine.coordinates(np.where(numbers < 0, -1, numbers + first))

    def _declare(self, variable: cp.Variable) -> None:
        first = self.size
        self.variables[variable.id] = self._allocate(coordinates_of(variable))
        if not self._defining:
            self._free += range(first, self.size)
        self._add_all(variable.domain)

    def _stand_in(self, affine: Affine) -> cp.Expression:
        if not affine.matrix.nnz:
            return cp.Constant(affine.shaped(affine.offset))
        variable = cp.Variable(affine.shape)
        self.variables[variable.id] = affine
        return variable

    def _node(self, written: Any) -> Affine:
        arguments = [self._map(argument) for argument in written.args]
        if isinstance(written, Elementwise):
            arguments = [argument.broadcast(written.shape) for argument in arguments]
        if (k := MATRIX_ARGUMENT.get(type(written))) is not None:
            if (
                not isinstance(written, cp.log_det | cp.tr_inv)
                and not written.args[k].is_symmetric()
            ):
                self._add(cp.upper_tri(written.args[k] - written.args[k].T) == 0)
            arguments[k] = arguments[k].symmetrized()
        atom = rebuilt(written, [self._stand_in(argument) for argument in arguments])
        first = self.size
        value = self._allocate(np.arange(atom.size).reshape(atom.shape, order="F"))
        # CVXPY takes a power whose exponent it rounds to 0 for a constant.
        sign = 1.0 if (atom if isinstance(atom, Power) else written).is_convex() else -1.0
        define = DEFINITIONS.get(type(atom))
        self.nodes.append(Node(atom, arguments, slice(first, self.size), sign, bool(define)))
        self._add_all(domain(atom))
        if self._define:
            self._defining = True
            self._add_all((define or asymptote)(atom, self._stand_in(value), *atom.args))
            self._defining = False
        return value.take(np.arange(atom.size).reshape(written.shape, order="F"))

    def _finish(self) -> None:
        counts = [len(rows.offset) for rows, _, _ in self._rows]
        self.is_equality = np.repeat([own[1] for own in self._rows], counts).astype(bool)
        self.is_definition = np.repeat([own[2] for own in self._rows], counts).astype(bool)
        self.free = np.array(self._free, dtype=int)  # The coordinates of the user's variables.
        rows = stack([own[0] for own in self._rows])
        self.is_absent = (rows.offset == -np.inf) & ~self.is_equality  # A bound of infinity.
        rows = rows._replace(offset=np.where(self.is_absent, 0.0, rows.offset))
        rows = rows.scaled(~self.is_absent) if self.is_absent.any() else rows
        self.rows = rows._replace(matrix=rows.wide(self.size))
        del self._rows, self._read
        maps = [self.rows, *(matrix.matrix for matrix in self.matrices)]
        maps += [argument for node in self.nodes for argument in node.arguments]
        if any(
            np.isnan(affine.offset).any() or not np.isfinite(affine.matrix.data).all()
            for affine in maps
        ):
            raise ValueError("a custom constraint holds a constant that is NaN or infinite")
        if np.isinf(self.rows.offset).any():
            raise EmptySetError("an infinite bound makes the custom constraints an empty set")

    def move_origin(self, centre: Array) -> None:
        """Measure the moments from `centre`. This is the last step in building the set."""
        self.origin = origin = np.r_[centre, np.zeros(self.size - self.known)]
        self.rows = self.rows.about(origin)
        self.nodes = [
            replace(node, arguments=[argument.about(origin) for argument in node.arguments])
            for node in self.nodes
        ]
        self.matrices = [
            replace(matrix, matrix=matrix.matrix.about(origin)) for matrix in self.matrices
        ]

    @property
    def curved(self) -> list[Node | Semidefinite]:
        """The parts that give tangents."""
        return [*self.nodes, *self.matrices]
