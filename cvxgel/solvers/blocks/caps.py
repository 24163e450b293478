"""Recognize a cap: a row of a custom set that reads Σ a w² + c'm + b ≤ 0 in single weights w.

It may be written with `square`, `sum_squares`, a diagonal `quad_form` or a 2-norm.
`row_by_row.py` imposes it.

The set comes *lifted*: as linear rows in a vector z, which holds the moments m and the value of
each nonlinear atom, or *node*. We keep the row as squares'z² + linear'z + offset, and replace each
node in it by Σ a x² in its argument x, until only moments are left. Each entry of x may depend on
only one entry of z, since otherwise its square would have cross terms.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import Pnorm, Power, QuadForm
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import entries


class Cap(NamedTuple):
    """`row` of the set, as squares'm² + linear'm + offset ≤ 0 in its moments m."""

    row: int
    squares: Array
    linear: Array
    offset: float
    # If the row is c|x| ≤ b, this is b. The cap is then b(|cx/b|² - 1)/2 ≤ 0.
    bound: float | None = None

    @classmethod
    def of(cls, lifted: LiftedSet, row: int, is_weight: Array) -> "Cap | None":
        """Expand the row's atoms from the outside in. None if the row is no such cap."""
        [linear] = dense(lifted.rows.matrix[row : row + 1]).copy()
        squares, offset, bound = np.zeros(lifted.size), float(lifted.rows.offset[row]), None
        for node in reversed(lifted.nodes):
            coefficients, of_squares = linear[node.place], squares[node.place]
            argument = node.arguments[0]
            is_plain, is_squared = np.count_nonzero(coefficients), np.count_nonzero(of_squares)
            if not (is_plain or is_squared):
                continue
            is_norm = isinstance(node.atom, Pnorm) and node.atom.p == 2 and node.atom.size == 1
            if is_norm and is_plain:  # Square c|x| ≤ b, if that is the whole row.
                is_alone = np.count_nonzero(linear) == 1 and not squares.any()
                if not (is_alone and offset < 0) or lifted.costs[row]:
                    return None
                of_squares, bound, offset = coefficients**2 / (-2 * offset), -offset, offset / 2
            if is_squared and not is_norm:  # The square of a square is not quadratic.
                return None
            factors = of_squares if is_norm else _factors(node, coefficients)
            rows, columns, slopes = entries(argument.matrix)
            if factors is None or node.is_defined or (rows[1:] == rows[:-1]).any():
                return None
            factors = factors + np.zeros(len(argument.offset))
            linear[node.place] = squares[node.place] = 0
            squares += np.bincount(columns, factors[rows] * slopes**2, lifted.size)
            linear += np.bincount(
                columns, 2 * (factors * argument.offset)[rows] * slopes, lifted.size
            )
            offset += float(factors @ argument.offset**2)
        if squares[~is_weight].any() or linear[lifted.known :].any():
            return None
        return cls(row, squares[: lifted.known], linear[: lifted.known], offset, bound)


def _factors(node: Node, coefficients: Array) -> Array | None:
    """The a with coefficients'atom(x) = Σ a x², if there is one."""
    atom = node.atom
    if isinstance(atom, Power) and atom.p.value == 2:
        return coefficients
    if atom.size > 1 or len(node.arguments) != 2 or not node.arguments[1].is_constant:
        return None
    other = node.arguments[1].shaped(node.arguments[1].offset)
    if isinstance(atom, cp.quad_over_lin):
        return coefficients / other.item()
    if isinstance(atom, QuadForm) and np.count_nonzero(other) == np.count_nonzero(other.diagonal()):
        return coefficients * other.diagonal()
    return None
