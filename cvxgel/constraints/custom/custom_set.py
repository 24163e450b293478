"""The user's own CVXPY constraints, taken together as one convex set."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Means
from cvxgel.checker.cvxpy_internals import (
    leaves_in,
    real_form,
    set_dual_value,
    set_value,
)
from cvxgel.checker.trees import is_a
from cvxgel.checker.witness import Solved
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.checker.written.reader import Reader
from cvxgel.constraints.base import (
    Constraint,
    Source,
    SummaryLine,
    about_weights,
    linear_slopes,
    read_multiplier,
)
from cvxgel.constraints.custom.columns import bounds_on_single_moments, centre_of, is_plain, lay_out
from cvxgel.constraints.custom.convexity import require_convex
from cvxgel.constraints.custom.dual_values import dual_values
from cvxgel.constraints.custom.penalty import Penalty
from cvxgel.constraints.custom.printing import Printer
from cvxgel.constraints.custom.variables import Expectation, Weights
from cvxgel.data.inputs.labels import with_row_labels
from cvxgel.data.inputs.tables import Sheet, read_column
from cvxgel.data.numeric.arrays import ROUNDING, Array
from cvxgel.data.numeric.columns import Columns, moments_of
from cvxgel.data.numeric.samples import Pool


class CustomSet(Constraint):
    """CVXPY constraints and penalties, and the `expect` and `weights` variables in them."""

    exact_kind = "custom"

    has_raw_columns = True

    def __init__(self, constraints: Sequence[cp.Constraint]) -> None:
        self.constraints = list(constraints)
        self.name = "custom"
        self.margin: Array | None = None
        self.leaves = leaves = leaves_in(self.constraints)
        mentioned = [constraint.variables() for constraint in constraints]
        for constraint, variables in zip(constraints, mentioned, strict=True):
            require_convex(constraint, variables)
        self.variables = list({v.id: v for each in mentioned for v in each}.values())
        self.expectations = [v for v in self.variables if is_a(v, Expectation)]
        self.weights = [v for v in self.variables if is_a(v, Weights)]
        self._parameters = [leaf for leaf in leaves if is_a(leaf, cp.Parameter)]
        self.is_complex = any(leaf.is_complex() for leaf in leaves)
        self.penalties = [c for c in constraints if is_a(c, Penalty)]
        if self.penalties and self.is_complex:
            raise ValueError(
                "a Penalty cannot be combined with complex variables or constants; write their "
                "real and imaginary parts separately"
            )
        # Constraints that were pickled one by one each have their own copy of a variable.
        self._copies = list({id(v): v for v in leaves if is_a(v, cp.Variable)}.values())
        # CVXPY copies a constant, but keeps the user's own array as a variable's bound.
        bounds = [bound for v in self.variables for bound in v.attributes["bounds"] or ()]
        self.may_change_later = any(
            isinstance(bound, np.ndarray) and any(bound.strides) for bound in bounds
        ) or any(isinstance(parameter, cp.CallbackParam) for parameter in self._parameters)

    def parameters(self) -> list[cp.Parameter]:
        return self._parameters

    def terms(self) -> list[Any]:
        return [*self.expectations, *self.weights]

    def sources(self) -> list[Source]:
        named = [
            Source(f"expect({m.given_name or 'data'})", m.rows, m.sheet.index, m.sample, m.sheet)
            for m in self.expectations
        ]
        return named + [Source(f"weights({w.rows})", w.rows, None, w.sample) for w in self.weights]

    def condition(self, pool: Pool) -> AsWritten:
        columns, coordinates, size = self._columns(pool)

        def read() -> Reader:
            constraints = real_form(self.constraints) if self.is_complex else self.constraints
            # A penalty g is read as the row of g ≤ 0, which then has a cost and no bound.
            rows = [c.args[0] if is_a(c, Penalty) else c for c in constraints]
            costs = [is_a(c, Penalty) / (2 * pool.n) for c in constraints]
            reader = Reader(rows, coordinates, size, costs=costs)
            reader.can_rebind &= not self.is_complex  # The real form has Parameters of its own.
            return reader

        reader = self.kept("reader", pool, read, lambda old: old.can_rebind or not self._parameters)
        lifted = reader.lifted()
        if pool.normalize and self.expectations:
            bounds = bounds_on_single_moments(lifted)
            columns = [part._replace(centre=centre_of(part, bounds)) for part in columns]
            lifted = lifted.about(np.concatenate([part.centre for part in columns]))
        return AsWritten(
            columns, lifted if self.margin is None else _tightened(lifted, self.margin)
        )

    def _columns(self, pool: Pool) -> tuple[list[Columns], dict[int, Array], int]:
        """The data; by the id of each variable, its place among their moments; and their number."""

        def laid_out() -> tuple[list[Columns], dict[int, Array], int]:
            takes_labels = self.weights and any(sample.index is not None for sample in pool)
            noted = self.constraints if takes_labels or not all(map(is_plain, self.leaves)) else []
            return lay_out(noted, self.expectations, self.weights, pool)

        return self.kept("columns", pool, laid_out)

    def _located(self, condition: AsWritten) -> Iterator[tuple[Expectation, Columns, slice]]:
        """Each `expect` variable, with the columns that hold its data, and its moments' place."""
        parts, end = iter(condition.columns), 0
        columns = None
        for m in self.expectations:
            if columns is None or columns.place.stop == end:
                columns = next(parts)
            start, end = end, end + m.size
            yield m, columns, slice(start, end)

    def tightened(self, margin: float, unit: Array | None) -> Constraint | None:
        stricter = copy(self)
        assert unit is not None
        stricter.margin = 100 * margin * unit  # It has to stand well clear of a backend's accuracy.
        return stricter

    def why_untestable(self) -> str | None:
        if self.penalties:
            return "a Penalty cannot be calibrated here; state the hypothesis as a constraint"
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
        for m, columns, place in self._located(condition):
            flat = lam[place] / columns.sample.share
            exported[m] = flat.reshape(m.shape) if m.ndim > 1 else m.sheet.by_column(flat)
        for columns in (part for part in condition.columns if part.is_identity):
            sample, by_row = columns.sample, lam[columns.place] / columns.sample.share
            for k, w in enumerate(w for w in self.weights if w.sample == sample.label):
                exported[w] = with_row_labels(sample.restore(by_row * (k == 0)), sample.index)
        return exported

    def data_slopes(
        self, key: Any, condition: AsWritten, multiplier: Combination | None, solved: Solved
    ) -> tuple[Sheet, Array]:
        for m, columns, place in self._located(condition):
            if m is key:
                lam = condition.support(multiplier).multipliers[place]
                slopes = linear_slopes(columns.sample, solved, lam)
                return m.sheet, slopes.reshape(m.rows, *m.shape) if m.ndim > 1 else slopes
        raise ValueError("a variable from weights(n) has no data")

    def with_data(self, key: Any, sheet: Sheet) -> "CustomSet":
        # CVXPY's copy of a variable is that same variable.
        other, moved = copy(self), Expectation(sheet, key.shape, key.sample, key.given_name)
        moved.id, moved.identity, other._work = key.id, key.identity, {}
        other.expectations = [moved if m is key else m for m in self.expectations]
        return other

    def adopt(self, condition: AsWritten, given: Mapping[Any, Any]) -> Array:
        """The user's λ for each variable, as one vector on the scale of the pool."""
        lam = np.zeros(condition.lifted.known)
        for m, columns, place in self._located(condition):
            flat = {m: np.ravel(given[m])} if m.ndim > 1 and m in given else given
            lam[place] = columns.sample.share * read_multiplier(flat, m, m.sheet)
        for columns in (part for part in condition.columns if part.is_identity):
            sample = columns.sample
            for w in (w for w in self.weights if w.sample == sample.label and w in given):
                sample.require_rows(sheet := read_column(given[w], "multipliers"), "multipliers")
                lam[columns.place] += sample.share * sample.select(sheet.values[:, 0])
        return lam

    def summary(self, condition: AsWritten, multiplier: Any, solved: Solved) -> list[SummaryLine]:
        exported, rows = self.export(condition, multiplier), []
        achieved = np.concatenate(
            [solved.weights(part.sample) @ part.data for part in condition.columns] or [[]]
        )
        for m, _, place in self._located(condition):
            alone = len(self.expectations) == 1 or m.sheet.columns is not None
            prefix = "" if m.given_name is None and alone else f"{self.printer(m)}: "
            lines = zip(m.labels, achieved[place], np.ravel(exported[m]), strict=True)
            rows += [
                SummaryLine(prefix + label, None, mean, None, price) for label, mean, price in lines
            ]
        values = condition.lifted.rows(point_of(condition, solved))
        prices = dual_values(self.constraints, condition.lifted, multiplier, _scale_of_w(condition))
        for constraint, where, price in zip(
            self.constraints, condition.lifted.locations, prices, strict=False
        ):
            excess = values[where.rows][~condition.lifted.is_absent[where.rows]]
            if isinstance(constraint, Penalty):
                rows.append(SummaryLine(self.label_of(constraint), None, excess.item()))
                continue
            is_inequality = isinstance(constraint, cp.constraints.Inequality) and len(excess)
            scalar = price is not None and len(price) == 1 and np.size(price[0]) == 1
            slack = -float(excess.max()) if is_inequality else None
            shown = np.asarray(price[0]).item() if price and scalar else None
            rows.append(SummaryLine(self.label_of(constraint), None, None, slack, None, shown))
        return rows

    def culprits(self, condition: AsWritten, direction: Any) -> str:
        return "the custom constraints"

    def publish(self, condition: AsWritten, multiplier: Any, solved: Solved) -> None:
        lifted = condition.lifted
        z = np.zeros(lifted.size) if solved.auxiliary is None else solved.auxiliary.copy()
        z[: lifted.known] = moments_of(condition.columns, solved.ratios)
        z += lifted.origin
        for variable in self._copies:
            if variable.id in lifted.variables:
                set_value(variable, lifted.variables[variable.id](z))
        prices = dual_values(self.constraints, condition.lifted, multiplier, _scale_of_w(condition))
        for constraint, price in zip(self.constraints, prices, strict=True):
            set_dual_value(constraint, price)

    def clear(self) -> None:
        for variable in self._copies:
            set_value(variable, None)
        for constraint in self.constraints:
            set_dual_value(constraint, None)


def point_of(condition: AsWritten, solved: Solved) -> Array:
    """The point z of the lifted set that a solution reaches."""
    values = moments_of(condition.columns, solved.ratios)
    noise = ROUNDING * (np.abs(values) + np.abs(condition.lifted.origin[: len(values)]))
    return condition.evaluate(Means(values, noise, noise), solved.auxiliary).point


def _tightened(lifted: LiftedSet, margin: Array) -> LiftedSet:
    """Move the curved constraints inwards. Linear ones need not be met strictly."""
    is_curved = np.zeros(lifted.size)
    for node in lifted.nodes:
        is_curved[node.place] = not node.atom.is_pwl()
    rows = lifted.rows
    moves = [rows.propagate(margin) * (rows.propagate(is_curved) > 0) * lifted.is_judged]
    moves += [np.zeros(len(x.offset)) for node in lifted.nodes for x in node.arguments]
    for matrix, is_definition in lifted.matrices:
        sizes = matrix.propagate(margin)
        inward = np.where(sizes.diagonal() > 0, sizes.diagonal(), sizes.max(axis=1))
        moves.append(-np.diag(inward).ravel() * (not is_definition))
    table = lifted.table.shifted(np.concatenate(moves))
    return LiftedSet(lifted.layout, table, lifted.is_absent, lifted.origin)


def _scale_of_w(condition: AsWritten) -> float:
    """2n."""
    return next((2 * part.sample.n / part.sample.share for part in condition.columns), 0.0)
