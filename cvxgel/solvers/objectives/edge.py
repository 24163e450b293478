"""The *edge*: the highest level that any feasible weights reach, whatever their divergence.

    maximize t   over ratios r in their range and moments m in C(t),   subject to  P rξ = m.

That is a linear or conic program (notation: solvers/form.py), which `methods.py` solves. Its
multipliers are a *direction*, which proves the edge if no row's score favours an infinite ratio. At
the optimum the score is 0 wherever the ratio is inside its range. A backend leaves errors there,
which `_exact` removes.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cvxgel.checker.condition import Multiplier
from cvxgel.checker.written.condition import Combination
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.cones.combinations import from_solution, rebalanced
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.witnesses.faces import directions_near

# A ratio this near an end of its range is taken to be at that end.
_AT_END = 1e-5
# A row with less than this share of the largest row's effect is taken to be slack.
_SLACK = 1e-5


def directions(
    form: Form, edge: Candidate, ratios: Array | None, place: int
) -> Iterator[tuple[Multiplier, ...]]:
    """A direction, and then ways to mend it. Condition `place` holds the objective to its level."""
    near = directions_near(form, edge)
    yield from islice(near, 1)
    exact = None if ratios is None else _exact(form, edge, ratios)
    if exact is not None:
        yield exact
    yield from near
    # The objective's own set may be what stops it. Then the data play no part.
    alone: list[Multiplier] = [None] * len(form.blocks)
    block = form.blocks[place]
    if isinstance(block, InCones) and block in edge.cones:
        lifted, found = block.condition.lifted, edge.cones[block]
        effects = np.abs(found.rows) * lifted.rows.propagate(block.unit)
        # Slack rows can cancel each other, so balancing alone would leave their noise in.
        for rows in (found.rows * (effects > _SLACK * effects.max()), found.rows):
            alone[place] = from_solution(lifted, block.frame, found._replace(rows=rows), 0)
            yield tuple(alone)
    else:
        alone[place] = form.express(edge, form.claim)[place]
        yield tuple(alone)
    if exact is not None:  # Its rows cancel there, and the other multipliers are only rounding.
        alone[place] = exact[place]
        yield tuple(alone)


def _exact(form: Form, edge: Candidate, ratios: Array) -> tuple[Multiplier, ...]:
    """The nearest direction whose score is 0, to rounding, wherever the ratio is not at an end."""
    low, high = form.divergence.ratio_range
    [inside] = ((ratios - low > _AT_END) & (high - ratios > _AT_END)).nonzero()
    expressed, direction, sets = form.express(edge, form.claim), edge.multipliers.copy(), {}
    for k, (block, stretch) in enumerate(zip(form.blocks, form.product.stretches, strict=True)):
        if isinstance(block, InCones) and isinstance(combination := expressed[k], Combination):
            direction[stretch] = block.condition.support(combination).multipliers
            sets[k] = block.condition.lifted, block.frame, combination, stretch
    columns = form.matrix.select(np.arange(form.product.size))[inside]
    direction, combinations = rebalanced(
        direction, form.matrix.column_sizes, columns, [*sets.values()]
    )
    exact = list(form.express(Candidate(direction, is_ray=True), form.claim))
    for k, combination in zip(sets, combinations, strict=True):
        exact[k] = combination
    return tuple(exact)
