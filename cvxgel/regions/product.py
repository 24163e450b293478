"""Several regions side by side, as one."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.cones import Dcp
from cvxgel.regions.base import Limits, Region
from cvxgel.regions.box import Box


class Product(Region):
    """Each region constrains its own stretch of the stacked moments, and the dual terms add."""

    def __init__(self, regions: Sequence[Region]) -> None:
        ends = [0, *accumulate(region.size for region in regions)]
        self.size = ends[-1]
        self.stretches = self.slices = [slice(*pair) for pair in pairwise(ends)]
        boxes = [region for region in regions if isinstance(region, Box)]
        self.is_box = len(boxes) == len(regions)
        if self.is_box:  # They make one box, which is quicker to ask.
            regions = [
                Box(_join([box.lower for box in boxes]), _join([box.upper for box in boxes]))
            ]
            self.slices = [slice(0, self.size)]
        self.regions = list(regions)
        self.closed_form = all(region.closed_form for region in regions)
        self.resolution = max((region.resolution for region in regions), default=0.0)
        self._fixed = _join([region.fixed for region in regions]).astype(bool, copy=False)
        self.is_point = bool(self._fixed.all())

    def parts(self, *vectors: Any) -> Iterator[tuple[Any, ...]]:
        """Each region, with its stretch of each of `vectors`."""
        for region, part in zip(self.regions, self.slices, strict=True):
            yield region, *[vector[part] for vector in vectors]

    def _with_limits(self, multipliers: Array, limits: Limits) -> Iterator[tuple[Any, ...]]:
        for region, own, *box in self.parts(multipliers, *(limits or ())):
            yield region, own, tuple(box) or None

    @property
    def fixed(self) -> Array:
        return self._fixed

    @cached_property
    def fixed_values(self) -> Array:
        return _join([region.fixed_values for region in self.regions])

    def anchor(self, multipliers: Array, limits: Limits = None) -> Array:
        return _join([r.anchor(own, box) for r, own, box in self._with_limits(multipliers, limits)])

    def dual_term(self, multipliers: Array, limits: Limits = None) -> float:
        if self.is_point:
            return float(multipliers @ self.fixed_values)
        return sum(r.dual_term(own, box) for r, own, box in self._with_limits(multipliers, limits))

    def penalty(self, moments: Array) -> float:
        if self.is_box:
            return 0.0
        return sum(region.penalty(own) for region, own in self.parts(moments))

    def admissible(self, multipliers: Array) -> Array:
        return _join([region.admissible(own) for region, own in self.parts(multipliers)])

    def recessive(self, direction: Array) -> Array:
        return _join([region.recessive(own) for region, own in self.parts(direction)])

    def residual(self, moments: Array, scale: Array) -> float:
        if self.is_box:
            return self.regions[0].residual(moments, scale)
        each = [region.residual(*own) for region, *own in self.parts(moments, scale)]
        return float(np.maximum.reduce(each))

    def dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        return _add([region.dcp(*own) for region, *own in self.parts(scaled, unit)])

    def literal_dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        return _add([region.literal_dcp(*own) for region, *own in self.parts(scaled, unit)])

    def dual_dcp(self, multipliers: cp.Expression, unit: Array) -> Dcp:
        return _add([region.dual_dcp(*own) for region, *own in self.parts(multipliers, unit)])


def _join(pieces: list[Array]) -> Array:
    return np.concatenate(pieces) if pieces else np.zeros(0)


def _add(pieces: list[Dcp]) -> Dcp:
    total = sum((value for value, _ in pieces), cp.Constant(0))
    return total, [constraint for _, constraints in pieces for constraint in constraints]
