"""A family of constraints indexed by t, of which a block holds finitely many: the cuts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints.base import Audit, Block, Columns, Row, Statement, range_obstacle
from cvxgel.inputs import read_array, require_finite
from cvxgel.regions import Box
from cvxgel.sample import Sample

# Violations below this, relative to the size of the cut, are rounding and not worth a cut.
NEGLIGIBLE = 1e-12
UPPER, LOWER = 1, -1


class DualMeasure(NamedTuple):
    """The multiplier of a family of constraints: a measure on t with finitely many atoms.

    Attributes
    ----------
    points : ndarray, shape (k,) or (k, d)
        Where the constraint touches its bound.
    masses : ndarray, shape (k,)
        Negative at an upper bound and positive at a lower one.
    """

    points: Array
    masses: Array


class Cut(NamedTuple):
    """The single constraint side · Q(values - bound) ≤ 0 at the index `point`."""

    point: tuple[float, ...]
    side: int
    values: Array
    bound: float


class Survey(NamedTuple):
    """What a search of the index set found. Violations are relative to the size of their cut."""

    violation: float
    worst: list[tuple[tuple[float, ...], int]]  # Points and sides that should become cuts.
    checked_by: str


class Family(ABC):
    """The functions f_t on the rows of a sample, with their bounds."""

    dimension = 1
    is_stepwise = False  # Whether the means are constant between the points of `profile`.

    @abstractmethod
    def cut(self, point: tuple[float, ...], side: int) -> Cut:
        """The constraint at one index."""

    @abstractmethod
    def survey(self, weights: Array, cuts: list[Cut], masses: Array, thorough: bool) -> Survey:
        """Look for the indices at which `weights` violate the family most."""

    @abstractmethod
    def profile(self, weights: Array) -> tuple[Array, Array, dict[int, Array]]:
        """Points t, the means Q f_t there, and the bounds on each side, for a picture."""

    def tightened(self, margin: float) -> Block | None:
        """As in `Block`. Finitely many linear constraints need not be met strictly."""
        return None

    def obstacle(self, cut: Cut, signed: bool) -> str | None:
        """Why this cut alone is impossible, if it is."""
        lower, upper = (-np.inf, cut.bound) if cut.side == UPPER else (cut.bound, np.inf)
        return range_obstacle(
            f"the function at {show(cut.point)}", cut.values, lower, upper, signed
        )


class FamilyBlock(Block):
    """The cuts made so far. They relax the family, so their optimum is a lower bound."""

    is_complete = False

    def __init__(
        self, term: Any, sample: Sample, family: Family, cuts: list[Cut], idle: Array | None = None
    ) -> None:
        self.term, self.sample, self.family, self.cuts = term, sample, family, cuts
        self.idle = np.zeros(len(cuts), dtype=int) if idle is None else idle
        data = np.array([cut.values for cut in cuts]).T
        self.cuts = [cut._replace(values=data[:, j]) for j, cut in enumerate(cuts)]
        self.columns = [Columns(data, np.array([cut.bound for cut in cuts]))]
        upper = np.array([cut.side == UPPER for cut in cuts])
        self.region = Box(np.where(upper, -np.inf, 0.0), np.where(upper, 0.0, np.inf))

    def _pull(self, multipliers: Array) -> Array:
        """How much each cut moves the scores."""
        masses = self.sample.masses
        return np.abs(multipliers) * [np.abs(c.values - c.bound) @ masses for c in self.cuts]

    def _active(self, multipliers: Array) -> Array:
        # An interior-point backend leaves a trace of a multiplier on every idle cut. But on a
        # face one multiplier is huge, and the others are no less real for it.
        pull = self._pull(multipliers)
        return pull > np.clip(1e-8 * pull.max(), 1e-12, 1e-6)

    def audit(self, weights: Array, multipliers: Array, thorough: bool) -> Audit:
        active = self._active(multipliers)
        survey = self.family.survey(weights, self.cuts, multipliers * active, thorough)
        held = {(cut.point, cut.side) for cut in self.cuts}
        new = [key for key in dict.fromkeys(survey.worst) if key not in held]

        def refine() -> tuple[Block, Array]:
            idle = np.where(active, 0, self.idle + 1)
            keep = idle < 3  # Dropping a cut at once could bring it straight back.
            cuts = [cut for cut, kept in zip(self.cuts, keep, strict=True) if kept]
            cuts += [self.family.cut(*key) for key in new]
            fresh = np.zeros(len(new), dtype=int)
            block = FamilyBlock(self.term, self.sample, self.family, cuts, np.r_[idle[keep], fresh])
            return block, np.r_[multipliers[keep], fresh]

        price = survey.violation * float(self._pull(multipliers).sum())
        return Audit(survey.violation, price, survey.checked_by, refine if new else None)

    def tightened(self, margin: float) -> Block | None:
        return self.family.tightened(margin)

    def _touching(self, multipliers: Array) -> list[int]:
        return sorted(np.flatnonzero(self._active(multipliers)), key=lambda j: self.cuts[j].point)

    def cut_points(self) -> dict[Any, Array]:
        points = np.array([cut.point for cut in self.cuts])
        return {self.term: points[:, 0] if self.family.dimension == 1 else points}

    def export(self, multipliers: Array) -> dict[Any, Any]:
        order = self._touching(multipliers)
        return {self.term: DualMeasure(self.cut_points()[self.term][order], multipliers[order])}

    def flatten(self, multipliers: Array) -> Array:
        return multipliers[self._touching(multipliers)]

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        measure = given.get(self.term, ((), ()))
        if not isinstance(measure, tuple | list) or len(measure) != 2:
            raise ValueError(f"the multiplier of {self.term.title} must be a pair (points, masses)")
        points, masses = (np.atleast_1d(read_array(part, "multipliers")) for part in measure)
        require_finite(masses, "multipliers")
        if points.size != masses.size * self.family.dimension:
            raise ValueError(f"the multiplier of {self.term.title} needs one point for each mass")
        cuts = [
            self.family.cut(tuple(point), LOWER if mass > 0 else UPPER)
            for point, mass in zip(points.reshape(-1, self.family.dimension), masses, strict=True)
            if mass
        ]
        block = FamilyBlock(self.term, self.sample, self.family, self.cuts + cuts)
        return block, np.r_[np.zeros(len(self.cuts)), masses[masses != 0]]

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        rows = []
        for j in self._touching(multipliers):
            point, side, values, bound = self.cuts[j]
            target = f"at {'most' if side == UPPER else 'least'} {bound:.7g}"
            slack = -side * float(weights @ (values - bound))
            rows.append(Row(show(point), target, float(weights @ values), slack, multipliers[j]))
        return rows or [Row("not binding at any t", multiplier=0.0)]

    def obstacle(self, direction: Array, signed: bool) -> str | None:
        found = (
            self.family.obstacle(self.cuts[j], signed) for j in np.argsort(-self._pull(direction))
        )
        return next(filter(None, found), None)

    def culprits(self, direction: Array) -> str:
        order = np.argsort(-self._pull(direction))[:4]
        used = "; ".join(show(self.cuts[j].point) for j in order if direction[j])
        return f"{self.term.title} (at {used})"


def family_statement(legend: str, sides: list[int]) -> Statement:
    """The lines of a family that is bounded on these sides. Its multiplier is a measure on t."""
    bounds = {UPPER: ("u", "≤", "λ_#^−"), LOWER: ("l", "≥", "λ_#^+")}
    parts = [
        (f"(f_i(t) − {bound}(t))", sign, measure if len(sides) > 1 else "λ_#")
        for bound, sign, measure in (bounds[side] for side in sides)
    ]
    return Statement(
        f"{legend}. Its multiplier is a measure on t.",
        tuple(f'Σ_i w_i {excess} {sign} 0 "for all" t' for excess, sign, _ in parts),
        signs=tuple(f"{measure} {sign} 0" for _, sign, measure in parts),
        score=" + ".join(f"∫ {excess} d{measure}(t)" for excess, _, measure in parts),
        moments=(),
    )


def show(point: tuple[float, ...]) -> str:
    """An index, as it appears in tables and messages."""
    numbers = ", ".join(f"{coordinate:.7g}" for coordinate in point)
    return f"t = {numbers}" if len(point) == 1 else f"t = ({numbers})"


def read_box(over: Any) -> Array:
    """The index set as one row (a, b) per dimension."""
    box = read_array(over, "over")
    if box.ndim not in (1, 2) or box.shape[-1] != 2 or box.size == 0:
        raise ValueError(f"over must be a pair (a, b) or a list of such pairs, not {over!r}")
    box = box.reshape(-1, 2).copy()
    if not (box[:, 0] <= box[:, 1]).all():
        raise ValueError(f"over must have a <= b in each pair (a, b), not {over!r}")
    return box
