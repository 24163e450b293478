"""A fitted model, with its tests, intervals and summary."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array
from cvxgel.data.labels import NamedArray, position_of
from cvxgel.data.reports import Report, Rounded, Table
from cvxgel.inference.estimation.descent import Minimum
from cvxgel.inference.estimation.model import MomentModel
from cvxgel.inference.estimation.profile import Profile, ProfileRegion, require_converged
from cvxgel.inference.estimation.uncertainty import Uncertainty
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import read_level
from cvxgel.inference.parallel import run_all
from cvxgel.inference.results import EXTRAPOLATED, UNEQUAL_WEIGHTS, Interval, Result
from cvxgel.problems.solution import Solution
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
        return super()._remarks() + ([remark] if searched else [])


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    r"""What `fit` and `regress` return. Parameters are given to its methods by name or by index.

    With D the mean derivative of ξ and :math:`S = P\xi\xi'`, both at the estimate:

    .. math:: \text{cov} = (D'S^{-1}D)^{-1}/n, \qquad \text{LR} = W(\hat\theta), \qquad
              \text{LM} = n \lambda' S \lambda, \qquad J = n \bar\xi' S^{-1} \bar\xi

    That is cov under ``calibration="chi2"``. By default it is the jackknife's: see `Clusters`.

    Attributes
    ----------
    names : list of str
    df : int
        The number of over-identifying conditions.
    solution : Solution
        The certified solve at the estimate.
    """

    names: list[str]
    df: int
    _tests: dict[str, Result]
    solution: Solution
    _title: str
    _point: Minimum
    _model: MomentModel = field(repr=False)
    _likelihood: Likelihood = field(repr=False)
    _uncertainty: Uncertainty = field(repr=False)

    def _axes(self, positions: Sequence[int] | slice = slice(None)) -> Array:
        """Some parameters, as contrasts."""
        return np.eye(len(self.names))[:, positions]

    @property
    def params(self) -> NamedArray:
        """The estimates."""
        return NamedArray.of(self._point.theta, self.names)

    @property
    def bse(self) -> NamedArray:
        """The standard errors, from the variance that calibrates the tests and intervals."""
        return NamedArray.of(self._uncertainty.errors(self._axes()), self.names)

    @property
    def bse_df(self) -> NamedArray:
        """The degrees of freedom of each standard error, for Student's t."""
        return NamedArray.of(self._uncertainty.dfs(self._axes()), self.names)

    def cov_params(self) -> Array:
        """The covariance matrix of the estimates."""
        return self._uncertainty.correlations(self._axes()) * np.outer(self.bse, self.bse)

    @property
    def weights(self) -> Any:
        """The implied weights, under which the moment conditions hold exactly at the estimate."""
        return self.solution.weights

    @property
    def overidentification(self) -> dict[str, Result]:
        """A `Result` for each of "LR", "LM" and "J". Empty if `df` is 0."""
        return {name: test.drawn() for name, test in self._tests.items()}

    @property
    def statistic(self) -> float:
        """The LR statistic of over-identification, which is 0 if `df` is."""
        return self._tests["LR"].statistic if self.df else self.solution.statistic

    @property
    def pvalue(self) -> float:
        """The p-value of `statistic`. NaN if `df` is 0, as there is then nothing to test."""
        return self._tests["LR"].pvalue if self.df else np.nan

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
        profile = self._profile([key for key, _ in values.items()])
        model = self._model
        pairs = zip(profile.fixed, values.items(), strict=True)
        held = {self.names[j]: read_number(value, self.names[j]) for j, (_, value) in pairs}
        point = require_converged(profile.at(np.array(list(held.values()))), model)
        solution = profile.solve(point.theta)
        rise = profile.rise(point._replace(statistic=solution.statistic))
        distances = np.array(list(held.values())) - profile.centre
        return ProfileResult(
            ", ".join(f"{name} = {value:.7g}" for name, value in held.items()),
            rise,
            len(held),
            solution,
            self._uncertainty.calibrate_at(self._axes(profile.fixed), distances, rise),
            NamedArray.of(point.theta, self.names),
            _ceiling=self._likelihood.ceiling - self._point.statistic,
        ).drawn()

    def interval(self, parameter: Any, *, level: float = 0.95) -> Interval:
        """The profile interval for one parameter. An end is infinite if the data set no limit.

        Parameters
        ----------
        parameter : str or int
        level : float, default 0.95
        """
        profile = self._profile([parameter])
        calibrated = self._uncertainty.calibrate(axes := self._axes(profile.fixed))
        low, high = profile.interval(calibrated.law.quantile(level := read_level(level)))
        centre, half = (
            float(profile.centre[0]),
            self._uncertainty.wald_reach(axes, np.ones(1), level),
        )
        return Interval(min(low, centre - half), max(high, centre + half)).under(calibrated)

    def conf_int(self, *, level: float = 0.95, n_jobs: int | None = None) -> NamedArray:
        """The `interval` of every parameter, one to a row.

        Parameters
        ----------
        level : float, default 0.95
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        NamedArray, shape (p, 2)
        """
        interval = partial(self.interval, level=read_level(level))
        ends = np.array(run_all(interval, self.names, n_jobs, "intervals"))
        return NamedArray.of(ends, self.names)

    def region(self, first: Any, second: Any, *, level: float = 0.95) -> ProfileRegion:
        """The joint region for two parameters, with the others profiled out.

        Parameters
        ----------
        first, second : str or int
        level : float, default 0.95
        """
        profile = self._profile([first, second])
        name, law, reason = self._uncertainty.calibrate(axes := self._axes(profile.fixed))
        names = [self.names[j] for j in profile.fixed]
        critical = law.quantile(read_level(level))
        least = partial(self._uncertainty.wald_reach, axes, level=level)
        return ProfileRegion(
            names, profile.centre.copy(), level, critical, name, reason, profile, self.test, least
        )

    def _line(self, name: str, level: float) -> list[Any]:
        value, error = self.params[name], self.bse[name]
        ends: list[Rounded | None] = [None, None]
        pvalue = None
        with suppress(InconclusiveError):
            ends = [Rounded(end, 5) for end in self.interval(name, level=level)]
        with suppress(InconclusiveError):
            pvalue = self.test({name: 0}).shown_pvalue(3)
        calibration = self._uncertainty.calibrate(self._axes([self.names.index(name)])).name
        return [name, Rounded(value, 5), Rounded(error, 4), pvalue, *ends, calibration]

    def summary(self, *, level: float = 0.95, n_jobs: int | None = None) -> Report:
        """For each parameter: the estimate, its standard error, and its profile test and interval.

        Parameters
        ----------
        level : float, default 0.95
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        str
            Plain text, which a notebook shows as tables.
        """
        tail = (1 - read_level(level)) / 2
        lines = run_all(partial(self._line, level=level), self.names, n_jobs, "summary")
        header = (
            "",
            "coef",
            "std err",
            "p-value",
            f"[{tail:.4g}",
            f"{1 - tail:.4g}]",
            "calibration",
        )
        title = (
            f"{self._title}\n{self._likelihood.divergence!r}; observations: "
            f"{self._model.sample.n:,.0f}; moment conditions: {self.df + len(self.names)}; "
            f"parameters: {len(self.names)}"
        )
        tests = [
            (name, Rounded(test.statistic, 5), test.df, test.shown_pvalue(3), test.calibration)
            for name, test in self.overidentification.items()
        ]
        note = "Each p-value is the profile test of 0, so it agrees with its interval."
        if self._uncertainty.is_textbook and self._model.sample.is_weighted:
            note += f"\n{UNEQUAL_WEIGHTS}"
        laws = [self._uncertainty.calibrate(axis[:, None]).law for axis in self._axes()]
        powerless = [law for law in laws if not law.can_reject(np.inf)]
        powerless += [
            test._null for test in self.overidentification.values() if not test.can_reject
        ]
        note += "".join(dict.fromkeys(f"\n{law.why_powerless}" for law in powerless))
        drawn = [line[3] for line in (*lines, *tests) if line[-1] == "bootstrap"]
        if any(
            isinstance(p, Rounded) and p.value < 1 / (self._uncertainty.options.resamples + 1)
            for p in drawn
        ):
            note += f"\n{EXTRAPOLATED}"
        if any(None in line for line in lines):
            note += "\nA blank is a search that did not converge; interval() or test() says why."
        overidentification = Table(
            ("over-identification", "statistic", "df", "p-value", "calibration"), tests
        )
        return Report.of(title, Table(header, lines), overidentification if tests else "", note)

    def __repr__(self) -> str:
        return (
            f"<Fit by {self._likelihood.divergence!r}: {self._model.describe(self._point.theta)}>"
        )
