"""Read an objective as a ratio a/b, and take out of it a constant that would cost digits.

For any c, a/b = c + (a - cb)/b. If a is nearly cb on every row, the two means nearly cancel in
a - tb. Subtracting row by row, before any mean is taken, leaves data of the size that matters.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    leaves_in,
    real_form,
    stacked_coordinates,
)
from cvxgel.checker.tolerances import EVALUATION
from cvxgel.checker.values import Denominator
from cvxgel.checker.written.reader import Reader
from cvxgel.constraints.custom.variables import Expectation, Linked, expect
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.samples import Pool, Sample

# c is taken out if cb varies this many times more than a - cb. Below that a solver loses under two
# digits, and the objective is better left in the user's own terms.
_CANCELLATION = 30


def as_ratio(expression: cp.Expression) -> tuple[cp.Expression, cp.Expression | None]:
    """a and b, if the expression is a/b, or a constant times that plus a constant."""
    varying = [argument for argument in expression.args if not argument.is_constant()]
    if isinstance(expression, DivExpression) and not expression.args[1].is_constant():
        top, below = expression.args
        is_in_means = all(isinstance(variable, Linked) for variable in below.variables())
        return (top, below) if below.is_affine() and is_in_means else (expression, None)
    if len(varying) == 1 and isinstance(
        expression, AddExpression | NegExpression | MulExpression | DivExpression
    ):
        top, below = as_ratio(varying[0])
        if below is not None:
            factor = below if isinstance(expression, AddExpression) else 1
            return expression.copy(
                [x * factor if x.is_constant() else top for x in expression.args]
            ), below
    return expression, None


class Centred(NamedTuple):
    """a/b = centre + rest/b. There is no `rest` if the ratio is constant."""

    centre: float
    rest: cp.Expression | None


def centred(top: cp.Expression, b: "ByRow", pool: Pool) -> Centred | None:
    """The ratio about its value at the sample's own weights. None if that would gain nothing."""
    is_in_means = all(isinstance(variable, Linked) for variable in top.variables())
    if not (is_in_means and top.is_affine() and b.mean()):
        return None
    a = ByRow.of(top, pool)
    centre = a.mean() / b.mean()
    centre += a.plus(-centre, b).mean() / b.mean()  # This removes the rounding of the sums.
    rest = a.plus(-centre, b)
    if rest.is_zero(abs(a).plus(abs(centre), abs(b))):
        return Centred(centre, None)
    if not _CANCELLATION * rest.deviation() < abs(centre) * b.deviation():
        return None
    name = f"numerator {-centre:+.6g} * denominator"
    means = (
        expect(sample.restore(x), sample=sample.label, name=name)
        for sample, x in rest.columns.items()
        if x.any()
    )
    return Centred(centre, sum(means, cp.Constant(rest.constant)))


class ByRow(NamedTuple):
    """An affine expression, as a constant plus the mean of one column in each sample."""

    constant: float
    columns: dict[Sample, Array]

    @classmethod
    def of(cls, expression: cp.Expression, pool: Pool) -> "ByRow":
        """Its variables must all come from `expect` or `weights`."""
        variables: list[Any] = expression.variables()
        coordinates, size = stacked_coordinates(variables)
        is_complex = any(leaf.is_complex() for leaf in leaves_in(expression))
        written = real_form([expression == 0]) if is_complex else [expression]
        row = Reader(written, coordinates, size).lifted().rows
        slopes = dense(row.matrix)[0]
        columns = {sample: np.zeros(sample.size) for sample in pool}
        for variable in variables:
            own, sample = slopes[coordinates[variable.id].ravel()], pool[variable.sample]
            is_mean = isinstance(variable, Expectation)
            columns[sample] += sample.select(variable.sheet.values @ own if is_mean else own)
        return cls(float(row.offset[0]), columns)

    def plus(self, factor: float, other: "ByRow") -> "ByRow":
        """This expression plus a multiple of another."""
        columns = {sample: x + factor * other.columns[sample] for sample, x in self.columns.items()}
        return ByRow(self.constant + factor * other.constant, columns)

    def times(self, factor: float) -> "ByRow":
        """A multiple of it."""
        return ByRow(factor * self.constant, {s: factor * x for s, x in self.columns.items()})

    def __abs__(self) -> "ByRow":
        return ByRow(abs(self.constant), {sample: abs(x) for sample, x in self.columns.items()})

    def in_ratios(self) -> Denominator:
        """The same function, of the ratios of the whole pool."""
        slopes = [sample.masses * column for sample, column in self.columns.items()]
        return Denominator(self.constant, np.concatenate(slopes))

    def mean(self) -> float:
        """Its value under the base masses."""
        return self.constant + sum(float(sample.masses @ x) for sample, x in self.columns.items())

    def deviation(self) -> float:
        """How much it varies from row to row."""
        return sum(float(x.std()) for x in self.columns.values())

    def is_zero(self, sizes: "ByRow") -> bool:
        """Whether rounding terms of these sizes could make it 0 at all weights.

        Each column must then be one number, and those must cancel the constant.
        """
        low = self.constant - EVALUATION * sizes.constant
        high = self.constant + EVALUATION * sizes.constant
        for sample, column in self.columns.items():
            noise = EVALUATION * sizes.columns[sample]
            least, most = (column - noise).max(), (column + noise).min()
            if not sample.normalize:  # The mass is free, so that number must be 0.
                least, most = max(least, 0.0), min(most, 0.0)
            if not least <= most:
                return False
            low, high = low + least, high + most
        return low <= 0 <= high
