"""Several sets side by side, as one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.conic import Dcp
from cvxgel.data.arrays import Array
from cvxgel.sets.base import ConvexSet, Stated
from cvxgel.sets.box import Box


class Product(ConvexSet):
    """Each part constrains its own stretch of the stacked moments, and the dual terms add."""

    def __init__(self, sets: Sequence[ConvexSet]) -> None:
        ends = [0, *accumulate(part.size for part in sets)]
        self.size = ends[-1]
        self.stretches = self.slices = [slice(*pair) for pair in pairwise(ends)]
        boxes = [part for part in sets if isinstance(part, Box)]
        self.is_box = len(boxes) == len(sets)
        if self.is_box:  # They make one box, which is quicker to ask.
            sets = [Box(_join([box.lower for box in boxes]), _join([box.upper for box in boxes]))]
            self.slices = [slice(0, self.size)]
        self.sets = list(sets)
        self.closed_form = all(part.closed_form for part in sets)
        self._fixed = _join([part.fixed for part in sets]).astype(bool, copy=False)
        self.is_point = bool(self._fixed.all())

    def parts(self, *vectors: Any) -> Iterator[tuple[Any, ...]]:
        """Each part, with its stretch of each of `vectors`."""
        for part, own in zip(self.sets, self.slices, strict=True):
            yield part, *[vector[own] for vector in vectors]

    @property
    def fixed(self) -> Array:
        return self._fixed

    @cached_property
    def fixed_values(self) -> Array:
        return _join([part.fixed_values for part in self.sets])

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
            return self.sets[0].residual(moments, scale)
        each = [part.residual(*own) for part, *own in self.parts(moments, scale)]
        return float(np.maximum.reduce(each))

    def stated(self, scaled: cp.Expression, unit: Array) -> Stated:
        each = [part.stated(*own) for part, *own in self.parts(scaled, unit)]

        def read(scale: float) -> dict[ConvexSet, Any]:
            return {part: found for own in each for part, found in own.read(scale).items()}

        return Stated(*_add([part[:2] for part in each]), read)


def _join(pieces: list[Array]) -> Array:
    return np.concatenate(pieces) if pieces else np.zeros(0)


def _add(pieces: list[Dcp]) -> Dcp:
    total = sum((value for value, _ in pieces), cp.Constant(0))
    return total, [constraint for _, constraints in pieces for constraint in constraints]
