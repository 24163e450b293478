"""A fitted model, with its tests, intervals and summary."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cvxgel.constraints import Moments
from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array
from cvxgel.data.labels import NamedArray, position_of
from cvxgel.inference.estimation.descent import Minimum
from cvxgel.inference.estimation.model import MomentModel
from cvxgel.inference.estimation.profile import Profile, ProfileRegion, require_converged
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import ChiSquared, read_level
from cvxgel.inference.parallel import run_all
from cvxgel.inference.results import UNEQUAL_WEIGHTS, Interval, Result
from cvxgel.reports.text import Report, Rounded, Table
from cvxgel.solution import Solution
from cvxgel.solvers.outcome import InconclusiveError


@dataclass(frozen=True, eq=False, repr=False)
class ProfileResult(Result):
    r"""What `Fit.test` returns: a `Result` for the rise of W above its value at the estimate.

    .. math:: \min_{\theta \text{ under the hypothesis}} W(\theta) - W(\hat\theta)

    Attributes
    ----------
    params : NamedArray
        The best θ under the hypothesis.
    """

    params: NamedArray

    def _remarks(self) -> list[str]:
        searched = self.statistic == np.inf and self.df < len(self.params)
        remark = "A search found no values of the other parameters that make it feasible."
        return super()._remarks() + [remark] * searched


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    r"""What `fit` and `regress` return. Parameters are given to its methods by name or by index.

    With D the mean derivative of ξ and :math:`S = P\xi\xi'`, both at the estimate:

    .. math:: \text{cov} = (D'S^{-1}D)^{-1}/n, \qquad \text{LR} = W(\hat\theta), \qquad
              \text{LM} = n \lambda' S \lambda, \qquad J = n \bar\xi' S^{-1} \bar\xi

    Attributes
    ----------
    names : list of str
    df : int
        The number of over-identifying conditions.
    overidentification : dict
        A `Result` for each of "LR", "LM" and "J". Empty if `df` is 0.
    solution : Solution
        The certified solve at the estimate.
    """

    names: list[str]
    df: int
    overidentification: dict[str, Result]
    solution: Solution
    _title: str
    _point: Minimum
    _model: MomentModel = field(repr=False)
    _likelihood: Likelihood = field(repr=False)
    _root: Array = field(repr=False)  # Of the covariance.

    @classmethod
    def at(cls, point: Minimum, model: MomentModel, likelihood: Likelihood, title: str) -> "Fit":
        """The fit whose estimate is a converged `point`.

        :meta private:
        """
        xi, n = model.values_at(point.theta), model.sample.size
        white = model.whitening(xi)
        solution = likelihood.solve(term := Moments(model.sample.restore(xi)))
        statistics = {
            "LR": solution.statistic,
            "LM": n * float(model.masses @ (xi @ solution.multiplier(term)) ** 2),
            "J": n * float(np.sum((model.masses @ xi @ white) ** 2)),
        }
        df, claim = white.shape[1] - len(point.theta), "the moment conditions hold together"
        tests = {
            name: Result(f"{claim} ({name})", statistic, df, "chi2", solution, ChiSquared(df))
            for name, statistic in statistics.items()
            if df
        }
        slopes = white.T @ model.mean_slopes(point.theta, xi, point.basis)
        root = point.basis @ np.linalg.pinv(slopes) / np.sqrt(n)
        return cls(model.names, df, tests, solution, title, point, model, likelihood, root)

    @property
    def params(self) -> NamedArray:
        """The estimates."""
        return NamedArray.of(self._point.theta, self.names)

    @property
    def bse(self) -> NamedArray:
        """The standard errors."""
        return NamedArray.of(np.linalg.norm(self._root, axis=1), self.names)

    def cov_params(self) -> Array:
        """The covariance matrix of the estimates."""
        return self._root @ self._root.T

    @property
    def weights(self) -> Array:
        """The implied weights, under which the moment conditions hold exactly."""
        assert self.solution.weights is not None
        return self.solution.weights

    @property
    def statistic(self) -> float:
        """The LR statistic of over-identification, which is 0 if `df` is."""
        return self.solution.statistic

    @property
    def pvalue(self) -> float:
        """The p-value of `statistic`. NaN if `df` is 0, as there is then nothing to test."""
        return self.overidentification["LR"].pvalue if self.df else np.nan

    def _profile(self, parameters: Sequence[Any]) -> Profile:
        fixed = [position_of(key, self.names) for key in parameters]
        if not fixed or len(set(fixed)) < len(fixed):
            raise ValueError(f"give one or more parameters, each once, not {list(parameters)}")
        return Profile(self._model, self._likelihood, self._point, fixed)

    def test(self, values: Any) -> ProfileResult:
        """Test that some parameters have given values, with the others profiled out.

        Parameters
        ----------
        values : mapping
            From the name or index of each parameter to its value under the hypothesis.
        """
        if not hasattr(values, "items"):
            raise TypeError("values must map names or indices to values, as in test({0: 1.5})")
        profile, model = self._profile([key for key, _ in values.items()]), self._model
        pairs = zip(profile.fixed, values.items(), strict=True)
        held = {self.names[j]: read_number(value, self.names[j]) for j, (_, value) in pairs}
        point = require_converged(profile.at(np.array(list(held.values()))), model)
        solution = profile.solve(point.theta)
        return ProfileResult(
            ", ".join(f"{name} = {value:.7g}" for name, value in held.items()),
            profile.rise(point._replace(statistic=solution.statistic)),
            len(held),
            "chi2",
            solution,
            ChiSquared(len(held)),
            NamedArray.of(point.theta, self.names),
        )

    def interval(self, parameter: Any, *, level: float = 0.95) -> Interval:
        """The profile interval for one parameter. An end is infinite if the data set no limit."""
        return self._profile([parameter]).interval(ChiSquared(1).quantile(read_level(level)))

    def conf_int(self, *, level: float = 0.95, n_jobs: int | None = None) -> NamedArray:
        """The `interval` of every parameter, found by `n_jobs` joblib workers.

        Returns
        -------
        NamedArray, shape (p, 2)
        """
        interval = partial(self.interval, level=read_level(level))
        ends = np.array(run_all(interval, self.names, n_jobs, "intervals"))
        return NamedArray.of(ends, self.names)

    def region(self, first: Any, second: Any, *, level: float = 0.95) -> ProfileRegion:
        """The joint region for two parameters, with the others profiled out."""
        profile, critical = (
            self._profile([first, second]),
            ChiSquared(2).quantile(read_level(level)),
        )
        names = [self.names[j] for j in profile.fixed]
        return ProfileRegion(names, profile.centre.copy(), level, critical, profile, self.test)

    def _line(self, name: str, level: float) -> list[Any]:
        value, error = self.params[name], self.bse[name]
        wald = Rounded(value / error, 4), f"{ChiSquared(1).tail((value / error) ** 2):.3f}"
        ends: list[Any] = [None, None]
        with suppress(InconclusiveError):
            ends = [Rounded(end, 5) for end in self.interval(name, level=level)]
        return [name, Rounded(value, 5), Rounded(error, 4), *wald, *ends]

    def summary(self, *, level: float = 0.95, n_jobs: int | None = None) -> Report:
        """For each parameter: the estimate, its standard error and z, and the profile interval.

        Returns
        -------
        str
            Plain text, which a notebook shows as tables.
        """
        tail = (1 - read_level(level)) / 2
        lines = run_all(partial(self._line, level=level), self.names, n_jobs, "summary")
        header = ("", "coef", "std err", "z", "P>|z|", f"[{tail:.4g}", f"{1 - tail:.4g}]")
        title = (
            f"{self._title}\n{self._likelihood.divergence!r}; observations: "
            f"{self._model.sample.size:,}; moment conditions: {self.df + len(self.names)}; "
            f"parameters: {len(self.names)}"
        )
        tests = [
            (name, Rounded(test.statistic, 5), test.df, Rounded(test.pvalue, 3))
            for name, test in self.overidentification.items()
        ]
        note = "Intervals are from the profile. z is coef / std err; test() gives a profile test."
        note += f"\n{UNEQUAL_WEIGHTS}" * (not self._model.sample.is_uniform)
        if any(None in line for line in lines):
            note += "\nA blank is a search that did not converge; interval() says why."
        overidentification = Table(("over-identification", "statistic", "df", "p-value"), tests)
        return Report.of(title, Table(header, lines), overidentification if tests else "", note)

    def __repr__(self) -> str:
        return (
            f"<Fit by {self._likelihood.divergence!r}: {self._model.describe(self._point.theta)}>"
        )
