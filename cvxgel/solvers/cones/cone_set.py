"""A lifted set as a cone program, {x : offset - Ax in K}, that is well scaled in any units.

Here x = (u, helpers). The frame gives z = reference + unit · u, and the helpers are what the cone
forms of the atoms add. Every row and atom is scaled to size 1. What the backend answers is read
back in the units of z.

`frame.py` says what a lifted set, its point z, its nodes and its frame are. `templates.py` has the
cones of each atom. A *backend* is a conic solver.
"""

from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from cvxgel.checker.written.affine import Affine, stack, total
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import (
    Matrix,
    assembled,
    diagonal,
    from_entries,
    scale_columns,
    scale_rows,
)
from cvxgel.divergences.cones import ConeProgram, Cones, triangle
from cvxgel.solvers.cones.atoms import Argument, Input, Restated, restated
from cvxgel.solvers.cones.frame import Frame, elimination
from cvxgel.solvers.cones.templates import Template, template_of


class ConeSolution(NamedTuple):
    """A backend's point z of the lifted set, and its multipliers in the units of z."""

    point: Array
    rows: Array
    # By smooth node: the multiplier of its value, and that times its slope in its first input.
    nodes: dict[int, tuple[Array, Array]]
    matrices: list[Array]


class _Piece(NamedTuple):
    """Some rows of the program: ``-(excess + on_helpers @ helpers)`` lies in the cones."""

    excess: Affine
    cones: tuple[Cones, ...]
    interior: Array | float = 0.0  # A direction into the cones, along which a margin is kept.
    on_helpers: Matrix | None = None


class ConeSet:
    """`program` is on x = (u, helpers), where z = reference + unit · u."""

    def __init__(self, lifted: LiftedSet, frame: Frame, margin: float = 0.0) -> None:
        """Inequalities are tightened by `margin`, in units in which their rows have size 1."""
        self.lifted, self.frame, self._ones = lifted, frame, np.ones(lifted.size)
        table = lifted.table
        table = Affine(scale_columns(table.matrix, frame.unit), table(frame.reference), table.shape)
        scaled = LiftedSet(lifted.layout, table, lifted.is_absent, lifted.origin)
        self._nodes: dict[int, tuple[Template, Restated, Array]] = {}
        self._matrix_sizes: list[Array] = []
        pieces = [self._rows(scaled.rows)]
        pieces += [
            self._node(k, node) for k, node in enumerate(scaled.nodes) if not node.is_defined
        ]
        pieces += [self._matrix(each.matrix) for each in scaled.matrices]
        ends = accumulate((len(piece.excess.offset) for piece in pieces), initial=0)
        self._places = list(starmap(slice, pairwise(ends)))
        corners, width = [], lifted.size
        self.interior = np.zeros(self._places[-1].stop)
        for piece, place in zip(pieces, self._places, strict=True):
            self.interior[place] = piece.interior
            corners.append((place.start, 0, piece.excess.matrix))
            if piece.on_helpers is not None:
                corners.append((place.start, width, piece.on_helpers))
                width += piece.on_helpers.shape[1]
        self.program = ConeProgram(
            assembled(corners, (len(self.interior), width)),
            -np.concatenate([piece.excess.offset for piece in pieces]) - margin * self.interior,
            tuple(run for piece in pieces for run in piece.cones if run.count),
        )
        # The penalty is g = cost'x + fixed_cost.
        self.cost = np.zeros(width)
        self.cost[: lifted.size] = lifted.costs @ scaled.rows.matrix
        self.fixed_cost = float(lifted.costs.dot(scaled.rows.offset))

    def _argument(self, affine: Affine) -> Argument:
        return Argument(affine.shaped(affine.offset), affine.propagate(self._ones))

    def level_shift(self, rows: Array) -> Matrix:
        """The matrix S such that adding d to these rows of the set takes Sd off the offset."""
        places = np.zeros(len(self._row_sizes), dtype=int)
        places[self._order] = np.arange(len(self._order))
        shape = len(self.interior), len(rows)
        return from_entries(places[rows], np.arange(len(rows)), 1 / self._row_sizes[rows], shape)

    def _rows(self, rows: Affine) -> _Piece:
        """The equalities, and then the inequalities."""
        is_equality = self.lifted.is_equality
        is_unbounded = self.lifted.is_absent | (self.lifted.costs > 0)
        self._step = elimination(rows, is_equality, self._ones)
        if self._step is not None:
            kept = np.where(is_unbounded, 0.0, rows.offset)  # An absent row's offset is infinite.
            rows = rows._replace(offset=kept).mapped(self._step)
        # A bound far from the data would otherwise set the backend's idea of scale.
        sizes = np.maximum(rows.propagate(self._ones), -rows.offset * ~is_equality)
        self._row_sizes = np.where(sizes > 0, sizes, np.abs(rows.offset) + (rows.offset == 0))
        [equal], [unequal] = is_equality.nonzero(), (~is_equality & ~is_unbounded).nonzero()
        self._order = np.concatenate([equal, unequal])
        cones = Cones("zero", len(equal)), Cones("nonneg", len(unequal))
        return _Piece(
            rows.scaled(1 / self._row_sizes).take(self._order), cones, ~is_equality[self._order]
        )

    def _node(self, k: int, node: Node) -> _Piece:
        """The template of its standard atom, with the node's own value and arguments put in."""
        form = restated(node.atom, [self._argument(argument) for argument in node.arguments])
        inputs = [_input(node, each) for each in form.inputs]
        reference, unit = (part[node.place] for part in self.frame)
        factor = _flat(form.factor)
        value = Affine(
            diagonal(unit / factor, self.lifted.size, node.place.start),
            (reference - _flat(form.offset)) / factor,
            unit.shape,
        )
        if form.slopes:
            linear = (y.scaled(-_flat(slope)) for y, slope in zip(inputs, form.slopes, strict=True))
            value = total([value, *linear])
        template = template_of(form.standard, tuple(y.shape for y in inputs))
        # The rows that bound the value count in the unit of the value.
        factors = np.ones(len(template.offset))
        factors[template.bounds] = np.abs(factor) / unit
        excess = stack([value, *inputs]).mapped(template.on_inputs).shifted(-template.offset)
        self._nodes[k] = template, form, factors
        return _Piece(
            excess.scaled(factors), template.cones, 0.0, scale_rows(template.on_helpers, factors)
        )

    def _matrix(self, matrix: Affine) -> _Piece:
        roots = np.sqrt(self._argument(matrix).size.diagonal())
        self._matrix_sizes.append(sizes := roots[:, None] * roots)
        lower = triangle(len(roots))
        excess = matrix.scaled(-1 / sizes.ravel()).mapped(lower)
        return _Piece(
            excess, (Cones("psd", 1, lower.shape[0]),), lower @ np.eye(len(roots)).ravel()
        )

    def read(self, x: Array | None, multipliers: Array) -> ConeSolution:
        """A backend's x, if it has one, and the multiplier of each row of the program."""
        lifted, (reference, unit) = self.lifted, self.frame
        parts = (multipliers[place] for place in self._places)
        rows = np.zeros(len(self._row_sizes))
        rows[self._order] = next(parts)
        nodes = {}
        for k, (template, form, factors) in self._nodes.items():
            node, on_inputs = lifted.nodes[k], (next(parts) * factors) @ template.on_inputs
            count, first = len(template.bounds), form.inputs[0]
            price = -node.sign * on_inputs[:count] / _flat(form.factor)
            nodes[k] = (
                price,
                on_inputs[count : count + len(node.arguments[0].offset)] / _flat(first.size),
            )
        matrices = [
            (next(parts) @ triangle(len(sizes))).reshape(sizes.shape) / sizes
            for sizes in self._matrix_sizes
        ]
        point = reference if x is None else reference + unit * x[: lifted.size]
        rows = rows / self._row_sizes
        return ConeSolution(
            point, rows if self._step is None else rows @ self._step, nodes, matrices
        )


def _flat(values: Array | float) -> Array | float:
    return values.flatten("F") if isinstance(values, np.ndarray) and values.ndim else values


def _input(node: Node, how: Input) -> Affine:
    x = Affine.constant(0 * how.shift) if how.argument is None else node.arguments[how.argument]
    y = x.shifted(-_flat(how.shift)).scaled(1 / _flat(how.size))
    return y if how.mixing is None else y.mapped(how.mixing)
