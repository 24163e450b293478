"""`minimize_worst_case`: the decision that is best against a ball of reweightings."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.claim import require_values
from cvxgel.checker.tolerances import DEFAULT_TOL
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.convexity import require_convex
from cvxgel.constraints.custom.variables import Linked
from cvxgel.constraints.listing import read_constraints
from cvxgel.data.arguments import read_number
from cvxgel.divergences.base import Divergence
from cvxgel.problems.extreme import Extreme, out_of_reach
from cvxgel.problems.robust.ball import AmbiguitySet
from cvxgel.problems.robust.bundle import Bundle
from cvxgel.solvers.deadline import within
from cvxgel.solvers.decisions.decision_set import DecisionSet
from cvxgel.solvers.decisions.losses import Losses


def minimize_worst_case(
    loss: Any,
    divergence: Divergence,
    radius: Any,
    *,
    subject_to: Any = (),
    constraints: Any = (),
    base_weights: Any = None,
    tol: float = DEFAULT_TOL,
    time_limit: float | None = None,
) -> Extreme:
    r"""The decision whose largest expected loss is least, with certified bounds on that loss.

    .. math:: \min_x \; \max \{ Q\,\text{loss}(x) : I(Q) \le \text{radius} \}

    It sets the ``value`` of your variables. No solver is given a cone for each row.

    Parameters
    ----------
    loss : cvxpy.Expression, shape (n,)
        The loss in each scenario, in at most 500 variables. It may be convex if the divergence
        keeps weights nonnegative, and must be affine otherwise.
    divergence : Divergence
    radius : float or cvxpy.Parameter
        On the scale of I, as in `worst_case`.
    subject_to : list of cvxpy.Constraint, optional
        On the decision.
    constraints : list, optional
        On the weights, as in `Problem`. They cut the ball.
    base_weights : array_like, optional
    tol : float, default 1e-6
        The largest gap to accept, as a share of the standard deviation of the losses.
    time_limit : float, optional
        In seconds. Past it the result is inconclusive, with the bounds so far.

    Returns
    -------
    Extreme
        Its weights are the worst case at the best decision.

    See Also
    --------
    worst_case : The same worst case as an expression, for a larger model of your own.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import cvxgel as gel
    >>> flow, capacity = gel.datasets.nile()["volume"], cp.Variable()
    >>> loss = cp.maximum(capacity - flow, 3 * (flow - capacity))
    >>> minimize_worst_case(loss, gel.EL(), 0.02).status
    'optimal'
    """
    tol = read_number(tol, "tol", 0, 1, strict=True)
    seconds = None if time_limit is None else read_number(time_limit, "time_limit", 0)
    ball = AmbiguitySet(loss, divergence, radius, constraints, base_weights)
    listed = _read_subject_to(subject_to, ball.loss)
    decisions = DecisionSet(Losses(ball.loss), listed)
    decisions.publish(None)
    with within(seconds), np.errstate(all="ignore"):
        centre = ball.centre(tol)
        return out_of_reach(centre, ball.budget, -1) or Bundle(ball, centre, decisions, tol).run()


def _read_subject_to(subject_to: Any, loss: cp.Expression) -> list[cp.Constraint]:
    listed = list(read_constraints(subject_to))
    if not loss.variables():
        raise ValueError("the loss has no variables; its worst case is worst_case(...).value")
    for constraint in [loss <= 0, *listed]:
        if isinstance(constraint, Constraint) or any(
            isinstance(v, Linked) for v in constraint.variables()
        ):
            raise ValueError(
                "the loss and subject_to= are about the decision; constraints on the weights or "
                "on expect(data) go in constraints="
            )
        require_convex(constraint)
        require_values(constraint.parameters())
    return listed
