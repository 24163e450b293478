"""Say in the user's terms why a problem is infeasible."""

import numpy as np

from cvxgel.constraints import Block
from cvxgel.divergences import Bounded, ChiSquare
from cvxgel.duality.certificate import DEFAULT_TOL, Outcome
from cvxgel.duality.form import Form
from cvxgel.solvers.routes import NEWTON, refusal, solve_by, solve_by_any


def why_infeasible(outcome: Outcome) -> str:
    """The cause and, where there is one, the smallest change that would remove it."""
    form, divergence = outcome.form, outcome.form.divergence
    signed = divergence.ratio_range[0] < 0
    parts = list(form.split(outcome.multipliers))
    used = [(block, own) for block, own in parts if own.any()]
    causes = [
        f"In {block.term.title}, {found}."
        for block, own in used
        if (found := block.obstacle(own, signed))
    ]
    bounds = _ratio_bounds_at_fault(form)
    if not causes:
        names = " and ".join(block.culprits(own) for block, own in used)
        kind = "weights" if signed or bounds else _allowed_weights(form)
        within = " within the bounds on the ratios" * bool(bounds)
        causes.append(f"No {kind}{within} meet {names}{' together' * (len(used) > 1)}.")
    if bounds:
        causes.append(
            f"The cause is {bounds} on the ratios dQ/dP: without it the problem is feasible."
        )
    for block, _ in used:
        if block.radius is not None and (radius := smallest_radius(form, block)) is not None:
            causes.append(
                f"The smallest feasible radius of {block.term.title} is about {radius:.4g}, "
                f"not {block.radius:.4g}."
            )
    if (
        not signed
        and not bounds
        and _status(Form(ChiSquare(), form.sample, form.blocks)) == "optimal"
    ):
        causes.append("QuasiEL and ChiSquare allow signed weights, which give a finite statistic.")
    return " ".join(causes)


def smallest_radius(form: Form, ball: Block) -> float | None:
    """The least radius at which the problem is feasible, by bisection; None if there is none."""
    # Feasibility depends on the range of the ratios alone, and this is the quickest way to it.
    divergence = Bounded(ChiSquare(), *form.divergence.ratio_range)
    others = [block for block in form.blocks if block is not ball]
    if others and _status(Form(divergence, form.sample, others)) != "optimal":
        return None

    def infeasible(radius: float) -> bool:
        blocks = [block.resized(radius) if block is ball else block for block in form.blocks]
        return _status(Form(divergence, form.sample, blocks)) == "infeasible"

    data, centre = ball.columns[0]
    low = ball.radius or 0.0
    high = max(2 * low, float(np.abs(form.masses @ data - centre).sum()))
    while infeasible(high):
        low, high = high, 16 * high
        if not 0 < high < 1e300:
            return None
    for _ in range(60):
        if high - low <= 2e-5 * high:
            break
        middle = np.sqrt(low) * np.sqrt(high) if low else high / 16
        low, high = (middle, high) if infeasible(middle) else (low, middle)
    return float(low + high) / 2


def _status(form: Form) -> str:
    if refusal(form, NEWTON):
        return solve_by_any(form, DEFAULT_TOL)[1].status
    return solve_by(form, NEWTON, DEFAULT_TOL).status


def _allowed_weights(form: Form) -> str:
    with np.errstate(all="ignore"):
        zero_allowed = form.divergence.conjugate(np.array([-1.0]))[0] < np.inf
    return "nonnegative weights" if zero_allowed else "positive weights"


def _ratio_bounds_at_fault(form: Form) -> str | None:
    """Which bounds of `Bounded` make the problem infeasible, if any do."""
    bounded = form.divergence
    if not isinstance(bounded, Bounded):
        return None
    inner, lower, upper = bounded.divergence, bounded.lower, bounded.upper
    relaxations = [
        (f"the bound upper={upper:g} of Bounded", Bounded(inner, lower=lower), upper < np.inf),
        (f"the bound lower={lower:g} of Bounded", Bounded(inner, upper=upper), lower > -np.inf),
        (f"the pair of bounds lower={lower:g}, upper={upper:g} of Bounded", inner, True),
    ]
    for name, divergence, applies in relaxations:
        if applies and _status(Form(divergence, form.sample, form.blocks)) == "optimal":
            return name
    return None
