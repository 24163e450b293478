"""The whole problem as the user gave it.

The claim is W = 2n min [I(Q) + g(m)] over the weights whose moments m meet some conditions.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Condition, Multiplier, Support
from cvxgel.checker.finite import Between
from cvxgel.checker.witness import Solved, Witness
from cvxgel.data.numeric.arrays import constant, frozen
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.samples import Pool, Sample
from cvxgel.divergences.base import Divergence

if TYPE_CHECKING:
    from cvxgel.constraints.base import Constraint

_ONE, _ZERO = frozen(np.ones(1)), frozen(np.zeros(1))


class Claim:
    """A problem at the present values of its Parameters.

    `conditions` starts with the mass of each sample, if that is fixed, and goes on with one for
    each of the user's `terms`. Multipliers come in the same order.
    """

    def __init__(
        self,
        divergence: Divergence,
        pool: Pool,
        terms: Sequence["Constraint"],
        known: Mapping[int, Condition] = {},
    ) -> None:
        """`known` has the conditions of any terms that were read already, by `id` of the term."""
        self.divergence, self.pool = divergence, pool
        self.given = list(terms)
        self.terms = [term.at_present() for term in terms]
        # Each Parameter, with the value that it has here.
        found = {parameter.id: parameter for term in terms for parameter in term.parameters()}
        require_values(found.values())
        self.parameters = [(parameter, np.array(parameter.value)) for parameter in found.values()]
        # The samples whose mass is fixed.
        self.normalized = pool.samples if pool.normalize else []
        self._as_read = [known.get(id(term)) or term.condition(pool) for term in self.terms]
        self.conditions: list[Condition] = [*map(_mass_of_one, self.normalized), *self._as_read]

    @property
    def has_penalty(self) -> bool:
        """Whether it has a penalty of the user's own. Unlike a ridge, that can be negative."""
        return any(len(condition.penalty_rows) for condition in self.conditions)

    def without_penalties(self) -> "Claim":
        """The same feasible weights, with no charge for the user's own penalties."""
        return self.with_conditions([each.with_penalty_below(np.inf) for each in self.conditions])

    def with_terms(self, terms: Sequence["Constraint"]) -> "Claim":
        """The same divergence and samples under other constraints, or at new Parameters."""
        pairs = zip(self.terms, self._as_read, strict=True)
        known = {id(term): condition for term, condition in pairs if not term.parameters()}
        return Claim(self.divergence, self.pool, terms, known)

    def with_divergence(self, divergence: Divergence) -> "Claim":
        """The same constraints under another divergence."""
        other = copy(self)
        other.divergence = divergence
        return other

    def with_conditions(self, conditions: Sequence[Condition]) -> "Claim":
        """Another claim, in which something else stands in for each condition."""
        other = copy(self)
        other.conditions = list(conditions)
        return other

    def read_multipliers(self, given: object) -> tuple[Multiplier, ...]:
        """The multipliers in a witness, with 0 for any that does not fit its condition."""
        if not isinstance(given, tuple | list) or len(given) != len(self.conditions):
            return (None,) * len(self.conditions)
        return tuple(
            multiplier if multiplier is None or condition.is_multiplier(multiplier) else None
            for condition, multiplier in zip(self.conditions, given, strict=True)
        )

    def supports(self, multipliers: Sequence[Multiplier]) -> list[Support]:
        """What each of `multipliers` proves about its condition."""
        pairs = zip(self.conditions, multipliers, strict=True)
        return [condition.support(multiplier) for condition, multiplier in pairs]

    def scaled(self, multipliers: Sequence[Multiplier], factor: float) -> tuple[Multiplier, ...]:
        """Each of `multipliers` times a number that is not negative."""
        return tuple(
            condition.scaled(multiplier, factor) if factor and multiplier is not None else None
            for condition, multiplier in zip(self.conditions, multipliers, strict=True)
        )

    def numbered(self) -> list[tuple[int, "Constraint", Any]]:
        """Each of the user's terms, with its place among the conditions, and its condition."""
        places = enumerate(self.terms, len(self.normalized))
        return [(k, term, self.conditions[k]) for k, term in places]

    def parts(
        self, multipliers: Sequence[Multiplier]
    ) -> list[tuple["Constraint", Any, Multiplier]]:
        """Each of the user's terms, with its condition and its entry of `multipliers`."""
        return [(term, condition, multipliers[k]) for k, term, condition in self.numbered()]

    def solved(self, witness: Witness) -> list[tuple["Constraint", Any, Multiplier, Solved]]:
        """`parts` of a witness that has weights, each with what it needs to know of those."""
        ratios, auxiliary = witness.ratios, witness.auxiliary
        assert ratios is not None
        return [
            (term, condition, witness.multipliers[k], Solved(ratios, auxiliary.get(k)))
            for k, term, condition in self.numbered()
        ]

    def export(self, multipliers: Sequence[Multiplier]) -> dict[Any, Any]:
        """λ for each term, in the user's units."""
        by_term: dict[Any, Any] = {}
        for term, condition, multiplier in self.parts(multipliers):
            by_term |= term.export(condition, multiplier)
        return by_term

    def mass_multiplier(self, multipliers: Sequence[Multiplier], sample: Sample) -> float:
        """μ of one sample."""
        if not self.normalized:
            return 0.0
        centred = float(multipliers[self.normalized.index(sample)][0])
        return (centred - self.centring(multipliers, sample)) / sample.share

    def export_mass(self, multipliers: Sequence[Multiplier]) -> float | dict[Hashable, float]:
        """μ of each sample, as users get it."""
        return self.pool.by_sample(partial(self.mass_multiplier, multipliers))

    def centring(self, multipliers: Sequence[Multiplier], sample: Sample) -> float:
        """Centring columns that the user gave as they are moves μ by this much: λ'centre."""
        supports = [
            condition.support(multiplier)
            for term, condition, multiplier in self.parts(multipliers)
            if term.has_raw_columns
        ]
        return sum(
            float(support.multipliers[columns.place] @ columns.centre)
            for support in supports
            for columns in support.columns
            if columns.sample is sample
        )


def _mass_of_one(sample: Sample) -> Between:
    """The mean of a column of ones is 1. Its multiplier is μ."""
    return Between([Columns(sample, constant(1.0, sample.size, 1), _ZERO)], _ONE, _ONE)


def require_values(parameters: Iterable[cp.Parameter]) -> None:
    """Refuse a parameter that has not been set."""
    for parameter in parameters:
        if parameter.value is None:
            raise ValueError(f"the Parameter {parameter.name()} has no value")
