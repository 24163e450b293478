"""The chi-square discrepancy, whose weights may be negative."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.divergences.base import Divergence, DualForm, Formulas, elementwise
from cvxgel.divergences.cones import Dcp


class ChiSquare(Divergence):
    r"""Euclidean likelihood, also known as continuously updated GMM. Ratios are signed.

    .. math:: \varphi(x) = x^2/2, \qquad \varphi^*(y) = y^2/2

    Examples
    --------
    The weights that move the mean of 1, ..., 5 from 3 to 4.5. They are linear in the data, so one
    can be negative.

    >>> import cvxgel as gel
    >>> problem = gel.Problem(gel.ChiSquare(), [gel.Moments([1, 2, 3, 4, 5], 4.5)])
    >>> problem.solve().weights.round(3).tolist()
    [-0.1, 0.05, 0.2, 0.35, 0.5]
    """

    least_curvature = 1.0
    is_quadratic = True
    formulas = Formulas("x^2/2", "(r − 1)^2/2", "1 + x")

    @elementwise
    def phi(self, x: Array) -> Array:
        return x * x / 2

    @elementwise
    def dphi(self, x: Array) -> Array:
        return x.copy()

    @elementwise
    def d2phi(self, x: Array) -> Array:
        return np.ones_like(x)

    @elementwise
    def conjugate(self, y: Array) -> Array:
        return y * y / 2

    def score_near(self, ratios: Array) -> Array:
        return ratios - 1

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        return x + x * x / 2, 1 + x, np.ones_like(x)

    def dual_form(self) -> DualForm:
        return "quadratic"

    def conjugate_dcp(self, y: cp.Expression) -> cp.Expression:
        return cp.square(y) / 2

    def psi_dcp(self, x: cp.Expression, masses: Array) -> Dcp:
        return masses @ (x + cp.square(x) / 2), []
