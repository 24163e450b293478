"""The best value of an objective, with its certificate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import cloudpickle
import cvxpy as cp
import numpy as np

from cvxgel.checker.certificate import ValueCertificate
from cvxgel.checker.claim import Claim
from cvxgel.checker.judge import Ruling
from cvxgel.checker.values import AtLevel, Goal, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.margins import describe_totals
from cvxgel.constraints.parameters import held, present
from cvxgel.constraints.summary import constraint_table, describe_certificate, weights_table
from cvxgel.data.display.progress import shows_progress
from cvxgel.data.display.reports import Printable, Report
from cvxgel.data.inputs.arguments import read_number
from cvxgel.duals.by_hand.grading import DualCheck, grade
from cvxgel.duals.by_hand.users_dual import UsersDual
from cvxgel.duals.by_hand.value_standard import ValueStandard
from cvxgel.duals.derivation.value import value_dual
from cvxgel.duals.explanation import Attained, Explanation
from cvxgel.problems.diagnosis.qualification import explain_value
from cvxgel.problems.habits import EXTREME_HINTS, HintsAtNames
from cvxgel.problems.prices import Prices, is_spent
from cvxgel.problems.solution import Solution, multiplier_of, solve_claim
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left
from cvxgel.solvers.objectives.constant import at_the_constant
from cvxgel.solvers.objectives.search import Search
from cvxgel.solvers.outcome import Answer
from cvxgel.solvers.primal.guards import until_changed


@dataclass(frozen=True, eq=False, repr=False)
class Extreme(Printable, HintsAtNames):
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
    """

    certificate: ValueCertificate
    value: float
    budget: float
    _note: str | Solution = ""  # Or the solution of the constraints alone, which explains it.
    _attained: Solution | None = None  # It has the weights, whatever its own status.
    _prices: Prices | None = None
    _of_decision: Mapping[int, Any] = field(default_factory=dict)  # By the id of each constraint.
    _parameters: Sequence[cp.Parameter] = ()  # Those of a budget or a loss, which no claim holds.

    _hints = EXTREME_HINTS

    @property
    def status(self) -> str:
        """One of "optimal", "infeasible", "unbounded" and "inconclusive"."""
        return self.certificate.status

    @property
    def note(self) -> str:
        """Why it is infeasible or inconclusive."""
        return self._note if isinstance(self._note, str) else out_of_reach(self._note, self.budget)

    @cached_property
    @shows_progress
    def solution(self) -> Solution | None:
        """The weights of least W among those that reach `value`, with that problem's multipliers.

        On the edge of the feasible set it takes a solve, and is None if that has no certificate.
        """
        found = self._attained
        if found and found.status != "optimal":
            found = solve_claim(found.instance, diagnose=False)
        return found if found and found.status == "optimal" else None

    @property
    def weights(self) -> Any:
        """The weights that attain `value`. None unless optimal."""
        return self._attained.by_row(is_weighted=True) if self._attained else None

    @property
    def statistic(self) -> float:
        """W at `weights`: the budget if that binds, and NaN unless optimal."""
        if self._attained and self._attained.status == "optimal":
            return self._attained.statistic
        return self._attained.certificate.upper if self._attained else np.nan

    @property
    def budget_multiplier(self) -> float:
        """How much the value improves for each unit more of `budget`: 0 if that is slack."""
        return self._priced().of_budget

    def multiplier(self, constraint: Constraint | cp.Constraint | cp.Variable) -> Any:
        """The multiplier of one constraint beside the objective, in the units of the value.

        Parameters
        ----------
        constraint : Constraint, a CVXPY constraint, or a variable from `expect` or `weights`
            For a CVXPY constraint this is the ``dual_value`` that CVXPY would give it. For a named
            one, it is how much the value worsens for each unit that its target or bound rises.

        Returns
        -------
        float, ndarray or DualMeasure
            Shaped as in `Solution.multiplier`.
        """
        if isinstance(constraint, cp.Constraint) and constraint.id in self._of_decision:
            return self._of_decision[constraint.id]
        prices = self._priced()
        claim, witness = prices.source.instance, prices.source.witness
        label = getattr(constraint, "sample", None)
        is_pooled = isinstance(constraint, cp.Constraint) or label not in claim.pool.labels
        factor = prices.factor * (1.0 if is_pooled else claim.pool[label].share)
        scaled = claim.scaled(witness.dual, factor)
        return multiplier_of(claim, scaled, constraint)

    def _priced(self) -> Prices:
        if self._prices is None:
            raise ValueError(f"this result is {self.status}, so it has no multipliers")
        return self._prices

    def proof(self) -> tuple[Witness, AtLevel] | None:
        """The weights that attain the value, and the witness that bounds it.

        :meta private:
        """
        if self._attained is None or self._prices is None:
            return None
        return self._attained.witness, AtLevel(self._prices.level, self._prices.source.witness)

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
            # Weights may happen to spend a budget that does not limit the value.
            is_priced = self._prices is None or self._prices.of_budget > 0
            binds = is_priced and is_spent(self.budget, self.statistic, proof.tol)
            spent += (
                ", so the budget binds" if binds else f", within the budget of {self.budget:.7g}"
            )
        totals = describe_totals(self._attained.instance) if self._attained else []
        return " ".join([f"Optimal. The value is {self.value:.10g}, at {spent}.", *totals])

    def summary(self) -> Report:
        """The value with its bounds, and then the constraints and the weights that attain it."""
        proof = describe_certificate(self.certificate, "value")
        if self._attained is None or (ratios := self._attained.witness.ratios) is None:
            return Report.of(self.message)
        claim, witness = self._attained.instance, self._attained.witness
        tables = *constraint_table(claim, witness), weights_table(claim.pool, ratios)
        return Report.of(self.message, *tables, proof)

    def publish(self) -> None:
        """Write the weights that attain the value into your CVXPY variables, as a solve does."""
        if self._attained:
            claim, witness = self._attained.instance, self._attained.witness
            if self._attained.status != "optimal" and (prices := self._prices):
                # These weights have no multipliers of their own, so those of the value stand in.
                given = claim.scaled(prices.source.witness.dual, prices.factor / (2 * claim.pool.n))
                witness = replace(witness, multipliers=given)
            for term, condition, multiplier, solved in claim.solved(witness):
                term.publish(condition, multiplier, solved)

    @shows_progress
    def explain(self) -> Explanation:
        """Derive the dual, and check the KKT conditions at the weights that attain the value.

        Returns
        -------
        Explanation
            As from `Problem.explain`, for your objective and budget. Its multipliers are in the
            units of the value.
        """
        goal, _, _, factor, of_budget = prices = self._priced()
        assert self._attained and self._attained.witness.ratios is not None  # noqa: PT018
        claim = self._attained.instance
        s = 2 * claim.pool.n * of_budget
        if goal.denominator:  # The multipliers are to be those of a - t b, and not of a / b.
            below = goal.denominator(self._attained.witness.ratios)
            factor, s = factor * below, s * below
        multipliers = prices.for_claim(claim, factor)
        witness = replace(self._attained.witness, multipliers=multipliers)
        ruling = Ruling(claim, witness, self._attained.certificate)
        with held(claim.parameters):
            least = solve_claim(goal.at(-np.inf), diagnose=False)
        with held(claim.parameters):  # Again, since `at` has moved the level.
            return explain_value(ruling, self.message, Attained(goal, s, self.certificate), least)

    @shows_progress
    def dual(self) -> cp.Problem:
        r"""The dual as a CVXPY problem that prints as this formula. Its optimum is `value`.

        .. math:: \min_{\lambda, \mu,\, s \ge 0} \; s \frac{\text{budget}}{2n} - h(\lambda) - \mu
                  + s \, P\psi\big((f + \mu + \lambda' \xi) / s\big)

        That is for the maximum of a mean f; a minimum is the maximum of -f. The multipliers in its
        ``var_dict`` are all multiplied by one number, which suits a backend. After
        `minimize_worst_case` it is the dual of the worst case at the best decision.

        See Also
        --------
        check_dual, explain
        """
        claim, goal, _, usual = self._for_dual()
        with held(claim.parameters):
            program = value_dual(claim, goal, 1 / usual)
        return until_changed(program, [*(p for p, _ in claim.parameters), *self._parameters])

    @shows_progress
    def check_dual(
        self,
        dual: cp.Problem,
        multipliers: Mapping[Any, object],
        mass_multiplier: cp.Expression | Mapping[Any, cp.Expression] | None = None,
        *,
        budget_multiplier: cp.Expression | None = None,
        points: int = 48,
    ) -> DualCheck:
        r"""Grade your own CVXPY problem as a dual of this objective, as `Problem.check_dual` does.

        .. math:: \beta \cdot \text{budget} - h(\lambda) - \mu
                  + s \, P\psi\big((f + \mu + \lambda' \xi) / s\big), \qquad s = 2 n \beta

        That is the true dual function for the maximum of a mean f; a minimum is the maximum of -f.
        After `minimize_worst_case`, write your dual for the losses at the best decision.

        Parameters
        ----------
        dual : cvxpy.Problem
            In the units of the value. It minimizes for a maximum, and maximizes for a minimum.
        multipliers : dict
            From each key that `multiplier` takes to an affine expression in the variables of
            `dual`. It is empty if there are no constraints.
        mass_multiplier : cvxpy.Expression or dict, optional
            μ. Leave it out if you have eliminated it.
        budget_multiplier : cvxpy.Expression, optional
            β, which is that of a radius divided by 2n. Leave it out if you have eliminated it.
            If no multiplier is left, only the optimum is compared.
        points : int, default 48
            How many points to try in each direction.

        Returns
        -------
        DualCheck
        """
        claim, goal, _, usual = self._for_dual()
        with held(claim.parameters):
            standard = ValueStandard(goal, self.value, self.certificate.scale, usual)
            given = standard.read_all(multipliers, dual, mass_multiplier, budget_multiplier)
            return grade(UsersDual(standard, dual, given, mass_multiplier), points)

    def _for_dual(self) -> tuple[Claim, Goal, float, float]:
        """The claim that holds the objective to a level, and the usual size of s."""
        goal, source, level, factor, of_budget = self._priced()
        if goal.denominator:
            raise ValueError(
                "a ratio a / b has no one dual; at its value t, take that of a - t * b, whose "
                "best value is 0"
            )
        # A direction has no size of its own, so it is scaled to the objective's.
        natural = np.sqrt(source.instance.pool.n) * self.certificate.scale or 1.0
        return source.instance, goal, level, factor if of_budget else natural

    def __repr__(self) -> str:
        return f"<Extreme: {self.message}>"

    def __reduce__(self) -> Any:
        # Its goal and the user's functions may be closures, which the standard pickle refuses.
        parts = [getattr(self, field.name) for field in fields(self)]
        return _unpickle, (cloudpickle.dumps(parts),)


def _unpickle(pickled: bytes) -> Extreme:
    return Extreme(*cloudpickle.loads(pickled))


def read_budget(budget: object) -> float:
    """The present value of a budget on W, which is inf if there is none."""
    value = present(budget)
    return np.inf if value is None or np.all(value == np.inf) else read_number(value, "budget", 0)


def best_value(goal: Goal, solver: str | None, tol: float, level: float | None = None) -> Extreme:
    """The way of every objective: the search proposes a witness, and the judge rules on it."""
    judge = ValueJudge(goal, tol)
    if goal.constant < np.inf:
        witness, answer = at_the_constant(judge, solver)
        if judge(witness).status == "optimal":
            return _attained(judge, witness, answer)
    search = Search(judge, solver, level)
    witness = search.propose()
    proof, ceiling = judge(witness), witness.ceiling
    if proof.status == "optimal":
        return _attained(judge, witness, search.bracket.answer)
    note: str | Solution
    note = "It may be unbounded, but no ray was found that proves it." * search.may_be_unbounded
    if ceiling and ceiling.level == -np.inf and search.bracket.answer:
        note = Solution.of(judge.at(-np.inf), search.bracket.answer)
    if proof.status == "inconclusive":
        return Extreme(
            proof,
            np.nan,
            goal.budget,
            note if time_left() else f"{OUT_OF_TIME}.".capitalize(),
        )
    return Extreme(proof, proof.lower, goal.budget, note if proof.status == "infeasible" else "")


def _attained(judge: ValueJudge, witness: ValueWitness, answer: Answer | None) -> Extreme:
    """The result for a witness that the judge finds optimal."""
    goal, (reached, ceiling, _) = judge.goal, witness
    assert reached and answer and reached.witness.ratios is not None  # noqa: PT018
    answer = answer._replace(witness=reached.witness)
    attained = Solution.of(judge.at(reached.level), answer, diagnose=False)
    prices = Prices.of(judge, ceiling or reached, attained)
    value = float(goal.sign * reached.level) + 0.0  # Adding 0 turns -0 into 0.
    return Extreme(judge(witness), value, goal.budget, "", attained, prices)


def out_of_reach(least: Solution, budget: float) -> str:
    """Why the constraints alone, whose solution this is, leave no weights within the budget."""
    if least.status != "optimal":
        return least.message.removeprefix("Infeasible. ")
    return (
        f"The least W under the constraints is {least.statistic:.10g}, above the budget of "
        f"{budget:.10g}."
    )
