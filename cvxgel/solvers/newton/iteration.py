"""Damped Newton's method on the dual, D(λ) = h(λ) - Pψ(Ξλ) (notation: solvers/form.py).

Pψ is smooth, with the moments of the current weights as its gradient. h may have kinks, so each
step maximizes h exactly against a quadratic model of Pψ. A *stepper* does that, and a line search
then chooses the *share* of the step to take. The *floor* is a least value for ψ'' in the model.

The *decrement* of a step Δ is Δ'HΔ, for the Hessian H of the model. `level_steps.py` defines the
level of an objective, with its `increase` and its `price`.
"""

from collections.abc import Callable, Iterator
from math import isfinite
from typing import NamedTuple

import numpy as np

from cvxgel.data.numeric.arrays import EPS, Array, constant
from cvxgel.solvers.form import Form
from cvxgel.solvers.linalg.line_search import ARMIJO, backtrack
from cvxgel.solvers.linalg.local_model import Step, maximize_model
from cvxgel.solvers.linalg.quadratic import Quadratic
from cvxgel.solvers.newton.damping import share_inside
from cvxgel.solvers.newton.expansion import (
    Expansion,
    expand,
    expand_reusing,
    origin,
    quadratic_model,
)
from cvxgel.solvers.newton.proximal import STEP_ACCURACY, ProximalStep

# A step is taken at once if it gains this share of what the model promised (Armijo's rule).
_SUFFICIENT = 0.1
# Rows held at a bound have no curvature. A floor under it keeps the model's maximum finite. It
# falls after a good step and rises after a bad one, as in the Levenberg-Marquardt method.
_FIRST_FLOOR, _FLOOR_FALL, _FLOOR_GROWTH = 1e-8, 100, 1e4
# After a failed step the floor is at least this, since a lower one is lost in rounding.
_LEAST_FLOOR = 1e-16
# The floor grows after a step that was cut to less than this share, and falls after a longer one.
_SHORT_STEP = 1 / 16
# Without caps a trial does not read the data, so many more of them are affordable.
_MOST_HALVINGS, _MOST_HALVINGS_WITH_CAPS, _BISECTIONS = 200, 40, 120
# The rounding error of a dual value, as a share of the sizes of its terms.
_VALUE_ROUNDING = 16 * EPS
# An old Hessian must cut the decrement to this share for each column, and at least to a tenth.
_REUSE_PER_COLUMN, _SLOWEST_REUSE = 1 / 300, 0.1
# This is inside the domain of the usual ψ.
_HIGHEST_FIRST_SCORE = 0.25
# Rows whose masses are below this share of the largest may be lost in the Hessian's rounding.
_UNSEEN = 1e-12


class Point(NamedTuple):
    """Multipliers λ, with the expansion of Pψ there."""

    form: Form  # With a cap on Σw², it has the cap's tangent at the present ratios.
    multipliers: Array
    dual_term: float | None  # h(λ), unless that would take a solve.
    here: Expansion
    # With an objective: how far its level was raised when h was taken, and the level's multiplier.
    increase: float = 0.0
    price: float = 0.0


class Iterate(NamedTuple):
    """A point, and the step that the method would take from there."""

    form: Form
    multipliers: Array
    dual_term: float
    here: Expansion
    price: float
    model: Quadratic
    step: Step
    decrement: float  # The squared length of the step, in the metric of the Hessian.

    @property
    def value(self) -> float:
        """D(λ)."""
        return self.dual_term - self.here.mean_psi

    @property
    def size(self) -> float:
        """What a decrement is measured against: D, or I if a penalty can give D any value."""
        if not self.form.has_penalty:
            return self.value
        divergence = float(self.multipliers.dot(self.here.moments)) - self.here.mean_psi
        return max(divergence, 1 / self.form.n)


# Takes the form, the model, λ, the dual value there, and Pψ there.
Stepper = Callable[[Form, Quadratic, Array, float, float], Step]


def iterate(
    form: Form, start: Point | Array | None, stepper: Stepper | None = None
) -> Iterator[Iterate]:
    """Newton's iterates, for as long as a step leads anywhere."""
    stepper = stepper or (_closed_form_step if form.product.closed_form else ProximalStep(form))
    # Under a penalty with kinks every row may start at its kink, where it has no curvature.
    floor, previous = 1.0 if start is None and form.charges.any() else _FIRST_FLOOR, np.inf
    point = start if isinstance(start, Point) else _first_point(form, start, floor)
    while (current := _with_step(point, stepper, floor)) is not None:
        form, here = point.form, point.here
        is_quick = current.decrement < _reuse_rate(form) * previous
        if here.is_reused and not is_quick:
            point = point._replace(here=expand(form, here.scores, floor))
            continue
        yield current
        share, following = 0.0, point
        if not current.step.is_ray:
            search = _search_with_caps if form.caps else _line_search
            share, following = search(current, floor / _FLOOR_FALL, is_quick)
        if share > 0:
            floor = floor / _FLOOR_FALL if share == 1 else min(1.0, floor * _SHORT_STEP / share)
            point, previous = following, current.decrement
        elif current.step.is_ray and (further := _along_ray(current)):
            point, previous = further, np.inf
        elif floor < 1:
            floor = min(1.0, max(_FLOOR_GROWTH * floor, _LEAST_FLOOR))
            point = point._replace(here=expand(form, here.scores, floor))
        else:
            return


def _closed_form_step(
    form: Form, model: Quadratic, multipliers: Array, value: float, mean_psi: float
) -> Step:
    return maximize_model(form.product, model, multipliers)


def _first_point(form: Form, start: Array | None, floor: float) -> Point:
    """At `start` if that beats λ = 0."""
    zeros = np.zeros(form.product.size)
    if form.charges.any():
        return _first_point_with_charges(form, start, floor)
    if start is not None:
        about, scores = form.at(start)
        warm = expand(about, scores, floor)
        if not form.product.closed_form and warm.mean_psi < np.inf:
            return Point(about, start, None, warm)
        at_zero = 0.0 if form.divergence.is_standard else -form.mean_psi(constant(0.0, form.size))
        if (
            form.product.closed_form
            and (dual_term := about.product.dual_term(start)) - warm.mean_psi > at_zero
        ):
            return Point(about, start, dual_term, warm)
    return Point(form, zeros, 0.0, origin(form))


def _first_point_with_charges(form: Form, start: Array | None, floor: float) -> Point:
    """A penalty on the weights gives scores even at λ = 0, so each sample's μ takes them off."""
    scores, cold = form.matrix.scores(form.charges), np.zeros(form.product.size)
    for k, sample in enumerate(form.claim.normalized):
        own = scores[sample.place]
        cold[k] = -sample.share * max(own.mean(), own.max() - _HIGHEST_FIRST_SCORE)
    for multipliers in [cold] if start is None else [start, cold]:
        about, scores = form.at(multipliers)
        if (here := expand(about, scores, floor)).mean_psi < np.inf:
            break
    return Point(about, multipliers, None, here)


def _with_step(point: Point, stepper: Stepper, floor: float) -> Iterate | None:
    """The point with its Newton step, unless the model there has overflowed."""
    form, multipliers, dual_term, here, increase, price = point
    model = quadratic_model(form, here, floor)
    is_sound = model.is_cholesky or isfinite(
        (model.factor.sizes if model.is_sparse else model.factor).sum()
    )
    if not (is_sound and isfinite(sum(model.gradient.tolist()))):
        return None
    if form.has_penalty:  # h(0) is not 0, and between two steps h can be -inf.
        dual_term = None
    # On a warm start h may be unknown. It is λ'm at an optimum, which is near enough for scaling.
    value = (multipliers.dot(here.moments) if dual_term is None else dual_term) - here.mean_psi
    step = stepper(form, model, multipliers, value, here.mean_psi)
    if dual_term is None or (step.increase != increase and not price and multipliers.any()):
        # The step's moments m lie in the set, so h(λ) is at most λ'm + g(m).
        dual_term = step.dual_term - step.move @ (model.gradient + model.times(step.move))
        price = step.price
    elif step.increase != increase:
        dual_term += price * (step.increase - increase)
    return Iterate(
        form, multipliers, dual_term, here, price, model, step, model.curvature(step.move)
    )


def _reuse_rate(form: Form) -> float:
    """A Hessian is used again while each decrement is below this share of the one before.

    The wider the data, the more passes a new Hessian costs, and the longer an old one pays.
    """
    if not (form.matrix.is_large and form.matrix.has_gram):
        return 0.0
    return min(_SLOWEST_REUSE, _REUSE_PER_COLUMN * form.matrix.width)


def _is_enough(current: Iterate, share: float, increase: float) -> bool:
    """Armijo's rule, with an allowance for rounding."""
    value = current.value
    noise = _VALUE_ROUNDING * (
        abs(current.dual_term) + abs(current.here.mean_psi) + abs(value) ** 0.5
    )
    if not current.form.product.closed_form:
        noise += STEP_ACCURACY * max(current.size, 1 / current.form.n)
    return increase >= _SUFFICIENT * share * current.decrement - noise


def _line_search(current: Iterate, floor: float, reuse: bool) -> tuple[float, Point]:
    """The share of the step to take, and the point there."""
    form, _, dual_term, here, _, model, step, decrement = current
    chord = step.dual_term - dual_term  # h is concave, so it rises at least along its chord.
    there = expand_reusing(form, here, model, step.move) if reuse and not model.is_precise else None
    if there is not None and _is_enough(current, 1.0, chord - (there.mean_psi - here.mean_psi)):
        return 1.0, _part_way(current, 1.0, there)
    change = form.matrix.scores(step.move, model.is_precise)
    confined = change if form.pinned is None else change * np.isnan(form.pinned)
    share = float(share_inside(form.divergence.domain, here.scores, confined))
    there = expand(form, here.scores + (change if share == 1 else share * change), floor)
    if _is_enough(current, share, share * chord - (there.mean_psi - here.mean_psi)):
        return share, _part_way(current, share, there)
    # Halve the step for as long as that improves it.
    best_increase, best_share = 0.0, 0.0
    for shorter in share * 0.5 ** np.arange(1, _MOST_HALVINGS):
        increase = shorter * chord - (form.mean_psi(here.scores, change, shorter) - here.mean_psi)
        if increase > max(best_increase, ARMIJO * shorter * decrement):
            best_increase, best_share = increase, shorter
        elif best_share or shorter * decrement < EPS * abs(here.mean_psi):
            break
    there = expand(form, here.scores + best_share * change, floor) if best_share else here
    return best_share, _part_way(current, best_share, there)


def _along_ray(current: Iterate) -> Point | None:
    """The maximum of the true dual along a ray of the model, by bisection on its slope.

    The model can have a ray where the dual has none, if rows of tiny mass are lost in its rounding.
    """
    form, here, ray = current.form, current.here, current.step.move
    if form.masses.min() > _UNSEEN * form.masses.max() or form.caps or not form.product.closed_form:
        return None
    change = form.matrix.scores(ray, precise=True)
    if not (size := np.abs(change).max()) > 0:
        return None
    ray, change = ray / size, change / size
    gain, low, high = form.product.dual_term(ray), 0.0, np.inf
    for _ in range(_BISECTIONS):
        distance = 1 + 2 * low if high == np.inf else (low + high) / 2
        value, ratios, _ = form.psi(here.scores + distance * change)
        is_ascending = np.isfinite(value).all() and form.masses @ (ratios * change) < gain
        low, high = (distance, high) if is_ascending else (low, distance)
    if low == 0 or high == np.inf:
        return None
    end = form.product.admissible(current.multipliers + low * ray)
    there = expand(form, here.scores + low * change, _FIRST_FLOOR)
    return Point(form, end, form.product.dual_term(end), there)


def _search_with_caps(current: Iterate, floor: float, reuse: bool) -> tuple[float, Point]:
    """Backtrack where there are caps, whose tangents must be taken anew at each trial."""
    form, here = current.form, current.here

    def attempt(share: float) -> tuple[float, Point] | None:
        trial = _part_way(current, share, here)
        assert trial.dual_term is not None
        about, scores = form.at(trial.multipliers, here.scores)
        dual_term = (
            trial.dual_term + about.cap_term(trial.multipliers) - form.cap_term(trial.multipliers)
        )
        there = expand(about, scores, floor)
        if _is_enough(current, share, dual_term - there.mean_psi - current.value):
            return share, trial._replace(form=about, dual_term=dual_term, here=there)
        return None

    most = 1.0
    if not form.is_capped(current.step.end + form.charges):
        # No cap holds the ratios back, so the scores must stay in the domain of ψ.
        change = form.matrix.scores(current.step.move)
        change = change if form.pinned is None else change * np.isnan(form.pinned)
        most = float(share_inside(form.divergence.domain, here.scores, change))
    found = backtrack(lambda share: attempt(most * share), _MOST_HALVINGS_WITH_CAPS)
    return found or (0.0, _part_way(current, 0.0, here))


def _part_way(current: Iterate, share: float, there: Expansion) -> Point:
    """The point at a share of the step. Where h would need a solve, it is interpolated."""
    form, step = current.form, current.step
    if share == 1:
        return Point(form, step.end, step.dual_term, there, step.increase, step.price)
    multipliers = (1 - share) * current.multipliers + share * step.end
    price = (1 - share) * current.price + share * step.price
    dual_term = (1 - share) * current.dual_term + share * step.dual_term
    if form.product.closed_form:
        dual_term = form.product.dual_term(multipliers) + step.increase * price
    return Point(form, multipliers, dual_term, there, step.increase, price)
