"""`minimize_worst_case`: the decision that is best against a ball of reweightings."""

from dataclasses import replace
from functools import partial
from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.transforms import indicator

from cvxgel.checker.certificate import ValueCertificate
from cvxgel.checker.claim import require_values
from cvxgel.checker.cvxpy_internals import keep_apart, parameters_in, set_value, stacked_coordinates
from cvxgel.checker.decisions import DecisionJudge
from cvxgel.checker.tolerances import DEFAULT_TOL
from cvxgel.checker.trees import fold
from cvxgel.checker.values import ValueJudge
from cvxgel.checker.written.reader import Reader
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.convexity import require_convex
from cvxgel.constraints.custom.dual_values import dual_values
from cvxgel.constraints.custom.variables import Linked
from cvxgel.constraints.listing import read_constraints, without_penalties
from cvxgel.constraints.objectives import mean_goal
from cvxgel.data.display.progress import shows_progress
from cvxgel.data.inputs.arguments import read_number
from cvxgel.data.numeric.arrays import Array
from cvxgel.divergences.base import Divergence
from cvxgel.problems.extreme import Extreme
from cvxgel.problems.prices import Prices
from cvxgel.problems.robust.ball import AmbiguitySet
from cvxgel.problems.solution import Solution
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left, within
from cvxgel.solvers.decisions.decision import Decision, Worst
from cvxgel.solvers.decisions.routes import best_decision
from cvxgel.solvers.outcome import Answer
from cvxgel.solvers.routes import CONIC

# The worst cases themselves are found this much more closely than the decision's.
_INNER = 0.3
_NO_START = (
    "No feasible decision was found at which the loss is finite and its worst case is certified."
)


@shows_progress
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

    It sets the ``value`` of your variables. On small data it solves the cone form, and on large
    data it takes tangents, which need no cone for each row.

    Parameters
    ----------
    loss : cvxpy.Expression, shape (n,)
        The loss in each scenario. It may be convex if the divergence keeps weights nonnegative,
        and must be affine otherwise. Its domain, and any ``indicator`` in it, bind the decision.
    divergence : Divergence
    radius : float or cvxpy.Parameter
        On the scale of I, as in `worst_case`.
    subject_to : list of cvxpy.Constraint, optional
        On the decision.
    constraints : list, optional
        On the weights, as in `Problem`. They cut the ball.
    base_weights : array_like, optional
    tol : float, default 1e-6
        The largest gap to accept, as a share of the standard deviation of the losses at the answer.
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
    Choose a capacity when a unit too little costs three times a unit too much. The status says that
    the least worst-case cost is certified.

    >>> import cvxpy as cp
    >>> import cvxgel as gel
    >>> flow, capacity = gel.datasets.nile()["volume"], cp.Variable()
    >>> loss = cp.maximum(capacity - flow, 3 * (flow - capacity))
    >>> gel.minimize_worst_case(loss, gel.EL(), 0.02).status
    'optimal'
    """
    tol = read_number(tol, "tol", 0, 1, strict=True)
    seconds = None if time_limit is None else read_number(time_limit, "time_limit", 0)
    loss, indicated = _without_indicators(loss)
    ball = AmbiguitySet(loss, divergence, radius, constraints, base_weights)
    listed = _read_subject_to([*read_constraints(subject_to), *indicated], ball.loss)
    keep_apart([ball.loss, *listed, *(c for term in ball.terms for c in term.constraints)])
    for variable in _variables(ball.loss, listed):
        set_value(variable, None)
    with within(seconds), np.errstate(all="ignore"):
        centre = ball.centre(tol)
        found = ball.refusal(centre, -1, tol) or _solve(ball, centre, listed, tol)
    return replace(found, _parameters=parameters_in([loss, radius, *listed]))


def _solve(
    ball: AmbiguitySet, centre: Solution, listed: list[cp.Constraint], tol: float
) -> Extreme:
    loss, budget = ball.loss, ball.budget
    coordinates, size = stacked_coordinates(loss.variables())
    needed = [*listed, *(c for variable in loss.variables() for c in variable.domain)]
    # The multipliers of these rows are the weights, so they are equalities if those have no sign.
    rows = loss == 0 if loss.is_affine() else loss <= 0
    latest: list[tuple[Array, Extreme | None]] = []
    judges: dict[Decision, DecisionJudge] = {}  # Kept here, so that no solver names the judge.

    def extreme_at(losses: Array) -> Extreme | None:
        if not (latest and np.array_equal(latest[0][0], losses)):
            latest[:] = [(losses, ball.worst(losses, centre, _INNER * tol))]
        return latest[0][1]

    def worst(losses: Array) -> Worst | None:
        if (found := extreme_at(losses)) is None:
            return Worst(centre.witness, None)
        return (proof := found.proof()) and Worst(*proof)

    def state(in_cones: bool) -> Decision:
        reader = Reader([*needed, rows], coordinates, size, None if in_cones else len(needed))
        goal = partial(mean_goal, centre.instance, budget=budget)
        judge = DecisionJudge(reader.lifted(), centre.instance, budget, goal, tol)
        judges[decision := Decision(judge, centre.witness, worst)] = judge
        return decision

    decision = best_decision(state, loss, needed, coordinates, size)
    judge, witness = judges[decision], decision.best
    proof, lifted = judge(witness), judge.lifted
    if proof.status == "inconclusive":
        note = "The least worst case may not be attained." if witness.ceiling else _NO_START
        return Extreme(
            proof, np.nan, budget, note if time_left() else f"{OUT_OF_TIME.capitalize()}."
        )
    if proof.status != "optimal":
        return Extreme(
            proof, proof.lower, budget, "No decision meets subject_to." * (proof.lower > 0)
        )
    assert witness.point is not None
    for variable in _variables(loss, listed):
        affine = lifted.variables.get(variable.id)
        set_value(variable, affine and affine(witness.point))
    duals = dual_values([*needed, rows], lifted, witness.floor, 1.0)
    prices = {
        c.id: parts[0] if len(parts) == 1 else parts
        for c, parts in zip(listed, duals, strict=False)
        if parts
    }
    losses = judge.losses(witness.point)
    if decision.worst_case:
        found = _as_extreme(judge.of_worst_case(losses), decision.worst_case, proof)
    else:
        found = extreme_at(losses) or Extreme(proof, proof.upper, budget, "", centre)
    found.publish()
    return replace(found, certificate=proof, _of_decision=prices)


def _as_extreme(judge: ValueJudge, worst: Worst, proof: ValueCertificate) -> Extreme:
    """The result for a worst case that came with the decision, so that it needs no solve."""
    witness, ceiling = worst
    assert ceiling
    attained = Solution.of(judge.at(ceiling.level), Answer(witness, CONIC[0]), diagnose=False)
    prices = Prices.of(judge, ceiling, attained)
    return Extreme(proof, max(ceiling.level, proof.lower), judge.goal.budget, "", attained, prices)


def _variables(loss: cp.Expression, listed: list[cp.Constraint]) -> list[cp.Variable]:
    return [variable for part in (loss, *listed) for variable in part.variables()]


def _without_indicators(loss: Any) -> tuple[Any, list[cp.Constraint]]:
    """The loss with 0 for each indicator in it, and the constraints that those stand for."""
    found: list[cp.Constraint] = []

    def leaf(part: cp.Expression) -> cp.Expression | None:
        if isinstance(part, indicator):
            found.extend(part.args)
            return cp.Constant(0.0)
        return None if isinstance(part, cp.atoms.atom.Atom) else part

    def rebuilt(atom: cp.Expression, arguments: list[cp.Expression]) -> cp.Expression:
        return atom if all(map(is_, arguments, atom.args)) else atom.copy(arguments)

    is_convex = isinstance(loss, cp.Expression) and loss.is_convex()
    return (fold(loss, leaf, rebuilt) if is_convex else loss), found


def _read_subject_to(subject_to: Any, loss: cp.Expression) -> list[cp.Constraint]:
    listed = list(without_penalties(subject_to, "subject_to"))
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
        require_values(parameters_in(constraint))
    return listed
