"""A constraint as the solvers see it: columns, and a convex set for their moments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cvxgel.checker import Condition, Finding
from cvxgel.data.arrays import Array
from cvxgel.data.columns import Columns
from cvxgel.data.samples import Pool, Sample
from cvxgel.divergences import Divergence
from cvxgel.sets import ConvexSet
from cvxgel.sets.cone_set import ConeSolution


class Setting(NamedTuple):
    """What a component is built for."""

    divergence: Divergence
    pool: Pool
    by_newton: bool


class Proposal(NamedTuple):
    """What a route has found, beyond a component's own multipliers."""

    scores: Callable[[], Array]  # Of every row, under all the multipliers.
    cones: Mapping[ConvexSet, ConeSolution]
    is_direction: bool = False


class Audit(NamedTuple):
    """How weights fare against the part of a constraint that a component leaves out."""

    residual: float = 0.0
    # What removing the violation would add to I, to first order.
    price: float = 0.0
    # Builds a component that takes in what was violated, and the multipliers to start it from.
    refine: Callable[[], tuple["Component", Array]] | None = None


class Component:
    """One stretch of the standard form, with the way back to the checker's terms.

    Nothing here is trusted. If `is_complete` is False, the component is only a relaxation of its
    condition, and `audit` tightens it.
    """

    is_complete = True
    # Whether its multipliers are λ itself, and not its coordinates η in another basis.
    is_in_users_units = True

    def __init__(self, condition: Any, columns: Sequence[Columns], convex_set: ConvexSet) -> None:
        self.condition, self.columns, self.set = condition, columns, convex_set

    def multiplier(self, own: Array, proposal: Proposal) -> Any:
        """The multiplier of the condition that our multipliers stand for."""
        return own

    def mass_shift(self, own: Array, sample: Sample) -> float:
        """Our μ less the witness's, where we centre columns that the condition does not."""
        return 0.0

    def relaxation(self) -> Condition | None:
        """What this component imposes, if that is not its condition. It takes our multipliers."""
        return None

    def audit(self, ratios: Array, own: Array, finding: Finding | None) -> Audit:
        """Look for what is violated: quickly, or in the `finding` of a check that failed."""
        return Audit()

    def restrict(self, divergence: Divergence) -> Divergence:
        """The divergence with any part of the constraint that acts on one row at a time."""
        return divergence

    def fallback(self, found: ConeSolution | None) -> "Component | None":
        """Another way to state the constraint, for when this one ends without a certificate."""
        return None

    def cut_points(self) -> Array | None:
        """The values of an index at which the constraint is imposed."""
        return None
