"""An objective, as a constraint that holds it to a level: any concave expression, or a mean."""

from copy import copy
from functools import partial
from typing import cast

import cvxpy as cp
import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.cvxpy_internals import AffAtom, set_value
from cvxgel.checker.trees import fold
from cvxgel.checker.values import Denominator, Goal
from cvxgel.checker.written.condition import AsWritten
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.convexity import NotDcpError
from cvxgel.constraints.custom.printing import Printer
from cvxgel.constraints.listing import group
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.ratios import ByRow, as_ratio, centred
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import stored
from cvxgel.data.numeric.samples import Pool
from cvxgel.divergences.base import Divergence


class Objective:
    """A CVXPY objective, or a ratio of two. It is to be maximized once multiplied by `sign`."""

    _by_row: ByRow  # The denominator, once it is proved positive.

    def __init__(self, expression: object, sign: int) -> None:
        if not isinstance(expression, cp.Expression) or not expression.variables():
            raise TypeError(
                "the objective must be a CVXPY expression in variables from expect(data), with no "
                "cp.Minimize or cp.Maximize around it"
            )
        if expression.size != 1:
            raise ValueError(f"the objective must be a scalar, but has shape {expression.shape}")
        if _has_infinite_term(expression):
            raise ValueError(f"the objective {expression} holds a constant that is NaN or infinite")
        self.expression, self.sign = expression, sign
        self._level = cp.Parameter(name="level", value=0.0)
        top, below = (expression, None) if expression.is_dcp() else as_ratio(expression)
        signed = top if sign > 0 else -top
        if below is not None and not signed.is_concave():  # It may do over a negative denominator.
            signed, below = -signed, -below
        self._hold(signed, below)

    def _hold(self, top: cp.Expression, below: cp.Expression | None, centre: float = 0.0) -> None:
        """Set the `floor`, which says that centre + top/below is at least the level."""
        if not top.is_concave():
            verb, needed = ("maximize", "concave") if self.sign > 0 else ("minimize", "convex")
            show = Printer(self.expression.variables())
            raise NotDcpError(
                f"to {verb} {show(self.expression)} it must be {needed} by the rules of DCP, or a "
                "ratio of two affine expressions in means; but its curvature is "
                f"{self.expression.curvature.lower()}{show.legend}"
            )
        self._top, self.below = top, below
        level = self._level - centre if centre else self._level
        self.floor = cp.constraints.Inequality(level if below is None else level * below, top)
        self.floor.label = "objective"

    def over(self, sign: int, below: ByRow) -> "Objective":
        """The same ratio, whose denominator `below` is known to have this sign: made positive."""
        assert self.below is not None
        other = copy(self)
        other._by_row = below.times(sign)
        if sign < 0:
            other._hold(-self._top, -self.below)
        return other

    def centred(self, pool: Pool) -> "Objective":
        """The same ratio, in a form that keeps its digits."""
        assert self.below is not None
        if (found := centred(self._top, self._by_row, pool)) is None:
            return self
        other = copy(self)
        mentioned = 0 * (self._top + self.below)  # So that the user's variables still get values.
        if found.rest is None:
            other._hold(found.centre + mentioned, None)
        else:
            other._hold(found.rest + mentioned, self.below, found.centre)
        return other

    def goal(
        self, divergence: Divergence, pool: Pool, terms: list[Constraint], budget: float
    ) -> Goal:
        """`terms` must include the `floor`."""
        [(k, custom)] = [
            (k, term)
            for k, term in enumerate(terms)
            if any(c is self.floor for c in term.constraints)
        ]
        first = [constraint is self.floor for constraint in custom.constraints].index(True)
        set_value(self._level, np.array(0.0))
        claim, place = Claim(divergence, pool, terms), k + len(pool.samples) * pool.normalize
        lifted = cast(AsWritten, claim.conditions[place]).lifted
        row, constant = lifted.locations[first].rows.start, np.inf
        if self.below is None and not stored(lifted.rows.matrix[row : row + 1]).any():
            constant = 0.0 - float(lifted.rows.offset[row])
        below = None if self.below is None else self._by_row.in_ratios()
        at = partial(self._claim_at, claim)
        return Goal(at, place, row, budget, self.sign, below, constant)

    def _claim_at(self, at_zero: Claim, level: float) -> Claim:
        if level == -np.inf and self.below is not None:
            given = [c for term in at_zero.given for c in term.constraints or [term]]
            others = [constraint for constraint in given if constraint is not self.floor]
            return at_zero.with_terms(group(others, at_zero.given))
        set_value(self._level, np.array(level))
        return at_zero.with_terms(at_zero.given) if level else at_zero


def _has_infinite_term(expression: cp.Expression) -> bool:
    """Whether a constant outside every nonlinear atom is not finite. `minimum(m, inf)` is fine."""

    def leaf(part: cp.Expression) -> bool | None:
        if isinstance(part, cp.Constant | cp.Parameter) and part.value is not None:
            return not np.isfinite(
                stored(part.value if part.ndim else np.asarray(part.value))
            ).all()
        return None if isinstance(part, AffAtom) else False

    return fold(expression, leaf, lambda _, found: any(found))


def mean_goal(claim: Claim, column: Array, budget: float, denominator: Array | None = None) -> Goal:
    """The largest Q(column), or Q(column)/Q(denominator), under a claim on one sample.

    Each has an entry for each of the user's rows.
    """
    [sample] = claim.pool.samples

    def at(level: float) -> Claim:
        data, lower = column, level
        if denominator is not None and level > -np.inf:
            data, lower = column - level * denominator, 0.0
        return claim.with_terms(
            [*claim.given, Moments(data, lower=lower, sample=sample.label, name="objective")]
        )

    below = None
    if denominator is not None:
        below = Denominator(0.0, sample.masses * sample.select(denominator))
    return Goal(at, len(claim.conditions), 0, budget, 1, below)
