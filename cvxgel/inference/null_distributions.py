"""What a statistic is compared with: its law under the hypothesis, or a bound on that law."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from cvxgel.checker import DEFAULT_TOL
from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array


def read_level(level: float) -> float:
    """Check a confidence level."""
    return read_number(level, "level", 0, 1, strict=True)


class NullDistribution(ABC):
    """The calibration of a statistic."""

    @abstractmethod
    def tail(self, statistic: float) -> float:
        """The p-value."""

    @abstractmethod
    def quantile(self, level: float) -> float:
        """The critical value, which may be inf."""

    @property
    @abstractmethod
    def description(self) -> str:
        """This law in a few words."""


@dataclass(frozen=True)
class ChiSquared(NullDistribution):
    """`factor` times χ² with `df` degrees of freedom."""

    df: int
    factor: float = 1.0

    def tail(self, statistic: float) -> float:
        return float(special.chdtrc(self.df, statistic / self.factor)) if self.df else 1.0

    def quantile(self, level: float) -> float:
        return float(self.factor * special.chdtri(self.df, 1 - level)) if self.df else 0.0

    @property
    def description(self) -> str:
        return f"{self.factor:.5g} times " * (self.factor != 1) + f"chi-square({self.df})"


@dataclass(frozen=True)
class Hotelling(NullDistribution):
    """q(n - 1)/(n - q) times F(q, n - q)."""

    q: int
    n: int

    @property
    def _factor(self) -> float:
        return self.q * (self.n - 1) / (self.n - self.q)

    def tail(self, statistic: float) -> float:
        return float(special.fdtrc(self.q, self.n - self.q, statistic / self._factor))

    def quantile(self, level: float) -> float:
        return float(self._factor * special.fdtri(self.q, self.n - self.q, level))

    @property
    def description(self) -> str:
        return f"{self._factor:.5g} times F({self.q}, {self.n - self.q})"


@dataclass(frozen=True)
class ThreeMoments(NullDistribution):
    """A shifted and scaled χ² with these cumulants; the normal law if `third` is not positive."""

    mean: float
    variance: float
    third: float = 0.0

    @property
    def _df(self) -> float:
        skewness = self.third / self.variance**1.5
        return 8 / skewness**2 if skewness > 1e-5 else np.inf

    def tail(self, statistic: float) -> float:
        z, df = (statistic - self.mean) / np.sqrt(self.variance), self._df
        if df == np.inf:
            return float(special.ndtr(-z))
        return float(special.chdtrc(df, max(0.0, df + z * np.sqrt(2 * df))))

    def quantile(self, level: float) -> float:
        z, df = special.ndtri(level), self._df
        if df < np.inf:
            z = (special.chdtri(df, 1 - level) - df) / np.sqrt(2 * df)
        return float(self.mean + z * np.sqrt(self.variance))

    @property
    def description(self) -> str:
        shape = "normal" if self._df == np.inf else f"chi-square({self._df:.4g}) moved to"
        return f"{shape} mean {self.mean:.5g}, variance {self.variance:.5g}"


@dataclass(frozen=True)
class Resampled(NullDistribution):
    """The law of simulated statistics, among which the observed one is counted too."""

    draws: Array

    def tail(self, statistic: float) -> float:
        # Statistics that agree to within their certificates are ties.
        least = min(statistic * (1 - 2 * DEFAULT_TOL), statistic - 2 * DEFAULT_TOL)
        reached = int(np.count_nonzero(self.draws >= least))
        return 0.0 if statistic == np.inf and not reached else (1 + reached) / (1 + len(self.draws))

    def quantile(self, level: float) -> float:
        rank = int(np.ceil(level * (len(self.draws) + 1) - 1e-9))
        return float(np.r_[np.sort(self.draws), np.inf][max(rank, 1) - 1])

    @property
    def description(self) -> str:
        infinite = np.count_nonzero(np.isinf(self.draws))
        return f"{len(self.draws):,} draws" + f", {infinite:,} of them infinite" * bool(infinite)


@dataclass(frozen=True)
class SelfNormalized(NullDistribution):
    """The law of W that follows from a `law` of the self-normalized sum T ≤ n.

    If φ'' ≥ ε then εW ≤ T with free mass, and εW ≤ T/(1 - T/n) with mass 1. Chi-square has
    ε = 1, and equality.
    """

    law: NullDistribution
    n: int
    normalize: bool
    eps: float = 1.0

    def tail(self, statistic: float) -> float:
        scaled = self.eps * statistic
        if self.normalize:
            scaled = self.n if scaled == np.inf else scaled / (1 + scaled / self.n)
        return self.law.tail(scaled)

    def quantile(self, level: float) -> float:
        if (u := self.law.quantile(level)) >= self.n:
            return np.inf
        return u / (self.eps * (1 - u / self.n if self.normalize else 1))

    @property
    def description(self) -> str:
        return f"{self.law.description}, for the self-normalized sum"


@dataclass(frozen=True)
class Uninformative(NullDistribution):
    """For a statistic that takes the same value whether or not the hypothesis holds."""

    def tail(self, statistic: float) -> float:
        return 1.0

    def quantile(self, level: float) -> float:
        return np.inf

    @property
    def description(self) -> str:
        return "none: the statistic is the same under every change of signs"
