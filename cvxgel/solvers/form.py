"""The standard form: minimize I(Q) + g(m) over m = Ξ'w in a product of convex product."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Multiplier
from cvxgel.data.arrays import Array
from cvxgel.solvers.blocks.base import Block, Proposal, Setting
from cvxgel.solvers.blocks.product import Product
from cvxgel.solvers.blocks.table import block_for
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.matrix import MomentMatrix

_RUN = 2**14


class Candidate(NamedTuple):
    """What a route proposes: multipliers and ratios, or a ray on which the dual rises."""

    multipliers: Array
    ratios: Array | None = None
    is_ray: bool = False
    cones: Mapping[Block, ConeSolution] = {}


class Form:
    """A claim as arrays. It has a block for each condition, the masses first.

    On a face of the hull some ratios are `pinned` to an end of their range, and `faces` holds
    the directions that prove it.
    """

    def __init__(self, claim: Claim, blocks: Sequence[Block]) -> None:
        self.claim, self.blocks, self.pool = claim, list(blocks), claim.pool
        self.masses, self.size, self.n = self.pool.masses, self.pool.size, self.pool.n
        self.divergence, self.is_complete = claim.divergence, True
        for block in blocks:
            self.divergence = block.restrict(self.divergence)
            self.is_complete &= block.is_complete
        self.product = Product(blocks)
        self.matrix = MomentMatrix(self.pool, self.product.columns, self.product.size)
        self.pinned: Array | None = None  # NaN for a row that is free.
        self.faces: tuple[Array, ...] = ()
        self.outer: tuple[Form, ...] = ()  # The problem as it was before each face.

    @classmethod
    def of(cls, claim: Claim, by_newton: bool) -> "Form":
        """The first form of a claim, for Newton's method or for a backend."""
        setting = Setting(claim.divergence, claim.pool, by_newton)
        return cls(claim, [block_for(condition, setting) for condition in claim.conditions])

    def split(self, multipliers: Array) -> list[tuple[Block, Array]]:
        """Each block, with its stretch of the multipliers."""
        pairs = zip(self.blocks, self.product.stretches, strict=True)
        return [(block, multipliers[stretch]) for block, stretch in pairs]

    @cached_property
    def relaxed(self) -> Claim:
        """What this form solves: its claim, or a relaxation of that."""
        if self.is_complete:
            return self.claim
        imposed = [block.relaxation() or block.condition for block in self.blocks]
        return self.claim.with_conditions(imposed).with_divergence(self.divergence)

    def express(self, candidate: Candidate, claim: Claim) -> tuple[Multiplier, ...]:
        """Our multipliers as the checker takes them, for the whole claim or the `relaxed` one."""
        scores = partial(self.matrix.scores, candidate.multipliers, precise=candidate.is_ray)
        proposal = Proposal(scores, candidate.cones, candidate.is_ray)
        expressed: list[Multiplier] = []
        for k, (block, multipliers) in enumerate(self.split(candidate.multipliers)):
            if claim.conditions[k] is not block.condition:  # A relaxation takes them as they are.
                expressed.append(multipliers)
                continue
            for j, sample in enumerate(claim.normalized[:k]):
                if shift := block.mass_shift(multipliers, sample):
                    expressed[j] = expressed[j] - shift
            expressed.append(block.multiplier(multipliers, proposal))
        return tuple(expressed)

    def on_face(self, direction: Array, pinned: Array) -> "Form":
        """This problem, with the ratios that `direction` forces."""
        form = copy(self)
        form.pinned, form.faces = pinned, (*self.faces, direction)
        form.outer = (*self.outer, self)
        return form

    def psi(self, scores: Array, rows: slice = slice(None)) -> tuple[Array, Array, Array]:
        """ψ, ψ' and ψ'' by row. With its ratio pinned at b, a row's ψ is bx - φ*(b - 1)."""
        divergence = self.divergence.on_rows(rows)
        if self.pinned is None:
            return divergence.psi(scores)
        free = np.isnan(self.pinned[rows])
        held = np.where(free, 1.0, self.pinned[rows])
        value, ratios, curvature = divergence.psi(scores * free)
        linear = held * scores - divergence.cost(held)
        return np.where(free, value, linear), np.where(free, ratios, held), curvature * free

    def mean_psi(self, scores: Array, step: Array | None = None, share: float = 0.0) -> float:
        """Pψ(scores + share · step). It does not touch the data."""
        total = 0.0
        for first in range(0, self.size, _RUN):
            rows = slice(first, first + _RUN)
            moved = scores[rows] if step is None else scores[rows] + share * step[rows]
            total += self.psi(moved, rows)[0] @ np.ascontiguousarray(self.masses[rows])
        return np.inf if np.isnan(total) else float(total)
