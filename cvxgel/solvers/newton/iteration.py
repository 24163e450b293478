"""Damped Newton's method on the dual, D(λ) = h(λ) - Pψ(Ξλ).

Pψ is smooth, with the moments of the current weights as its gradient. h may have kinks, so each
step maximizes h exactly against a quadratic model of Pψ.
"""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

import numpy as np

from cvxgel.data.arrays import EPS, Array, constant
from cvxgel.solvers.form import Form
from cvxgel.solvers.local_model import Step, maximize_model
from cvxgel.solvers.newton.expansion import Expansion, expand, origin, quadratic_model
from cvxgel.solvers.newton.proximal import STEP_ACCURACY, proximal_step
from cvxgel.solvers.quadratic import Quadratic

# A step that would leave the domain of ψ stops at this share of the way to its edge.
_TO_THE_EDGE = 0.9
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
    sets, floor = form.sets, _FIRST_FLOOR
    multipliers, dual_term, here = _first_point(form, start)
    while True:
        model = quadratic_model(form, here, floor)
        if not isfinite(sum(model.gradient.tolist()) + model.factor.sum()):
            return
        if sets.closed_form:
            step = maximize_model(sets, model, multipliers)
        else:
            step = proximal_step(form, model, multipliers, dual_term - here.mean_psi)
        bent = model.factor @ step.move
        current = Iterate(multipliers, dual_term, here, model, step, float(bent @ bent))
        yield current

        share, there = (0.0, None) if step.is_ray else _line_search(form, current, floor / 100)
        if share == 1:
            multipliers, dual_term, floor = step.end, step.dual_term, floor / 100
        elif share > 0:
            multipliers = (1 - share) * multipliers + share * step.end
            # h is concave, so its chord is a lower bound where h itself would need a solve.
            chord = (1 - share) * dual_term + share * step.dual_term
            dual_term = sets.dual_term(multipliers) if sets.closed_form else chord
            floor = min(1.0, floor / (16 * share))
        elif floor < 1:
            floor = min(1.0, max(1e4 * floor, 1e-16))
        else:
            return
        here = (
            there
            if isinstance(there, Expansion)
            else expand(form, here.scores if there is None else there, None, floor)
        )


def _first_point(form: Form, start: Array | None) -> tuple[Array, float, Expansion]:
    """λ, h(λ) and Pψ there: at `start` if that beats λ = 0."""
    zeros = constant(0.0, form.size)
    if start is not None and form.sets.closed_form:
        warm, dual_term = expand(form, zeros, start, _FIRST_FLOOR), form.sets.dual_term(start)
        at_zero = 0.0 if form.divergence is form.instance.divergence else -form.mean_psi(zeros)
        if dual_term - warm.mean_psi > at_zero:
            return start, dual_term, warm
    return np.zeros(form.sets.size), 0.0, origin(form)


def _line_search(
    form: Form, current: Iterate, floor: float
) -> tuple[float, Expansion | Array | None]:
    """The share of the step to take; and the expansion there, or just the scores."""
    _, dual_term, here, model, step, decrement = current
    chord = step.dual_term - dual_term
    trial = expand(form, here.scores, step.move, floor, model.is_precise)
    noise = 16 * EPS * (abs(dual_term) + abs(here.mean_psi) + abs(current.value) ** 0.5)
    if not form.sets.closed_form:
        noise += STEP_ACCURACY * max(current.value, 1 / form.n)
    if chord - (trial.mean_psi - here.mean_psi) >= _SUFFICIENT * decrement - noise:
        return 1.0, trial

    change = trial.scores - here.scores
    del trial
    best_rise, best_share = 0.0, 0.0
    longest = min(
        0.5 / _TO_THE_EDGE if isfinite(form.mean_psi(here.scores, change, 1)) else 1,
        _to_the_edge(form, here.scores, change),
    )
    for share in _TO_THE_EDGE * longest * 0.5 ** np.arange(200):
        rise = share * chord - (form.mean_psi(here.scores, change, share) - here.mean_psi)
        # Halve while that improves it: to stop sooner would hug the edge of the domain.
        if rise > max(best_rise, 1e-4 * share * decrement):
            best_rise, best_share = rise, share
        elif best_share or share * decrement < EPS * abs(here.mean_psi):
            break
    return best_share, here.scores + best_share * change if best_share else None


def _to_the_edge(form: Form, scores: Array, change: Array) -> float:
    """The share of `change` at which the first score leaves the domain of ψ."""
    (low, high), pull = form.divergence.domain, 0.0
    change = change if form.pinned is None else change * np.isnan(form.pinned)
    for edge in (low, high):
        if np.isfinite(edge).any():
            pull = max(pull, float((change / (edge - scores)).max()))
    return 1 / pull if pull > 0 else np.inf
