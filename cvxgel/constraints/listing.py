"""Read the user's list of constraints, and the samples that they speak of."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp

from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.custom_set import CustomSet
from cvxgel.constraints.custom.variables import Expectation, Weights
from cvxgel.data.labels import shared_index
from cvxgel.data.samples import Pool, Sample


def read_constraints(constraints: Any) -> tuple[Constraint | cp.Constraint, ...]:
    """Each constraint once, from a list or from a single one."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for k, constraint in enumerate(listed):
        if not isinstance(constraint, Constraint | cp.Constraint):
            raise TypeError(
                f"constraints[{k}] is a {type(constraint).__name__}, not a constraint; use a "
                "named one such as Moments(data, target), or a CVXPY constraint on expect(data)"
            )
    # By identity, as == between CVXPY objects builds a constraint.
    return tuple({id(constraint): constraint for constraint in listed}.values())


def group(constraints: Sequence[Constraint | cp.Constraint]) -> list[Constraint]:
    """The named constraints, then the user's own as one set, as they may share variables.

    Those on the weights make a second set, if they share none with the rest.
    """
    named: list[Constraint] = [c for c in constraints if isinstance(c, Constraint)]
    custom = [c for c in constraints if not isinstance(c, Constraint)]
    tied = {v.id for c in custom for v in c.variables() if isinstance(v, Weights)}
    on_weights: list[bool] = []
    while on_weights != (found := [any(v.id in tied for v in c.variables()) for c in custom]):
        on_weights = found
        tied |= {v.id for c, own in zip(custom, found, strict=True) if own for v in c.variables()}
    sets = [
        [c for c, own in zip(custom, on_weights, strict=True) if own == kind]
        for kind in (False, True)
    ]
    if not any(isinstance(v, Expectation) for c in sets[0] for v in c.variables()):
        sets = [custom]
    return [*named, *(CustomSet(own) for own in sets if own)]


def read_pool(terms: Sequence[Constraint], base_weights: Any, counts: Any, normalize: bool) -> Pool:
    """The sample, once all the data are seen to have the same rows."""
    sources = [source for term in terms for source in term.sources()]
    if not sources:
        raise ValueError(
            "the problem mentions no data: give a named constraint such as Moments, or "
            "write a constraint on a variable from expect(data) or weights(n)"
        )
    for source in sources:
        if source.rows != sources[0].rows:
            raise ValueError(
                f"the constraints must share their rows, but {sources[0].title} has "
                f"{sources[0].rows} and {source.title} has {source.rows}"
            )
    sample = Sample.read(sources[0].rows, base_weights, normalize, counts)
    index = shared_index(
        [
            *((s.title, s.index) for s in sources),
            ("base_weights" if counts is None else "counts", sample.index),
        ]
    )
    return Pool([sample if index is None else replace(sample, index=index)])
