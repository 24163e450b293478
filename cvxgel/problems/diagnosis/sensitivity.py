"""dW/dθ for a Parameter θ. By the envelope theorem it is ∂L/∂θ at the saddle point of L."""

from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.witness import Solved, Witness
from cvxgel.constraints.custom.custom_set import point_of
from cvxgel.constraints.parameters import held
from cvxgel.data.arrays import ROUNDING, Array, glance
from cvxgel.data.columns import moments_of
from cvxgel.solvers.completion import adopted
from cvxgel.solvers.routes import settle

# The first step in θ, as a share of θ. L is mostly linear in θ, so the step hardly matters.
_STEP = 1e-4
# A change of L must be this large beside its terms, or rounding would show in the slope.
_VISIBLE = 1e-7
# Slopes on the two sides that differ by more than this share are not the same slope.
_SAME_SLOPE = 1e-3


def derivative(claim: Claim, witness: Witness, parameter: cp.Parameter) -> Any:
    """dW/dθ in the shape of θ, or an error if W has a kink there."""
    known = [pair for pair in claim.parameters if _is_copy(pair[0], parameter)]
    if not known:
        raise ValueError(f"{parameter} is not a Parameter of this problem's constraints")
    [(parameter, value)] = known
    with held(claim.parameters), np.errstate(all="ignore"):
        axes = np.eye(value.size).reshape(-1, *value.shape)
        partials = [_slope(claim, witness, parameter, value, axis) for axis in axes]
        slopes, steps = np.transpose(partials)
        # No kink is likely to lie along this direction.
        direction = steps * (2 + np.sin(np.arange(len(steps)))) / 2
        _require_smooth(claim, parameter, value, direction.reshape(value.shape))
    return slopes.reshape(value.shape) if value.ndim else float(slopes[0])


def _is_copy(ours: cp.Parameter, theirs: Any) -> bool:
    return isinstance(theirs, cp.Parameter) and (ours.id, ours.name()) == (theirs.id, theirs.name())


def _moved(claim: Claim, parameter: cp.Parameter, value: Array) -> Claim | None:
    """The problem at another θ, unless that is out of range, as a negative radius is."""
    with held([(parameter, value)]), suppress(ValueError):
        return claim.with_terms(claim.given)
    return None


def _lagrangian(claim: Claim, witness: Witness, moved: Claim | None) -> Array:
    """The part of L that can depend on θ, and the size of its terms, at a fixed saddle point."""
    if moved is None or witness.ratios is None:
        return np.full(2, np.nan)
    total, ratios = np.zeros(2), witness.ratios
    for k, (term, before, multiplier) in enumerate(claim.parts(witness.multipliers)):
        place = k + len(claim.normalized)
        after: Any = moved.conditions[place]
        if not claim.given[k].parameters():
            continue
        if term.constraints:
            z = point_of(before, Solved(ratios, witness.auxiliary.get(place)))
            z += before.lifted.origin - after.lifted.origin
            for factors, (matrix, offset, sizes) in after.inequalities(multiplier) or ():
                magnitude = abs(matrix) @ np.abs(z) + sizes
                total += factors @ (matrix @ z + offset), np.abs(factors) @ magnitude
        else:
            support = after.support(
                adopted(moved.terms[k], after, term.export(before, multiplier), ratios)
            )
            total += support.value, support.size
            for columns in support.columns:
                lam = support.multipliers[columns.place]
                size = np.abs(columns.centre) + np.abs(glance(columns.data)).mean(axis=0)
                total += -lam @ moments_of([columns], ratios), np.abs(lam) @ size
    return 2 * claim.pool.n * total


def _slope(
    claim: Claim, witness: Witness, parameter: cp.Parameter, value: Array, direction: Array
) -> tuple[float, float]:
    """∂L/∂θ along a direction, by differences; and a step over which L is straight."""
    here, size = _lagrangian(claim, witness, claim)
    step = _STEP * (float(np.abs(value * direction).max()) or 1.0) / np.abs(direction).max()
    first, has_shrunk = step, False
    for _ in range(8):
        ends = [_moved(claim, parameter, value + signed * direction) for signed in (-step, step)]
        changes = np.array([_lagrangian(claim, witness, end)[0] - here for end in ends])
        slopes = changes / [-step, step]
        largest = np.nan_to_num(np.abs(changes)).max()
        if largest < _VISIBLE * size and not has_shrunk and not np.isnan(changes).all():
            step *= 100
        elif (
            np.isnan(changes).all() or abs(changes.sum()) > _SAME_SLOPE * largest + ROUNDING * size
        ):
            step, has_shrunk = step / 100, True
        else:
            break
    if largest <= ROUNDING * size:
        return 0.0, first
    return float(np.nanmean(slopes)), step


def _require_smooth(claim: Claim, parameter: cp.Parameter, value: Array, direction: Array) -> None:
    """Solve on both sides. Across a kink, the jump in the slope does not shrink with the step."""

    def slope_at(share: float) -> float:
        at = value + share * direction
        if (moved := _moved(claim, parameter, at)) is None:
            return np.nan
        outcome = settle(moved)
        if outcome.status == "infeasible":
            return np.copysign(np.inf, share)
        with held([(parameter, at)]):
            return _slope(moved, outcome.witness, parameter, at, direction)[0]

    jump = np.inf
    for share in (1.0, 0.1, 0.01):
        left, right = slope_at(-share), slope_at(share)
        previous, jump = jump, abs(right - left)
        is_closing = jump < previous / 3 and previous < np.inf
        if np.isnan(jump) or is_closing or jump <= _SAME_SLOPE * min(abs(left), abs(right)):
            return
    along = "" if value.ndim == 0 else "along one direction "
    unit = float(np.linalg.norm(direction))
    raise ValueError(
        f"W has a kink at this value of {parameter.name()}, so it has no derivative there: "
        f"{along}its slope is {left / unit + 0:.5g} on the left and {right / unit + 0:.5g} on the "
        "right. The multipliers are not unique, as when two constraints bind for one reason"
    )
