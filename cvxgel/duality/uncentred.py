"""Products with Ξ = data - centre that read the data in place, and take the centre off after.

This saves a copy on every pass. It is as accurate as centring first only if the centre is not
large beside the spread of the rows about it.
"""

import numpy as np

from cvxgel.arrays import Array


class Uncentred:
    """A block of rows of Ξ, transposed, which multiplies vectors as an array would."""

    __array_ufunc__ = None  # So that NumPy leaves ``vector @ self`` to us.

    def __init__(self, parts: list[tuple[Array, slice]], offset: Array) -> None:
        """`parts` are data with their places among the columns, and `offset` is added to a row."""
        self.parts, self.offset = parts, offset

    def __rmatmul__(self, multipliers: Array) -> Array:
        scores = multipliers @ self.offset
        for data, own in self.parts:
            scores = data @ multipliers[own] + scores
        return scores

    def __matmul__(self, weights: Array) -> Array:
        moments = weights.sum() * self.offset
        for data, own in self.parts:
            moments[own] += weights @ data
        return moments

    def sums(self) -> tuple[Array, Array]:
        """The sums of ξ and of ξξ' over the rows."""
        ones, offset = np.ones(len(self.parts[0][0])), self.offset
        total = self @ ones
        cross = np.outer(offset, total - len(ones) / 2 * offset)
        gram = cross + cross.T
        for left, down in self.parts:
            for right, across in self.parts:
                gram[down, across] += left.T @ right
        return total, gram
