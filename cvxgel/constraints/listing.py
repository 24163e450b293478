"""Read the user's list of constraints, and the samples that they speak of."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp

from cvxgel.checker.cvxpy_internals import keep_apart
from cvxgel.constraints.base import Constraint, Source
from cvxgel.constraints.custom.custom_set import CustomSet
from cvxgel.constraints.custom.penalty import Penalty
from cvxgel.constraints.custom.variables import Expectation, Weights
from cvxgel.data.inputs.labels import shared_index
from cvxgel.data.numeric.samples import Pool, Sample, by_sample


def read_constraints(constraints: Any) -> tuple[Constraint | cp.Constraint, ...]:
    """Each constraint once, from a list or from a single one."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for k, constraint in enumerate(listed):
        if isinstance(constraint, cp.Minimize | cp.Maximize):
            raise TypeError(
                f"constraints[{k}] is an objective, not a constraint; pass its expression to the "
                "problem's minimize or maximize, or add it to the divergence as a Penalty"
            )
        if not isinstance(constraint, Constraint | cp.Constraint):
            raise TypeError(
                f"constraints[{k}] is a {type(constraint).__name__}, not a constraint; use a "
                "named one such as Moments(data, target), or a CVXPY constraint on expect(data)"
            )
    # By identity, as == between CVXPY objects builds a constraint.
    return tuple({id(constraint): constraint for constraint in listed}.values())


def without_penalties(constraints: Any, argument: str) -> tuple[Constraint | cp.Constraint, ...]:
    """`read_constraints`, for a worst case, which has no W to add a penalty to."""
    listed = read_constraints(constraints)
    if any(isinstance(constraint, Penalty) for constraint in listed):
        raise ValueError(
            f"{argument}= takes no Penalty; bound its expression by a constraint, or add it to "
            "the loss"
        )
    return listed


def group(
    constraints: Sequence[Constraint | cp.Constraint], earlier: Sequence[Constraint] = ()
) -> list[Constraint]:
    """The named constraints, then the user's own as one set, as they may share variables.

    Those on the weights make a second set, if they share none with the rest. A set that is among
    the `earlier` terms is used again.
    """
    named: list[Constraint] = [c for c in constraints if isinstance(c, Constraint)]
    custom = [c for c in constraints if not isinstance(c, Constraint)]
    known = {tuple(map(id, t.constraints)): t for t in earlier if isinstance(t, CustomSet)}
    sets = [known.get(tuple(map(id, part))) or CustomSet(part) for part in _split(custom) if part]
    leaves = [leaf for each in sets for leaf in each.leaves]
    keep_apart(custom, leaves + [parameter for term in named for parameter in term.parameters()])
    return [*named, *sets]


def _split(custom: list[cp.Constraint]) -> list[list[cp.Constraint]]:
    """The constraints that no chain of variables ties to the weights, and then the rest."""
    mentioned = [c.variables() for c in custom]
    variables = {v.id: v for each in mentioned for v in each}
    tied = {key for key, v in variables.items() if isinstance(v, Weights)}
    ids, count = [{v.id for v in each} for each in mentioned], 0
    while count < len(tied):
        count, tied = len(tied), tied.union(*(each for each in ids if each & tied))
    if not any(isinstance(v, Expectation) and v.id not in tied for v in variables.values()):
        return [custom]
    pairs = list(zip(custom, ids, strict=True))
    return [[c for c, each in pairs if bool(each & tied) == kind] for kind in (False, True)]


def read_pool(terms: Sequence[Constraint], base_weights: Any, counts: Any, normalize: bool) -> Pool:
    """The samples, in the order in which they are first mentioned."""
    sources = [source for term in terms for source in term.sources()]
    if not any(source.rows for source in sources):
        raise ValueError(
            "the problem mentions no data: give a named constraint such as Moments, or "
            "write a constraint on a variable from expect(data) or weights(n)"
        )
    by_label: dict[Any, list[Source]] = {}
    for source in sources:
        by_label.setdefault(source.sample, []).append(source)
    labels = list(by_label)
    if None in labels and len(labels) > 1:
        raise ValueError(
            f"{by_label[None][0].title} names no sample, while others name "
            f"{[label for label in labels if label is not None]}; give it sample= too"
        )
    if labels == [None]:
        return Pool([_read_sample(by_label[None], base_weights, counts, normalize)])
    given = by_sample(base_weights, labels, "base_weights"), by_sample(counts, labels, "counts")
    return Pool(
        [
            _read_sample(*arguments, normalize)
            for arguments in zip(by_label.values(), *given, strict=True)
        ]
    )


def has_data(terms: Sequence[Constraint]) -> bool:
    """Whether any of these constraints says how many rows there are."""
    return any(term.rows or any(source.rows for source in term.sources()) for term in terms)


def _read_sample(sources: list[Source], base_weights: Any, counts: Any, normalize: bool) -> Sample:
    """One sample, once all its data are seen to have the same rows."""
    label = sources[0].sample
    sized = [source for source in sources if source.rows]
    if not sized:
        raise ValueError(f"{sources[0].title} names the sample {label!r}, which has no data")
    first = sized[0]
    for source in sized:
        if source.rows != first.rows:
            raise ValueError(
                f"the constraints must share their rows, but {first.title} has {first.rows} and "
                f"{source.title} has {source.rows}; if they speak of different samples, give "
                "each its own sample="
            )
    sample = Sample.read(first.rows or 0, base_weights, normalize, counts)
    for source in sized:
        if source.sheet is not None:
            sample.require_present(source.sheet, source.title)
    indexes = [(source.title, source.index) for source in sized]
    index = shared_index([*indexes, ("base_weights" if counts is None else "counts", sample.index)])
    return sample if index is None and label is None else replace(sample, index=index, label=label)
