"""Say in the user's terms why a problem is infeasible."""

import numpy as np
import scipy

from cvxgel.checker.claim import Claim
from cvxgel.checker.witness import Solved, Witness
from cvxgel.constraints import Constraint
from cvxgel.constraints.effective_size import sum_of_squares
from cvxgel.constraints.listing import group
from cvxgel.constraints.margins import describe_totals
from cvxgel.constraints.parameters import held
from cvxgel.data.display.progress import shows_progress
from cvxgel.divergences import Bounded, ChiSquare, Divergence
from cvxgel.divergences.row_terms import Squares
from cvxgel.problems.diagnosis.conflict import (
    Piece,
    at_fault,
    describe_misses,
    fewest,
    is_tie,
    joined,
    miss,
    names_of,
    pieces_of,
)
from cvxgel.solvers.cones.small_solves import proof_of_emptiness
from cvxgel.solvers.deadline import time_left, within
from cvxgel.solvers.form import Form
from cvxgel.solvers.routes import settle

# The smallest feasible radius is found to this relative accuracy, as four digits are shown.
_RADIUS_ACCURACY = 1e-5
# The search for a bracket moves by this factor, and stays clear of underflow and overflow.
_STRIDE, _LEAST_RADIUS, _MOST_RADIUS = 16, 1e-300, 1e300
# In the search for the largest effective size of one sample, the others cost next to nothing.
_INDIFFERENT = 1e-6
# The search for what would make a problem feasible is given up after this long.
_DIAGNOSIS_SECONDS = 10
# A message spends this long to find the columns at fault, and as long to measure so many of them.
_NARROWING_SECONDS, _MISSES_SHOWN = 3, 2


@shows_progress
def diagnosis(claim: Claim, witness: Witness) -> str:
    """The thorough cause, at the claim's own Parameters. The user's variables stay as they are."""
    constraints = [constraint for term in claim.terms for constraint in term.constraints]
    # A backend writes into these.
    variables = [v for c in constraints for v in (*c.variables(), *c.dual_variables)]
    values = [*claim.parameters, *((variable, None) for variable in variables)]
    with held(values), within(_DIAGNOSIS_SECONDS), np.errstate(all="ignore"):
        return why_infeasible(claim, witness, thorough=True)


def why_infeasible(claim: Claim, witness: Witness, thorough: bool) -> str:
    """The cause. If `thorough`, more solves look for the smallest change that would remove it."""
    assert witness.direction is not None
    parts = claim.parts(witness.direction)
    for term, condition, direction in parts if thorough else ():
        if term.constraints and proof_of_emptiness(condition, direction):
            return _contradiction(claim, term)
    signed = claim.divergence.is_signed
    used = [part for part in parts if part[1].support(part[2]).multipliers.any()] or parts
    may_vanish = _may_vanish(claim.divergence)
    # With free mass, weights that all vanish meet any one target.
    causes = [
        f"In {constraint.title}, {found}."
        for constraint, condition, direction in used
        if claim.pool.normalize or not may_vanish
        if (found := constraint.obstacle(condition, direction, signed, may_vanish))
    ]
    bounds = _ratio_bounds_at_fault(claim) if thorough else None
    if not causes:
        kind = "nonnegative weights" if may_vanish else "positive weights"
        kind = "weights" if signed or bounds else kind
        if bounds or (not thorough and claim.divergence.relaxations()):
            kind += " within the bounds on the ratios"
        names = [constraint.culprits(*rest) for constraint, *rest in used]
        remarks = []
        if thorough:
            with within(_NARROWING_SECONDS):
                pieces = at_fault(claim, pieces_of([term for term, _, _ in used]))
            names = names_of(pieces, {term: rest for term, *rest in used})
            with within(_NARROWING_SECONDS):
                remarks = describe_misses(miss(claim, pieces, p) for p in pieces[-_MISSES_SHOWN:])
                if len(pieces) > 1 and is_tie(claim, pieces):
                    remarks.insert(0, "They contradict each other, as their columns are dependent.")
        causes.append(f"No {kind} meet {' and '.join(names)}{' together' * (len(names) > 1)}.")
        causes += remarks
    if bounds:
        causes.append(
            f"The cause is {bounds} on the ratios dQ/dP: without it the problem is feasible."
        )
    for ball, _, _ in used if thorough else ():
        if ball.radius is not None and (radius := smallest_radius(claim, ball)) is not None:
            causes.append(
                f"The smallest feasible radius of {ball.title} is about {radius:.4g}, "
                f"not {ball.radius:.4g}."
            )
    for floor, _, _ in used if thorough else ():
        if (asked := floor.effective_size_floor()) and (size := largest_size(claim, floor)):
            causes.append(
                f"The largest effective size that can be had is {size:.7g}, not {asked:.7g}."
            )
    if thorough and not (signed or bounds) and _is_feasible(claim.with_divergence(ChiSquare())):
        causes.append("QuasiEL and ChiSquare allow signed weights, which give a finite statistic.")
    return " ".join(causes + describe_totals(claim))


def _contradiction(claim: Claim, custom: Constraint) -> str:
    """Which constraints leave a custom set empty."""

    def is_empty(pieces: list[Piece]) -> bool:
        terms = group(joined(pieces))
        return any(proof_of_emptiness(term.condition(claim.pool), None) for term in terms)

    with within(_NARROWING_SECONDS):
        names = names_of(fewest(pieces_of([custom]), is_empty), {})
    return (
        "The constraints contradict each other, whatever the data: nothing meets "
        f"{' and '.join(names)}{' together' * (len(names) > 1)}."
    )


def smallest_radius(claim: Claim, ball: Constraint) -> float | None:
    """The least radius at which the problem is feasible, by bisection; None if there is none."""
    # Feasibility depends on the range of the ratios alone, and this is the quickest way to it.
    claim = claim.with_divergence(Bounded.between(ChiSquare(), *claim.divergence.ratio_range))
    others = [term for term in claim.terms if term is not ball]
    if others and not _is_feasible(claim.with_terms(others)):
        return None

    def is_too_small(radius: float) -> bool:
        resized = claim.with_terms([*others, ball.resized(radius)])
        return settle(resized.without_penalties()).status == "infeasible"

    [columns] = Form.of(claim.with_terms([ball]), True).blocks[-1].columns
    low = ball.radius or 0.0
    high = max(2 * low, float(np.abs(columns.sample.masses @ columns.centred()).sum()))
    while is_too_small(high):
        low, high = high, _STRIDE * high
        if not 0 < high < _MOST_RADIUS:
            return None
    while not low and high > _LEAST_RADIUS and time_left():
        trial = high / _STRIDE
        low, high = (trial, high) if is_too_small(trial) else (0.0, trial)
    if not low:
        return 0.0 if time_left() else None
    ends = np.log(low), np.log(high)

    def side(log_radius: float) -> int:
        if log_radius in ends:  # These are known, and need no solve.
            return -1 if log_radius == ends[0] else 1
        if not time_left():
            return 0  # A root ends the search.
        return -1 if is_too_small(float(np.exp(log_radius))) else 1

    radius = float(np.exp(scipy.optimize.bisect(side, *ends, xtol=_RADIUS_ACCURACY)))
    return radius if time_left() else None


def largest_size(claim: Claim, floor: Constraint) -> float | None:
    """The largest 1 / Σw² under the other constraints; None if they allow no weights."""
    pool, sample = claim.pool, claim.pool[floor.sample]
    each = sample.masses * sample.n / (1 if sample.counts is None else sample.counts)
    stiffness = np.full(pool.size, _INDIFFERENT)
    stiffness[sample.place] = each
    centre = np.ones(pool.size)
    centre[sample.place] = pool.normalize / each  # With mass 1 this only takes off a constant.
    squares = Bounded.between(Squares(stiffness, centre), *claim.divergence.ratio_range)
    others = [
        term
        for _, term, condition in claim.numbered()
        if term is not floor and not condition.is_penalty
    ]
    outcome = (
        settle(Claim(squares, pool, others).without_penalties())
        if others or pool.normalize
        else None
    )
    if outcome is None or outcome.status != "optimal" or outcome.witness.ratios is None:
        return None
    return float(1 / sum_of_squares(sample, Solved(outcome.witness.ratios).weights(sample)))


def _is_feasible(claim: Claim) -> bool:
    return bool(time_left()) and settle(claim.without_penalties()).status == "optimal"


def _may_vanish(divergence: Divergence) -> bool:
    """Whether some row may have the weight 0."""
    with np.errstate(all="ignore"):
        low = np.atleast_1d(divergence.ratio_range[0])
        return bool((low < 0).any() or np.isfinite(divergence.cost(low))[low == 0].any())


def _ratio_bounds_at_fault(claim: Claim) -> str | None:
    """Which of the user's bounds on the ratios make the problem infeasible, if any do."""
    for name, relaxed in claim.divergence.relaxations():
        if _is_feasible(claim.with_divergence(relaxed)):
            return name
    return None
