"""What only one family of blocks can do. A block hands out each role that it has, or None.

The three are `Block.as_relaxation`, `Block.as_row_terms` and `Block.as_cones`.

`base.py` defines a block, a condition, a ratio and the dual term h. I is the divergence, and P the
mean over the rows under their base masses.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from cvxgel.checker.condition import Condition, Finding
from cvxgel.data.numeric.arrays import Array
from cvxgel.divergences.base import Divergence
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.cones.direct import Backend

if TYPE_CHECKING:
    from cvxgel.solvers.blocks.base import Block
    from cvxgel.solvers.blocks.kinks import Kinks


class Audit(NamedTuple):
    """How far some weights violate the part of a condition that a relaxation leaves out."""

    residual: float = 0.0
    # What removing the violation would add to I, to first order.
    price: float = 0.0
    # Builds a block that includes what was violated, and the multipliers to start it from.
    refine: Callable[[], tuple["Block", Array]] | None = None


class Relaxation(Protocol):
    """A block that imposes finitely many consequences of its condition. See `exchange.py`."""

    is_exact: bool  # Whether they are known to be the whole condition.

    def imposed(self) -> Condition:
        """Those consequences, as a condition that takes the block's own multipliers."""

    def audit(self, ratios: Array, multipliers: Array, finding: Finding | None) -> Audit:
        """Look for a violation: by a quick search, or in the `finding` of a check that failed."""

    def cut_points(self) -> Array | None:
        """The values of the index at which the condition is imposed, if it has an index."""


class RowTerms(Protocol):
    """A block with constraints on single ratios: bounds, and caps P(a r²/2 + c r) ≤ b.

    Its last moments are the tangents of the caps at some ratios r₀. See `row_by_row.py`.
    """

    stiffness: Array  # a, for each cap and row of data.
    slopes: Array  # a r₀, likewise.
    heights: Array  # P a r₀²/2, for each cap.
    kinks: "Kinks | None"  # Those of the last cap, which then has these in place of squares.
    kink_scores: Array  # The score at which each row's ratio is at its kink.
    costs: Array  # For each cap: 0, or the factor on it in the objective if it is a penalty.
    charge: float  # What the tangents of the penalties leave over as a constant in ψ.

    def restrict(self, divergence: Divergence) -> Divergence:
        """The divergence with each ratio confined to its bounds."""

    def touching(self, ratios: Array, at_kinks: Array | None = None) -> "Block":
        """The block with the tangents of its caps taken at these ratios."""

    def is_near(self, ratios: Array) -> Array:
        """For each cap, whether its tangent's margin covers the curvature up to these ratios."""


class ConeForm(Protocol):
    """A block whose h has no formula, so that each Newton step takes a conic solve."""

    backend: Backend  # The solver of those steps, which is set up once.

    def read(self, x: Array | None, multipliers: Array) -> dict["Block", ConeSolution]:
        """A backend's answer to `Block.conic` in the user's units, keyed by the block."""

    def fallback(self, found: ConeSolution | None) -> "Block | None":
        """Another way to state the condition, for when this one ends without a certificate."""
