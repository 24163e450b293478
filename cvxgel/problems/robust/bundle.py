"""The best decision under a worst case, by a proximal bundle method.

F(x) = max over Q of Q loss(x) is convex. At any x, a certified solve bounds F(x) from above. Its
weights w are feasible, so the tangent of w'loss lies below F everywhere. The least value of the
largest tangent is then a lower bound, and the tangents also say where to look next.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import ValueCertificate, weakest
from cvxgel.checker.tolerances import EVALUATION
from cvxgel.data.arrays import Array
from cvxgel.problems.extreme import Extreme
from cvxgel.problems.robust.ball import AmbiguitySet
from cvxgel.problems.solution import Solution
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.decisions.curvature import Curvature
from cvxgel.solvers.decisions.decision_set import DecisionSet, Tangent
from cvxgel.solvers.decisions.losses import LossPoint
from cvxgel.solvers.rays import FAR

# A loss with kinks needs about so many steps for each variable.
_STEPS_PER_VARIABLE, _FEWEST_STEPS = 40, 300
# A step is taken if it gains this share of what the tangents promised.
_SUFFICIENT = 0.1
# The lower bound is tried once the tangents promise less than this share of the allowed gap.
_SETTLED = 0.02
# The worst cases themselves are found this much more closely than the decision's.
_INNER = 0.3
_CHEAP_BOUNDS, _MAX_BOUNDS = 8, 14
# A backend returns a decision of 0 to within this.
_NOTHING = 1e-9
# A start that suits this many rows of the loss is mostly in the domain of them all.
_FEW_ROWS = 500
# The spread of the losses is no scale if it is below this share of their size, or of what it was.
_LEAST_SPREAD = 1e-6


class _Visit(NamedTuple):
    """A decision, with its worst case."""

    losses: LossPoint
    worst: Extreme
    tangent: Tangent


class Bundle:
    """The tangents so far, and the best decision among those that were visited."""

    def __init__(
        self, ball: AmbiguitySet, centre: Solution, decisions: DecisionSet, tol: float
    ) -> None:
        self.ball, self.centre, self.decisions, self.tol = ball, centre, decisions, tol
        self.tangents: list[Tangent] = []
        self.lower, self.first_spread = -np.inf, 0.0

    def visit(self, x: Array) -> _Visit | None:
        """The worst case at x, whose tangent joins the bundle. None outside the loss's domain."""
        if (losses := self.decisions.losses.at(x)) is None:
            return None
        worst = self.ball.worst(losses.values, self.centre, _INNER * self.tol)
        if worst.status != "optimal":
            return None
        return _Visit(losses, worst, self._add_tangent(losses, self.ball.weights_of(worst)))

    def _add_tangent(self, losses: LossPoint, weights: Array) -> Tangent:
        """Any feasible weights give one, whether or not they are the worst at this decision."""
        value = weights @ losses.values - EVALUATION * np.abs(weights) @ np.abs(losses.values)
        self.tangents.append(Tangent(losses.x, float(value), losses.gradients(weights[None])[0]))
        return self.tangents[-1]

    def run(self) -> Extreme:
        """Step from the first feasible decision until the bounds meet."""
        if self.decisions.is_empty():
            proof = ValueCertificate(np.inf, np.inf, np.inf, np.zeros(0), "solver", self.tol)
            return Extreme(proof, np.inf, self.ball.budget, None, "No decision meets subject_to.")
        starts = (
            self.decisions.first_point(self.ball.loss.domain, rows) for rows in (_FEW_ROWS, np.inf)
        )
        best = next(filter(None, (self.visit(x) for x in starts if x is not None)), None)
        if best is None:
            return self._without_start()
        # Where the start holds nothing, its losses are no scale. Those of a unit decision stand in.
        self.first_spread = float(best.losses.values.std())
        if not np.abs(best.losses.x).max() > _NOTHING:
            self.first_spread = max(
                self.first_spread,
                float(np.sqrt(best.losses.gram().diagonal().min())) * self.ball.loss.is_affine(),
            )
        metric = Curvature(best.losses, self.first_spread)
        z = None
        gain, attempts, start = metric.reach, 0, best
        for _ in range(_FEWEST_STEPS + _STEPS_PER_VARIABLE * self.decisions.size):
            scale, here = self._scale(best), best.tangent
            # The subproblem is posed in units of the gain that is expected of it.
            size = max(gain, _SETTLED * self.tol * scale)
            root = metric.root / np.sqrt(size)
            unit = metric.unit(size)
            found = self.decisions.proximal(here.point, root, unit, self._near(here, size, unit))
            if found is None or not time_left():
                break
            x = found.point[: self.decisions.size]
            gain = here.value - max(
                tangent.value + tangent.slope @ (x - tangent.point) for tangent in self.tangents
            )
            if (trial := self.visit(x)) is None:
                metric.stiffen(4.0)
                continue
            fall = here.value - trial.tangent.value
            is_better = fall > _SUFFICIENT * max(gain, 0) or (z is None and gain < size * self.tol)
            metric.learn(here, trial.tangent, fall / gain if gain > 0 else 0.0)
            if is_better:
                best, z = trial, found.point
            if z is not None and is_better and self._is_ray(start, best, z):
                return Extreme(
                    ValueCertificate(-np.inf, -np.inf, 0.0, tol=self.tol), -np.inf, self.ball.budget
                )
            if gain <= _SETTLED * self.tol * scale / (1 + attempts):
                self._raise_lower(best, metric, attempts)
                result = self._result(best, z, metric)
                if result.status == "optimal" or (attempts := attempts + 1) > _MAX_BOUNDS:
                    return result
                metric.stiffen(0.25)
        return self._result(best, z, metric)

    def _scale(self, best: _Visit) -> float:
        values = self.ball.sample.select(best.losses.values)
        floor = _LEAST_SPREAD * max(self.first_spread, abs(best.tangent.value))
        return max(float(values.std()), floor) or 1.0

    def _near(self, here: Tangent, size: float, unit: Array) -> list[Tangent]:
        """The tangents that can matter near x, measured from F(x) in units of `size`."""
        depth = [
            here.value - tangent.value - tangent.slope @ (here.point - tangent.point)
            for tangent in self.tangents
        ]
        reach = np.abs([tangent.slope - here.slope for tangent in self.tangents]) @ unit + size
        order = np.argsort(depth / reach)[: 20 + 6 * len(unit)]
        kept = [self.tangents[k] for k in order if depth[k] <= 1e6 * size]
        return [
            Tangent(tangent.point, (tangent.value - here.value) / size, tangent.slope / size)
            for tangent in kept
        ]

    def _raise_lower(self, best: _Visit, metric: Curvature, attempt: int) -> None:
        """Surround the best decision with tangents, so that their largest has a floor near it."""
        here, size = best.tangent, self.tol * self._scale(best)
        steps = metric.axes(size * 4.0 ** (attempt // 2) / (20 * len(here.point)))
        weights = self.ball.weights_of(best.worst)
        # A curved loss mostly has a floor under the same weights, which saves a solve at each
        # point.
        keeps_weights = not self.ball.loss.is_pwl() and attempt < _CHEAP_BOUNDS
        for step in (*steps, *-steps) if attempt % 2 == 0 else ():
            if not time_left():
                break
            if not keeps_weights:
                self.visit(here.point + step)
            elif losses := self.decisions.losses.at(here.point + step):
                self._add_tangent(losses, weights)
        unit = metric.unit(size)
        least = self.decisions.least(here.point, unit, self._near(here, size, unit))
        self.lower = max(self.lower, here.value + size * least)

    def _is_ray(self, start: _Visit, best: _Visit, z: Array) -> bool:
        """Whether a decision absurdly far along the way so far is feasible, and still gains."""
        fall = start.tangent.value - best.tangent.value
        if not fall > 1e6 * self._scale(start):
            return False
        far = self.decisions.losses.at(FAR * best.tangent.point)
        if far is None or not self.decisions.judge(FAR * z, 0 * far.x).residual <= self.tol**2:
            return False
        return (
            self.ball.worst(far.values / FAR, self.centre, self.tol).certificate.upper < -fall / 4
        )

    def _result(self, best: _Visit, z: Array | None, metric: Curvature) -> Extreme:
        scale = self._scale(best)
        if z is None and not len(self.decisions.written.lifted.free):
            z = np.r_[
                best.tangent.point,
                np.zeros(self.decisions.written.lifted.size - self.decisions.size),
            ]
        residual = np.inf if z is None else self.decisions.judge(z, metric.unit(scale)).residual
        upper = best.worst.certificate.upper if residual <= self.tol else np.inf
        link = weakest(["solver", best.worst.certificate.checked_by])
        proof = ValueCertificate(self.lower, upper, residual, None, link, self.tol, scale=scale)
        if proof.status != "optimal":
            note = "The least worst case may not be attained." if time_left() else "Time ran out."
            return Extreme(proof, np.nan, self.ball.budget, None, note)
        self.decisions.publish(z)
        assert best.worst.solution is not None
        best.worst.solution.publish()
        return replace(best.worst, certificate=proof)

    def _without_start(self) -> Extreme:
        proof = ValueCertificate(-np.inf, np.inf, np.inf, None, "solver", self.tol)
        note = (
            "No feasible decision was found at which the loss is finite and its worst case is "
            "certified."
        )
        note = note if time_left() else "Time ran out."
        return Extreme(proof, np.nan, self.ball.budget, None, note)
