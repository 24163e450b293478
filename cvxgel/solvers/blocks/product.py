"""Several blocks side by side, as one: C = C₁ × C₂ × ..., and h(λ) = h₁(λ₁) + h₂(λ₂) + ...

A block's stretch is its slice of the stacked moments and multipliers. The factors are the blocks,
except that adjacent boxes are merged into one. So `stretches` has one for each block, and
`factor_stretches` one for each factor.

`base.py` defines a block, its set C, its multipliers λ and its dual term h.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.written.affine import Affine
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import assembled
from cvxgel.divergences.cones import ConeProgram
from cvxgel.solvers.blocks.base import Block, Conic, InCvxpy
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.cones.cone_set import ConeSolution


class Product(Block):
    """Each factor constrains its own stretch of the stacked moments, and the dual terms add."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.stretches = _stretches(blocks)
        super().__init__(None, [], self.stretches[-1].stop if blocks else 0)
        self._take(blocks)
        self.factor_stretches = _stretches(self.factors)
        self.is_box = len(self.factors) == 1 and self.factors[0].is_box
        self.is_separable = all(factor.is_separable for factor in self.factors)
        self.closed_form = all(block.closed_form for block in blocks)
        self._fixed = _join([block.fixed for block in self.factors]).astype(bool, copy=False)
        self.is_point = np.count_nonzero(self._fixed) == self.size

    def _take(self, blocks: Sequence[Block]) -> None:
        self.columns = [
            part.moved(stretch.start)
            for block, stretch in zip(blocks, self.stretches, strict=True)
            for part in block.columns
        ]
        factors: list[Any] = []
        for is_box, run in groupby(blocks, attrgetter("is_box")):
            members = list(run)
            factors += [_one_box(members)] if is_box else members
        self.factors = factors or [_one_box([])]

    def of_alike(self, blocks: Sequence[Block]) -> "Product":
        """That of blocks which differ from its own only in their columns and their inequalities."""
        product = copy(self)
        product._take(blocks)
        return product

    def parts(self, *vectors: Array) -> Iterator[tuple[Any, ...]]:
        """Each factor, with its stretch of each of `vectors`."""
        for factor, stretch in zip(self.factors, self.factor_stretches, strict=True):
            yield factor, *[vector[stretch] for vector in vectors]

    @property
    def fixed(self) -> Array:
        return self._fixed

    @cached_property
    def fixed_values(self) -> Array:
        """The values at which equalities hold the `fixed` moments."""
        point = self.factors[0].lower if self.is_box else self.support_point(np.zeros(self.size))
        return point[self._fixed]

    def bounds_and_ridges(self) -> tuple[Array, Array, Array]:
        lower, upper, ridges = zip(
            *[each.bounds_and_ridges() for each in self.factors], strict=True
        )
        return _join(lower), _join(upper), _join(ridges)

    def support_point(self, multipliers: Array) -> Array:
        return _join([factor.support_point(values) for factor, values in self.parts(multipliers)])

    def dual_term(self, multipliers: Array) -> float:
        if self.is_point:
            return float(multipliers @ self.fixed_values)
        return sum(factor.dual_term(values) for factor, values in self.parts(multipliers))

    def penalty(self, moments: Array) -> float:
        if self.is_box:
            return 0.0
        return sum(factor.penalty(values) for factor, values in self.parts(moments))

    def admissible(self, multipliers: Array) -> Array:
        return _join([factor.admissible(values) for factor, values in self.parts(multipliers)])

    def recessive(self, direction: Array) -> Array:
        return _join([factor.recessive(values) for factor, values in self.parts(direction)])

    def residual(self, moments: Array, scale: Array) -> float:
        if self.is_box:
            return self.factors[0].residual(moments, scale)
        each = [factor.residual(*values) for factor, *values in self.parts(moments, scale)]
        return float(np.maximum.reduce(each))

    def conic(self, unit: Array) -> Conic:
        """Each factor has its own stretch of x, and of the rows of the program."""
        each = [factor.conic(its_unit) for factor, its_unit in self.parts(unit)]
        self._corners = [(0, 0)]  # Each factor's first row and column.
        moments, matrices = [], []
        for (affine, program, *_), stretch in zip(each, self.factor_stretches, strict=True):
            top, left = self._corners[-1]
            moments.append((stretch.start, left, affine.matrix))
            matrices.append((top, left, program.matrix))
            self._corners.append((top + len(program.offset), left + program.matrix.shape[1]))
        count, width = self._corners[-1]
        offset = _join([conic.moments.offset for conic in each])
        cones = tuple(run for conic in each for run in conic.program.cones if run.count)
        return Conic(
            Affine(assembled(moments, (self.size, width)), offset, (self.size,)),
            ConeProgram(
                assembled(matrices, (count, width)), _join([c.program.offset for c in each]), cones
            ),
            _join([np.zeros(conic.program.matrix.shape[1]) + conic.squares for conic in each]),
            _join([np.zeros(conic.program.matrix.shape[1]) + conic.cost for conic in each]),
            sum(conic.fixed_cost for conic in each),
        )

    def read(self, x: Array | None, multipliers: Array) -> dict[Block, ConeSolution]:
        """`ConeForm.read` for each factor that has cones, after a call of `conic`."""
        found: dict[Block, ConeSolution] = {}
        for factor, ((top, left), (bottom, right)) in zip(
            self.factors, pairwise(self._corners), strict=True
        ):
            if cones := factor.as_cones:
                found |= cones.read(None if x is None else x[left:right], multipliers[top:bottom])
        return found

    def columns_in_cones(self) -> list[tuple[Any, slice]]:
        """Each block without closed forms, with its stretch of the x of `conic`."""
        corners = zip(self.factors, pairwise(self._corners), strict=True)
        return [(f, slice(left, right)) for f, ((_, left), (_, right)) in corners if f.as_cones]

    def rows_of(self, block: Block) -> slice:
        """The rows of `conic` that a block without closed forms has."""
        k = self.factors.index(block)
        return slice(self._corners[k][0], self._corners[k + 1][0])

    def in_cvxpy(self, unit: Array) -> InCvxpy:
        each = [factor.in_cvxpy(units) for factor, units in self.parts(unit) if factor.size]
        return InCvxpy(
            cp.hstack([part.moments for part in each]),
            sum(part.penalty for part in each),
            [constraint for part in each for constraint in part.constraints],
            lambda scale: {key: found for part in each for key, found in part.read(scale).items()},
            {key: x for part in each for key, x in part.variables.items()},
        )


def _stretches(blocks: Sequence[Block]) -> list[slice]:
    ends = [0, *accumulate([block.size for block in blocks])]
    return [slice(*pair) for pair in pairwise(ends)]


def _one_box(boxes: list[Any]) -> Box:
    """Their bounds as those of one box, which is quicker to ask."""
    return Box(None, [], _join([box.lower for box in boxes]), _join([box.upper for box in boxes]))


def _join(pieces: Sequence[Array]) -> Array:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if pieces else np.zeros(0)
