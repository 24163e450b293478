"""The best value of an objective, with its certificate."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.certificate import Certificate, ValueCertificate
from cvxgel.checker.claim import Claim
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.parameters import present
from cvxgel.constraints.summary import constraint_table, describe_certificate, weights_table
from cvxgel.data.arguments import read_number
from cvxgel.data.reports import Heading, Printable, Report
from cvxgel.data.typeset import Equations
from cvxgel.duals.explanation import Explanation
from cvxgel.problems.diagnosis.qualification import explain_solution
from cvxgel.problems.solution import Solution, solve_claim
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left
from cvxgel.solvers.levels import Bracket, highest_level, is_within
from cvxgel.solvers.objectives import Start, expression_levels


@dataclass(frozen=True, eq=False, repr=False)
class Extreme(Printable):
    """What `Problem.maximize`, `Problem.minimize` and `minimize_worst_case` return.

    Attributes
    ----------
    certificate : Certificate
        Its `lower` and `upper` bound the optimal value, and decide `status`.
    value : float
        The objective at `weights`. It is NaN if inconclusive, and as in CVXPY it is infinite if
        the problem is infeasible or unbounded.
    budget : float
        The bound on W, which is inf if there is none.
    solution : Solution or None
        The weights of least W among those that reach `value`. Its multipliers, and the
        ``dual_value`` of your constraints, are those of that problem.
    note : str
        Why it is infeasible or inconclusive.
    """

    certificate: Certificate
    value: float
    budget: float
    solution: Solution | None = None
    note: str = ""

    @property
    def status(self) -> str:
        """One of "optimal", "infeasible", "unbounded" and "inconclusive"."""
        return self.certificate.status

    @property
    def weights(self) -> Any:
        """The weights that attain `value`. None unless optimal."""
        return self.solution.weights if self.solution else None

    @property
    def statistic(self) -> float:
        """W at `weights`: the budget if that binds, and NaN unless optimal."""
        return self.solution.statistic if self.solution else np.nan

    @property
    def message(self) -> str:
        """The result in words."""
        proof = self.certificate
        if self.status == "infeasible":
            return f"Infeasible. {self.note}"
        if self.status == "unbounded":
            return "Unbounded. The objective improves for ever along a feasible ray."
        if self.status == "inconclusive":
            known = (
                f"The value is only known to lie between {proof.lower:.7g} and {proof.upper:.7g}."
            )
            return f"Inconclusive. {known} {self.note}".strip()
        spent = f"W = {self.statistic:.7g}"
        if self.budget < np.inf:
            binds = self.budget - self.statistic <= np.sqrt(proof.tol) * self.budget
            spent += (
                ", so the budget binds" if binds else f", within the budget of {self.budget:.7g}"
            )
        return f"Optimal. The value is {self.value:.10g}, at {spent}."

    def summary(self) -> Report:
        """The value with its bounds, and then the constraints and the weights that attain it."""
        proof = describe_certificate(self.certificate, "value")
        if self.solution is None or (ratios := self.solution.witness.ratios) is None:
            return Report.of(self.message)
        claim, witness = self.solution.instance, self.solution.witness
        tables = *constraint_table(claim, witness), weights_table(claim.pool, ratios)
        return Report.of(self.message, *tables, proof)

    def explain(self) -> Explanation:
        """Derive the dual, and check the KKT conditions at the weights that attain the value.

        Returns
        -------
        Explanation
            That of the least W at which the objective reaches its value, with a section on how
            the same multipliers bound the value.
        """
        if self.solution is None:
            raise ValueError(f"this result is {self.status}, so it has no multipliers to explain")
        reason = (
            "The last constraint above, with the multiplier ν, holds the objective f to a level "
            "t; a minimum is the maximum of −f. The dual's bracket is D + ν t, where D is free "
            "of t. Any weights within the budget have 2n (D + ν f) ≤ W ≤ budget, which bounds f."
        )
        bound = 'max f = min [("budget"/(2n) − D)/ν] "over the same multipliers, with" ν > 0'
        if self.budget == np.inf:
            reason += (
                " With no budget, the bound is that of a direction along which the dual rises."
            )
        return explain_solution(
            self.solution, [Heading("Objective"), reason, Equations([bound]), self.message]
        )

    def __repr__(self) -> str:
        return f"<Extreme: {self.message}>"


def read_budget(budget: object) -> float:
    """The present value of a budget on W, which is inf if there is none."""
    value = present(budget)
    return np.inf if value is None or np.all(value == np.inf) else read_number(value, "budget", 0)


def out_of_reach(base: Solution, budget: float, sign: float) -> Extreme | None:
    """The result, unless the constraints are shown to fit the budget. `sign` is 1 for a max."""
    proof = base.certificate
    if is_within(proof, budget):
        return None
    if base.status != "infeasible" and proof.lower <= budget:
        note = base.message if base.status != "optimal" else "The budget is the least W itself."
        bounds = ValueCertificate(-np.inf, np.inf, np.inf, None, proof.checked_by, proof.tol)
        return Extreme(bounds, np.nan, budget, None, note)
    note = (
        f"The least W under the constraints is {proof.lower:.10g}, above the budget of "
        f"{budget:.10g}."
    )
    if base.status == "infeasible":
        note = base.message.removeprefix("Infeasible. ")
    direction = np.zeros(0) if proof.direction is None else proof.direction
    worst = -sign * np.inf
    bounds = ValueCertificate(worst, worst, np.inf, direction, proof.checked_by, proof.tol)
    return Extreme(bounds, worst, budget, None, note)


def extreme_of(found: Bracket, budget: float, sign: float, tol: float) -> Extreme:
    """The result of a search for the highest level of `sign` times the objective."""
    proof = found.certificate(tol)
    if sign < 0:
        proof = replace(proof, lower=-proof.upper, upper=-proof.lower)
    if proof.status == "optimal" and found.reached:
        level, judge, answer = found.reached
        return Extreme(proof, sign * level, budget, Solution.of(judge, answer))
    note = "It may be unbounded, but no ray was found that proves it." if found.is_far else ""
    value = sign * np.inf if proof.status == "unbounded" else np.nan
    return Extreme(
        proof, value, budget, None, note if time_left() else f"{OUT_OF_TIME}.".capitalize()
    )


def best_value(
    base: Claim,
    terms: list[Constraint],
    floor: cp.Constraint,
    sign: float,
    budget: float,
    solver: str | None,
    tol: float,
) -> Extreme:
    """Solve the constraints of `base` alone, and from there raise the `floor` among the `terms`."""
    start = Start.of(base.pool)
    if base.terms:
        least = solve_claim(base, None, solver, tol)
        if refused := out_of_reach(least, budget, sign):
            return refused
        assert least.witness.ratios is not None
        start = Start(least.witness.ratios, least.statistic)
    levels = expression_levels(base.divergence, base.pool, terms, floor, start)
    return extreme_of(highest_level(levels, budget, tol, solver), budget, sign, tol)
