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
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.data.arrays import Array, quotient
from cvxgel.data.columns import Columns


class Cut(NamedTuple):
    """The tangents of one curved part of the set at a point, and a multiplier for each."""

    part: int
    point: Any
    multipliers: Array


class Combination(NamedTuple):
    """Multipliers for the rows of the set, and for some of its tangents.

    If their weighted sum has no term but the moments, it reads λ'm ≥ h on the whole set.
    """

    rows: Array
    cuts: tuple[Cut, ...] = ()


class Evaluation(NamedTuple):
    """A point z at which each atom has its value, and how that point fares."""

    point: Array
    excess: Array  # Of each row.
    noise: Array
    scale: Array
    least_eigenvalues: Array
    forgiven: Array  # By how much each atom's value was taken in its favour.


class AsWritten(Condition):
    """The moments of `columns`, with some values of the user's other variables, lie in the set."""

    checked_by = "solver"

    def __init__(self, columns: Sequence[Columns], lifted: LiftedSet) -> None:
        self.columns, self.lifted = columns, lifted

    @property
    def is_on_weights(self) -> bool:
        """Whether some of its moments are the weights themselves."""
        return any(columns.is_identity for columns in self.columns)

    def inequalities(self, multiplier: Combination) -> list[tuple[Array, Inequalities]] | None:
        """What a combination adds up, with its factors. None if one has the wrong sign."""
        lifted = self.lifted
        if (multiplier.rows[~lifted.is_equality] < 0).any():
            return None
        matrix, offset, _ = lifted.rows
        terms = [(multiplier.rows, Inequalities(matrix, offset, np.abs(offset)))]
        for part, point, own in multiplier.cuts:
            tangent = lifted.curved[part].tangent(point)
            if tangent is None or (own < 0).any():
                return None
            terms.append((own, tangent))
        return terms

    def support(self, multiplier: Combination | None) -> Support:
        known = self.lifted.known
        nothing = Support(self.columns, np.zeros(known), -np.inf)
        if multiplier is None:
            return nothing._replace(value=0.0)
        if (terms := self.inequalities(multiplier)) is None:
            return nothing
        slope: Any = sum(own @ rows.matrix for own, rows in terms)
        magnitude: Any = sum(np.abs(own) @ abs(rows.matrix) for own, rows in terms)
        value = sum(float(own @ rows.offset) for own, rows in terms)
        size = sum(float(np.abs(own) @ rows.sizes) for own, rows in terms)
        left_over = np.where(np.abs(slope) <= ZERO_SUM * magnitude, slope, 0.0)
        if (slope != left_over)[known:].any() or isnan(value):
            return nothing
        # A term that cancels only to rounding can be worth that share of all the others.
        imbalance = quotient(np.abs(left_over), magnitude)[known:].max(initial=0)
        doubt = np.abs(left_over) + DUAL_ROUNDING * (magnitude - np.abs(slope))
        multipliers = (left_over - slope)[:known]
        return Support(self.columns, multipliers, value - imbalance * size, size, doubt[:known])

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        if trial.auxiliary is None and len(self.lifted.free):
            return Finding(np.inf, False)
        _, excess, noise, scale, eigenvalues, forgiven = self.evaluate(moments, trial.auxiliary)
        written = ~self.lifted.is_definition
        residual, feasible, *_ = judge_excess(excess[written], noise[written], scale[written])
        negative = max(0.0, -eigenvalues.min(initial=0))
        price = 0.0
        if trial.multiplier is not None and isfinite(trial.support.value):
            price = float(np.abs(trial.multiplier.rows[written]) @ excess[written])
            for part, _, own in trial.multiplier.cuts:
                if part < len(self.lifted.nodes):
                    price += float(own @ forgiven[self.lifted.nodes[part].place])
        return Finding(max(residual, negative), feasible and negative == 0, 0.0, price)

    @np.errstate(all="ignore")
    def evaluate(self, moments: Means, auxiliary: Array | None) -> Evaluation:
        """Evaluate the user's expressions from the inside out, at these moments."""
        lifted, known = self.lifted, self.lifted.known
        z = np.zeros(lifted.size) if auxiliary is None else auxiliary.copy()
        noise, scale = EVALUATION * np.abs(z), np.abs(z)
        z[:known], noise[:known], scale[:known] = moments
        forgiven = np.zeros(lifted.size)

        def noise_of(affine: Affine) -> Array:
            return affine.spread(noise) + EVALUATION * affine.shaped(np.abs(affine.offset))

        for node in lifted.nodes:
            point = [argument(z) for argument in node.arguments]
            slopes = node.slopes(point)
            noises = [noise_of(argument) * bool(argument.matrix.nnz) for argument in node.arguments]
            z[node.place] = node.best_value(point, noises, slopes).flatten("F")
            favour = np.abs(node.value(point).flatten("F") - z[node.place])
            forgiven[node.place] = np.where(np.isfinite(favour), favour, 0.0)
            noise[node.place] = EVALUATION * np.nan_to_num(np.abs(z[node.place]), posinf=0)
            pairs = zip(slopes or (), node.arguments, strict=False)
            scale[node.place] = sum(abs(s) @ (abs(own.matrix) @ scale) for s, own in pairs)

        values = lifted.rows(z)
        written = [matrix for matrix in lifted.matrices if not matrix.is_definition]
        excess = np.where(lifted.is_equality, np.abs(values), np.where(lifted.is_absent, 0, values))
        eigenvalues = np.array([-own.excess(z, noise_of(own.matrix)) for own in written])
        row_noise = noise_of(lifted.rows)
        row_scale = lifted.rows.spread(scale)
        return Evaluation(z, excess, row_noise, row_scale, eigenvalues, forgiven)
