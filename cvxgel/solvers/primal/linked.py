"""The feasible weights as a cone program for Clarabel, stated without CVXPY.

    ratios r in their range,   moments m in C,   P rξ = m,   and perhaps  I(r) + g(m) ≤ budget/2n.

The equation is the *link*, and the rest of the notation is that of solvers/form.py. The caller
adds an objective, and any variables and rows of its own.
"""

from functools import lru_cache

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import (
    Matrix,
    assembled,
    entries,
    from_entries,
    least_norm,
    scale_columns,
    scale_rows,
)
from cvxgel.divergences.base import Divergence
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.blocks.base import Conic
from cvxgel.solvers.form import Candidate, Form, LevelShift
from cvxgel.solvers.primal.program import Equalities, without_negligible
from cvxgel.solvers.witnesses.repair import room_of

# A move of more than this share of a ratio's room is left to a proper repair.
_SMALL_SHARE = 1e-3


class Linked:
    """A program in `pieces`, each with its first row and first column, with `offset` and `cones`.

    Its `width` variables are the blocks' x, then r, and each row's cost and helpers if it
    `has_costs`, as it does with a budget. Its rows are the link, the blocks' cones, and then the
    range of r, or its cost and any budget.
    """

    def __init__(self, form: Form, budget: float = np.inf, has_costs: bool = False) -> None:
        has_costs = has_costs or budget < np.inf
        product, size, unit = form.product, form.size, form.matrix.column_sizes
        self.form, self.budget = form, budget
        conic = product.conic(unit)
        moments, program = conic.moments, conic.program
        count, first = program.matrix.shape
        self.ratios = slice(first, first + size)

        # Equalities are linked on orthonormal columns, and other moments in their own units.
        columns = form.matrix.select(np.arange(product.size))
        basis, loading, target, _ = Equalities.whiten(form, columns, form.masses, 0 * unit)
        others = self._others = np.flatnonzero(~product.fixed)
        to_moments = scale_columns(columns[:, others].T, form.masses)
        length, scale = 1.0, 1 / unit[others]
        if has_costs:  # Beside the cones of the costs, each row should have length about 1.
            length = np.sqrt(size)
            scale = scale * np.where(np.sqrt((to_moments**2).sum(axis=1)) * scale > 0.5, 1, length)
        self._loading, self._scale = length * loading, scale
        self._basis, self._target = basis, target
        fixed, linked = len(target), len(target) + len(others)
        self._link, self._blocks = slice(fixed, linked), slice(linked, linked + count)

        own = _costs(form.divergence, size) if has_costs else _range(form)
        self.width = first + own.matrix.shape[1]
        self.pieces: list[tuple[int, int, Matrix]] = [
            (0, first, length * basis.T * form.masses),
            (fixed, first, scale_rows(to_moments, scale)),
            (fixed, 0, scale_rows(moments.matrix[others], -scale)),
            (linked, 0, program.matrix),
            (linked + count, first, own.matrix),
        ]
        self.offset = np.concatenate(
            [length * target, moments.offset[others] * scale, program.offset, own.offset]
        )
        self.cones = (Cones("zero", linked), *program.cones, *own.cones)
        if has_costs:
            self.spent = self._state_spending(conic)
        if budget < np.inf:
            room = np.array([2 * size * (budget / (2 * form.n) - conic.fixed_cost)])
            self._budget_row = len(self.offset)
            self.add(ConeProgram(self.spent[None], room, (Cones("nonneg", 1),)))

    def _state_spending(self, conic: Conic) -> Array:
        """The factors of the variables in a multiple of I + g, less its constant.

        It is twice a sum over the rows, which backends solve far better than a mean.
        """
        form, total = self.form, 2 * self.form.size
        squares = np.asarray(conic.squares)
        [curved] = squares.nonzero()
        spent = np.zeros(self.width + bool(len(curved)))
        spent[: self.ratios.start] = total * conic.cost
        spent[self.ratios.stop : self.ratios.stop + form.size] = total * form.masses
        spent[self.width :] = 1.0
        if len(curved):  # One more variable s bounds a ridge |y|², as |(s - 1, 2y)| ≤ s + 1.
            count = len(curved) + 2
            matrix = from_entries(
                np.arange(count),
                np.r_[self.width, self.width, curved],
                -np.r_[1, 1, np.sqrt(2 * total * squares[curved])],
                (count, len(spent)),
            )
            self.add(ConeProgram(matrix, np.r_[1, -1, 0.0 * curved], (Cones("soc", 1, count),)))
        self.width = len(spent)
        return spent

    def add(self, rows: ConeProgram, first: int = 0) -> slice:
        """Add rows on the variables from `first` on. Gives their place."""
        top = len(self.offset)
        self.pieces.append((top, first, rows.matrix))
        self.offset, self.cones = np.r_[self.offset, rows.offset], self.cones + rows.cones
        return slice(top, len(self.offset))

    def add_level(self, level_shift: LevelShift) -> None:
        """Add a last variable, which raises the level of an objective by its unit."""
        column = np.zeros(len(self.offset))
        column[self._link] = -level_shift.on_moments[self._others] * self._scale
        if level_shift.on_cones is not None:
            rows = self.form.product.rows_of(level_shift.block)
            column[self._blocks][rows] = level_shift.on_cones
        self.pieces.append((0, self.width, level_shift.unit * column[:, None]))
        self.width += 1

    def program(self) -> ConeProgram:
        """All the pieces together."""
        matrix = assembled(self.pieces, (len(self.offset), self.width))
        return ConeProgram(matrix, self.offset, tuple(run for run in self.cones if run.count))

    def budget_price(self, prices: Array) -> float:
        """The factor on the divergence I in the Lagrangian."""
        return 2 * self.form.size * float(prices[self._budget_row]) if self.budget < np.inf else 0.0

    def read(self, x: Array, prices: Array, price: float = 0.0) -> Candidate:
        """The weights, with the multipliers of W if I has a `price`, and else a direction."""
        form, product, price = self.form, self.form.product, price or self.budget_price(prices)
        prices = prices / (price or 1.0)
        multipliers = -self._loading @ prices[: self._link.start]
        multipliers[self._others] -= prices[self._link] * self._scale
        multipliers = product.admissible(multipliers)
        return Candidate(
            without_negligible(form, multipliers) if price else multipliers,
            self._onto_equalities(x[self.ratios].clip(*form.divergence.ratio_range)),
            cones=product.read(x[: self.ratios.start], prices[self._blocks]),
        )

    def _onto_equalities(self, ratios: Array) -> Array:
        """A backend meets them only to its tolerance. Each ratio moves by a share of its room."""
        basis, masses, room = self._basis, self.form.masses, room_of(self.form, ratios)
        misses = self._target - (masses * ratios) @ basis
        shares = basis @ least_norm((basis.T * (masses * room)) @ basis, misses)
        return ratios + room * shares if np.abs(shares).max() < _SMALL_SHARE else ratios


def _range(form: Form) -> ConeProgram:
    """The finite ends of the ratios' range."""
    low, high = (np.broadcast_to(end, form.size) for end in form.divergence.ratio_range)
    ends = np.r_[-low, high]
    [bounded] = np.isfinite(ends).nonzero()
    signs, count = np.where(bounded < form.size, -1.0, 1.0), len(bounded)
    matrix = from_entries(np.arange(count), bounded % form.size, signs, (count, form.size))
    return ConeProgram(matrix, ends[bounded], (Cones("nonneg", count),))


def _costs(divergence: Divergence, size: int) -> ConeProgram:
    """cost(r) ≤ c, on all the r, all the c, and helpers. Rows that are alike are rewritten once."""
    if divergence.on_rows(slice(1)) is not divergence:
        return divergence.epigraph(size)
    one = _of_one_row(divergence)
    # Each run of cones is repeated for every row of the data, before the next run begins.
    places, cones = np.empty((len(one.offset), size), dtype=int), list[Cones]()
    for run, span in one.runs():
        places[span] = np.arange(size * span.start, size * span.stop).reshape(size, -1).T
        repeated = run._replace(count=size * run.count, powers=size * run.powers)
        cones += [run] * size if run.kind == "psd" else [repeated]
    rows, columns, values = entries(one.matrix)
    matrix = from_entries(
        places[rows].ravel(),
        (size * columns[:, None] + np.arange(size)).ravel(),
        values.repeat(size),
        (places.size, size * one.matrix.shape[1]),
    )
    offset = np.empty(places.size)
    offset[places] = one.offset[:, None]
    return ConeProgram(matrix, offset, tuple(cones))


@lru_cache(maxsize=16)
def _of_one_row(divergence: Divergence) -> ConeProgram:
    return divergence.epigraph(1)
