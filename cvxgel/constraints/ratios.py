"""Read an objective as a ratio a/b, and take out of it a constant that would cost digits.

For any c, a/b = c + (a - cb)/b. If a is nearly cb on every row, the two means nearly cancel in
a - tb. Subtracting row by row, before any mean is taken, leaves data of the size that matters.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    atom_value,
    leaves_in,
    stacked_coordinates,
)
from cvxgel.checker.tolerances import EVALUATION
from cvxgel.checker.trees import fold
from cvxgel.checker.witness import Solved
from cvxgel.checker.written.reader import Reader
from cvxgel.constraints.custom.variables import Expectation, Linked, expect
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.samples import Pool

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


def value_at(expression: cp.Expression, pool: Pool, ratios: Array) -> float:
    """An affine expression in means and weights."""

    def leaf(part: Any) -> Array | None:
        if part.is_constant():
            return dense(part.value)
        if not isinstance(part, Linked):
            return None
        weights = (sample := pool[part.sample]).restore(Solved(ratios).weights(sample))
        return (
            np.reshape(weights @ part.sheet.values, part.shape)
            if isinstance(part, Expectation)
            else weights
        )

    return fold(expression, leaf, atom_value).item()


class Centred(NamedTuple):
    """a/b = centre + rest/b. There is no `rest` if the ratio is constant."""

    centre: float
    rest: cp.Expression | None


def centred(top: cp.Expression, below: cp.Expression, pool: Pool) -> Centred | None:
    """The ratio about its value at the sample's own weights. None if that would gain nothing."""
    is_in_means = all(isinstance(variable, Linked) for variable in top.variables())
    is_real = not any(leaf.is_complex() for leaf in leaves_in([top, below]))
    if not (is_in_means and is_real and top.is_affine()):
        return None
    a, b = _ByRow.of(top, pool), _ByRow.of(below, pool)
    if not b.mean(pool):
        return None
    centre = a.mean(pool) / b.mean(pool)
    centre += a.plus(-centre, b).mean(pool) / b.mean(pool)  # This removes the rounding of the sums.
    rest = a.plus(-centre, b)
    if rest.is_zero(pool, abs(a).plus(abs(centre), abs(b))):
        return Centred(centre, None)
    if not _CANCELLATION * rest.deviation(pool) < abs(centre) * b.deviation(pool):
        return None
    name = f"numerator {-centre:+.6g} * denominator"
    means = (expect(x, sample=label, name=name) for label, x in rest.columns.items() if x.any())
    return Centred(centre, sum(means, cp.Constant(rest.constant)))


class _ByRow(NamedTuple):
    """An affine expression, as a constant plus the mean of one column in each sample."""

    constant: float
    columns: dict[Hashable, Array]

    @classmethod
    def of(cls, expression: cp.Expression, pool: Pool) -> "_ByRow":
        variables: list[Any] = expression.variables()
        coordinates, size = stacked_coordinates(variables)
        row = Reader([expression], coordinates, size).lifted().rows
        [slopes] = dense(row.matrix)
        columns: dict[Hashable, Array] = {sample.label: np.zeros(sample.rows) for sample in pool}
        for variable in variables:
            own = slopes[coordinates[variable.id].ravel()]
            is_mean = isinstance(variable, Expectation)
            columns[pool[variable.sample].label] += variable.sheet.values @ own if is_mean else own
        return cls(float(row.offset[0]), columns)

    def plus(self, factor: float, other: "_ByRow") -> "_ByRow":
        columns = {label: x + factor * other.columns[label] for label, x in self.columns.items()}
        return _ByRow(self.constant + factor * other.constant, columns)

    def __abs__(self) -> "_ByRow":
        return _ByRow(abs(self.constant), {label: abs(x) for label, x in self.columns.items()})

    def mean(self, pool: Pool) -> float:
        return self.constant + sum(float(s.masses @ s.select(self.columns[s.label])) for s in pool)

    def deviation(self, pool: Pool) -> float:
        return sum(float(s.select(self.columns[s.label]).std()) for s in pool)

    def is_zero(self, pool: Pool, sizes: "_ByRow") -> bool:
        """Whether rounding terms of these sizes could make it 0 at all weights.

        Each column must then be one number, and those must cancel the constant.
        """
        low = self.constant - EVALUATION * sizes.constant
        high = self.constant + EVALUATION * sizes.constant
        for sample in pool:
            column = sample.select(self.columns[sample.label])
            noise = EVALUATION * sample.select(sizes.columns[sample.label])
            least, most = (column - noise).max(), (column + noise).min()
            if not pool.normalize:  # The mass is free, so that number must be 0.
                least, most = max(least, 0.0), min(most, 0.0)
            if not least <= most:
                return False
            low, high = low + least, high + most
        return low <= 0 <= high
