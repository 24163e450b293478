"""The user's own variables in a set: how large the claim makes them, and where they matter.

A witness may give them any values at all. So whatever is forgiven on their account is sized here,
from the data and the constants of the set alone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxgel.checker.tolerances import VARIABLE_RANGE
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns, standard_errors
from cvxgel.data.numeric.matrices import entries

# Sizes are followed through so many rows. A variable that is further off gets the finest size.
_LAYERS = 4


class Magnifying(NamedTuple):
    """The parts of a set that are curved in the user's variables.

    They can turn the least miss into a large one: at a large enough a, ‖(a, m)‖ ≤ a is missed by
    next to nothing, whatever m is. So nothing is forgiven in them.
    """

    rows: Array  # A mask.
    matrices: list[bool]


class Variables:
    """The coordinates of z that are neither moments nor the values of atoms.

    A set with no `columns` is that of a decision, whose first coordinates are variables too.
    """

    def __init__(self, columns: Sequence[Columns], lifted: LiftedSet) -> None:
        self._columns, self._lifted = columns, lifted
        self.places = lifted.free if columns else np.r_[: lifted.known, lifted.free].astype(int)
        self.mask = np.zeros(lifted.size)
        self.mask[self.places] = 1.0

    @cached_property
    def _deviations(self) -> Array:
        """About the standard deviation of the column behind each moment."""
        roots = [
            np.full(len(part.centre), 1.0 if part.is_identity else np.sqrt(part.sample.size))
            for part in self._columns
        ]
        return standard_errors(self._columns) * np.concatenate([np.zeros(0), *roots])

    @cached_property
    def _sizes(self) -> tuple[Array, Array, float]:
        """`usual`, `extent` and `finest`, which spread outward from the moments."""
        table, usual = self._lifted.table, np.zeros(self._lifted.size)
        usual[: len(self._deviations)] = self._deviations
        extent = np.zeros(len(usual))
        rows, columns, slopes = entries(table.matrix[:, self.places])
        columns, slopes = self.places[columns], np.abs(slopes)
        constants = np.abs(table.offset[rows]) / slopes
        for _ in range(_LAYERS):
            if not (is_open := usual[columns] == 0).any():
                break
            others = table.propagate(usual)[rows] / slopes
            if (is_tied := is_open & (others > 0)).any():
                usual += _least(columns, others * is_tied, len(usual))
                extent += _least(
                    columns, (VARIABLE_RANGE * others + constants) * is_tied, len(usual)
                )
            else:  # Nothing ties these to the data, so the constants beside them are all there is.
                usual += _least(columns, constants * is_open, len(usual))
        sizes = np.concatenate([usual, constants])
        finest = float(sizes[sizes > 0].min()) if sizes.any() else 1.0
        usual = np.where(usual > 0, usual, finest) * self.mask
        return usual, np.maximum(extent, VARIABLE_RANGE * usual), finest

    @property
    def usual(self) -> Array:
        """By coordinate of z: the least size at which a variable offsets the rest of a row."""
        return self._sizes[0]

    @property
    def extent(self) -> Array:
        """By coordinate of z: a generous guess at how large a variable can get."""
        return self._sizes[1]

    @property
    def finest(self) -> float:
        """The least size at which any variable matters."""
        return self._sizes[2]

    @cached_property
    def magnifying(self) -> Magnifying:
        """The rows and the matrices that are curved in the variables."""
        lifted, depends, is_curved = self._lifted, self.mask.copy(), np.zeros(len(self.mask))
        if not len(self.places):
            return Magnifying(np.zeros(len(lifted.costs), bool), [False] * len(lifted.matrices))
        for node in lifted.nodes:
            if any(argument.propagate(depends).any() for argument in node.arguments):
                depends[node.place] = 1.0
                is_curved[node.place] = not node.is_piecewise_linear or any(
                    argument.propagate(is_curved).any() for argument in node.arguments
                )
        matrices = [bool(each.matrix.propagate(depends).any()) for each in lifted.matrices]
        return Magnifying(lifted.rows.propagate(is_curved) > 0, matrices)


def _least(places: Array, sizes: Array, length: int) -> Array:
    """For each place, the least of its positive sizes, or 0 if it has none."""
    least = np.full(length, np.inf)
    np.minimum.at(least, places[sizes > 0], sizes[sizes > 0])
    return np.where(least < np.inf, least, 0.0)
