"""A user's set as cones that a backend can solve, whatever its units.

Every coordinate is measured from a reference point in a unit of its own, and every row and atom is
scaled to match. What the backend answers is turned into a combination that the checker can add up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import cone_form
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.data.arrays import Array
from cvxgel.solvers.cones.atoms import Argument, rescaled
from cvxgel.solvers.cones.frame import Frame


class ConeSolution(NamedTuple):
    """A backend's point z of the lifted set, and its multipliers in the units of z."""

    point: Array
    rows: Array
    # For each smooth node: the multiplier of its value, and the slope in each of its arguments.
    nodes: dict[int, tuple[Array, list[Array]]]
    matrices: list[Array]


class Cones(NamedTuple):
    """Constraints, and how to read them once they are solved in a problem of a given scale."""

    constraints: list[cp.Constraint]
    read: Callable[[float], ConeSolution | None]


class ConeSet:
    """The moments that are the first coordinates of some point of a lifted set."""

    def __init__(self, lifted: LiftedSet, frame: Frame, margin: Any = 0.0) -> None:
        """Inequalities are tightened by `margin`, in units in which their rows have size 1."""
        self.lifted, self.frame, self.margin, self.size = lifted, frame, margin, lifted.known

    def inner_cones(self, inner: cp.Variable) -> Cones:
        """The set at z = reference + unit · inner."""
        lifted, slack = self.lifted, -self.margin
        rows, row_sizes = self._rows(inner, slack)
        links, atoms = {}, []
        for k, node in enumerate(lifted.nodes):
            if not node.is_defined:
                links[k], needed = self._node(node, inner)
                atoms += needed
        matrices = [self._matrix(matrix.matrix, inner, slack) for matrix in lifted.matrices]

        def read(scale: float) -> ConeSolution | None:
            if any(constraint.dual_value is None for constraint in constraints):
                return None
            multipliers = np.zeros(len(row_sizes))
            for which, constraint in rows:
                multipliers[which] = np.ravel(constraint.dual_value) / (scale * row_sizes[which])
            prices: Any = {
                k: [None if c is None else c.dual_value / (scale * size) for c, size in own]
                for k, own in links.items()
            }
            moved = 0.0 if inner.value is None else self.frame.unit * inner.value
            return ConeSolution(
                self.frame.reference + moved,
                multipliers,
                {k: (own[0], own[1:]) for k, own in prices.items()},
                [constraint.dual_value / (scale * sizes) for constraint, sizes in matrices],
            )

        constraints = [own for _, own in rows] + [own for own, _ in matrices]
        constraints += [c for link in links.values() for c, _ in link if c is not None]
        return Cones(constraints + atoms, read)

    def _scaled(self, affine: Affine, sizes: Array, inner: cp.Variable) -> cp.Expression:
        """The map at z, over `sizes`. The division is done here, in the data."""
        reference, unit = self.frame
        flat = affine(reference).flatten("F")
        shrink = 1 / sizes.flatten("F")
        matrix = sparse.diags_array(shrink) @ affine.matrix @ sparse.diags_array(unit)
        return cp.reshape(matrix @ inner + shrink * flat, affine.shape, order="F")

    def _rows(self, inner: cp.Variable, slack: Any) -> tuple[list[tuple[Array, Any]], Array]:
        lifted, (reference, unit) = self.lifted, self.frame
        # A bound far from the data would otherwise set the backend's idea of scale.
        sizes = np.maximum(lifted.rows.spread(unit), -lifted.rows(reference) * ~lifted.is_equality)
        sizes = np.where(sizes > 0, sizes, np.abs(lifted.rows.offset) + (lifted.rows.offset == 0))
        rows = []
        for kind in (lifted.is_equality, ~lifted.is_equality & ~lifted.is_absent):
            if len(which := np.flatnonzero(kind)):
                value = self._scaled(lifted.rows.take(which), sizes[which], inner)
                rows.append((which, value == 0 if kind is lifted.is_equality else value <= slack))
        return rows, sizes

    def _node(self, node: Node, inner: cp.Variable) -> tuple[list[tuple[Any, Array]], list[Any]]:
        """Its value and each argument enter through a link, whose multiplier is then a slope."""
        reference, unit = self.frame
        links: list[tuple[Any, Array]] = []
        arguments = []
        for affine in node.arguments:
            argument = Argument(cp.Constant(at := affine(reference)), at, affine.spread(unit))
            if affine.matrix.nnz:
                copy, size = cp.Variable(affine.shape), argument.size
                links.append((self._scaled(affine, size, inner) == copy, size))
                argument = argument._replace(expression=cp.multiply(size, copy))
            else:
                links.append((None, at))
            arguments.append(argument)
        value, cones = cone_form(rescaled(node.atom, arguments))
        own_reference, own_unit = reference[node.place], unit[node.place]
        scaled = cp.multiply(1 / own_unit, cp.vec(value, order="F") - own_reference)
        bound = node.sign * (scaled - inner[node.place]) <= 0
        return [(bound, own_unit), *links], cones

    def _matrix(self, affine: Affine, inner: cp.Variable, slack: Any) -> tuple[Any, Array]:
        reference, unit = self.frame
        roots = np.sqrt(Argument(None, affine(reference), affine.spread(unit)).size.diagonal())
        sizes = np.outer(roots, roots)
        return self._scaled(affine, sizes, inner) + slack * np.eye(len(roots)) >> 0, sizes
