"""The standard form: minimize I(Q) + g(m) over m = Ξ'w in a product of regions."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints import Block
from cvxgel.divergences import Divergence
from cvxgel.duality.design import Design
from cvxgel.regions import Box, Limits, Product
from cvxgel.sample import Sample


class Candidate(NamedTuple):
    """A route's claim, to be checked: multipliers and ratios, or a ray on which the dual rises."""

    multipliers: Array | None = None
    ratios: Array | None = None
    ray: Array | None = None


class Form:
    """A problem as arrays. The mass is one more moment, so μ is the first of the multipliers.

    On a face of the hull some ratios are `pinned` to an end of their range, and `faces` holds
    the directions that prove it.
    """

    def __init__(self, divergence: Divergence, sample: Sample, blocks: Sequence[Block]) -> None:
        self.divergence, self.sample, self.blocks = divergence, sample, list(blocks)
        self.masses, self.size = sample.masses, sample.size
        columns = [columns for block in blocks for columns in block.columns]
        self.design = Design(columns, sample, any(block.direct for block in blocks))
        mass = [Box.point(np.ones(1))] * sample.normalize
        self.region = Product(mass + [block.region for block in blocks])
        self.pinned: Array | None = None  # NaN for a row that is free.
        self.faces: tuple[Array, ...] = ()
        self.outer: tuple[Form, ...] = ()  # The problem as it was before each face.

    def split(self, multipliers: Array) -> Iterator[tuple[Block, Array]]:
        """Each block, with its own multipliers."""
        slices = self.region.stretches[int(self.sample.normalize) :]
        return ((block, multipliers[own]) for block, own in zip(self.blocks, slices, strict=True))

    def export(self, multipliers: Array) -> tuple[dict[Any, Any], float]:
        """The multipliers in the user's terms: λ for each term, and μ."""
        by_term: dict[Any, Any] = {}
        mass = float(multipliers[0]) if self.sample.normalize else 0.0
        for block, own in self.split(multipliers.copy()):
            by_term |= block.export(own)
            mass -= block.mass_shift(own) * self.sample.normalize
        return by_term, mass

    def adopt(self, by_term: Mapping[Any, Any], mass: float) -> tuple["Form", Array]:
        """The reverse of `export`: a form that can hold these multipliers, and them."""
        parts = [block.adopt(by_term) for block in self.blocks]
        mass += sum(block.mass_shift(own) for block, own in parts)
        stacked = np.concatenate([[mass] * self.sample.normalize, *(own for _, own in parts)])
        return self.with_blocks([block for block, _ in parts]), stacked

    def with_blocks(self, blocks: Sequence[Block]) -> "Form":
        """The same divergence and sample under other constraints."""
        return Form(self.divergence, self.sample, blocks)

    def on_face(self, direction: Array, pinned: Array) -> "Form":
        """This problem, with the ratios that `direction` forces."""
        form = copy(self)
        form.pinned, form.faces = pinned, (*self.faces, direction)
        form.outer = (*self.outer, self)
        return form

    def psi(self, scores: Array, rows: slice = slice(None)) -> tuple[Array, Array, Array]:
        """ψ, ψ' and ψ'' by row. With its ratio pinned at b, a row's ψ is bx - φ*(b - 1)."""
        if self.pinned is None:
            return self.divergence.psi(scores)
        free = np.isnan(self.pinned[rows])
        held = np.where(free, 1.0, self.pinned[rows])
        value, ratios, curvature = self.divergence.psi(scores * free)
        linear = held * scores - self.divergence.cost(held)
        return np.where(free, value, linear), np.where(free, ratios, held), curvature * free

    def mean_psi(self, scores: Array, step: Array | None = None, share: float = 0.0) -> float:
        """Pψ(scores + share · step), a block of rows at a time."""
        total = 0.0
        for first in range(0, self.size, 2**14):
            rows = slice(first, first + 2**14)
            moved = scores[rows] if step is None else scores[rows] + share * step[rows]
            total += self.psi(moved, rows)[0] @ self.sample.masses_of(rows)
        return np.inf if np.isnan(total) else float(total)

    def limits(self, level: float) -> Limits:
        """A box that holds the moments of every Q with I(Q) ≤ `level`, if a region needs one."""
        if self.region.closed_form:
            return None
        if level == np.inf:
            return self._reachable()
        # Fenchel-Young gives s(Q - P)ξ ≤ I(Q) + Pφ(sξ) for every s. On |x| ≤ 1/2, convexity
        # between the points of this ladder gives φ(x) ≤ bend · x².
        design, (low, high) = self.design, self.divergence.domain
        top = min(0.5, -low / 2, high / 2)
        ladder = top * np.outer([-1, 1], 0.5 ** np.arange(12)).ravel()
        bend = 2 * max(0.5, float(np.max(self.divergence.phi(ladder) / ladder**2)))
        mean, second = design.column_moments
        # Among many rows of equal mass, a bound on the largest entry saves a pass.
        quick = design.is_streamed and self.sample.is_uniform and level * self.size < 1e4
        largest = np.sqrt(self.size * second) if quick else design.largest
        s = np.minimum(top / largest, np.sqrt(level / (bend * second)))
        reach = np.where(largest > 0, level / s + bend * s * second, 1.0)
        return mean - reach, mean + reach

    def _reachable(self) -> Limits:
        """A box that holds the moments of every Q of finite divergence, where there is one."""
        design, (low, high) = self.design, self.divergence.ratio_range
        if np.isfinite([low, high]).all():
            reach = max(-low, high) * design.spread
        elif self.sample.normalize and np.isfinite([low, high]).any():
            variation = 1 + 2 * (max(-low, 0) if np.isfinite(low) else high)
            reach = variation * design.largest
        else:
            return None
        return -reach, reach
