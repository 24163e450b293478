"""Newton steps for: maximize t subject to objective(m) ≥ t and I + g ≤ budget.

The notation is that of solvers/form.py, and t is the *level*. Let V(t) be the least I + g in the
quadratic model at that level. V is convex, and its slope is the multiplier ν of the objective,
called its *price*. Each step is an ordinary Newton step, at the t where V(t) = budget.

`increase` is how far t lies above the form's own level. If the other constraints stop t before the
budget is spent, `edge` holds a ray that shows it.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from cvxgel.data.numeric.arrays import EPS, ROUNDING, Array
from cvxgel.data.numeric.matrices import assembled, diagonal, scale_rows, take_rows
from cvxgel.divergences.cones import Cones
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.product import Product
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.cones.direct import Pattern
from cvxgel.solvers.form import Candidate, Form, LevelShift
from cvxgel.solvers.linalg.local_model import Step, maximize_model
from cvxgel.solvers.linalg.quadratic import Quadratic
from cvxgel.solvers.newton.proximal import ProximalStep

_MAX_TRIALS = 40
# The model's value has to meet the budget only to this share of it.
_ON_BUDGET = 1e-13
# A multiplier of the budget below this, in units in which the step has size 1, means it is slack.
_SLACK = 1e-8
# Far from the answer the model can overstate the least I, and so look infeasible. The cone then
# keeps this share of the budget, and its radius is widened by these factors in turn.
_LEAST_ROOM, _WIDENINGS = 0.01, (1, 1.5, 3, 10)
# Under a reward the budget may be 0, so this much of W is left to spare for the backend's error.
_SPARE = 1e-7


class Ray(NamedTuple):
    """A direction in which the level rises for ever: by `increase`, while the rest moves so."""

    increase: float
    ratios: Array
    # By the number of each set in cones: the move of its point, in units, and those units.
    points: dict[int, tuple[Array, Array]]

    @classmethod
    def of(cls, form: Form, unit: float, x: Array, ratios: Array | float = 0.0) -> "Ray":
        """From a backend's ray x, which has the blocks' variables first and the level last."""
        points = {
            form.blocks.index(block): (x[place][: len(block.unit)] / x[-1], block.unit)
            for block, place in form.product.columns_in_cones()
        }
        return cls(unit, np.zeros(form.size) + ratios / x[-1], points)


class UnboundedError(BackendError):
    """The objective grows without bound at no cost in divergence."""

    def __init__(self, ray: Ray) -> None:
        super().__init__("the objective is unbounded")
        self.ray = ray


class LevelStep:
    """The step where h has closed forms. It solves V(t) = budget by quadratic interpolation.

    Shifting the set by t is the same as shifting the model's moments back, so no set is rebuilt.
    """

    def __init__(self, level_shift: LevelShift, budget: float) -> None:
        """The `budget` is on the scale of I."""
        self.level_shift, self.budget = level_shift.on_moments, budget
        self.increase, self._curvature = 0.0, 0.0
        self._source: Product | None = None
        # If the set itself stops the level, the direction that shows it.
        self.edge: Candidate | None = None

    def __call__(
        self, form: Form, model: Quadratic, multipliers: Array, value: float, mean_psi: float
    ) -> Step:
        product, level_shift, before = self._binding(form.product), self.level_shift, None
        curvature = self._curvature or level_shift.dot(level_shift) ** 2 / (
            model.curvature(level_shift) or 1.0
        )  # A guess at dν/dt.
        increase, highest, self.edge = self.increase, np.inf, None
        start, moved = multipliers, np.zeros(len(multipliers))
        for trial in range(_MAX_TRIALS):
            # Each trial starts where the last one ended, which saves rounds on a curved set.
            moments = model.gradient - increase * level_shift + model.times(moved)
            step = maximize_model(product, Quadratic(model.factor, moments, *model[2:]), start)
            if step.is_ray:  # This level is infeasible. Move to where the ray stops proving that.
                slope = float(level_shift.dot(step.move))
                if not abs(slope) > ROUNDING * np.abs(level_shift).dot(np.abs(step.move)):
                    return step  # No level is feasible.
                gain = product.dual_term(step.move) - moments.dot(step.move)
                increase -= (gain + EPS * 2**trial * abs(increase * slope)) / slope
                if slope > 0:
                    highest, self.edge = increase, Candidate(step.move, is_ray=True)
                continue
            price = float(level_shift.dot(step.end))
            start, moved = step.end, moved + step.move
            step = Step(moved, start, step.dual_term + increase * price, False, {}, increase, price)
            unspent = (
                self.budget
                - step.dual_term
                + mean_psi
                + model.gradient.dot(step.move)
                + model.curvature(step.move) / 2
            )
            if before and (seen := (price - before.price) / (increase - before.increase)) > 0:
                curvature = seen
            # The larger root of unspent - ν d - curvature d²/2, or else the d that maximizes it.
            root = sqrt(max(price * price + 2 * curvature * unspent, 0.0))
            change = (
                2 * unspent / (price + root) if price > 0 < root else (root - price) / curvature
            )
            following = min(increase + change, highest)
            if abs(change) * max(price, root) <= _ON_BUDGET * self.budget or following in (
                increase,
                before and before.increase,
            ):
                break
            before, increase = step, following
        self.increase, self._curvature = increase, curvature
        self.edge = self.edge if increase == highest else None
        return step

    def _binding(self, product: Product) -> Product:
        """The sets with the objective's bound as an equality: it is active, and that is quicker."""
        if not product.is_box or np.count_nonzero(self.level_shift) > 1:
            return product
        if self._source is not product:
            [box] = product.factors
            bound = np.where(self.level_shift > 0, box.lower, box.upper)
            ends = (np.where(self.level_shift == 0, end, bound) for end in (box.lower, box.upper))
            self._source, self._held = product, Product([Box(None, [], *ends)])
        return self._held


class LevelConeStep(ProximalStep):
    """With cones: maximize the level, with the model's I + g ≤ budget as one second-order cone.

    |z + Rλ|²/2 + g(m)  ≤  budget - I_k + |Rλ|²/2

    I_k is the divergence now, and z, R and the link are as in `proximal.py`. The right side is the
    `room`. The variables are z, the blocks' x, and the increase. The rows are the link, the blocks'
    cones, and the budget's cone: its radius, z + Rλ, and the terms whose squares make up g.

    A linear cost c in g takes one more row: |v|² ≤ r² - 2c is the cone |(v, c/r)| ≤ r - c/r.
    """

    def __init__(self, form: Form, level_shift: LevelShift, budget: float) -> None:
        super().__init__(form)
        self.level_shift, self.budget, self.increase = level_shift, budget, 0.0
        self.edge: Candidate | None = None
        self._spare = _SPARE / (2 * form.n)
        self._on_rows = np.zeros(len(self.program.offset))
        if level_shift.on_cones is not None:
            self._on_rows[self.product.rows_of(level_shift.block)] = (
                level_shift.unit * level_shift.on_cones
            )

    def __call__(
        self, form: Form, model: Quadratic, multipliers: Array, value: float, mean_psi: float
    ) -> Step:
        if form.product is not self.product:  # The tangent of a cap has moved.
            self._lay_out(form)
        # The unit of z, in which the radius is about 1. A reward lets I exceed the budget.
        size = sqrt(
            max(
                self.budget,
                EPS,
                form.has_penalty * (multipliers @ model.gradient - mean_psi + 1 / form.n),
            )
        )
        x, prices, budget_price = self._solve(form, model, multipliers, mean_psi, size)
        shift = self.increase * self.level_shift.on_moments
        if budget_price > _SLACK:
            step = self._step(multipliers, size, x, prices / budget_price, shift)
            self.edge, price = None, size**2 / (budget_price * self.level_shift.unit)
            return step._replace(increase=self.increase, price=price)
        # The budget is slack, so the other multipliers are a ray that shows what stops the level.
        ray = self._step(multipliers, size, x, prices, shift)
        self.edge = Candidate(ray.end, is_ray=True, cones=ray.cones)
        return ray._replace(is_ray=True, increase=self.increase)

    def _solve(
        self, form: Form, model: Quadratic, multipliers: Array, mean_psi: float, size: float
    ) -> tuple[Array, Array, float]:
        """Set `increase`. Return x, the multipliers of the link and cones, and the budget's."""
        centre, squared = model.factor @ multipliers, np.flatnonzero(self.squares)
        room = self.budget - multipliers @ model.gradient + mean_psi + centre @ centre / 2
        radius = sqrt(2 * max(room, _LEAST_ROOM * size**2)) / size
        # A reward can make up for a room below 0, so what the radius adds to that is a cost.
        is_charged = bool(self.fixed_cost or np.any(self.cost))
        fixed_cost = is_charged * ((self.fixed_cost + self._spare - room) / size**2 + radius**2 / 2)
        link = (self.moments.offset - model.gradient) / self.unit / size
        before, after = np.concatenate([link, self.program.offset]), (centre / size, 0 * squared)
        zeros = np.zeros(len(centre) + self.program.matrix.shape[1] + 1)
        cost = -np.eye(1, len(zeros), len(zeros) - 1)[0]  # Maximize the last variable.
        for widening in _WIDENINGS:
            wide = widening * radius
            pattern, values = self._rows_with_budget(model.factor, squared, size, wide)
            offset = np.concatenate(
                [before, [wide - fixed_cost / wide], *after, [-fixed_cost / wide]]
            )
            status, found, prices = self.backend.solve(pattern, values, offset, zeros, cost)
            if status != "infeasible":
                break
        if status == "unbounded":
            raise UnboundedError(Ray.of(form, self.level_shift.unit, found[len(centre) :]))
        if status != "optimal":
            raise BackendError(f"the model is {status}")
        self.increase, x = self.level_shift.unit * found[-1], found[len(centre) : -1]
        return x, prices[: len(before)], (prices[len(before)] + prices[-1]) / wide

    def _rows_with_budget(
        self, factor: Array, squared: Array, size: float, radius: float
    ) -> tuple[Pattern, Array]:
        """The matrix of the program, as a pattern and its values. g squares the `squared` of x."""
        (rank, count), (rows, width) = factor.shape, self.program.matrix.shape
        on_link = -self.level_shift.on_moments * self.level_shift.unit / self.unit / size
        top = count + rows + 1  # The first row of the vector whose norm the budget bounds.
        last, cost = top + rank + len(squared), np.atleast_2d(self.cost) / size**2 / radius
        pieces = [  # Each with its first row and its first column.
            (0, 0, (factor / self.unit).T),
            (0, rank, scale_rows(self.moments.matrix, -1 / self.unit / size)),
            (count, rank, self.program.matrix),
            (0, rank + width, np.concatenate([on_link, self._on_rows])[:, None]),
            (top, 0, -np.eye(rank)),
            (top + rank, rank, take_rows(diagonal(-np.sqrt(self.squares) / size), squared)),
            (top - 1, rank, cost),
            (last, rank, cost),
        ]
        matrix = assembled(pieces, (last + 1, rank + width + 1))
        cones = Cones("zero", count), *self.program.cones, Cones("soc", 1, 2 + rank + len(squared))
        return Pattern.of(matrix, cones)
