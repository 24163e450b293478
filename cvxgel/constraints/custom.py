"""The user's own CVXPY constraints, taken together as one convex set."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.cones import ConeProgram, shrunk, with_interior
from cvxgel.constraints.base import (
    Block,
    Columns,
    Row,
    Source,
    Statement,
    read_multiplier,
    shaped_like,
)
from cvxgel.constraints.convexity import require_convex
from cvxgel.constraints.variables import Expectation, Weights
from cvxgel.inputs import read_column
from cvxgel.regions import Box, ConeSet
from cvxgel.sample import Sample

# A polyhedron becomes one column per row of its matrix, if that makes no more entries than this.
_POLYHEDRON_ENTRIES = 2**21


class EmptySetError(ValueError):
    """The user's constraints contradict each other, whatever the data."""


class CustomSet:
    """CVXPY constraints, and the `expect` and `weights` variables that they mention."""

    title = "custom"

    def __init__(self, constraints: Sequence[cp.Constraint]) -> None:
        self.constraints = list(constraints)
        for constraint in constraints:
            require_convex(constraint)
        self.variables = cp.Problem(cp.Minimize(0), self.constraints).variables()
        self.expectations = [v for v in self.variables if isinstance(v, Expectation)]
        self.weights = [v for v in self.variables if isinstance(v, Weights)]

    def sources(self) -> list[Source]:
        """The data that these constraints mention."""
        named = [
            Source(f"expect({m.given_name or 'data'})", m.rows, m.sheet.index)
            for m in self.expectations
        ]
        return named + [Source(f"weights({w.rows})", w.rows) for w in self.weights]

    def block(self, sample: Sample) -> Block:
        """These constraints in standard form, at the present values of their parameters."""
        for constraint in self.constraints:
            for parameter in constraint.parameters():
                if parameter.value is None:
                    raise ValueError(f"the Parameter {parameter.name()} has no value")
        general = CustomBlock(self, sample)
        program = general.program
        few_rows = len(program.offset) <= max(4 * program.size, 200)
        small = few_rows and len(program.offset) * sample.size <= _POLYHEDRON_ENTRIES
        if self.expectations and not self.weights and program.is_polyhedron and small:
            return PolyhedronBlock(general)
        return general

    def statement(self, normalize: bool) -> Statement:
        """These constraints' lines in the derivation of the dual."""
        data = [f"the data of {m.name()}" for m in self.expectations]
        data += [f"the indicator of the row, for {w.name()}" for w in self.weights]
        written = "; ".join(_label(constraint, 300) for constraint in self.constraints)
        legend = f"ξ is {' and then '.join(data) or 'empty'}. C is the set where {written}."
        return Statement(legend, ("m_# ∈ C",), "inf_{m ∈ C} λ_#′m")

    def clear(self) -> None:
        """Remove the values that an earlier solve left."""
        duals = [dual for constraint in self.constraints for dual in constraint.dual_variables]
        for variable in self.variables + duals:
            variable.value = None


class CustomBlock(Block):
    """The data of every `expect`, with their moments in the user's set."""

    term: CustomSet
    region: ConeSet
    checked_by = "solver"

    def __init__(self, term: CustomSet, sample: Sample) -> None:
        self.term, self.sample, self.direct = term, sample, bool(term.weights)
        self.columns, means, units = [], [], []
        for expectation in term.expectations:
            data = sample.select(expectation.sheet.values)
            mean, spread = _mean_and_spread(data, sample.masses)
            self.columns.append(Columns(data, mean * sample.normalize))
            means.append(mean)
            # One standard error moves the statistic by about 1.
            units.append(spread / np.sqrt(sample.size))
        self.linked: list[cp.Variable] = list(term.expectations)
        links = []
        if term.weights or not term.expectations:
            # With no data in them, the constraints still need some x to be a set of.
            self.direct, kept = True, cp.Variable(sample.size)
            self.linked.append(kept)
            means.append(sample.masses)
            units.append(sample.masses)
            for weights in term.weights:
                links.append(sample.select(weights) == kept)
                links += [] if sample.kept is None else [weights[~sample.kept] == 0]
        self.constraints = term.constraints + links
        self.program = ConeProgram.compile(self.linked, self.constraints)
        if not (
            np.isfinite(self.program.matrix.data).all() and np.isfinite(self.program.offset).all()
        ):
            raise ValueError("a custom constraint holds a constant that is NaN or infinite")
        mean, unit = np.concatenate(means), np.concatenate(units)
        self.centre = np.concatenate(
            [c.centre for c in self.columns] + [np.zeros(sample.size)] * self.direct
        )
        standardized = with_interior(self.program.standardized(mean, unit))
        if standardized is None:
            raise EmptySetError(
                "the custom constraints describe an empty set: no values of their variables "
                "meet them all, whatever the data. Problem.conflict() names the ones at fault"
            )
        self.region = ConeSet(standardized, mean - self.centre, unit, self._literal)

    def _literal(self, scaled: cp.Expression, unit: Array) -> list[cp.Constraint]:
        stacked = cp.hstack([cp.vec(variable, order="F") for variable in self.linked])
        return [scaled == cp.multiply(1 / unit, stacked - self.centre), *self.constraints]

    def export(self, multipliers: Array) -> dict[Any, Any]:
        exported, start = {}, 0
        for expectation in self.term.expectations:
            own = multipliers[start : (start := start + expectation.size)]
            exported[expectation] = shaped_like(expectation.sheet, own)
        for k, weights in enumerate(self.term.weights):
            exported[weights] = self.sample.restore(multipliers[start:] * (k == 0))
        return exported

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        own = [read_multiplier(given, m, m.sheet) for m in self.term.expectations]
        if self.direct:
            per_row = [
                read_column(given[w], "multipliers").values[:, 0]
                for w in self.term.weights
                if w in given
            ]
            own.append(self.sample.select(sum(per_row, np.zeros(self.sample.rows))))
        return self, np.concatenate(own)

    def mass_shift(self, multipliers: Array) -> float:
        return float(multipliers @ self.centre)

    def tightened(self, margin: float) -> Block | None:
        # The margin has to stand well clear of the accuracy of a conic solve.
        if (program := shrunk(self.region.program, 100 * margin)) is None:
            return None
        block = copy(self)
        block.region = ConeSet(program, self.region.rest, self.region.unit, self._literal)
        return block

    def means(self, weights: Array) -> list[Array]:
        """The value of each `expect`."""
        return [weights @ data for data, _ in self.columns]

    def publish(self, ratios: Array | None, multipliers: Array) -> None:
        if ratios is None:
            return self.term.clear()
        weights = self.sample.masses * ratios
        self.region.publish(2 * self.sample.size)
        return self.record(weights)

    def record(self, weights: Array) -> None:
        """Set our own variables exactly, and note each constraint's state for the summary."""
        for expectation, mean in zip(self.term.expectations, self.means(weights), strict=True):
            expectation.value = shaped_like(expectation.sheet, mean)
        for variable in self.term.weights:
            variable.value = self.sample.restore(weights).copy()
        self._lines = [row for c in self.term.constraints for row in _constraint_rows(c)]

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        exported, rows = self.export(multipliers), []
        for m, mean in zip(self.term.expectations, self.means(weights), strict=True):
            alone = len(self.term.expectations) == 1 or m.sheet.columns is not None
            prefix = "" if m.given_name is None and alone else f"{m.name()}: "
            lines = zip(m.sheet.labels, mean, np.atleast_1d(exported[m]), strict=True)
            rows += [Row(prefix + label, None, value, None, own) for label, value, own in lines]
        return rows + self._lines

    def culprits(self, direction: Array) -> str:
        return "the custom constraints"


class PolyhedronBlock(Block):
    """Linear constraints A m ≤ b are bounds on the means of the columns data A'.

    That gives them closed forms, and the same accuracy at the edge of the hull as `Moments`.
    """

    # The matrix is CVXPY's reading of the constraints, which we take on trust.
    checked_by = "solver"

    def __init__(self, general: CustomBlock) -> None:
        self.general, self.term, self.sample = general, general.term, general.sample
        program = general.program
        self.matrix, start = program.matrix.toarray(), 0
        data = sum(
            values @ self.matrix[:, start : (start := start + values.shape[1])].T
            for values, _ in general.columns
        )
        centre = program.offset * self.sample.normalize
        upper = program.offset - centre
        self.columns = [Columns(np.asarray(data), centre)]
        self.region = Box(
            np.where(np.arange(len(upper)) < program.dims.zero, upper, -np.inf), upper
        )

    def export(self, multipliers: Array) -> dict[Any, Any]:
        return self.general.export(multipliers @ self.matrix)

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        return self.general.adopt(given)

    def literal(self) -> Block:
        return self.general

    def mass_shift(self, multipliers: Array) -> float:
        return float(multipliers @ self.columns[0].centre)

    def publish(self, ratios: Array | None, multipliers: Array) -> None:
        if ratios is None:
            return self.term.clear()
        weights = self.sample.masses * ratios
        point = np.concatenate(self.general.means(weights))
        self.general.program.publish(point, -2 * self.sample.size * multipliers)
        return self.general.record(weights)

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        return self.general.summary(weights, multipliers @ self.matrix)

    def culprits(self, direction: Array) -> str:
        return self.general.culprits(direction)


def _mean_and_spread(data: Array, masses: Array) -> tuple[Array, Array]:
    """The mean of each column, and a rough measure of its spread that is never 0."""
    mean = np.ascontiguousarray(masses) @ data
    spread = np.abs(data[:: max(1, len(data) // 2000)] - mean).mean(axis=0)
    constant = spread <= 1e-13 * np.abs(mean)
    return mean, np.where(constant, np.where(mean == 0, 1, np.abs(mean)), spread)


def _constraint_rows(constraint: cp.Constraint) -> list[Row]:
    """The slack of an inequality at its tightest entry, and the dual value of a scalar one."""
    slack = None
    if isinstance(constraint, cp.constraints.Inequality):
        slack = -float(np.max(constraint.expr.value))
    price = constraint.dual_value
    scalar = not isinstance(price, list) and price is not None and np.size(price) == 1
    note = f"dual_value {np.asarray(price).item():.6g}" if scalar else None
    return [Row(_label(constraint, 48), note, None, slack)]


def _label(constraint: cp.Constraint, width: int) -> str:
    label = " ".join((constraint.label or str(constraint)).split())
    return label if len(label) <= width else label[: width - 3] + "..."
