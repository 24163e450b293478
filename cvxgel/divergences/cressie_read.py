"""The Cressie-Read power family, and its three best known members."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy.special import xlogy

from cvxgel.data.inputs.arguments import read_number
from cvxgel.data.numeric.arrays import Array
from cvxgel.divergences.base import Divergence, DualForm, Formulas, elementwise
from cvxgel.divergences.cones import Dcp, exact_power
from cvxgel.divergences.series import exp_remainder

_NAMED = {
    -1.0: Formulas("−x − log(1 − x)", "r − 1 − log r", "1/(1 − x)"),
    -0.5: Formulas("x^2/(2 − x)", "2 (r^{1/2} − 1)^2", "4/(2 − x)^2"),
    0.0: Formulas("e^x − 1 − x", "r log r − r + 1", "e^x"),
}

# This factor cancels from ψ. It moves each row's exponential cone, and at its default settings
# Clarabel then seldom stalls on hundreds of them. With 1 it does on a few problems in a hundred.
_SKEW = 0.05


class CressieRead(Divergence):
    r"""The power divergences. Ratios are nonnegative, and positive for :math:`\gamma \le -1`.

    .. math:: \varphi^*(r - 1) = \frac{r^{\gamma+1} - (\gamma + 1) r + \gamma}{\gamma(\gamma + 1)},
              \qquad r = (1 + \gamma x)_+^{1/\gamma}

    Parameters
    ----------
    gamma : float
        Any real number: -1 is `EL`, -1/2 is `Hellinger`, 0 is `ET`, and 1 is chi-square held
        to nonnegative ratios.

    Examples
    --------
    The weights that move the mean of 1, ..., 5 from 3 to 4.2. Under this power, rows can be dropped
    altogether.

    >>> import cvxgel as gel
    >>> problem = gel.Problem(gel.CressieRead(2), [gel.Moments([1, 2, 3, 4, 5], 4.2)])
    >>> problem.solve().weights.round(3).tolist()
    [0.0, 0.0, 0.228, 0.343, 0.428]
    """

    ratio_range = (0.0, np.inf)

    def __init__(self, gamma: float) -> None:
        self.gamma = read_number(gamma, "gamma")
        self.chi_square_share = 0.0 if self.gamma == -1 else None
        self.domain = (-np.inf, -1 / self.gamma if self.gamma < 0 else np.inf)
        self.formulas = _NAMED.get(self.gamma) or Formulas(
            "(max(1 + γ x, 0)^{1 + 1/γ} − 1)/(γ + 1) − x",
            f'(r^{{γ + 1}} − (γ + 1) r + γ)/(γ (γ + 1)) "with" γ = {self.gamma:.7g}',
            "max(1 + γ x, 0)^{1/γ}",
        )

    def dual_form(self) -> DualForm | None:
        return "exponential" if self.gamma == 0 else "logarithmic" if self.gamma == -1 else None

    # Every formula goes through log r, which is what keeps the digits near gamma = -1 and 0.
    def _log_ratio(self, x: Array) -> Array:
        gamma = self.gamma
        return x if gamma == 0 else np.log1p(np.maximum(gamma * x, -1)) / gamma

    def _phi_near_zero(self, log_ratio: Array) -> Array:
        return exp_remainder(self.gamma + 1, log_ratio) - exp_remainder(self.gamma, log_ratio)

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        log_ratio = self._log_ratio(x)
        ratios = np.exp(log_ratio)
        value = np.where(x < self.domain[1], _box_cox(self.gamma + 1, log_ratio), np.inf)
        return value, ratios, np.where(ratios > 0, ratios / np.abs(1 + self.gamma * x), 0.0)

    def cost(self, ratios: Array) -> Array:
        gamma, log_ratio = self.gamma, np.log(ratios)
        if gamma < -0.5:
            return (_box_cox(gamma + 1, log_ratio) - (ratios - 1)) / gamma
        r_times_x = np.where(ratios > 0, ratios * _box_cox(gamma, log_ratio), 0.0)
        return (r_times_x - (ratios - 1)) / (gamma + 1)

    def score_near(self, ratios: Array) -> Array:
        return _box_cox(self.gamma, np.log(ratios))

    @elementwise
    def phi(self, x: Array) -> Array:
        log_ratio = self._log_ratio(x)
        return np.where(np.abs(log_ratio) < 1, self._phi_near_zero(log_ratio), self.psi(x)[0] - x)

    @elementwise
    def dphi(self, x: Array) -> Array:
        return np.expm1(self._log_ratio(x))

    @elementwise
    def d2phi(self, x: Array) -> Array:
        return self.psi(x)[2]

    @elementwise
    def conjugate(self, y: Array) -> Array:
        log_ratio = np.log1p(y)
        fenchel = y * _box_cox(self.gamma, log_ratio) - self._phi_near_zero(log_ratio)
        near_zero = np.abs(log_ratio) * (1 + abs(self.gamma)) < 1
        return np.where(y < -1, np.inf, np.where(near_zero, fenchel, self.cost(1 + y)))

    def conjugate_dcp(self, y: cp.Expression) -> cp.Expression:
        gamma = self.gamma
        if gamma == -1:
            return y - cp.log(1 + y)
        if gamma == 0:
            return -cp.entr(1 + y) - y
        return (exact_power(1 + y, gamma + 1) - 1) / (gamma * (gamma + 1)) - y / gamma

    def psi_dcp(self, x: cp.Expression, masses: Array) -> Dcp:
        gamma = self.gamma
        if gamma in (-1, 0):
            if gamma == -1:
                psi = np.log(_SKEW) - cp.log(_SKEW * (1 - x))
            else:
                psi = _SKEW * cp.exp(x - np.log(_SKEW)) - 1
            # The maximum of one term gives each row a bound of its own. That keeps the constant
            # out of the objective, whose accuracy is relative.
            return masses @ cp.max(cp.vstack([psi]), axis=0), []
        base = cp.pos(1 + gamma * x) if gamma > 0 else 1 + gamma * x
        return masses @ (exact_power(base, (gamma + 1) / gamma) - 1) / (gamma + 1), []

    def _range_dcp(self, ratios: cp.Expression) -> list[cp.Constraint]:
        # For the other powers the cone itself keeps r >= 0, and saying it twice slows a solver.
        return super()._range_dcp(ratios) if self.gamma > 0 else []

    def __repr__(self) -> str:
        return f"CressieRead({self.gamma:g})" if type(self) is CressieRead else super().__repr__()


class EL(CressieRead):
    r"""Owen's empirical likelihood. Ratios are positive.

    .. math:: \varphi(x) = -x - \log(1 - x), \qquad \varphi^*(y) = y - \log(1 + y),
              \qquad r = 1/(1 - x)

    See Also
    --------
    QuasiEL : Finite outside the convex hull.

    References
    ----------
    Owen, *Empirical Likelihood*, Chapman and Hall/CRC, 2001.

    Examples
    --------
    The weights that move the mean of 1, ..., 5 from 3 to 4. Each was 0.2, and none can reach 0.

    >>> import cvxgel as gel
    >>> problem = gel.Problem(gel.EL(), [gel.Moments([1, 2, 3, 4, 5], 4)])
    >>> problem.solve().weights.round(3).tolist()
    [0.071, 0.09, 0.124, 0.2, 0.515]
    """

    def __init__(self) -> None:
        super().__init__(-1)

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        minus_x = np.maximum(-x, -1.0)
        ratios = 1.0 / (1.0 + minus_x)
        return -np.log1p(minus_x), ratios, ratios * ratios

    def cost(self, ratios: Array) -> Array:
        return ratios - 1 - np.log(ratios)


class ET(CressieRead):
    r"""Exponential tilting: entropy balancing, or raking. Ratios are nonnegative.

    .. math:: \varphi(x) = e^x - 1 - x, \qquad \varphi^*(r - 1) = r \log r - r + 1,
              \qquad r = e^x

    Examples
    --------
    The weights that move the mean of 1, ..., 5 from 3 to 4. They grow by the same factor from each
    row to the next.

    >>> import cvxgel as gel
    >>> problem = gel.Problem(gel.ET(), [gel.Moments([1, 2, 3, 4, 5], 4)])
    >>> problem.solve().weights.round(3).tolist()
    [0.048, 0.084, 0.148, 0.261, 0.459]
    """

    def __init__(self) -> None:
        super().__init__(0)

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        ratios = np.exp(x)
        return np.expm1(x), ratios, ratios

    def cost(self, ratios: Array) -> Array:
        return xlogy(ratios, ratios) - (ratios - 1)


class Hellinger(CressieRead):
    r"""The squared Hellinger distance. Ratios are nonnegative.

    .. math:: \varphi(x) = \frac{x^2}{2 - x}, \qquad \varphi^*(r - 1) = 2(\sqrt r - 1)^2,
              \qquad r = \frac{4}{(2 - x)^2}

    Examples
    --------
    The weights that move the mean of 1, ..., 5 from 3 to 4. They lie between those of `EL` and
    `ET`.

    >>> import cvxgel as gel
    >>> problem = gel.Problem(gel.Hellinger(), [gel.Moments([1, 2, 3, 4, 5], 4)])
    >>> problem.solve().weights.round(3).tolist()
    [0.061, 0.087, 0.133, 0.23, 0.489]
    """

    def __init__(self) -> None:
        super().__init__(-0.5)


def _box_cox(power: float, log_ratio: Array) -> Array:
    """(r^power - 1) / power, which is log r at power 0."""
    return log_ratio if power == 0 else np.expm1(power * log_ratio) / power
