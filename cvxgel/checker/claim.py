"""What is claimed, and what is offered as proof.

The claim is W = 2n min [I(Q) + g(m)] over the weights whose moments m meet some conditions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from cvxgel.data.arrays import Array
from cvxgel.data.columns import Columns
from cvxgel.data.samples import Pool

if TYPE_CHECKING:
    from cvxgel.divergences import Divergence


class Support(NamedTuple):
    """What one multiplier proves: λ'm + g(m) ≥ `value` at every m that its condition allows."""

    columns: Sequence[Columns]
    multipliers: Array  # λ.
    value: float  # h(λ), or -inf if the multiplier proves nothing.
    size: float = 0.0  # Of the terms that were rounded to give `value`.
    # How far each entry of λ is in doubt, if it was itself a sum.
    doubt: Array | float = 0.0


class Means(NamedTuple):
    """Qξ for the columns of one condition."""

    values: Array
    noise: Array  # A miss within this is rounding.
    scale: Array  # The size of each column, against which a residual is measured.


class Finding(NamedTuple):
    """How weights fare against one condition."""

    residual: float = 0.0  # The largest violation, relative to the size of its column.
    feasible: bool = True
    penalty: float = 0.0  # g(m).
    # What the weights could gain, to first order, by any miss that was forgiven.
    price: float = 0.0
    checked_by: str = "numpy"
    worst: Any = None  # Where it is violated most, for whoever wants to try again.
    note: str = ""  # Why it could not be proved.


class Condition(ABC):
    """One constraint, on the user's own data."""

    # A penalty rules out no weights, so it has no part in a proof of infeasibility.
    is_penalty = False
    checked_by = "numpy"

    @abstractmethod
    def support(self, multiplier: Any) -> Support:
        """The linear inequality that `multiplier` draws from this condition. None is 0."""

    @abstractmethod
    def inspect(self, moments: Means, trial: "Trial") -> Finding:
        """Judge weights, whose `moments` are those of the columns of the support."""


class Trial(NamedTuple):
    """All else that a condition may need in order to judge weights."""

    ratios: Array  # Of every row of the pool.
    support: Support
    multiplier: Any
    auxiliary: Array | None
    tol: float


@dataclass(frozen=True, eq=False)
class Claim:
    """A problem as the user gave it."""

    divergence: "Divergence"
    pool: Pool
    conditions: Sequence[Condition]

    def supports(self, multipliers: Sequence[Any]) -> list[Support]:
        """What each of `multipliers` proves about its condition."""
        return [c.support(own) for c, own in zip(self.conditions, multipliers, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """The plain data from which a certificate is computed. None of it is believed.

    Multipliers, faces and directions have one entry for each condition: the mass of each
    sample if that is fixed, and then the constraints.

    Attributes
    ----------
    multipliers : tuple
        They give the lower bound.
    ratios : ndarray or None
        dQ/dP on the rows that take part, after any repair. They give the upper bound.
    auxiliary : dict
        By the position of a custom set, values of its own variables that make it feasible.
    faces : tuple
        Directions that each force some ratios to an end of their range.
    direction : tuple or None
        A direction that proves infeasibility.
    """

    multipliers: tuple[Any, ...]
    ratios: Array | None = None
    auxiliary: Mapping[int, Array] = field(default_factory=dict)
    faces: tuple[tuple[Any, ...], ...] = ()
    direction: tuple[Any, ...] | None = None
