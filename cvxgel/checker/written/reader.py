"""Read CVXPY constraints, once, into a lifted set."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    AffAtom,
    Elementwise,
    Power,
    approximating_cones,
    cone_form,
    coordinates_of,
    parameters_in,
)
from cvxgel.checker.trees import fold, is_a
from cvxgel.checker.written.affine import Affine, apply_affine, stack, value_of
from cvxgel.checker.written.atoms import (
    DEFINITIONS,
    IN_ROWS,
    MATRIX_ARGUMENT,
    as_inequalities,
    domain,
    is_known,
    levels_off,
    lower_edges,
    rebuilt,
)
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifted import Layout, LiftedSet, Location
from cvxgel.checker.written.tape import Tape
from cvxgel.data.numeric.arrays import Array

# The derivative of a longer running sum would be a huge dense triangle.
_LONGEST_CUMSUM = 500
# In place of a number on the tape. A constant factor is read as it is, and may stay sparse.
_CONSTANT = -1
_SIGNS = {
    cp.constraints.Inequality: 1, cp.constraints.Equality: 1, cp.NonPos: 1, cp.Zero: 1,
    cp.NonNeg: -1,
}  # fmt: skip


def is_linear_atom(atom: cp.Expression) -> bool:
    """Whether the atom is read as a matrix."""
    return is_a(atom, AffAtom) and not (is_a(atom, cp.cumsum) and atom.size > _LONGEST_CUMSUM)


def _in_order(expression: cp.Expression) -> Array:
    """The position of each of its entries."""
    return np.arange(expression.size).reshape(expression.shape, order="F")


class Reader:
    """Walks each expression tree once. Affine maps go by their numbers on its tape."""

    def __init__(
        self,
        constraints: Sequence[cp.Constraint | cp.Expression],
        moments: Mapping[int, Array],
        known: int,
        define: int | None = None,
        costs: Sequence[float] = (),
    ) -> None:
        """`moments` gives, by a variable's id, its coordinates among the first `known`.

        Only the first `define` constraints have their atoms defined: the rest are only evaluated.
        An expression is read as the rows of `expression <= 0`. One with an entry in `costs` is a
        penalty: its row is charged at that rate.
        """
        # False once a Parameter has gone where the tape cannot follow it, such as an exponent.
        self.can_rebind = True
        self._tape, self._size, self._define, self._defining = Tape(), known, True, False
        self._variables = {key: self._coordinates(numbers) for key, numbers in moments.items()}
        self._declared = list(moments)
        self._free: list[int] = []
        self._rows: list[tuple[int, bool, bool]] = []  # With is_equality and is_definition.
        self._nodes: list[tuple[Node, list[int]]] = []
        self._matrices: list[tuple[int, bool]] = []  # With is_definition.
        self._count = 0  # Of single rows.
        self._read: dict[int, tuple[cp.Expression, int]] = {}
        locations = []
        with np.errstate(all="ignore"):
            for k, constraint in enumerate(constraints):
                self._define = define is None or k < define
                locations.append(self._locate(constraint))
            self._finish(known, locations, costs)

    @np.errstate(all="ignore")
    def lifted(self) -> LiftedSet:
        """The set at the present values of its Parameters."""
        return LiftedSet.of(self._layout, self._tape.replayed()[self._table])

    def _locate(self, constraint: cp.Constraint | cp.Expression) -> Location:
        count, nodes, matrices = self._count, len(self._nodes), len(self._matrices)
        if is_a(constraint, cp.Expression):
            self._add_rows(self._map(constraint))
        else:
            self._add(constraint)
        # Its own rows come last, after those that its atoms and variables bring.
        last = len(self._tape.maps[self._rows[-1][0]].offset) if self._count > count else 0
        return Location(
            slice(self._count - last, self._count),
            slice(nodes, len(self._nodes)),
            slice(matrices, len(self._matrices)),
        )

    def _add(self, constraint: cp.Constraint) -> None:
        if any(0 in argument.shape for argument in constraint.args):
            return
        if (sign := _SIGNS.get(type(constraint))) is not None:
            rows = self._map(constraint.expr)
            rows = rows if sign > 0 else self._tape.record(lambda x: x.scaled(-1.0), rows)
            self._add_rows(rows, type(constraint) in (cp.constraints.Equality, cp.Zero))
        elif isinstance(constraint, cp.PSD):
            matrices = self._tape.record(Affine.symmetrized, self._map(constraint.expr))
            positions = self._tape.maps[matrices].positions()
            for one in positions.reshape(-1, *positions.shape[-2:]):
                self._matrices.append((self._take(matrices, one), self._defining))
        else:
            self.can_rebind &= not parameters_in(constraint.get_data())
            self._add_all(as_inequalities(constraint) or approximating_cones(constraint))

    def _add_rows(self, number: int, is_equality: bool = False) -> None:
        self._rows.append((number, is_equality, self._defining))
        self._count += len(self._tape.maps[number].offset)

    def _add_all(self, constraints: Iterable[cp.Constraint]) -> None:
        for constraint in constraints:
            self._add(constraint)

    def _map(self, expression: cp.Expression) -> int:
        found = fold(expression, self._leaf, self._atom, self._read)
        return self._constant(expression) if found == _CONSTANT else found

    def _constant(self, expression: cp.Expression) -> int:
        return self._tape.record(
            partial(value_of, expression), varies=bool(parameters_in(expression))
        )

    def _leaf(self, expression: cp.Expression) -> int | None:
        if is_a(expression, cp.Variable):
            if expression.id not in self._variables:
                self._declare(expression)
            return self._variables[expression.id]
        if 0 in expression.shape or expression.is_constant():
            return _CONSTANT
        if is_linear_atom(expression) or is_known(expression):
            return None
        self.can_rebind &= not parameters_in(expression)
        affine, cones = cone_form(expression)
        if type(affine) is type(expression) and not isinstance(affine, AffAtom):
            raise ValueError(
                f"the atom {type(expression).__name__} has neither a tested slope nor a cone form; "
                "write it with CVXPY's own atoms"
            )
        self._add_all(cones)
        return self._reshaped(self._map(affine), expression.shape)

    def _atom(self, atom: cp.Expression, arguments: list[int]) -> int:
        if not is_linear_atom(atom):
            return self._node(atom)
        inputs = [None if number == _CONSTANT else number for number in arguments]
        pairs = zip(atom.args, inputs, strict=True)
        varies = any(number is None and parameters_in(argument) for argument, number in pairs)
        return self._tape.record(partial(apply_affine, atom), *inputs, varies=varies)

    def _take(self, number: int, positions: Array) -> int:
        return self._tape.record(lambda affine: affine.take(positions), number)

    def _reshaped(self, number: int, shape: tuple[int, ...]) -> int:
        return self._tape.record(lambda affine: affine._replace(shape=shape), number)

    def _coordinates(self, numbers: Array) -> int:
        return self._tape.record(partial(Affine.coordinates, numbers))

    def _allocate(self, numbers: Array) -> int:
        first, self._size = self._size, self._size + int(numbers.max(initial=-1)) + 1
        return self._coordinates(np.where(numbers < 0, -1, numbers + first))

    def _declare(self, variable: cp.Variable) -> None:
        first = self._size
        self._variables[variable.id] = self._allocate(coordinates_of(variable))
        if not self._defining:
            self._declared.append(variable.id)
            self._free += range(first, self._size)
        self._add_all(variable.domain)

    def _stand_in(self, number: int) -> cp.Variable:
        """A variable that is only a name for a map."""
        variable = cp.Variable(self._tape.maps[number].shape)
        self._variables[variable.id] = number
        return variable

    def _node(self, written: Any) -> int:
        """Give the value of a nonlinear atom coordinates, and add what is known of the atom."""
        arguments = [self._map(argument) for argument in written.args]
        if is_a(written, Elementwise):
            spread = partial(Affine.broadcast, shape=written.shape)
            arguments = [self._tape.record(spread, argument) for argument in arguments]
        if (k := MATRIX_ARGUMENT.get(type(written))) is not None:
            matrix = written.args[k]
            if not isinstance(written, cp.log_det | cp.tr_inv) and not matrix.is_symmetric():
                self._add(cp.upper_tri(matrix - matrix.T) == 0)
            arguments[k] = self._tape.record(Affine.symmetrized, arguments[k])
        self.can_rebind &= not parameters_in(written.get_data())
        pairs = zip(written.args, arguments, strict=True)
        atom = rebuilt(written, [x if x.is_constant() else self._stand_in(n) for x, n in pairs])
        first = self._size
        value = self._allocate(_in_order(atom))
        # CVXPY takes a power whose exponent it rounds to 0 for a constant.
        sign = 1.0 if (atom if isinstance(atom, Power) else written).is_convex() else -1.0
        define, needed = DEFINITIONS.get(type(atom)), domain(atom)
        definite = k if any(isinstance(constraint, cp.PSD) for constraint in needed) else None
        edges = lower_edges(atom, needed)
        node = Node(atom, [], slice(first, self._size), sign, bool(define), edges, definite)
        self._nodes.append((node, arguments))
        self._add_all(needed)
        if self._define and (define or levels_off(atom)):
            self._defining = True
            if in_rows := IN_ROWS.get(type(atom)):
                own = [self._allocate(_in_order(atom.args[0]))] if type(atom) is cp.norm1 else []
                self._add_rows(self._tape.record(partial(in_rows, atom), value, *arguments, *own))
            else:
                t = self._stand_in(value)
                self._add_all(define(atom, t, *atom.args) if define else [t >= 0])
            self._defining = False
        return self._reshaped(value, written.shape)

    def _finish(self, known: int, locations: list[Location], costs: Sequence[float]) -> None:
        maps, size, by_row = self._tape.maps, self._size, np.zeros(self._count)
        for where, cost in zip(locations, costs, strict=False):
            by_row[where.rows] = cost
        numbers, is_equality, is_definition = np.array(self._rows, dtype=int).reshape(-1, 3).T
        counts = [len(maps[number].offset) for number in numbers.tolist()]
        self._layout = Layout(
            known,
            size,
            np.array(self._free, dtype=int),
            {key: maps[self._variables[key]] for key in self._declared},
            is_equality.repeat(counts) > 0,
            is_definition.repeat(counts) > 0,
            locations,
            [(node, [maps[k].shape for k in arguments]) for node, arguments in self._nodes],
            [(maps[k].shape[0], is_definition) for k, is_definition in self._matrices],
            by_row,
        )
        self._table = self._tape.record(
            lambda *parts: stack(parts, size),
            *numbers.tolist(),
            *(number for _, arguments in self._nodes for number in arguments),
            *(number for number, _ in self._matrices),
        )
        self._tape.keep_only(self._table)
        del self._read
