"""Equalities and bounds on means."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints.base import (
    Block,
    Columns,
    Constraint,
    Row,
    Statement,
    describe_bounds,
    range_obstacle,
    read_multiplier,
    shaped_like,
    snap_to_constants,
)
from cvxgel.inputs import list_some, read_per_column, read_sheet
from cvxgel.regions import Box
from cvxgel.sample import Sample


class Moments(Constraint):
    r"""Fix or bound the mean of each column under the reweighting.

    .. math:: Q(\text{data} - \text{target}) = 0, \quad\text{or}\quad
              Q(\text{data} - \text{lower}) \ge 0 \ge Q(\text{data} - \text{upper})

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
    target : float, array_like or mapping, optional
        0 if neither it nor a bound is given. Labels are matched to those of the columns.
    lower, upper : float, array_like or mapping, optional
        Bounds, in place of `target`. An entry that is infinite, None or left out of a mapping
        is no bound, and equal bounds are an equality.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self,
        data: Any,
        target: Any = None,
        *,
        lower: Any = None,
        upper: Any = None,
        name: str | None = None,
    ) -> None:
        self.sheet = sheet = read_sheet(data, "data")
        self.name, self.rows, self.index = name, len(sheet.values), sheet.index
        self.has_bounds = lower is not None or upper is not None
        if not self.has_bounds:
            self.lower = self.upper = (
                np.zeros(sheet.values.shape[1])
                if target is None
                else snap_to_constants(sheet.values, read_per_column(target, sheet, "target"))
            )
            return
        if target is not None:
            raise ValueError(
                "give a target or bounds, not both; for an equality among bounds, set lower "
                "and upper to the same value"
            )
        self.lower, self.upper = (
            read_per_column(absent if bound is None else bound, sheet, argument, absent)
            for bound, argument, absent in ((lower, "lower", -np.inf), (upper, "upper", np.inf))
        )
        if (crossed := self.lower > self.upper).any():
            j = int(crossed.argmax())
            raise ValueError(
                f"lower ({self.lower[j]:g}) is above upper ({self.upper[j]:g}) "
                f"for {sheet.labels[j]}"
            )

    def block(self, sample: Sample) -> Block:
        return MomentsBlock(self, sample)

    def statement(self, normalize: bool) -> Statement:
        columns = list_some(self.sheet.labels)
        if not self.has_bounds:
            return Statement(f"ξ is the data less the target, for {columns}.", ("m_# = 0",))
        legend = f"ξ is the data, for {columns}, with the bounds l and u."
        if normalize:
            return Statement(legend, ("l ≤ m_# ≤ u",), "max(λ_#, 0)′l + min(λ_#, 0)′u")
        score = "max(λ_#, 0)′(ξ_{#i} − l) + min(λ_#, 0)′(ξ_{#i} − u)"
        return Statement(legend, ("l Σ_i w_i ≤ m_# ≤ u Σ_i w_i",), score=score)


class MomentsBlock(Block):
    """Each column is centred on one of its bounds, so that no digit is lost to a shift."""

    term: Moments
    region: Box

    def __init__(self, term: Moments, sample: Sample) -> None:
        self.term, self.sample = term, sample
        data, lower, upper = sample.select(term.sheet.values), term.lower, term.upper
        self.source = np.arange(len(lower))  # The user's column behind each of ours.
        if not term.has_bounds:
            self.columns, self.region = [Columns(data, lower)], Box.point(np.zeros(len(lower)))
            return
        if not sample.normalize:
            # With free mass, data - lower and data - upper are different constraints.
            twice = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper) & (lower < upper))
            self.source = np.r_[self.source, twice]
            lower, upper = np.r_[lower, np.full(len(twice), -np.inf)], np.r_[upper, upper[twice]]
            upper[twice] = np.inf
            data = data[:, self.source] if len(twice) else data
        centre = np.where(np.abs(lower) < np.abs(upper), lower, upper)
        centre = np.where(np.isfinite(centre), centre, data[0])
        self.columns, self.region = [Columns(data, centre)], Box(lower - centre, upper - centre)

    def _by_column(self, multipliers: Array) -> Array:
        return np.bincount(self.source, multipliers)

    def export(self, multipliers: Array) -> dict[Any, Any]:
        return {self.term: shaped_like(self.term.sheet, self._by_column(multipliers))}

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        own = read_multiplier(given, self.term, self.term.sheet)[self.source]
        shared = np.bincount(self.source)[self.source] > 1
        return self, np.where(shared, self.region.admissible(own), own)

    def mass_shift(self, multipliers: Array) -> float:
        return float(multipliers @ self.columns[0].centre) if self.term.has_bounds else 0.0

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        term = self.term
        achieved, mass = weights @ self.sample.select(term.sheet.values), weights.sum()
        rows = []
        for label, lower, upper, mean, multiplier in zip(
            term.sheet.labels, term.lower, term.upper, achieved, self._by_column(multipliers),
            strict=True,
        ):  # fmt: skip
            sides = [(1, lower), (-1, upper)]
            slacks = [sign * (mean - mass * bound) for sign, bound in sides if np.isfinite(bound)]
            target = lower if lower == upper else describe_bounds(lower, upper)
            rows.append(Row(label, target, mean, min(slacks, default=np.inf), multiplier))
        return rows

    def obstacle(self, direction: Array, signed: bool) -> str | None:
        term = self.term
        data = self.sample.select(term.sheet.values)
        found = (
            range_obstacle(label, data[:, j], term.lower[j], term.upper[j], signed)
            for j, label in enumerate(term.sheet.labels)
        )
        return next(filter(None, found), None)

    def culprits(self, direction: Array) -> str:
        labels = self.term.sheet.labels
        used = [labels[j] for j in np.unique(self.source[direction != 0])]
        return f"{self.term.title} ({list_some(used)})"
