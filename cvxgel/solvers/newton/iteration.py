"""Damped Newton's method on the dual, D(λ) = h(λ) - Pψ(Ξλ).

Pψ is smooth, with the moments of the current weights as its gradient. h may have kinks, so each
step maximizes h exactly against a quadratic model of Pψ.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from cvxgel.data.arrays import EPS, Array, constant
from cvxgel.solvers.form import Form
from cvxgel.solvers.local_model import Step, maximize_model
from cvxgel.solvers.newton.damping import share_inside
from cvxgel.solvers.newton.expansion import (
    Expansion,
    expand,
    expand_reusing,
    origin,
    quadratic_model,
)
from cvxgel.solvers.newton.proximal import STEP_ACCURACY, ProximalStep
from cvxgel.solvers.quadratic import Quadratic

# A step is taken if it gains this share of what the model promised (Armijo's rule).
_SUFFICIENT = 0.1
# Rows held at a bound have no curvature. A floor under it keeps the model's maximum finite. It
# falls after a good step and rises after a bad one, as in the Levenberg-Marquardt method.
_FIRST_FLOOR = 1e-8


class Iterate(NamedTuple):
    """Where the method stands, and the step that it would take."""

    multipliers: Array
    dual_term: float  # h(λ).
    here: Expansion
    model: Quadratic
    step: Step
    decrement: float  # The squared length of the step, in the metric of the Hessian.

    @property
    def value(self) -> float:
        """D(λ)."""
        return self.dual_term - self.here.mean_psi


def iterate(form: Form, start: Array | None) -> Iterator[Iterate]:
    """Newton's iterates, for as long as a step leads anywhere."""
    floor, previous = _FIRST_FLOOR, np.inf
    maximize = (
        partial(maximize_model, form.product) if form.product.closed_form else ProximalStep(form)
    )
    multipliers, dual_term, here = _first_point(form, start)
    while (current := _with_step(form, maximize, multipliers, dual_term, here, floor)) is not None:
        step = current.step
        is_quick = current.decrement < _reuse_rate(form) * previous
        if here.is_reused and not is_quick:
            here = expand(form, here.scores, floor)
            continue
        if multipliers is start and not (form.product.closed_form or step.is_ray):
            # h(λ) was a guess. The step's moments m lie in the set, so it is at most λ'm + g(m).
            moments = (
                current.model.gradient + (current.model.factor @ step.move) @ current.model.factor
            )
            dual_term = step.dual_term - float((step.end - multipliers) @ moments)
            current = current._replace(dual_term=dual_term)
        yield current

        share, there = 0.0, here
        if not step.is_ray:
            share, there = _line_search(form, current, floor / 100, reuse=is_quick)
        if share > 0:
            multipliers, dual_term = _part_way(form, current, share)
            floor = floor / 100 if share == 1 else min(1.0, floor / (16 * share))
            here, previous = there, current.decrement
        elif floor < 1:
            floor = min(1.0, max(1e4 * floor, 1e-16))
            here = expand(form, here.scores, floor)
        else:
            return


def _first_point(form: Form, start: Array | None) -> tuple[Array, float, Expansion]:
    """λ, h(λ) and Pψ there: at `start` if that beats λ = 0."""
    if start is not None:
        warm = expand(form, form.matrix.scores(start), _FIRST_FLOOR)
        if not form.product.closed_form:
            # h would take a solve. At the earlier optimum it was λ'm.
            if warm.mean_psi < np.inf:
                return start, float(start @ warm.moments), warm
        else:
            is_plain = form.divergence.is_standard
            at_zero = 0.0 if is_plain else -form.mean_psi(constant(0.0, form.size))
            if (dual_term := form.product.dual_term(start)) - warm.mean_psi > at_zero:
                return start, dual_term, warm
    return np.zeros(form.product.size), 0.0, origin(form)


def _with_step(
    form: Form,
    maximize: Callable[[Quadratic, Array, float], Step],
    multipliers: Array,
    dual_term: float,
    here: Expansion,
    floor: float,
) -> Iterate | None:
    """The point with its Newton step, unless the model there has overflowed."""
    model = quadratic_model(form, here, floor)
    if not isfinite(
        sum(model.gradient.tolist()) + (0 if model.is_cholesky else model.factor.sum())
    ):
        return None
    step = maximize(model, multipliers, dual_term - here.mean_psi)
    bent = model.factor.dot(step.move)
    return Iterate(multipliers, dual_term, here, model, step, float(bent.dot(bent)))


def _reuse_rate(form: Form) -> float:
    """A Hessian is used again while each decrement is below this share of the one before.

    The wider the data, the more passes a new Hessian costs, and the longer an old one pays.
    """
    return min(0.1, form.matrix.width / 300) if form.matrix.is_large else 0.0


def _line_search(
    form: Form, current: Iterate, floor: float, reuse: bool
) -> tuple[float, Expansion]:
    """The share of the step to take, and the expansion there."""
    _, dual_term, here, model, step, decrement = current
    chord = step.dual_term - dual_term  # h is concave, so it rises at least along its chord.
    noise = 16 * EPS * (abs(dual_term) + abs(here.mean_psi) + abs(current.value) ** 0.5)
    if not form.product.closed_form:
        noise += STEP_ACCURACY * max(current.value, 1 / form.n)

    def is_enough(share: float, there: Expansion) -> bool:
        rise = share * chord - (there.mean_psi - here.mean_psi)
        return rise >= _SUFFICIENT * share * decrement - noise

    there = expand_reusing(form, here, model, step.move) if reuse and not model.is_precise else None
    if there is not None and is_enough(1.0, there):
        return 1.0, there
    change = form.matrix.scores(step.move, model.is_precise)
    confined = change if form.pinned is None else change * np.isnan(form.pinned)
    share = float(share_inside(form.divergence.domain, here.scores, confined))
    there = expand(form, here.scores + (change if share == 1 else share * change), floor)
    if is_enough(share, there):
        return share, there
    # Halve the step for as long as that improves it.
    best_rise, best_share = 0.0, 0.0
    for shorter in share * 0.5 ** np.arange(1, 200):
        rise = shorter * chord - (form.mean_psi(here.scores, change, shorter) - here.mean_psi)
        if rise > max(best_rise, 1e-4 * shorter * decrement):
            best_rise, best_share = rise, shorter
        elif best_share or shorter * decrement < EPS * abs(here.mean_psi):
            break
    if not best_share:
        return 0.0, here
    return best_share, expand(form, here.scores + best_share * change, floor)


def _part_way(form: Form, current: Iterate, share: float) -> tuple[Array, float]:
    """λ and h(λ) at a share of the step. Where h would need a solve, its chord stands in."""
    step = current.step
    if share == 1:
        return step.end, step.dual_term
    multipliers = (1 - share) * current.multipliers + share * step.end
    if form.product.closed_form:
        return multipliers, form.product.dual_term(multipliers)
    return multipliers, (1 - share) * current.dual_term + share * step.dual_term
