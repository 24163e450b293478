"""The standard form: minimize I(Q) + g(m) over m = Ξ'w in a product of convex sets."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker import Claim, Condition
from cvxgel.constraints import Component, Instance, Proposal
from cvxgel.constraints.component import Setting
from cvxgel.data.arrays import Array
from cvxgel.sets import ConvexSet, Product
from cvxgel.sets.cone_set import ConeSolution
from cvxgel.solvers.matrix import MomentMatrix

_RUN = 2**14


class Candidate(NamedTuple):
    """What a route proposes: multipliers and ratios, or a ray on which the dual rises."""

    multipliers: Array
    ratios: Array | None = None
    is_ray: bool = False
    cones: Mapping[ConvexSet, ConeSolution] = {}


class Form:
    """An instance as arrays. It has a component for each condition, the masses first.

    On a face of the hull some ratios are `pinned` to an end of their range, and `faces` holds
    the directions that prove it.
    """

    def __init__(self, instance: Instance, components: Sequence[Component]) -> None:
        self.instance = instance
        self.components = list(components)
        self.pool = instance.pool
        self.masses, self.size, self.n = self.pool.masses, self.pool.size, self.pool.n
        self.divergence, self.is_complete = instance.divergence, True
        self.sets = Product([component.set for component in components])
        columns = []
        for own, stretch in zip(components, self.sets.stretches, strict=True):
            columns += [c._replace(start=c.start + stretch.start) for c in own.columns]
            self.divergence = own.restrict(self.divergence)
            self.is_complete &= own.is_complete
        self.matrix = MomentMatrix(self.pool, columns, self.sets.size)
        self.pinned: Array | None = None  # NaN for a row that is free.
        self.faces: tuple[Array, ...] = ()
        self.outer: tuple[Form, ...] = ()  # The problem as it was before each face.

    @classmethod
    def of(cls, instance: Instance, by_newton: bool) -> "Form":
        """The first form of an instance, for Newton's method or for a backend."""
        pairs = zip(instance.constraints, instance.claim.conditions, strict=True)
        setting = Setting(instance.divergence, instance.pool, by_newton)
        return cls(instance, [own.component(condition, setting) for own, condition in pairs])

    def split(self, multipliers: Array) -> Iterator[tuple[Component, Array]]:
        """Each component, with its own multipliers."""
        pairs = zip(self.components, self.sets.stretches, strict=True)
        return ((component, multipliers[own]) for component, own in pairs)

    @cached_property
    def _relaxations(self) -> list[Condition | None]:
        return [
            None if self.is_complete else component.relaxation() for component in self.components
        ]

    @cached_property
    def claim(self) -> Claim:
        """What this form solves: the instance's claim, or a relaxation of it."""
        if self.is_complete:
            return self.instance.claim
        pairs = zip(self._relaxations, self.components, strict=True)
        return Claim(self.divergence, self.pool, [own or c.condition for own, c in pairs])

    def express(self, candidate: Candidate, whole: bool = False) -> tuple[Any, ...]:
        """Our multipliers as the checker takes them: for `claim`, or for the `whole` instance."""
        scores = partial(self.matrix.scores, candidate.multipliers, precise=candidate.is_ray)
        proposal = Proposal(scores, candidate.cones, candidate.is_ray)
        expressed: list[Any] = []
        masses = self.pool.samples[: len(self.instance.masses)]
        for k, (component, own) in enumerate(self.split(candidate.multipliers)):
            if whole or self._relaxations[k] is None:
                for j, sample in enumerate(masses[:k]):
                    expressed[j] = expressed[j] - component.mass_shift(own, sample)
                own = component.multiplier(own, proposal)
            expressed.append(own)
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
