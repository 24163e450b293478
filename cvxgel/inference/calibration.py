"""Calibrations for a few moment conditions: q small beside n."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxgel.data.arguments import require_choice
from cvxgel.data.arrays import Array
from cvxgel.data.tables import read_sheet
from cvxgel.divergences import EL, CressieRead, QuasiEL
from cvxgel.inference.bounds import Exponential, Pinelis, finite_sample_null
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import ChiSquared, Hotelling, NullDistribution, Resampled
from cvxgel.inference.resampling import bootstrap, draw_all
from cvxgel.inference.whitening import standardized, weighted_mean, whitening
from cvxgel.solvers.routes import MAX_NEWTON_COLUMNS

CALIBRATIONS = ("chi2", "f", "bartlett", "adjusted", "bootstrap", "pinelis", "exponential")
# Quasi-EL's Bartlett factor differs from EL's in proportion to eps.
_BARTLETT_EPS = 0.05


def bartlett_factor(data: Any, *, base_weights: Any = None) -> float:
    r"""The b for which EL's statistic divided by :math:`1 + b/n` is nearest to :math:`\chi^2_q`.

    .. math:: b = \frac1q \Big( \frac12 \operatorname{mean} G_{ii}^2
              - \frac13 \operatorname{mean} G_{ij}^3 \Big), \qquad G = YY'

    where Y holds the centred and whitened rows.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
    base_weights : array_like, optional

    Returns
    -------
    float
    """
    sheet = read_sheet(data, "data", shift=True)
    sample = Likelihood.read(sheet, EL(), base_weights, True).sample
    rows = standardized(sample.select(sheet.values), sample.masses, sheet.rounding())
    return _bartlett(rows, np.array(sample.masses))


def _bartlett(rows: Array, masses: Array) -> float:
    n, q = rows.shape
    if q * q <= n:  # The same sum through the third moments, with no n × n matrix.
        cubes = sum(np.sum(((rows.T * (masses * column)) @ rows) ** 2) for column in rows.T)
    else:
        blocks = np.array_split(np.arange(n), 1 + n // 256)
        cubes = sum(masses[own] @ (rows[own] @ rows.T) ** 3 @ masses for own in blocks)
    return float(masses @ np.vecdot(rows, rows) ** 2 / 2 - cubes / 3) / max(q, 1)


@dataclass(frozen=True)
class Calibration:
    """The user's choice of calibration, with its options."""

    name: str
    kurtosis: float | None
    resamples: int
    rng: Any
    n_jobs: int | None

    def __post_init__(self) -> None:
        require_choice(self.name, "calibration", CALIBRATIONS)
        if self.name == "exponential" and self.kurtosis is None:
            raise ValueError(
                "calibration='exponential' needs kurtosis, a known upper bound on E|whitened "
                "row|^4, which is q(q + 2) for a Gaussian; an estimate would void the guarantee"
            )
        if self.name != "exponential" and self.kurtosis is not None:
            raise ValueError("kurtosis is used only by calibration='exponential'")

    def adjust(self, likelihood: Likelihood) -> Likelihood:
        """The likelihood whose statistic this calibration is for."""
        size = max(1.0, float(np.log(likelihood.sample.size)) / 2)
        return replace(likelihood, adjustment=size) if self.name == "adjusted" else likelihood

    def law(
        self, likelihood: Likelihood, data: Array, q: int, rounding: Any = 0.0
    ) -> NullDistribution:
        """The law of W under the hypothesis, for data of rank q."""
        n, masses = likelihood.sample.size, np.array(likelihood.sample.masses)
        self._require_few_columns(likelihood, q)
        if self.name == "pinelis":
            return finite_sample_null(likelihood, Pinelis(max(q, 1)), self.name)
        if self.kurtosis is not None:
            bound = Exponential.read(n, max(q, 1), self.kurtosis)
            return finite_sample_null(likelihood, bound, self.name)
        if self.name == "bartlett":
            _require_correctable(likelihood)
            return ChiSquared(q, 1 + _bartlett(standardized(data, masses, rounding), masses) / n)
        if self.name == "f" and q:
            return Hotelling(q, n)
        mean = weighted_mean(data, masses)
        if self.name == "bootstrap" and (white := whitening(data, mean, masses, rounding)).size:
            draw = partial(bootstrap, likelihood, data - mean, white)
            return Resampled(draw_all(draw, n, self.resamples, self.rng, self.n_jobs))
        return ChiSquared(q)

    def _require_few_columns(self, likelihood: Likelihood, q: int) -> None:
        """Past n/2 the hull of symmetric data misses their true mean more often than not."""
        n, signed = likelihood.sample.size, likelihood.divergence.is_signed
        exact = self.name in ("pinelis", "exponential") or (self.name == "f" and signed)
        if q > (most := n - 1 if exact else n // 2):
            raise ValueError(
                f"{q} independent constraints on {n} rows are too many for calibration="
                f"{self.name!r}, which allows {most}; use ridge_test, which is made for large q"
            )


def require_tractable(rows: int, columns: int) -> None:
    """Refuse, before any work, data whose rank alone would take minutes to find."""
    if min(rows, columns) > MAX_NEWTON_COLUMNS:
        raise ValueError(
            f"the smaller of n and q must be at most {MAX_NEWTON_COLUMNS:,}, which is the limit; "
            "test a subsample of the rows, or a projection of the columns"
        )


def _require_correctable(likelihood: Likelihood) -> None:
    divergence = likelihood.divergence
    if not (
        (isinstance(divergence, CressieRead) and divergence.gamma == -1)
        or (isinstance(divergence, QuasiEL) and divergence.eps <= _BARTLETT_EPS)
    ):
        raise ValueError(
            f"{divergence!r} has no Bartlett correction: only EL has, and QuasiEL with eps up to "
            f"{_BARTLETT_EPS}; use calibration='bootstrap' or 'f'"
        )
