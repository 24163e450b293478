"""The user's set as a condition. Its multiplier is a nonnegative combination of inequalities."""

from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.condition import Condition, Finding, Means, Support, Trial
from cvxgel.checker.finite import judge_excess
from cvxgel.checker.tolerances import DUAL_ROUNDING, EVALUATION, ZERO_SUM
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.curved import Inequalities
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.arrays import Array, quotient
from cvxgel.data.columns import Columns
from cvxgel.data.matrices import stored


class TangentAt(NamedTuple):
    """The tangents of one curved part of the set at a point, and a multiplier for each."""

    part: int
    point: Any
    multipliers: Array


class Combination(NamedTuple):
    """Multipliers for the rows of the set, and for some of its tangents.

    If their weighted sum has no term but the moments, it reads λ'm ≥ h on the whole set.
    """

    rows: Array
    cuts: tuple[TangentAt, ...] = ()

    def scaled(self, factor: float) -> "Combination":
        """Every multiplier times a positive number."""
        cuts = (cut._replace(multipliers=factor * cut.multipliers) for cut in self.cuts)
        return Combination(factor * self.rows, tuple(cuts))


class Evaluation(NamedTuple):
    """A point z at which each atom has its value, and how that point fares."""

    point: Array
    excess: Array  # Of each row.
    noise: Array
    scale: Array
    least_eigenvalue: float  # Among the user's matrices.
    forgiven: Array  # By how much each atom's value was taken in its favour.

    def is_strict(self, rows: Array) -> bool:
        """Whether the matrices and these rows hold with no allowance for rounding."""
        return self.least_eigenvalue >= 0 and bool((self.excess[rows] <= 0).all())


class AsWritten(Condition):
    """The moments of `columns`, with some values of the user's other variables, lie in the set."""

    checked_by = "solver"
    is_written = True

    def __init__(self, columns: Sequence[Columns], lifted: LiftedSet) -> None:
        self.columns, self.lifted = columns, lifted

    @property
    def is_on_weights(self) -> bool:
        """Whether some of its moments are the weights themselves."""
        return any(columns.is_identity for columns in self.columns)

    def inequalities(self, multiplier: Combination) -> list[tuple[Array, Inequalities]] | None:
        """What a combination adds up, with its factors. None if one has the wrong sign."""
        lifted = self.lifted
        if ((multiplier.rows < 0) & ~lifted.is_equality).any():
            return None
        matrix, offset, _ = lifted.rows
        terms = [(multiplier.rows, Inequalities(matrix, offset, np.abs(offset)))]
        for part, point, factors in multiplier.cuts:
            tangent = lifted.curved[part].tangent(point)
            if tangent is None or (factors < 0).any():
                return None
            terms.append((factors, tangent))
        return terms

    def support(self, multiplier: Combination | None) -> Support:
        known = self.lifted.known
        if multiplier is None or (terms := self.inequalities(multiplier)) is None:
            return Support(self.columns, np.zeros(known), 0.0 if multiplier is None else -np.inf)
        # The sum reads slope'z + value ≤ 0. Each has the size of its terms beside it.
        slope: Any = 0.0
        magnitude: Any = 0.0
        value = size = 0.0
        for factors, (matrix, offset, sizes) in terms:
            slope, magnitude = slope + factors @ matrix, magnitude + abs(factors) @ abs(matrix)
            value, size = value + float(factors @ offset), size + float(abs(factors) @ sizes)
        left_over = np.where(np.abs(slope) <= ZERO_SUM * magnitude, slope, 0.0)
        if (slope != left_over)[known:].any() or isnan(value):
            return Support(self.columns, np.zeros(known), -np.inf)
        # A term that cancels only to rounding can be worth that share of all the others.
        imbalance = quotient(np.abs(left_over), magnitude)[known:].max(initial=0)
        doubt = np.abs(left_over) + DUAL_ROUNDING * (magnitude - np.abs(slope))
        multipliers = (left_over - slope)[:known]
        return Support(self.columns, multipliers, value - imbalance * size, size, doubt[:known])

    def scaled(self, multiplier: Combination, factor: float) -> Combination:
        return multiplier.scaled(factor)

    def largest_number(self) -> float:
        matrix, offset, _ = self.lifted.table
        sizes = np.abs(np.r_[offset, stored(matrix).ravel()])
        return sizes[sizes < np.inf].max(initial=super().largest_number())

    def prices(self, multiplier: Combination) -> Array:
        return multiplier.rows

    def row_values(self, moments: Array, auxiliary: Array | None) -> Array:
        means = Means(moments, 0 * moments, 0 * moments)
        return self.lifted.rows(self.evaluate(means, auxiliary, forgiving=False).point)

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        lifted, combination = self.lifted, trial.multiplier
        if trial.auxiliary is None and len(lifted.free):
            return Finding(np.inf, False)
        written = ~lifted.is_definition
        found = self.evaluate(moments, trial.auxiliary, forgiving=False)
        if lifted.nodes and not found.is_strict(written & ~lifted.is_equality):
            found = self.evaluate(moments, trial.auxiliary)
        excess = found.excess[written]
        residual, feasible, *_ = judge_excess(excess, found.noise[written], found.scale[written])
        negative = 0.0 if found.least_eigenvalue >= 0 else -found.least_eigenvalue
        price = 0.0
        if combination is not None and isfinite(trial.support.value):
            price = float(np.abs(combination.rows[written]) @ excess)
            for part, _, factors in combination.cuts:
                if part < len(lifted.nodes):
                    price += float(factors @ found.forgiven[lifted.nodes[part].place])
        return Finding(max(residual, negative), feasible and negative == 0, 0.0, price)

    @np.errstate(all="ignore")
    def evaluate(
        self, moments: Means, auxiliary: Array | None, forgiving: bool = True
    ) -> Evaluation:
        """Evaluate the user's expressions from the inside out, at these moments.

        If `forgiving`, each atom takes the best value that the rounding of its arguments allows.
        """
        lifted, known = self.lifted, self.lifted.known
        z = np.zeros(lifted.size) if auxiliary is None else auxiliary.copy()
        scale = np.abs(z)
        noise, forgiven = EVALUATION * scale, np.zeros(lifted.size)
        z[:known], noise[:known], scale[:known] = moments

        def noise_of(affine: Affine) -> Array:
            return affine.spread(noise) + EVALUATION * affine.shaped(np.abs(affine.offset))

        for node in lifted.nodes:
            place, point = node.place, [argument(z) for argument in node.arguments]
            z[place] = (value := node.value(point)).flatten("F")
            noise[place] = scale[place] = 0.0
            if forgiving:
                slopes = node.slopes(point, value)
                noises = [noise_of(x) * (not x.is_constant) for x in node.arguments]
                z[place] = node.best_value(point, noises, slopes).flatten("F")
                favour = np.abs(value.flatten("F") - z[place])
                forgiven[place] = np.where(np.isfinite(favour), favour, 0.0)
                noise[place] = EVALUATION * np.where(np.isfinite(z[place]), np.abs(z[place]), 0.0)
                pairs = zip(slopes or (), node.arguments, strict=False)
                scale[place] = sum(abs(slope) @ x.spread(scale).flatten("F") for slope, x in pairs)
        values = lifted.rows(z)
        excess = np.where(lifted.is_equality, np.abs(values), np.where(lifted.is_absent, 0, values))
        written = [matrix for matrix in lifted.matrices if not matrix.is_definition]
        eigenvalues = [-each.excess(z, noise_of(each.matrix)) for each in written]
        least = np.min(eigenvalues) if eigenvalues else np.inf
        return Evaluation(
            z, excess, noise_of(lifted.rows), lifted.rows.spread(scale), least, forgiven
        )
