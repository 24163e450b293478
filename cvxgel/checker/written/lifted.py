"""A user's set as linear rows in z, where each nonlinear atom has coordinates too.

z holds the moments, then in any order the user's other variables and the values of the atoms.
Nothing is rescaled or rewritten: the rows are the user's affine maps.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.curved import Node, Semidefinite
from cvxgel.data.numeric.arrays import Array, all_finite
from cvxgel.data.numeric.matrices import Matrix, matmul, stored


class Location(NamedTuple):
    """What one of the user's constraints became."""

    rows: slice
    nodes: slice
    matrices: slice


class Layout(NamedTuple):
    """All of a set that no value of a Parameter changes."""

    known: int  # How many moments z begins with.
    size: int
    free: Array  # The coordinates of the user's other variables.
    variables: dict[int, Affine]  # By the id of each variable.
    is_equality: Array
    is_definition: Array
    locations: list[Location]
    # Each node with the shapes of its arguments, and each matrix with its order.
    nodes: list[tuple[Node, list[tuple[int, ...]]]]
    matrices: list[tuple[int, bool]]
    costs: Array  # By row: 1/2n for a penalty, and else 0.


class LiftedSet:
    """rows(z) ≤ 0, or = 0 where `is_equality`; each node holds; each matrix is semidefinite.

    A row that `is_definition` follows from a node, for suitable values of its own variables. One
    that `is_absent` had an infinite bound. `table` has all the affine maps, one below the other:
    the rows, the arguments of each node, and the matrices.

    The `penalty_rows` have no bound. They add g = costs'rows(z) to the divergence.
    """

    def __init__(self, layout: Layout, table: Affine, is_absent: Array, origin: Array) -> None:
        self.layout, self.table, self.is_absent, self.origin = layout, table, is_absent, origin
        self.known, self.size, self.free, self.variables = layout[:4]
        self.is_equality, self.is_definition, self.locations = layout[4:7]
        self.costs, [self.penalty_rows] = layout.costs, layout.costs.nonzero()
        self.is_judged = ~self.is_definition & (self.costs == 0)
        end = 0

        def following(shape: tuple[int, ...]) -> Affine:
            nonlocal end
            start, end = end, end + prod(shape)
            return table.stretch(slice(start, end), shape)

        self.rows = following(is_absent.shape)
        self.nodes = [node.on(list(map(following, shapes))) for node, shapes in layout.nodes]
        self.matrices = [
            Semidefinite(following((order, order)), is_definition)
            for order, is_definition in layout.matrices
        ]
        self.curved: list[Node | Semidefinite] = [
            *self.nodes,
            *self.matrices,
        ]  # They give tangents.

    @classmethod
    def of(cls, layout: Layout, table: Affine) -> "LiftedSet":
        """The set with these numbers, unless they make no sense."""
        count = len(layout.is_equality)
        is_absent = (table.offset[:count] == -np.inf) & ~layout.is_equality
        if not all_finite(table.offset):
            if not np.isfinite(table.offset[:count][layout.costs > 0]).all():
                raise ValueError("a Penalty holds a constant that is NaN or infinite")
            # Any other infinite bound cannot be met, so its row becomes 1 ≤ 0, or 1 = 0.
            is_kept, offset = np.ones(len(table.offset), dtype=bool), table.offset.copy()
            is_kept[:count] = ~np.isinf(offset[:count])
            offset[~is_kept] = ~is_absent[~is_kept[:count]]
            table = table._replace(offset=offset).scaled(1.0 * is_kept)._replace(offset=offset)
        if np.count_nonzero(np.isnan(table.offset)) or not all_finite(stored(table.matrix)):
            raise ValueError("a custom constraint holds a constant that is NaN or infinite")
        return cls(layout, table, is_absent, np.zeros(layout.size))

    def about(self, centre: Array) -> "LiftedSet":
        """The same set, with the moments measured from `centre`."""
        if not np.count_nonzero(centre):
            return self
        move = np.concatenate([centre, np.zeros(self.size - self.known)])
        return LiftedSet(self.layout, self.table.about(move), self.is_absent, self.origin + move)

    def with_penalty_below(self, bound: float) -> "LiftedSet":
        """The set at no cost, where the first penalty's row holds their sum to a bound, or inf."""
        rows, count = self.penalty_rows, len(self.table.offset)
        first = rows[: int(bound < np.inf)]
        is_absent, shift = self.is_absent.copy(), np.zeros(count)
        is_absent[rows[len(first) :]], shift[first] = True, -bound
        mixing = sparse.eye_array(count, format="lil")
        mixing[rows] = 0
        mixing[np.ix_(first, rows)] = 1
        table = self.table.mapped(mixing.tocsr()).shifted(shift)
        return LiftedSet(self.layout._replace(costs=0 * self.costs), table, is_absent, self.origin)

    @np.errstate(all="ignore")
    def completed(self, moments: Array, auxiliary: Array | None) -> Array:
        """z for these moments and variables, with each atom at its value. Rounding is ignored."""
        z = np.zeros(self.size) if auxiliary is None else auxiliary.copy()
        z[: self.known] = moments
        for node in self.nodes:
            z[node.place] = node.value([argument(z) for argument in node.arguments]).flatten("F")
        return z

    def pull_back(self, gradient: Matrix, slopes: Sequence[list[Matrix] | None]) -> Matrix:
        """The chain rule, from the outermost atoms in, given the `slopes` of each node.

        Each row of `gradient` is a linear function of z. The result also counts how each coordinate
        moves that function through the values of the atoms.
        """
        for node, jacobians in zip(reversed(self.nodes), reversed(slopes), strict=True):
            outer = gradient[:, node.place]
            for slope, argument in zip(jacobians or (), node.arguments, strict=False):
                if not argument.is_constant:
                    gradient = gradient + matmul(matmul(outer, slope), argument.matrix)
        return gradient
