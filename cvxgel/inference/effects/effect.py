"""What users call and get back: the effect, its standard error, its test and its interval."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cvxgel.constraints.summary import describe_negative_weights
from cvxgel.data.arguments import read_number, require_choice
from cvxgel.data.arrays import Array, frozen
from cvxgel.data.covariates import is_categorical, read_covariates
from cvxgel.data.labels import shared_index, with_row_labels
from cvxgel.data.reports import Printable, Report, Rounded, Table, show
from cvxgel.data.samples import Sample, read_mask
from cvxgel.data.tables import read_column
from cvxgel.divergences import EL, ET, Divergence
from cvxgel.inference.calibrations.base import RESAMPLES, Calibrated, MeanTest, Options, Seed
from cvxgel.inference.calibrations.choice import calibrate
from cvxgel.inference.calibrations.design import scheme_of
from cvxgel.inference.effects.balancing import Group, OwnMoments, balance, two_groups
from cvxgel.inference.effects.linearization import Linearization
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import read_level
from cvxgel.inference.results import UNEQUAL_WEIGHTS, Interval, Result
from cvxgel.inference.sampling.base import Sampling, Spread
from cvxgel.problems.solution import Solution

_ESTIMANDS = {"ATT": "The average effect on the treated", "ATE": "The average effect on all"}
# Errors below this share of the outcome's own are rounding.
_EXACT = 1e-10
_NO_ERROR = (
    "the treatment and the covariates fit the outcome exactly, so the data say nothing about the "
    "effect's error"
)


@dataclass(frozen=True, eq=False, repr=False)
class TreatmentEffect(Printable):
    """What `treatment_effect` returns. Print it for a summary.

    Attributes
    ----------
    estimand : str
    estimate : float
    solution : Solution
        The certified balancing problem, whose ``balance()`` compares the covariates. For the ATT
        its rows are the controls. For the ATE it has the samples "treated" and "control".
    """

    estimand: str
    estimate: float
    solution: Solution
    _weights: Array = field(repr=False)
    _groups: list[Group] = field(repr=False)
    _linear: Linearization = field(repr=False)
    _sample: Sample = field(repr=False)
    _options: Options = field(repr=False)

    @property
    def weights(self) -> ArrayLike:
        """One for every row, and a Series if the rows had an index. They sum to 1 in each group."""
        return with_row_labels(frozen(self._sample.restore(self._weights)), self._sample.index)

    @property
    def standard_error(self) -> float:
        """The sandwich's on independent rows, and the scheme's own under `sampling`."""
        if (sampling := self._options.sampling) is None or sampling.is_independent:
            return self._size_of(self._linear.errors)
        return np.inf if self._spread.doubt else float(np.linalg.norm(self._spread.root))

    @cached_property
    def pvalue(self) -> float:
        """Of the hypothesis of no effect. It is below 1 - level when `interval` leaves out 0."""
        return self.test().pvalue

    def test(self, value: float = 0.0) -> Result:
        """Test that the effect has a value.

        Parameters
        ----------
        value : float, default 0
        """
        value, calibrated = read_number(value, "value"), self._calibrated
        effects = {"the linearized effect": self.estimate + self._values}
        solution = Likelihood(EL(), self._sample).solve(
            OwnMoments(effects, value, name="this test")
        )
        hypothesis = f"{self.estimand} = {value:.7g}"
        return Result(hypothesis, solution.statistic, 1, solution, calibrated).drawn()

    def interval(self, level: float = 0.95) -> Interval:
        """The profile interval: the values that `test` does not reject.

        Parameters
        ----------
        level : float, default 0.95
        """
        critical, values = self._calibrated.law.quantile(read_level(level)), self._values
        ends = []
        for sign in (-1, 1):
            weights = Likelihood(EL(), self._sample).highest(sign * values, critical)
            ends.append(
                self.estimate + float(sign * np.inf if weights is None else weights @ values)
            )
        return Interval(*ends).under(self._calibrated)

    def summary(self, *, level: float = 0.95) -> Report:
        """The estimate with its error, interval and p-value; and the size of each group.

        Parameters
        ----------
        level : float, default 0.95
        """
        level, claim = read_level(level), self.solution.instance
        lines = [("estimate", self.estimate), ("standard error", Rounded(self.standard_error, 4))]
        notes = describe_negative_weights(claim, self.solution.witness)
        if self._is_exact:
            notes.append(f"There is no test, as {_NO_ERROR}.")
        else:
            test, (name, law, _) = self.test(), self._calibrated
            lines += [
                (f"{100 * level:g}% interval", " to ".join(map(show, self.interval(level)))),
                ("p-value of no effect", test.shown_pvalue(4)),
                ("calibration", f"{name}: {law.description}"),
            ]
            notes += [] if test.can_reject else [law.why_powerless]
            if name == "chi2" and self._sample.is_weighted and not self._options.sampling:
                notes.append(UNEQUAL_WEIGHTS)
        repeats, squares = self._sample.repeats, self._weights**2 / self._sample.repeats
        sizes = [
            (name, repeats[rows].sum(), Rounded(1 / squares[rows].sum(), 6))
            for name, rows, _ in self._groups
        ]
        return Report.of(
            f"{_ESTIMANDS[self.estimand]} ({self.estimand}), balanced by {claim.divergence!r}",
            Table(("", ""), [(label, show(value)) for label, value in lines]),
            Table(("group", "observations", "effective size"), sizes),
            "\n".join(notes),
        )

    def _size_of(self, errors: Array) -> float:
        return float(np.linalg.norm(errors / np.sqrt(self._sample.repeats)))

    @property
    def _is_exact(self) -> bool:
        linear = self._linear
        return self._size_of(linear.errors) <= _EXACT * self._size_of(self._weights * linear.y)

    @property
    def _values(self) -> Array:
        """To first order, a reweighting of the rows moves the estimate by its mean of these."""
        return self._linear.errors / self._sample.masses

    @cached_property
    def _spread(self) -> Spread:
        scheme, sample = scheme_of(self._options.sampling, self._sample)
        influence = self._linear.influence(sample, scheme.groups(sample) is not None)
        return scheme.spread(influence, sample)

    @cached_property
    def _calibrated(self) -> Calibrated:
        if self._is_exact:
            raise ValueError(_NO_ERROR)
        tested = MeanTest(EL(), Likelihood(EL(), self._sample).pool, self._values[:, None], 1)
        if self._options.calibration == "bootstrap":  # Residuals are short by their leverage.
            growth = np.linalg.norm(self._spread.root) / self.standard_error
            tested = replace(tested, inflation=float(growth**2))
        elif self._options.sampling or not self._options.calibration:
            tested = replace(tested, spread=self._spread)
        return calibrate(tested, self._options)


def treatment_effect(
    outcome: ArrayLike,
    treated: ArrayLike,
    covariates: object,
    divergence: Divergence = ET(),
    *,
    estimand: str = "ATT",
    calibration: str | None = None,
    resamples: int = RESAMPLES,
    rng: Seed = None,
    base_weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    sampling: Sampling | None = None,
) -> TreatmentEffect:
    r"""Estimate an average effect, with weights that balance the means of the covariates.

    .. math:: \hat\tau = \sum_{\text{treated}} w_i y_i - \sum_{\text{controls}} w_i y_i

    For the ATT the controls are reweighted to the means of the treated, and for the ATE both
    groups to those of all the rows. The standard error allows for those means being estimates.
    For the ATT under `ET`, with e the residuals of the w-weighted regression of y on the covariates
    among the controls, its square is

    .. math:: \sum_{\text{treated}} (e_i - \hat\tau)^2 / n_1^2 + \sum_{\text{controls}} w_i^2 e_i^2

    Another divergence weights that regression by :math:`p_i \psi''(x_i)`. Tests and intervals
    profile the empirical likelihood over reweightings of all the rows, with the effect taken to
    first order in the reweighting. They are computed when they are asked for.

    Parameters
    ----------
    outcome : array_like, shape (n,)
    treated : array_like of bool, shape (n,)
        True or 1 for a treated row, and False or 0 for a control.
    covariates : DataFrame, mapping or array_like
        A column of text or of a categorical type is balanced level by level. Columns may be
        collinear or constant, and need no scaling.
    divergence : Divergence, default ET()
        Of the balancing weights. `ET` is entropy balancing; `Bounded` and `Logit` limit them.
    estimand : {"ATT", "ATE"}, default "ATT"
    calibration : {"chi2", "bootstrap"}, optional
        For the p-value and the interval. By default W is scaled by the jackknife's variance, which
        exceeds the squared standard error where rows have leverage, and is compared with F on
        Satterthwaite's degrees of freedom. "chi2" is the textbook rule, with no such allowance.
    resamples : int, default 1999
    rng : int or numpy.random.Generator, optional
    base_weights : array_like, optional
        Sampling weights.
    counts : array_like, optional
        Frequencies: row i stands for ``counts[i]`` observations.
    sampling : Clusters or TimeSeries, optional
        How the rows were drawn, if not independently. A cluster may have rows of both groups.

    Returns
    -------
    TreatmentEffect

    Raises
    ------
    ValueError
        If the groups cannot be balanced. The message names the covariates at fault.

    See Also
    --------
    calibrated_mean : For targets that come from outside the sample.

    Examples
    --------
    The treated gain 2 in the north, where two of three live, and 5 in the south.

    >>> region = ["north", "north", "south", "north", "north", "south", "south", "south"]
    >>> effect = treatment_effect([3, 5, 12, 1, 3, 6, 7, 8], [1, 1, 1, 0, 0, 0, 0, 0], region)
    >>> round(effect.estimate, 6)
    3.0
    """
    require_choice(estimand, "estimand", list(_ESTIMANDS))
    options = Options.read(calibration, ("chi2", "bootstrap"), sampling, resamples, rng)
    sheet = read_column(outcome, "outcome", shift=True, gaps=True)
    # Missing outcomes are looked at below, where the message can name the argument.
    given = Likelihood.read(replace(sheet, gaps=None), divergence, base_weights, True, counts)
    sample, y = given.sample, given.sample.values_of(sheet, "outcome")[:, 0]
    if is_categorical(treated):
        raise ValueError("treated must be True or False in each row, as in data['arm'] == 'drug'")
    sample.require_rows(mask := read_mask(treated, "treated"), "treated")
    x = read_covariates(covariates, sample)
    index = shared_index([("covariates", x.index), ("treated", mask.index)])
    sample = replace(sample, index=index)

    is_treated = sample.select(mask.values[:, 0]) > 0
    groups = two_groups(is_treated, sample, sampling)
    everyone = Group("all", np.arange(sample.size), np.array(sample.masses))
    target, moved = (groups[0], groups[1:]) if estimand == "ATT" else (everyone, groups)
    solution, reweighted = balance(moved, target, x, given.divergence, sample)
    weights = np.zeros(sample.size)
    weights[target.rows] = target.masses
    for each in reweighted:
        weights[each.group.rows] = each.weights
    linear = Linearization.of(y, target, reweighted, sample)
    return TreatmentEffect(
        estimand, linear.estimate, solution, weights, groups, linear, sample, options
    )
