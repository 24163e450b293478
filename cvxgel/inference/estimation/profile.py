"""The profile: W minimized over the other parameters, followed out from the estimate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import rq

from cvxgel.checker.tolerances import DEFAULT_TOL
from cvxgel.constraints import Moments
from cvxgel.data.arrays import Array
from cvxgel.data.tables import Sheet
from cvxgel.data.targets import read_per_column
from cvxgel.divergences import Divergence
from cvxgel.inference.estimation.crossing import crossing
from cvxgel.inference.estimation.descent import VALUE_PRECISION, Minimum, Search
from cvxgel.inference.estimation.model import MomentModel
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.parallel import run_all
from cvxgel.inference.regions import plane_directions
from cvxgel.inference.results import Interval, Result
from cvxgel.problems.solution import Solution
from cvxgel.solvers.outcome import InconclusiveError

# A second search only has to show whether it leads to a lower minimum.
_ROUGH = 1e-4
# Two searches whose statistics differ by less than this share have found the same minimum.
_SAME_MINIMUM = 1e-7
# `crossing` may stop this share above the critical value, and such a point counts as inside.
_ON_THE_EDGE = 1e-9
# An end is confirmed by a point this share further out: past the error of its search.
_JUST_BEYOND = 1e-7


def require_converged(point: Minimum, model: MomentModel) -> Minimum:
    """An unconverged search never becomes a number."""
    if point.failure:
        raise InconclusiveError(
            f"the search over the parameters did not converge: {point.failure} at "
            f"{model.describe(point.theta)}. They may be weakly identified, or have their best "
            f"value at infinity or at the edge of their range. {model.raised}"
        )
    return point


class Profile:
    """W as a function of the parameters at the positions `fixed`."""

    def __init__(
        self, model: MomentModel, likelihood: Likelihood, estimate: Minimum, fixed: list[int]
    ) -> None:
        order = [j for j in range(len(estimate.theta)) if j not in fixed] + fixed
        self.model = model
        self.fixed = fixed
        self.free = len(order) - len(fixed)
        self.likelihood = likelihood
        self.centre = estimate.theta[fixed]
        # Turn the basis so that its first columns move only the free parameters.
        triangle, turn = rq(estimate.basis[order])
        self.estimate = estimate._replace(
            basis=triangle[np.argsort(order)],
            hessian=turn @ estimate.hessian @ turn.T,
        )
        # Its columns are moves of the fixed parameters by about one standard error.
        self.errors = triangle[self.free :, self.free :] / np.sqrt(model.sample.n)

    def _new_search(self) -> Search:
        """Each question starts cold, so that its answer does not depend on earlier ones."""
        return Search(self.model, self.likelihood, self.free, VALUE_PRECISION)

    def _tangent(self, point: Minimum, change: Array) -> Array | float:
        """How θ moves along the profile, to first order, for a `change` of the fixed part."""
        if (hessian := point.hessian) is None:
            return 0.0
        k = self.free
        held = np.linalg.solve(point.basis[self.fixed, k:], change)
        return point.basis @ np.r_[-np.linalg.solve(hessian[:k, :k], hessian[:k, k:] @ held), held]

    def _guess(self, point: Minimum, values: Array) -> Array:
        """θ on the tangent from `point`, or short of it if the moments are not defined there."""
        change = values - point.theta[self.fixed]
        move = self._tangent(point, change)
        for share in (1, 0.5, 0):
            theta = point.theta + share * move
            theta[self.fixed] = values
            if self.model.values(theta) is not None:
                break
        return theta

    def _step(self, search: Search, point: Minimum, values: Array) -> Minimum:
        return search.minimize(self._guess(point, values), point.basis)

    def _lowest(self, search: Search, found: Minimum) -> Minimum:
        """The profile is not convex, so look for a lower minimum from a second start."""
        if self.free:
            guess = self._guess(self.estimate, found.theta[self.fixed])
            other = replace(search, precision=_ROUGH).recover(guess, self.estimate.basis)
            # It mostly ends at the same minimum, so it is finished only if it would be used.
            if other.hessian is not None and (found.failure or other.statistic < found.statistic):
                other = search.minimize(other.theta, other.basis)
            # A search that failed still shows that the minimum is no higher than where it ended.
            sound, doubtful = sorted([found, other], key=lambda p: (bool(p.failure), p.statistic))
            found = (
                doubtful
                if doubtful.statistic < sound.statistic * (1 - _SAME_MINIMUM) - _SAME_MINIMUM
                else sound
            )
        return found

    def solve(self, theta: Array) -> Solution:
        """The certified solve at θ, on the user's own columns."""
        xi = self.model.sample.restore(self.model.values_at(theta))
        return self.likelihood.solve(Moments(xi))

    def rise(self, point: Minimum) -> float:
        """How far W at `point` is above its value at the estimate."""
        if (rise := point.statistic - self.estimate.statistic) < -DEFAULT_TOL * max(
            1, point.statistic
        ):
            raise InconclusiveError(
                "the estimate is only a local minimum: the statistic is lower at "
                f"{self.model.describe(point.theta)}. Fit again from start={point.theta.tolist()}"
            )
        return max(rise, 0.0)

    @np.errstate(all="ignore")
    def at(self, values: Array) -> Minimum:
        """The best θ with the fixed parameters at `values`, reached in steps that double.

        With no free parameter there is no search, and the statistic is left to `solve`.
        """
        point, change = self.estimate, values - self.centre
        if not self.free:
            return Minimum(values[np.argsort(self.fixed)], point.basis)
        search = self._new_search()
        distance = np.linalg.norm(np.linalg.solve(self.errors, change))
        for halvings in range(int(np.clip(np.log2(distance), 0, 12)), 0, -1):
            if (
                nearer := self._step(search, point, self.centre + change / 2**halvings)
            ).hessian is None:
                break
            point = nearer
        return self._lowest(search, self._step(search, point, values))

    @np.errstate(all="ignore")
    def reach(self, direction: Array, critical: float) -> float:
        """The first multiple of `direction` at which W has risen by `critical`."""
        if critical == np.inf:
            return np.inf
        inside = {0.0: self.estimate}
        search = self._new_search()
        aimed = replace(search, goal=self.estimate.statistic + critical)

        def evaluate(distance: float) -> float:
            nearest = inside[min(inside, key=lambda known: abs(known - distance))]
            guess = self._guess(nearest, self.centre + distance * direction)
            point = aimed.minimize(guess, nearest.basis)
            # Even a search that failed proves that a point is inside, if it got low enough.
            # That it is outside is only a guess, but the end that this leads to is checked below.
            if (rise := self.rise(point)) <= critical * (1 + _ON_THE_EDGE):
                inside[distance] = point
            return rise

        step = np.sqrt(critical) / np.linalg.norm(np.linalg.solve(self.errors, direction))
        for _ in range(8):
            if (distance := crossing(evaluate, critical, step)) == np.inf:
                return distance
            end = self._lowest(search, inside[distance])
            if abs(self.rise(end) - critical) <= DEFAULT_TOL * max(1, end.statistic):
                require_converged(end, self.model)
                return distance
            # Either a lower branch goes on from here, or W jumps, as ET does at the hull's edge.
            step = distance * (1 + _JUST_BEYOND)
            beyond = self._lowest(search, self._step(search, end, self.centre + step * direction))
            if self.rise(beyond) > critical:
                require_converged(beyond, self.model)
                return distance
            inside = {0.0: self.estimate, step: beyond}
        raise InconclusiveError("the search for the end of the region did not converge")

    def interval(self, critical: float) -> Interval:
        """For one parameter, the interval in which W rises by at most `critical`."""
        if critical + self.estimate.statistic >= self.likelihood.ceiling:
            return Interval(-np.inf, np.inf)
        unit = np.abs(self.errors[0])
        ends = np.array([sign * self.reach(sign * unit, critical) for sign in (-1, 1)])
        # With weak instruments the region is two rays, which meet at infinity.
        if np.isinf(ends).sum() == 1 and not self._is_outside(
            self.centre - 1e6 * np.sign(ends.sum()) * unit, critical
        ):
            return Interval(-np.inf, np.inf)
        return Interval(*(self.centre + ends * unit).tolist())

    def _is_outside(self, values: Array, critical: float) -> bool:
        """Whether these values are shown to be rejected, or lie outside the parameters' range."""
        far = self.at(values)
        with np.errstate(all="ignore"):
            if self.model.values(far.theta) is None:
                return True
        try:
            return (
                not far.failure
                and self.rise(far._replace(statistic=self.solve(far.theta).statistic)) > critical
            )
        except InconclusiveError:
            return False


@dataclass(frozen=True, eq=False)
class ProfileRegion:
    """What `Fit.region` returns: the pairs of values that the profile test does not reject.

    Attributes
    ----------
    names : list of str
    centre : ndarray
        The estimates of the two parameters.
    level : float
    critical_value : float
    calibration : str
        What gave the critical value.
    reason : str
        Why that was chosen.
    """

    names: list[str]
    centre: Array
    level: float
    critical_value: float
    calibration: str
    reason: str
    _profile: Profile = field(repr=False)
    _test: Callable[[dict[int, float]], Result] = field(repr=False)
    # How far along a ray the region goes whatever W is.
    _least: Callable[[Array], float] = field(repr=False)

    @property
    def divergence(self) -> Divergence:
        """The divergence that shapes the region."""
        return self._profile.likelihood.divergence

    def contains(self, values: Any) -> bool:
        """Whether a pair, or a mapping from the two names, is in the region.

        Parameters
        ----------
        values : array_like or mapping
        """
        values = read_per_column(
            values, Sheet(self.centre[None], self.names, None, False), "values"
        )
        result = self._test(dict(zip(self._profile.fixed, values, strict=True)))
        return result.statistic <= result.critical_value(level=self.level)

    def __contains__(self, values: Any) -> bool:
        return self.contains(values)

    def boundary(self, points: int = 60, *, n_jobs: int | None = None) -> Array:
        """Points on the edge, in order round it: the first on each ray from the estimate.

        Parameters
        ----------
        points : int, default 60
        n_jobs : int, optional
            The number of joblib workers.

        Returns
        -------
        ndarray, shape (k, 2)
        """
        rays = plane_directions(points) @ self._profile.errors.T
        reach = partial(self._profile.reach, critical=self.critical_value)
        distances = np.maximum(
            run_all(reach, list(rays), n_jobs, "boundary"), [*map(self._least, rays)]
        )
        if np.isinf(distances).any():
            raise ValueError("the region is unbounded, so it has no closed boundary")
        return self.centre + distances[:, None] * rays
