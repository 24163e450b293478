"""Several blocks side by side, as one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.data.arrays import Array
from cvxgel.divergences.cones import Dcp
from cvxgel.solvers.blocks.base import Block, Stated
from cvxgel.solvers.blocks.box import Box


class Product(Block):
    """Each part constrains its own stretch of the stacked moments, and the dual terms add."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        ends = [0, *accumulate(block.size for block in blocks)]
        self.stretches = self.slices = [slice(*pair) for pair in pairwise(ends)]
        columns = [
            part._replace(start=part.start + first)
            for block, first in zip(blocks, ends, strict=False)
            for part in block.columns
        ]
        super().__init__(None, columns, ends[-1])
        self.factors: list[Any] = list(blocks)
        self.is_box = all(block.is_box for block in blocks)
        if self.is_box:  # They make one box, which is quicker to ask.
            lower, upper = [box.lower for box in self.factors], [box.upper for box in self.factors]
            self.factors = [Box(None, columns, _join(lower), _join(upper))]
            self.slices = [slice(0, self.size)]
        self.closed_form = all(block.closed_form for block in blocks)
        self._fixed = _join([block.fixed for block in self.factors]).astype(bool, copy=False)
        self.is_point = bool(self._fixed.all())

    def parts(self, *vectors: Any) -> Iterator[tuple[Any, ...]]:
        """Each part, with its stretch of each of `vectors`."""
        for part, own in zip(self.factors, self.slices, strict=True):
            yield part, *[vector[own] for vector in vectors]

    @property
    def fixed(self) -> Array:
        return self._fixed

    @cached_property
    def fixed_values(self) -> Array:
        return _join([part.fixed_values for part in self.factors])

    def support_point(self, multipliers: Array) -> Array:
        return _join([part.support_point(own) for part, own in self.parts(multipliers)])

    def dual_term(self, multipliers: Array) -> float:
        if self.is_point:
            return float(multipliers @ self.fixed_values)
        return sum(part.dual_term(own) for part, own in self.parts(multipliers))

    def penalty(self, moments: Array) -> float:
        if self.is_box:
            return 0.0
        return sum(part.penalty(own) for part, own in self.parts(moments))

    def admissible(self, multipliers: Array) -> Array:
        return _join([part.admissible(own) for part, own in self.parts(multipliers)])

    def recessive(self, direction: Array) -> Array:
        return _join([part.recessive(own) for part, own in self.parts(direction)])

    def residual(self, moments: Array, scale: Array) -> float:
        if self.is_box:
            return self.factors[0].residual(moments, scale)
        each = [part.residual(*own) for part, *own in self.parts(moments, scale)]
        return float(np.maximum.reduce(each))

    def stated(self, scaled: cp.Expression, unit: Array) -> Stated:
        each = [part.stated(*own) for part, *own in self.parts(scaled, unit)]

        def read(scale: float) -> dict[Block, Any]:
            return {part: found for own in each for part, found in own.read(scale).items()}

        return Stated(*_add([part[:2] for part in each]), read)


def _join(pieces: list[Array]) -> Array:
    return np.concatenate(pieces) if pieces else np.zeros(0)


def _add(pieces: list[Dcp]) -> Dcp:
    total = sum((value for value, _ in pieces), cp.Constant(0))
    return total, [constraint for _, constraints in pieces for constraint in constraints]
