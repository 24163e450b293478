"""The user's own CVXPY constraints, taken together as one convex set."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.condition import Means
from cvxgel.checker.cvxpy_internals import real_form, set_dual_value, set_value
from cvxgel.checker.witness import Solved
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.constraints.base import Constraint, Row, Source, about_weights, read_multiplier
from cvxgel.constraints.custom.convexity import require_convex
from cvxgel.constraints.custom.dual_values import dual_values
from cvxgel.constraints.custom.printing import Printer
from cvxgel.constraints.custom.variables import Expectation, Weights
from cvxgel.data.arrays import ROUNDING, Array, glance
from cvxgel.data.columns import Columns, Identity, centre_near, moments_of
from cvxgel.data.labels import with_row_labels
from cvxgel.data.samples import Pool
from cvxgel.data.tables import read_column
from cvxgel.divergences.cones import Dcp


class CustomSet(Constraint):
    """CVXPY constraints, and the `expect` and `weights` variables that they mention."""

    has_raw_columns = True

    def __init__(self, constraints: Sequence[cp.Constraint]) -> None:
        self.constraints = list(constraints)
        self.name = "custom"
        self.margin: Array | None = None
        for constraint in constraints:
            require_convex(constraint)
        self.variables = list({v.id: v for c in constraints for v in c.variables()}.values())
        self.expectations = [v for v in self.variables if isinstance(v, Expectation)]
        self.weights = [v for v in self.variables if isinstance(v, Weights)]
        for variable in self.terms():
            variable.refusal = None

    def parameters(self) -> list[cp.Parameter]:
        return [
            parameter for constraint in self.constraints for parameter in constraint.parameters()
        ]

    def terms(self) -> list[Any]:
        return [*self.expectations, *self.weights]

    def sources(self) -> list[Source]:
        named = [
            Source(f"expect({m.given_name or 'data'})", m.rows, m.sheet.index, m.sample)
            for m in self.expectations
        ]
        return named + [Source(f"weights({w.rows})", w.rows, None, w.sample) for w in self.weights]

    def condition(self, pool: Pool) -> AsWritten:
        columns, coordinates, size = [], {}, 0
        for m in self.expectations:
            sample = pool[m.sample]
            rounding = m.sheet.rounding(glance(m.sheet.values).mean(axis=0), self._precision(m))
            data = sample.select(m.sheet.values)
            columns.append(Columns(sample, data, np.zeros(m.size), size, rounding))
            coordinates[m.id], size = size + np.arange(m.size).reshape(m.shape), size + m.size
        for sample in pool:
            if own := [w.id for w in self.weights if w.sample == sample.label]:
                identity = Identity(sparse.eye_array(sample.size, format="csr"))
                columns.append(Columns(sample, identity, np.zeros(sample.size), size))
                numbers = sample.restore(1 + size + np.arange(sample.size)).astype(int) - 1
                coordinates, size = coordinates | dict.fromkeys(own, numbers), size + sample.size
        is_complex = any(arg.is_complex() for c in self.constraints for arg in _leaves(c))
        lifted = LiftedSet(
            real_form(self.constraints) if is_complex else self.constraints, coordinates, size
        )
        if pool.normalize:
            columns = [c._replace(centre=_centre(lifted, c)) for c in columns]
        lifted.move_origin(np.concatenate([np.zeros(0), *(c.centre for c in columns)]))
        if self.margin is not None:
            _tighten(lifted, self.margin)
        return AsWritten(columns, lifted)

    def _precision(self, m: Expectation) -> float:
        """Of the shortest type among the constants that a mean is compared with."""
        own = [c for c in self.constraints if any(v is m for v in c.variables())]
        return max(getattr(k, "precision", 0.0) for c in own for k in [None, *c.constants()])

    def as_written(self, condition: AsWritten) -> Dcp:
        columns = condition.columns
        moments = [cp.vec(m, order="C") for m in self.expectations]
        links = []
        for sample in (own.sample for own in columns[len(moments) :]):
            first, *others = [w for w in self.weights if w.sample == sample.label]
            moments.append(sample.select(first))
            links += [first == other for other in others]
            if sample.kept is not None:
                links.append(first[~sample.kept] == 0)
        centre = np.concatenate([part.centre for part in columns])
        return cp.hstack(moments) - centre, [*self.constraints, *links]

    def tightened(self, margin: float, unit: Array | None) -> Constraint | None:
        stricter = copy(self)
        assert unit is not None
        stricter.margin = 100 * margin * unit  # It has to stand well clear of a backend's accuracy.
        return stricter

    def why_untestable(self) -> str | None:
        return about_weights("weights(n)") if self.weights else None

    def written(self, pool: Pool) -> "CustomSet":
        return self

    @cached_property
    def printer(self) -> Printer:
        """How its expressions are shown."""
        return Printer(self.variables)

    def label_of(self, constraint: cp.Constraint, width: int = 60) -> str:
        """One of its constraints, in at most so many characters."""
        label = " ".join((constraint.label or self.printer.constraint(constraint)).split())
        return label if len(label) <= width else label[: width - 3] + "..."

    def export(self, condition: AsWritten, multiplier: Combination | None) -> dict[Any, Any]:
        lam = condition.support(multiplier).multipliers
        exported = {}
        for m, columns in zip(self.expectations, condition.columns, strict=False):
            own = lam[columns.place] / columns.sample.share
            exported[m] = own.reshape(m.shape) if m.ndim > 1 else m.sheet.by_column(own)
        for columns in condition.columns[len(self.expectations) :]:
            sample, own = columns.sample, lam[columns.place] / columns.sample.share
            for k, w in enumerate(w for w in self.weights if w.sample == sample.label):
                exported[w] = with_row_labels(sample.restore(own * (k == 0)), sample.index)
        return exported

    def adopt(self, condition: AsWritten, given: Mapping[Any, Any]) -> Array:
        """The user's λ for each variable, as one vector on the scale of the pool."""
        lam = np.zeros(condition.lifted.known)
        for m, columns in zip(self.expectations, condition.columns, strict=False):
            flat = {m: np.ravel(given[m])} if m.ndim > 1 and m in given else given
            lam[columns.place] = columns.sample.share * read_multiplier(flat, m, m.sheet)
        for columns in condition.columns[len(self.expectations) :]:
            sample = columns.sample
            for w in (w for w in self.weights if w.sample == sample.label and w in given):
                sample.require_rows(sheet := read_column(given[w], "multipliers"), "multipliers")
                lam[columns.place] += sample.share * sample.select(sheet.values[:, 0])
        return lam

    def summary(self, condition: AsWritten, multiplier: Any, solved: Solved) -> list[Row]:
        exported, rows = self.export(condition, multiplier), []
        for m, columns in zip(self.expectations, condition.columns, strict=False):
            alone = len(self.expectations) == 1 or m.sheet.columns is not None
            prefix = "" if m.given_name is None and alone else f"{self.printer(m)}: "
            means = solved.weights(columns.sample) @ columns.data
            lines = zip(m.labels, means, np.ravel(exported[m]), strict=True)
            rows += [Row(prefix + label, None, mean, None, own) for label, mean, own in lines]
        values = condition.lifted.rows(point_of(condition, solved))
        prices = dual_values(self.constraints, condition, multiplier)
        for constraint, where, price in zip(
            self.constraints, condition.lifted.locations, prices, strict=False
        ):
            own = values[where.rows][~condition.lifted.is_absent[where.rows]]
            is_inequality = isinstance(constraint, cp.constraints.Inequality) and len(own)
            scalar = price is not None and len(price) == 1 and np.size(price[0]) == 1
            slack = -float(own.max()) if is_inequality else None
            shown = np.asarray(price[0]).item() if price and scalar else None
            rows.append(Row(self.label_of(constraint), None, None, slack, None, shown))
        return rows

    def culprits(self, condition: AsWritten, direction: Any) -> str:
        return "the custom constraints"

    def publish(self, condition: AsWritten, multiplier: Any, solved: Solved) -> None:
        lifted = condition.lifted
        z = point_of(condition, solved) + lifted.origin
        for variable in self.variables:
            if variable.id in lifted.variables:
                own = lifted.variables[variable.id]
                set_value(variable, own.shaped(own.wide(len(z)) @ z))
        prices = dual_values(self.constraints, condition, multiplier)
        for constraint, price in zip(self.constraints, prices, strict=True):
            set_dual_value(constraint, price)

    def clear(self) -> None:
        for variable in self.variables:
            set_value(variable, None)
        for constraint in self.constraints:
            set_dual_value(constraint, None)


def point_of(condition: AsWritten, solved: Solved) -> Array:
    """The point z of the lifted set that a solution reaches."""
    values = moments_of(condition.columns, solved.ratios)
    noise = ROUNDING * (np.abs(values) + np.abs(condition.lifted.origin[: len(values)]))
    return condition.evaluate(Means(values, noise, noise), solved.auxiliary).point


def _leaves(constraint: cp.Constraint) -> list[cp.Expression]:
    return [*constraint.variables(), *constraint.parameters(), *constraint.constants()]


def _centre(lifted: LiftedSet, columns: Columns) -> Array:
    """A bound on the moment alone, if there is one; else 0, unless the data lie far from it."""
    if sparse.issparse(columns.data):
        return columns.centre
    matrix, offset, _ = lifted.rows
    alone = np.flatnonzero((np.diff(matrix.indptr) == 1) & ~lifted.is_absent)
    bounds = np.zeros(lifted.size)
    first = matrix.indptr[alone]
    with np.errstate(all="ignore"):
        bounds[matrix.indices[first]] = -offset[alone] / matrix.data[first]
    return centre_near(columns.data, bounds[columns.place])


def _tighten(lifted: LiftedSet, margin: Array) -> None:
    """Move the curved constraints inwards. Linear ones need not be met strictly."""
    curved = np.zeros(lifted.size)
    for node in lifted.nodes:
        curved[node.place] = not node.atom.is_pwl()
    moved = lifted.rows.spread(margin) * (lifted.rows.spread(curved) > 0)
    lifted.rows = lifted.rows._replace(offset=lifted.rows.offset + moved * ~lifted.is_definition)
    for k, own in enumerate(lifted.matrices):
        sizes = own.matrix.spread(margin)
        inward = np.diag(np.where(sizes.diagonal() > 0, sizes.diagonal(), sizes.max(axis=1)))
        offset = own.matrix.offset - inward.flatten("F") * (not own.is_definition)
        lifted.matrices[k] = replace(own, matrix=own.matrix._replace(offset=offset))
