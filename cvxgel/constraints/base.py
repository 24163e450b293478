"""A constraint as the user states it, and as a block of the standard form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cvxgel.arrays import EPS, Array
from cvxgel.inputs import Sheet, read_per_column
from cvxgel.regions import EuclideanBall, Region
from cvxgel.sample import Sample


class Columns(NamedTuple):
    """The columns ξ = data - centre. The difference is never stored whole."""

    data: Array
    centre: Array


class Row(NamedTuple):
    """One line of a summary."""

    label: str
    target: float | str | None = None
    achieved: float | None = None
    slack: float | None = None
    multiplier: float | None = None


class Source(NamedTuple):
    """Data that a constraint mentions: what to call them, their length and their row labels."""

    title: str
    rows: int
    labels: Any = None


class Audit(NamedTuple):
    """How weights fare against the part of a constraint that a block leaves out."""

    residual: float = 0.0
    # What removing the violation would add to I, to first order.
    price: float = 0.0
    checked_by: str = "numpy"
    # Builds a block that takes in what was violated, and the multipliers to start it from.
    refine: Callable[[], tuple["Block", Array]] | None = None


class Statement(NamedTuple):
    """A term's lines in `Problem.explain`. In formulas, # stands for the term's number."""

    legend: str  # What the symbols are, in plain words.
    primal: tuple[str, ...] = ()
    dual: str = ""  # Its term in the dual objective.
    signs: tuple[str, ...] = ()  # What its multipliers must satisfy.
    penalty: str = ""
    score: str = "λ_#′ξ_{#i}"
    moments: tuple[str, ...] = ("m_# = Σ_i w_i ξ_{#i}",)

    def numbered(self, number: int) -> "Statement":
        """These lines for the term at one place in the list."""

        def fill(lines: Any) -> Any:
            if isinstance(lines, str):
                return lines.replace("#", str(number))
            return tuple(map(fill, lines))

        return Statement(self.legend, *map(fill, self[1:]))


class Constraint(ABC):
    """A named constraint on the reweighting."""

    name: str | None
    rows: int
    index: Any = None

    @abstractmethod
    def block(self, sample: Sample) -> "Block":
        """This constraint in standard form."""

    @abstractmethod
    def statement(self, normalize: bool) -> Statement:
        """This constraint's lines in the derivation of the dual."""

    @property
    def title(self) -> str:
        """What tables and messages call this constraint."""
        return type(self).__name__ if self.name is None else str(self.name)

    def sources(self) -> list[Source]:
        """The data that this constraint mentions."""
        return [Source(self.title, self.rows, self.index)]

    def __repr__(self) -> str:
        named = "" if self.name is None else f" {self.name!r}"
        return f"<{type(self).__name__}{named} on {self.rows} rows>"


class Block(ABC):
    """Columns ξ and a region for their moments Qξ, with the way back to the user's terms."""

    term: Any
    sample: Sample
    columns: list[Columns]
    region: Region
    # Whether the weights themselves follow the columns as n more moments.
    direct = False
    # For a ball, the radius that `resized` changes.
    radius: float | None = None
    # Whether `region` is the whole constraint. If not, `audit` checks the rest.
    is_complete = True
    checked_by = "numpy"

    @abstractmethod
    def export(self, multipliers: Array) -> dict[Any, Any]:
        """The multipliers in the user's units, by term."""

    @abstractmethod
    def adopt(self, given: Mapping[Any, Any]) -> tuple["Block", Array]:
        """The reverse of `export`: a block that can hold the user's multipliers, and them."""

    @abstractmethod
    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        """Lines for the table of a solution."""

    def flatten(self, multipliers: Array) -> Array:
        """What `export` gives, as one vector."""
        exported = [np.ravel(own) for own in self.export(multipliers).values()]
        return np.concatenate([np.zeros(0), *exported])

    def cut_points(self) -> dict[Any, Array]:
        """For a family, the indices t at which this block imposes it."""
        return {}

    def mass_shift(self, multipliers: Array) -> float:
        """Our μ minus the user's, where we centre columns that the user did not."""
        return 0.0

    def audit(self, weights: Array, multipliers: Array, thorough: bool) -> Audit:
        """Check what `region` does not cover. A quick audit may miss what a thorough one finds."""
        return Audit()

    def obstacle(self, direction: Array, signed: bool) -> str | None:
        """If this constraint alone is plainly impossible, say why."""
        return None

    def culprits(self, direction: Array) -> str:
        """The parts of this constraint that a separating direction uses."""
        return self.term.title

    def resized(self, radius: float) -> "Block":
        """The same ball with another radius."""
        raise NotImplementedError(f"{self.term.title} is not a ball")

    def tightened(self, margin: float) -> "Block | None":
        """A slightly stricter block, if this one is curved and so has to be met strictly."""
        curved = isinstance(self.region, EuclideanBall)
        return self.resized(self.radius * (1 - margin)) if self.radius and curved else None

    def literal(self) -> "Block":
        """The same constraint, in the form that keeps any CVXPY objects of the user's."""
        return self

    def publish(self, ratios: Array | None, multipliers: Array) -> None:
        """Write a solution into any CVXPY objects of the user's, or clear them."""
        return


def read_multiplier(given: Mapping[Any, Any], term: Any, sheet: Sheet) -> Array:
    """The user's multipliers for `term`, one per column; zeros if none are given."""
    return read_per_column(given.get(term, 0.0), sheet, "multipliers")


def shaped_like(sheet: Sheet, values: Array) -> Any:
    """One number for a vector of data, and an array for a matrix."""
    return values[0] if sheet.is_vector else values


def snap_to_constants(data: Array, target: Array) -> Array:
    """Treat a target within a few roundings of a constant column as equal to it.

    The computed mean of a column of 0.1 is not 0.1, and that is no reason to be infeasible.
    """
    miss = np.abs(data[0] - target)
    for j in ((miss > 0) & (miss <= 64 * EPS * np.abs(target))).nonzero()[0]:
        if (data[:, j] == data[0, j]).all():
            target = np.where(np.arange(len(target)) == j, data[0, j], target)
    return target


def range_obstacle(
    label: str, values: Array, lower: float, upper: float, signed: bool
) -> str | None:
    """Say so if no weights can put the mean of one column between `lower` and `upper`."""
    low, high = values.min(), values.max()
    wanted = f"be {describe_bounds(lower, upper)}"
    if low == high and not lower <= low <= upper:
        return f"{label} is {low:.10g} in every row, so its mean cannot {wanted}"
    if signed or low == high or (lower < high and low < upper):
        return None
    span = f"the data range from {low:.10g} to {high:.10g}"
    if lower > high or upper < low:
        return f"the mean of {label} must {wanted}, but {span}"
    return f"the mean of {label} must {wanted}, and {span}: that takes weight 0 on some rows"


def describe_bounds(lower: float, upper: float) -> str:
    """An equality or a range, in words."""
    if lower == upper:
        return f"{lower:.10g}"
    if np.isinf(lower) or np.isinf(upper):
        return f"at most {upper:.10g}" if np.isinf(lower) else f"at least {lower:.10g}"
    return f"from {lower:.10g} to {upper:.10g}"
