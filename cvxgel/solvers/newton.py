"""Damped Newton's method on the dual, D(λ) = h(λ) - Pψ(Ξλ).

Pψ is smooth, with the moments of the current weights as its gradient. h may have kinks, so each
step maximizes h exactly against a quadratic model of Pψ.
"""

from collections.abc import Iterator
from math import isfinite, sqrt

import numpy as np

from cvxgel.arrays import EPS, Array, constant
from cvxgel.duality.certificate import Iteration
from cvxgel.duality.form import Candidate, Form
from cvxgel.duality.model import maximize_model
from cvxgel.duality.recession import looks_recessive
from cvxgel.solvers.expansion import Point, advance, origin, predicted_ratios, quadratic_model
from cvxgel.solvers.proximal import proximal_step

_MAX_ITERATIONS = 500
_MAX_REJECTIONS = 30


def newton(form: Form, start: Array | None, trace: list[Iteration]) -> Iterator[Candidate]:
    """Yield a candidate whenever the iteration seems to have converged, or to run away."""
    region, scale = form.region, 2 * form.size
    # Rows held at a bound have no curvature. A floor under it keeps the model's maximum finite.
    floor, previous, rejections = 1e-8, np.inf, 0
    multipliers, dual_term, point = _first_point(form, start, floor)
    borrowing_rate = _borrowing_rate(form)

    for iteration in range(_MAX_ITERATIONS):
        model, precise = quadratic_model(form, point, floor), point.hessian.factor is None
        value = dual_term - point.mean_psi
        if not isfinite(sum(model.gradient.tolist())) or (
            precise and not isfinite(model.factor.sum())
        ):
            break
        if region.closed_form:
            step = maximize_model(region, model, multipliers)
        else:
            step = proximal_step(form, model, multipliers, value)
        if step.is_ray:
            yield Candidate(ray=step.move)
            yield Candidate(ray=multipliers)
            if floor >= 1:
                break
            floor = _raised(floor)
            point = advance(form, point.scores, None, floor)
            continue

        bent = model.factor @ step.move
        decrement = float(bent @ bent)
        brisk = decrement < borrowing_rate * previous and point.least_curvature > 1e-3
        if point.is_borrowed and not brisk:
            point = advance(form, point.scores, None, floor)
            continue
        ascent = step.dual_term - dual_term - model.gradient @ step.move
        trace.append(Iteration(scale * value, scale * max(float(ascent) - decrement / 2, 0.0)))
        slow = decrement > previous / 8
        converged = _is_last(point, decrement, previous, min(value, 100 / scale))
        previous = decrement
        if converged or (slow and decrement <= 1e-8 * max(value, 1 / scale)):
            yield Candidate(step.end, predicted_ratios(form, point, step.move))
            if (rejections := rejections + 1) > _MAX_REJECTIONS:
                return
            borrowing_rate, brisk = 0.0, False

        lender = point if brisk and not precise else None
        trial = advance(form, point.scores, step.move, floor / 100, precise, lender)
        if slow and iteration > 1:
            # Away from a maximum the iterates run off along the direction that proves it.
            if looks_recessive(form, point.scores, dual_term):
                yield Candidate(ray=multipliers)
            if looks_recessive(form, trial.scores - point.scores, step.dual_term - dual_term):
                yield Candidate(ray=step.move)

        rise = step.dual_term - dual_term - (trial.mean_psi - point.mean_psi)
        noise = 16 * EPS * (abs(dual_term) + abs(point.mean_psi) + sqrt(abs(value)))
        noise += region.resolution * max(value, 1 / scale)
        if rise >= 0.1 * decrement - noise:
            multipliers, dual_term, point, floor = step.end, step.dual_term, trial, floor / 100
            continue
        change = trial.scores - point.scores
        del trial
        share = _backtrack(form, point, change, step.dual_term - dual_term, decrement)
        if share == 0 and floor >= 1:
            break
        multipliers = (1 - share) * multipliers + share * step.end
        # h is concave, so its chord is a lower bound where h itself would need a solve.
        chord = (1 - share) * dual_term + share * step.dual_term
        dual_term = region.dual_term(multipliers) if region.closed_form else chord
        floor = min(1.0, floor / (16 * share)) if share else _raised(floor)
        point = advance(form, point.scores + share * change, None, floor)
    yield Candidate(multipliers, form.psi(point.scores)[1])


def _first_point(form: Form, start: Array | None, floor: float) -> tuple[Array, float, Point]:
    """λ, h(λ) and Pψ there: at `start` if that beats λ = 0."""
    if start is not None and form.region.closed_form:
        warm = advance(form, constant(0.0, form.size), start, floor)
        if (dual_term := form.region.dual_term(start)) > warm.mean_psi:
            return start, dual_term, warm
    return np.zeros(form.region.size), 0.0, origin(form)


def _borrowing_rate(form: Form) -> float:
    """A Hessian is used again while each decrement is below this share of the one before.

    The wider the data, the more passes a new Hessian costs, and the longer an old one pays.
    """
    return min(0.1, form.design.width / 300) if form.design.is_streamed else 0.0


def _is_last(point: Point, decrement: float, previous: float, size: float) -> bool:
    """Whether what this step leaves is negligible beside `size`, by the trend of the decrements."""
    if decrement <= 1e-9 * size + 1e-28:
        return True
    rate = decrement / previous if decrement < previous < np.inf else 1.0
    if point.is_borrowed:  # The rate is about steady, where with a new Hessian it would square.
        return decrement * rate <= 1e-10 * size
    return decrement <= 1e-6 * size and decrement * rate**2 <= 1e-15 * size


def _raised(floor: float) -> float:
    """The floor after a step that led nowhere."""
    return min(1.0, max(1e4 * floor, 1e-16))


def _backtrack(form: Form, point: Point, change: Array, chord: float, decrement: float) -> float:
    """Halve the step while that improves it. Stopping sooner would hug the edge of the domain."""
    best_rise, best_share = 0.0, 0.0
    for share in 0.5 ** np.arange(1, 200):
        rise = share * chord - (form.mean_psi(point.scores, change, share) - point.mean_psi)
        if rise > max(best_rise, 1e-4 * share * decrement):
            best_rise, best_share = rise, share
        elif best_share or share * decrement < EPS * abs(point.mean_psi):
            break
    return best_share
