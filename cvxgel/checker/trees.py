"""The one walk over a CVXPY expression tree, from the leaves up.

Code keeps a recursion of its own only where `fold` does not fit: to pass something down, as a
printer passes precedence; to follow one branch; to visit a shared subexpression at each of its
places; or to reach what an atom holds outside its arguments, as `cvxpy_internals.leaves_in` does.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import cvxpy as cp

Meaning = TypeVar("Meaning")

_is_subclass: Callable[..., bool] = cache(issubclass)


def is_a(node: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` for code that visits every node. It is slow for CVXPY's abstract classes."""
    return _is_subclass(type(node), kinds)


def fold(
    expression: cp.Expression,
    leaf: Callable[[cp.Expression], Meaning | None],
    combine: Callable[[cp.Expression, list[Meaning]], Meaning],
    known: dict[int, tuple[cp.Expression, Meaning]] | None = None,
) -> Meaning:
    """Give an expression a meaning, from the leaves up. A shared subexpression is visited once.

    `leaf` gives the meaning of a subexpression that is not to be entered, and else None. `combine`
    gives that of an atom from those of its arguments. `known` carries meanings to a later walk.
    """
    known = {} if known is None else known
    if id(expression) not in known:
        if (meaning := leaf(expression)) is None:
            arguments = [fold(argument, leaf, combine, known) for argument in expression.args]
            meaning = combine(expression, arguments)
        known[id(expression)] = expression, meaning  # Holding it keeps its id from being reused.
    return known[id(expression)][1]
