"""Check that a user's constraint is convex."""

import cvxpy as cp

from cvxgel.constraints.custom.printing import Printer


def require_convex(constraint: cp.Constraint, variables: list[cp.Variable] | None = None) -> None:
    """Refuse integer variables, and point at the subexpression that breaks the rules of DCP."""
    for variable in variables or constraint.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise ValueError(
                f"{variable.name()} is an integer or boolean variable, so the set is not convex "
                "and has no dual certificate; relax it, or solve once for each of its values"
            )
    if isinstance(constraint, cp.FiniteSet):
        raise ValueError("FiniteSet needs integer variables, so the set is not convex")
    if constraint.is_dcp():
        return
    show = Printer(constraint.variables())
    whole = show.constraint(constraint)
    for side in constraint.args:
        require_known_curvature(side, whole, show)
    shapes = " and ".join(f"{show(side)} is {side.curvature.lower()}" for side in constraint.args)
    raise NotDcpError(
        f"{whole} is not DCP: {shapes}. An inequality must be convex <= concave, and an "
        f"equality must be affine on both sides{show.legend}"
    )


def require_known_curvature(expression: cp.Expression, whole: str, show: Printer) -> None:
    """Point at the innermost part of an expression that breaks the rules of DCP, if any does."""
    if not expression.is_dcp():
        while faulty := [argument for argument in expression.args if not argument.is_dcp()]:
            expression = faulty[0]
        raise NotDcpError(
            f"{whole} is not DCP: the curvature of {show(expression)} is unknown{show.legend}"
        )


class NotDcpError(cp.error.DCPError, ValueError):
    """Bad input like any other, which CVXPY users will also catch as a DCPError."""
