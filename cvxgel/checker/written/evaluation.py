"""Whether a point lies in the user's set, when the point comes from a witness.

Each coordinate has a noise: a moment that of its sum, and a variable a share of its size, but never
of more than the size at which the claim says that it matters. Then:

- Affine maps of large variables are computed exactly, so that no term is lost beside them.
- Each atom's value is rounded against the witness.
- A linear row, and a curved one in the moments alone, may miss by its noise.
- A row or a matrix that is curved in the variables must hold with its noise to spare.
- A penalty is charged with each atom rounded up, and nothing in it is forgiven.
"""

from math import isfinite
from typing import NamedTuple

import numpy as np

from cvxgel.checker.condition import Means
from cvxgel.checker.summation import exact_rows
from cvxgel.checker.tolerances import EVALUATION, PLAIN_SUM_RANGE, ZERO_SUM
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.checker.written.variables import Variables
from cvxgel.data.numeric.arrays import Array, finite_part
from cvxgel.data.numeric.matrices import least_norm, scale_columns, scale_rows

# Which way the noise of its arguments moves the value of each atom.
_AGAINST, _NEITHER, _IN_FAVOUR = -1, 0, 1


class Evaluation(NamedTuple):
    """A point z at which each atom has its value, and how that point fares."""

    point: Array
    excess: Array  # Of each row, over what it must not exceed. Its sign shows an equality's side.
    noise: Array  # The miss that is forgiven in each row.
    scale: Array  # The size of each row.
    least_eigenvalue: float  # Among the user's matrices, each less its margin.
    margins: list[Array]  # By matrix: what must be taken off its diagonal, or may be added.
    forgiven: Array  # By how much each atom's value was taken in its favour.
    misses: Array  # Of each row: `excess`, without its sign in an equality.

    @property
    def is_met(self) -> Array:
        """For each row."""
        return self.misses <= self.noise

    @property
    def is_feasible(self) -> bool:
        """Whether every row and every matrix is met."""
        return bool(self.is_met.all() and self.least_eigenvalue >= 0)


class Point:
    """Moments and values of the user's variables, with the noise of each.

    `reach` multiplies the sizes that the claim gives to its variables. `caution` multiplies the
    noise where that counts against the point.
    """

    def __init__(
        self,
        lifted: LiftedSet,
        variables: Variables,
        moments: Means,
        auxiliary: Array | None,
        reach: float = 1.0,
        caution: float = 1.0,
    ) -> None:
        self.lifted, self.variables, self.caution = lifted, variables, caution
        self.z = np.zeros(lifted.size) if auxiliary is None else auxiliary.copy()
        self.noise, self.scale = np.zeros(lifted.size), np.zeros(lifted.size)
        known = slice(lifted.known)
        self.z[known], self.noise[known], self.scale[known] = moments
        # How far each variable is past the size up to which plain sums will do, if any is.
        self._oversize: Array | None = None
        # Digits of the variables beyond those that a double holds.
        self._low: Array | None = None
        if len(places := variables.places):
            sizes, natural = np.abs(self.z[places]), reach * variables.finest
            self.noise[places], self.scale[places] = ZERO_SUM * np.minimum(sizes, natural), sizes
            if not sizes.max() <= PLAIN_SUM_RANGE * natural:
                self._oversize = np.zeros(lifted.size)
                self._oversize[places] = np.maximum(sizes - PLAIN_SUM_RANGE * natural, 0)

    def evaluate(self, judged: Array) -> Evaluation:
        """How it fares in the rows that are `judged`. The others count as met."""
        found = self._evaluate(judged)
        if len(self.variables.places) and self._extend_digits(found, judged):
            return self._evaluate(judged)
        return found

    def _evaluate(self, judged: Array) -> Evaluation:
        lifted, is_magnifying = self.lifted, self.variables.magnifying.rows
        has_margins = np.count_nonzero(is_magnifying & judged)
        z, scale = self._with_atoms(_AGAINST if has_margins else _NEITHER, self.caution)
        excess, noise = self.value(lifted.rows, z), lifted.rows.propagate(self.noise)
        least, margins = self._matrices(z)
        forgiven = np.zeros(lifted.size)
        may_be_forgiven = judged & ~is_magnifying & ~lifted.is_equality
        if lifted.nodes and not (excess[may_be_forgiven] <= 0).all():
            favoured, scale = self._with_atoms(_IN_FAVOUR)
            excess = np.where(is_magnifying, excess, self.value(lifted.rows, favoured))
            forgiven = finite_part(np.abs(z - favoured))
            z = np.where(np.isfinite(z), z, favoured) if has_margins else favoured
        if has_margins:
            excess = excess + self.caution * noise * is_magnifying
            noise = noise * ~is_magnifying
        excess = np.where(judged & ~lifted.is_absent, excess, 0.0)
        misses = np.where(lifted.is_equality, np.abs(excess), excess)
        return Evaluation(
            z, excess, noise, lifted.rows.propagate(scale), least, margins, forgiven, misses
        )

    def penalty(self) -> float:
        """g, at the point that `evaluate` has judged."""
        lifted, rows = self.lifted, self.lifted.penalty_rows
        if not len(rows):
            return 0.0
        # The noise of the moments is no error of the witness, so only rounding is counted.
        z = self._with_atoms(_AGAINST, caution=0.0)[0]
        values = self.value(lifted.rows.take(rows), z)
        penalty = float(lifted.costs[rows].dot(values + EVALUATION * np.abs(values)))
        return penalty if isfinite(penalty) else np.inf

    def with_atoms(self) -> Array:
        """z, with each atom at its value, rounded against the witness."""
        return self._with_atoms(_NEITHER)[0]

    def _with_atoms(self, side: int, caution: float = 1.0) -> tuple[Array, Array]:
        """z and the size of each coordinate, with the atoms filled in from the inside out.

        By the rules of DCP an outer atom is monotone in an inner one, so what is taken against the
        witness inside counts against it outside too.
        """
        z, scale = self.z.copy(), self.scale.copy()
        for node in self.lifted.nodes:
            point = [self.value(argument, z) for argument in node.arguments]
            if side != _NEITHER:
                noises = [caution * argument.propagate(self.noise) for argument in node.arguments]
                slopes = node.slopes(point)
                pairs = zip(slopes or (), node.arguments, strict=False)
                scale[node.place] = sum(abs(s) @ x.propagate(scale).flatten("F") for s, x in pairs)
                choose = node.worst_value if side == _AGAINST else node.best_value
                value = choose(point, noises, slopes)
            else:
                value = node.rounded_value(point)
            z[node.place] = value.flatten("F")
        return z, scale

    def _matrices(self, z: Array) -> tuple[float, list[Array]]:
        """By the rules of DCP no atom is in a matrix, so it does not matter how those are taken."""
        least, margins = np.inf, []
        pairs = zip(self.lifted.matrices, self.variables.magnifying.matrices, strict=True)
        for each, is_magnifying in pairs:
            if not each.is_definition:
                matrix = self.value(each.matrix, z)
                noise = each.matrix.propagate(self.noise) * (self.caution if is_magnifying else 1)
                eigenvalue, margin = each.least_eigenvalue(matrix, noise, is_magnifying)
                least = min(least, eigenvalue)
                margins.append(margin)
        return least, margins

    def value(self, affine: Affine, z: Array) -> Array:
        """An affine map at z. Entries in which large variables cancel are computed exactly."""
        if self._oversize is None:
            return affine(z)
        parts = [z] if self._low is None else [z, self._low]
        values = affine(sum(parts[1:], z)).flatten("F")
        terms = affine.propagate(self._oversize).flatten("F")
        if len(rows := np.flatnonzero(terms > np.abs(values))):
            values[rows] = exact_rows(affine.matrix[rows], parts, affine.offset[rows])
        return affine.shaped(values)

    def _extend_digits(self, found: Evaluation, judged: Array) -> bool:
        """Give the variables more digits, if linear rows miss only for want of those.

        No double a meets a = 1e12 + 0.1. The digits come from least squares, which need not be
        trusted, since the longer numbers are judged afresh. Gives whether there are any.
        """
        rows, places = self.lifted.rows, self.variables.places
        sizes = np.abs(self.z) * self.variables.mask
        terms = rows.propagate(sizes)
        is_tight = judged & (np.abs(found.excess) <= ZERO_SUM * terms) & (terms > 0)
        is_tight &= ~self.variables.magnifying.rows
        if found.is_met[is_tight].all() or not np.isfinite(terms[is_tight]).all():
            return False
        [tight] = is_tight.nonzero()
        self._oversize = sizes  # So that every tight row is computed exactly.
        misses = self.value(rows, found.point)[tight] / terms[tight]
        slopes = scale_rows(rows.matrix[tight][:, places], 1 / terms[tight])
        self._low = np.zeros(len(sizes))
        self._low[places] = -sizes[places] * least_norm(
            scale_columns(slopes, sizes[places]), misses
        )
        return True
