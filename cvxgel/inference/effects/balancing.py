"""The weights that give each group the covariates' means in a target population."""

from typing import NamedTuple

import numpy as np

from cvxgel.checker.directions import scores_and_slack
from cvxgel.constraints import Moments
from cvxgel.data.arrays import Array
from cvxgel.data.covariates import Covariates
from cvxgel.data.labels import list_some, with_row_labels
from cvxgel.data.samples import Sample
from cvxgel.divergences import Divergence
from cvxgel.inference.likelihood import conclusive
from cvxgel.inference.whitening import weighted_mean
from cvxgel.problems.problem import Problem
from cvxgel.problems.solution import Solution


class Group(NamedTuple):
    """Some of the rows that take part, with masses that sum to 1."""

    name: str
    rows: Array
    masses: Array

    @classmethod
    def of(cls, name: str, is_member: Array, sample: Sample) -> "Group":
        """A group has to be large enough to show a variance."""
        rows = np.flatnonzero(is_member)
        if (size := sample.repeats[rows].sum()) < 2:
            raise ValueError(f"the {name} group needs at least 2 observations, but has {size:g}")
        return cls(name, rows, sample.masses[rows] / sample.masses[rows].sum())


class Reweighted(NamedTuple):
    """A group after balancing."""

    group: Group
    weights: Array
    responses: Array  # p ψ''(x): how each weight moves with its score.


def balance(
    groups: list[Group], target: Group, x: Covariates, divergence: Divergence, sample: Sample
) -> tuple[Solution, list[Reweighted]]:
    """One problem, with a sample for each group. A lone one has no label."""
    means = weighted_mean(x.values[target.rows], target.masses)
    terms, base_weights, counts = [], {}, {}
    for group in groups:
        name, rows, masses = group
        _require_levels(group, means, x)
        label = name if len(groups) > 1 else None
        columns = dict(zip(x.labels, x.values[rows].T, strict=True))
        terms.append(Moments(columns, means, sample=label, name=name))
        index = None if sample.index is None else sample.select(sample.index)[rows]
        base_weights[label] = with_row_labels(masses / sample.repeats[rows], index)
        counts[label] = None if sample.counts is None else sample.counts[rows]
    divergence = divergence.on_rows(np.concatenate([group.rows for group in groups]))
    # What is given for a lone sample goes without its label.
    problem = Problem(
        divergence,
        terms,
        base_weights=base_weights.get(None, base_weights),
        counts=counts.get(None, counts),
    )
    solution = conclusive(problem.solve())
    if solution.status == "infeasible":
        raise ValueError(f"the groups cannot be balanced. {solution.note}")

    claim, ratios = solution.instance, solution.witness.ratios
    assert ratios is not None
    scores, _ = scores_and_slack(claim.pool, claim.supports(solution.witness.multipliers))
    low, high = claim.divergence.ratio_range
    # On a face of the hull the multipliers are only far out, and do not show that a row is held.
    curvatures = np.where((low < ratios) & (ratios < high), claim.divergence.psi(scores)[2], 0)
    places = [claim.pool[label].place for label in counts]
    return solution, [
        Reweighted(group, group.masses * ratios[place], group.masses * curvatures[place])
        for group, place in zip(groups, places, strict=True)
    ]


def _require_levels(group: Group, means: Array, x: Covariates) -> None:
    """No weights make up for a level of the target that the group lacks."""
    is_lacking = np.array(x.is_level) & (means > 0) & ~x.values[group.rows].any(axis=0)
    if lacking := [x.labels[j] for j in np.flatnonzero(is_lacking)]:
        raise ValueError(
            f"the groups cannot be balanced: no {group.name} row has {list_some(lacking)}; merge "
            "such a level with another, or drop its rows"
        )
