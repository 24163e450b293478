"""A loss in CVXPY variables, as a function of one vector: its values and its subgradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.cvxpy_internals import stacked_coordinates
from cvxgel.checker.written.reader import Reader
from cvxgel.data.arrays import Array, dense
from cvxgel.data.matrices import Matrix, matmul

MAX_VARIABLES = 500
# The metric is judged from about this many rows for each variable.
_ROWS_PER_VARIABLE = 200


class Losses:
    """The loss in each row. Its affine parts are read once, so that a pass is a few products."""

    def __init__(self, loss: cp.Expression) -> None:
        self.variables = loss.variables()
        self.coordinates, self.size = stacked_coordinates(self.variables)
        if self.size > MAX_VARIABLES:
            raise ValueError(
                f"the loss has {self.size:,} variables, above the limit of {MAX_VARIABLES}; "
                "put worst_case in a cp.Problem of your own"
            )
        self._lifted = Reader([loss <= 0], self.coordinates, self.size, define=False).lifted()
        if len(self._lifted.free):
            unknown = sorted(
                {atom.__name__ for atom in loss.atoms()} & {"cummax", "dotsort", "perspective"}
            )
            raise ValueError(
                "the loss has an atom with no known subgradient, such as "
                f"{unknown or 'a long cumsum'}; write it with other atoms, or put worst_case in a "
                "cp.Problem of your own"
            )
        rows = self._lifted.locations[0].rows
        self._rows = self._lifted.rows.take(np.arange(rows.start, rows.stop))

    def at(self, x: Array) -> "LossPoint | None":
        """The losses with their derivatives, or None outside the domain."""
        z = np.r_[x, np.zeros(self._lifted.size - self.size)]
        slopes = []
        for node in self._lifted.nodes:
            point = [argument(z) for argument in node.arguments]
            if (jacobians := node.slopes(point)) is None:
                return None
            z[node.place] = node.value(point).flatten("F")
            slopes.append(jacobians)
        values = self._rows(z)
        return (
            LossPoint(x, values, partial(self._chain, slopes))
            if np.isfinite(values).all()
            else None
        )

    def _chain(self, slopes: list[list[Matrix]], mix: Matrix) -> Array:
        """The gradient of each row of mix @ losses."""
        gradient = self._lifted.pull_back(matmul(mix, self._rows.matrix), slopes)
        return dense(gradient[:, : self.size])


class LossPoint(NamedTuple):
    """The losses at one decision."""

    x: Array
    values: Array
    gradients: Callable[[Any], Array]  # Of some weighted sums of them, one to a row.

    def gram(self) -> Array:
        """The mean outer product of the rows' gradients: how far a move of x moves the losses."""
        step = 1 + len(self.values) // (_ROWS_PER_VARIABLE * (len(self.x) + 10))
        rows = self.gradients(sparse.eye_array(len(self.values), format="csr")[::step])
        return rows.T @ rows / len(rows)
