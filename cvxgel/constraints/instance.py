"""A problem at the present values of its parameters: its claim, and the user's terms for it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgel.checker import Claim
from cvxgel.checker.claim import Witness
from cvxgel.constraints.base import Constraint, Solved
from cvxgel.constraints.mass import Mass
from cvxgel.constraints.parameters import require_values
from cvxgel.data.samples import Pool, Sample
from cvxgel.divergences import Divergence


class Instance:
    """`constraints` has the mass of each sample first, if that is fixed, as the claim has."""

    def __init__(self, divergence: Divergence, pool: Pool, terms: Sequence[Constraint]) -> None:
        self.divergence = divergence
        self.pool = pool
        self.given = list(terms)
        self.terms = terms = [term.at_present() for term in terms]
        # Each Parameter, with the value that it has here.
        found = {parameter.id: parameter for term in self.given for parameter in term.parameters()}
        require_values(found.values())
        self.parameters = [(own, np.array(own.value)) for own in found.values()]
        self.masses = [Mass(sample) for sample in pool] if pool.normalize else []
        self.constraints: list[Constraint] = [*self.masses, *terms]
        self.claim = Claim(
            divergence, pool, [constraint.condition(pool) for constraint in self.constraints]
        )

    def with_terms(self, terms: Sequence[Constraint]) -> "Instance":
        """The same divergence and samples under other constraints."""
        return Instance(self.divergence, self.pool, terms)

    def with_divergence(self, divergence: Divergence) -> "Instance":
        """The same constraints under another divergence."""
        other = copy(self)
        other.divergence = divergence
        other.claim = replace(self.claim, divergence=divergence)
        return other

    def parts(self, multipliers: Sequence[Any]) -> list[tuple[Constraint, Any, Any]]:
        """Each of the user's constraints, with its condition and its entry of `multipliers`."""
        return [(term, condition, multipliers[k]) for k, term, condition in self.numbered()]

    def numbered(self) -> list[tuple[int, Constraint, Any]]:
        """Each of the user's constraints, with its place in the claim and its condition."""
        pairs = enumerate(zip(self.constraints, self.claim.conditions, strict=True))
        return [(k, *pair) for k, pair in pairs if k >= len(self.masses)]

    def solved(self, witness: Witness) -> list[tuple[Constraint, Any, Any, Solved]]:
        """`parts` of a witness that has weights, each with what it needs to know of those."""
        assert witness.ratios is not None
        return [
            (
                term,
                condition,
                witness.multipliers[k],
                Solved(witness.ratios, witness.auxiliary.get(k)),
            )
            for k, term, condition in self.numbered()
        ]

    def export(self, multipliers: Sequence[Any]) -> dict[Any, Any]:
        """λ for each term, in the user's units."""
        by_term: dict[Any, Any] = {}
        for constraint, condition, own in self.parts(multipliers):
            by_term |= constraint.export(condition, own)
        return by_term

    def mass_multiplier(self, multipliers: Sequence[Any], sample: Sample) -> float:
        """μ of one sample."""
        if not self.masses:
            return 0.0
        centred = float(multipliers[self.pool.samples.index(sample)][0])
        return (centred - self.centring(multipliers, sample)) / sample.share

    def export_mass(self, multipliers: Sequence[Any]) -> Any:
        """μ of each sample, as users get it."""
        return self.pool.by_sample(partial(self.mass_multiplier, multipliers))

    def centring(self, multipliers: Sequence[Any], sample: Sample) -> float:
        """λ'centre, over the columns that we centre and the user did not. It moves into μ."""
        parts = [part for part in self.parts(multipliers) if part[0].has_raw_columns]
        supports = [condition.support(own) for _, condition, own in parts]
        return sum(
            float(support.multipliers[columns.place] @ columns.centre)
            for support in supports
            for columns in support.columns
            if columns.sample is sample
        )
