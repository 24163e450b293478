"""A divergence and a list of constraints."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxgel.checker.certificate import Certificate, ValueCertificate
from cvxgel.checker.claim import Claim
from cvxgel.checker.cvxpy_internals import parameters_in
from cvxgel.checker.judge import Judge, Ruling
from cvxgel.checker.tolerances import DEFAULT_TOL
from cvxgel.constraints import Constraint
from cvxgel.constraints.listing import group, has_data, read_constraints, read_pool
from cvxgel.constraints.objectives import Objective
from cvxgel.data.display.progress import shows_progress
from cvxgel.data.inputs.arguments import read_number, require_choice
from cvxgel.data.numeric.samples import Pool
from cvxgel.divergences import Divergence, require_divergence
from cvxgel.duals.by_hand.candidate import certify
from cvxgel.duals.by_hand.dual_function import DualFunction
from cvxgel.duals.by_hand.grading import DualCheck, grade
from cvxgel.duals.by_hand.standard import Standard
from cvxgel.duals.by_hand.users_dual import UsersDual
from cvxgel.duals.derivation.dual import dual_problem, finite_form
from cvxgel.duals.explanation import Explanation
from cvxgel.problems.denominator import with_positive_denominator
from cvxgel.problems.diagnosis.conflict import Conflict, minimal_conflict
from cvxgel.problems.diagnosis.qualification import explain_solution
from cvxgel.problems.extreme import Extreme, best_value, read_budget
from cvxgel.problems.habits import (
    HOW_TO_BUILD,
    HOW_TO_OPTIMIZE,
    HOW_TO_SOLVE,
    PROBLEM_HINTS,
    HintsAtNames,
    hint_on_misfit,
)
from cvxgel.problems.solution import Solution, solve_claim
from cvxgel.problems.verification import Verification, cross_check
from cvxgel.solvers import routes
from cvxgel.solvers.compiled import Compiled
from cvxgel.solvers.deadline import OUT_OF_TIME, within
from cvxgel.solvers.primal.guards import until_changed
from cvxgel.solvers.primal.reading import Reading, UsersPrimal, read_problem


class Problem(HintsAtNames):
    r"""Find the reweighting of a sample that meets the constraints at the least divergence.

    .. math:: W = 2n \min_Q \; I(Q) + \text{penalties}

    Parameters
    ----------
    divergence : Divergence
    constraints : list
        Named constraints such as `Moments`, and CVXPY constraints on `expect` and `weights`
        variables, in any mix. A `Penalty` goes here too.
    base_weights : array_like, optional
        The masses :math:`p_i` of the sample, rescaled to sum to 1. A row with 0 is as if dropped.
    counts : array_like, optional
        Row i stands for ``counts[i]`` observations. W is that of the repeated rows, and a row's
        weight is the sum of theirs. With several samples, this and `base_weights` are dicts by
        label, and W is the sum over the samples of 2nI.
    normalize : bool, default True
        Whether the weights must sum to 1. If False their mass is free.

    See Also
    --------
    Solution, cvxgel.inference.constraint_test

    Examples
    --------
    Move the mean of 1, ..., 5 from 3 to 3.5. W is well below 3.84, the 95% point of chi-square with
    one degree of freedom, so the move is a small one.

    >>> import cvxgel as gel
    >>> solution = gel.Problem(gel.EL(), [gel.Moments([1, 2, 3, 4, 5], 3.5)]).solve()
    >>> solution.status, round(solution.statistic, 4)
    ('optimal', 0.6375)
    """

    _hints = PROBLEM_HINTS

    @hint_on_misfit(HOW_TO_BUILD)
    def __init__(
        self,
        divergence: Divergence,
        constraints: Iterable[Constraint | cp.Constraint] | Constraint | cp.Constraint,
        *,
        base_weights: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        counts: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        normalize: bool = True,
    ) -> None:
        if isinstance(divergence, cp.Minimize | cp.Maximize | cp.Expression | cp.Problem):
            raise TypeError(f"Problem takes a divergence, not a CVXPY objective. {HOW_TO_BUILD}")
        require_divergence(divergence)
        require_choice(normalize, "normalize", (True, False))
        self._given = divergence, read_constraints(constraints)
        self._terms = group(self.constraints)
        self._compiled = Compiled()
        self._masses = base_weights, counts, bool(normalize)
        if has_data(self._terms):  # Or else an objective has yet to bring the data.
            self._pool = read_pool(self._terms, *self._masses)
            self._divergence = divergence.for_pool(self._pool)

    @property
    def divergence(self) -> Divergence:
        """The divergence. It cannot be assigned: for another, build a new problem."""
        return self._given[0]

    @property
    def constraints(self) -> tuple[Constraint | cp.Constraint, ...]:
        """The constraints. They cannot be assigned: for others, build a new problem."""
        return self._given[1]

    @cached_property
    def _pool(self) -> Pool:
        return read_pool(self._terms, *self._masses)

    @cached_property
    def _divergence(self) -> Divergence:
        return self.divergence.for_pool(self._pool)

    def claim(self) -> Claim:
        """This problem at the present values of its parameters.

        :meta private:
        """
        return Claim(self._divergence, self._pool, self._terms)

    @shows_progress
    @hint_on_misfit(HOW_TO_SOLVE)
    def solve(
        self,
        solver: str | None = None,
        *,
        tol: float = DEFAULT_TOL,
        time_limit: float | None = None,
        warm_start: bool = True,
    ) -> Solution:
        """Solve, and certify the answer.

        Parameters
        ----------
        solver : str, optional
            "NEWTON" for our own method on the dual; "CLARABEL", "ECOS", "SCS" or any other
            installed CVXPY solver for the primal. By default the fastest route is tried first,
            and the others if it ends without a certificate.
        tol : float, default 1e-6
            The largest gap, relative to ``max(1, abs(W))``, and the largest residual to accept.
        time_limit : float, optional
            In seconds. Past it the result is inconclusive, with the bounds so far. The step that
            is under way, and the check of its result, are finished first.
        warm_start : bool, default True
            Whether Newton's method starts from this problem's last answer. The statistic does not
            depend on that, but `Solution.iterations` and `Solution.rounds` do.

        Returns
        -------
        Solution
        """
        for term in self._terms:
            term.clear()
        solver, tol, seconds = _read_settings(solver, tol, time_limit)
        require_choice(warm_start, "warm_start", (True, False))
        with within(seconds):
            solution = solve_claim(self.claim(), self._compiled, solver, tol, warm_start=warm_start)
        solution.publish()
        return solution

    @shows_progress
    @hint_on_misfit(HOW_TO_OPTIMIZE)
    def maximize(
        self,
        expression: cp.Expression,
        *,
        budget: float | cp.Parameter | None = None,
        solver: str | None = None,
        tol: float = DEFAULT_TOL,
        time_limit: float | None = None,
    ) -> Extreme:
        r"""The largest value of an objective, over the constraints and a budget on the statistic.

        .. math:: \max \{ f(Q\xi) : Q \text{ meets the constraints},\ W(Q) \le \text{budget} \}

        Parameters
        ----------
        expression : cvxpy.Expression
            A concave scalar in `expect` and `weights` variables, and any of your own. Or a ratio
            ``a / b`` of affine expressions in means, where b is never 0 on the feasible set.
        budget : float or cvxpy.Parameter, optional
            On the scale of W. With a quantile of chi-square, the result is a confidence limit.
        solver : str, optional
        tol : float, default 1e-6
        time_limit : float, optional
            As in `solve`. The gap is measured against ``certificate.scale``.

        Returns
        -------
        Extreme

        See Also
        --------
        minimize, minimize_worst_case

        Examples
        --------
        >>> import cvxgel as gel
        >>> mean = gel.expect(gel.datasets.nile()["volume"])
        >>> round(gel.Problem(gel.EL(), []).maximize(mean, budget=3.841459).value, 2)
        953.21
        """
        return self._optimize(1, expression, budget, *_read_settings(solver, tol, time_limit))

    @shows_progress
    @hint_on_misfit(HOW_TO_OPTIMIZE)
    def minimize(
        self,
        expression: cp.Expression,
        *,
        budget: float | cp.Parameter | None = None,
        solver: str | None = None,
        tol: float = DEFAULT_TOL,
        time_limit: float | None = None,
    ) -> Extreme:
        """The least value of a convex objective, over the constraints and a budget on W.

        Parameters
        ----------
        expression : cvxpy.Expression
        budget : float or cvxpy.Parameter, optional
        solver : str, optional
        tol : float, default 1e-6
        time_limit : float, optional
            As in `maximize`.

        Returns
        -------
        Extreme
        """
        return self._optimize(-1, expression, budget, *_read_settings(solver, tol, time_limit))

    def _optimize(
        self,
        sign: int,
        expression: cp.Expression,
        budget: float | cp.Parameter | None,
        solver: str | None,
        tol: float,
        seconds: float | None,
    ) -> Extreme:
        objective, limit = Objective(expression, sign), read_budget(budget)
        terms = group([*self.constraints, objective.floor])
        for term in terms:
            term.clear()
        pool = read_pool(terms, *self._masses)
        divergence = self.divergence.for_pool(pool)
        with within(seconds):
            if objective.below is not None:
                free = Claim(divergence, pool, [])
                ratio = with_positive_denominator(objective, free, self._terms, limit)
                if ratio is None:
                    nothing = ValueCertificate(-np.inf, np.inf, np.inf, tol=tol)
                    return Extreme(nothing, np.nan, limit, f"{OUT_OF_TIME.capitalize()}.")
                objective = ratio.centred(pool)
                terms = group([*self.constraints, objective.floor], terms)
            extreme = best_value(objective.goal(divergence, pool, terms, limit), solver, tol)
        extreme.publish()
        return replace(extreme, _parameters=parameters_in(budget))

    @shows_progress
    def verify(
        self, solvers: Iterable[str] | str | None = None, *, tol: float = DEFAULT_TOL
    ) -> Verification:
        """Solve the primal by conic backends and the dual by Newton's method, and compare.

        Parameters
        ----------
        solvers : list of str, optional
            By default NEWTON, CLARABEL, ECOS and SCS. Past 50,000 rows or 2,000,000 entries the
            conic ones run only if they are named here.
        tol : float, default 1e-6
            As in `solve`.

        Returns
        -------
        Verification
            Print it for the table. Its `ok` is the verdict.
        """
        for term in self._terms:
            term.clear()
        return cross_check(Judge(self.claim(), _read_tol(tol)), solvers)

    @shows_progress
    def certify(
        self,
        weights: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        multipliers: Mapping[Any, object] | None = None,
        mass_multiplier: float | Mapping[Any, float] | None = None,
        *,
        tol: float = DEFAULT_TOL,
    ) -> Certificate:
        r"""Bound the statistic with anyone's candidate. What is left out is derived from the rest.

        .. math:: 2n \left[ \inf_{m \in C} \lambda' m + \mu - P\psi(\mu + \lambda' \xi) \right]
                  \le W \le 2n \, I(Q)

        Parameters
        ----------
        weights : array_like or dict, optional
            They give the residual and, if they are feasible, the upper bound. By default they are
            those of the multipliers, made feasible if they nearly are.
        multipliers : dict, optional
            As from `Solution.multiplier`. They give the lower bound. A key is a named constraint,
            a variable from `expect` or `weights`, or one of your CVXPY constraints. A named
            constraint or a variable that is left out has λ = 0. Once one of your CVXPY
            constraints is a key, the other multipliers of its set are taken at their best.
        mass_multiplier : float or dict, optional
            μ. By default, the best one.
        tol : float, default 1e-6
            As in `solve`.

        Returns
        -------
        Certificate
            Its `message` says which side is loose, and why.

        See Also
        --------
        check_dual : Bounds that meet show that one point is right, not that a derivation is.
        """
        tol = _read_tol(tol)
        return certify(self.claim(), weights, multipliers, mass_multiplier, tol)

    @shows_progress
    def check_dual(
        self,
        dual: cp.Problem,
        multipliers: Mapping[Any, object],
        mass_multiplier: cp.Expression | Mapping[Any, cp.Expression] | None = None,
        *,
        points: int = 48,
    ) -> DualCheck:
        """Grade your own CVXPY problem as a dual of this one: "exact", "weaker" or "wrong".

        Its optimum must be W, and at each of many seeded feasible points, extreme ones included,
        its objective must not exceed the true dual function. To be exact it must also reach that
        function at as many seeded feasible multipliers. "exact" is evidence, not proof. Where
        nothing can be shown either way, the verdict is "inconclusive".

        Parameters
        ----------
        dual : cvxpy.Problem
            On the scale of W. A minimization stands for the maximization of its negative.
        multipliers : dict
            From each key that `certify` takes to an affine expression in the variables of `dual`.
            It is empty for a closed form, which has no variables left.
        mass_multiplier : cvxpy.Expression or dict, optional
            μ, in the scores μ + λ′ξ. Here ξ is the data less any target, but not less a bound.
            Leave it out if you have eliminated it.
        points : int, default 48
            How many points to try in each direction.

        Returns
        -------
        DualCheck
        """
        ours = solve_claim(self.claim(), diagnose=False)
        function = DualFunction(
            ours.instance, Ruling(ours.instance, ours.witness, ours.certificate)
        )
        standard = Standard(function, function.statistic)
        given = standard.read(multipliers, dual, mass_multiplier)
        theirs = UsersDual(standard, dual, given, mass_multiplier)
        if not ours.has_weights:
            raise ValueError(f"there is no finite W to compare with. {ours.message}")
        return grade(theirs, points)

    @shows_progress
    def primal(self) -> cp.Problem:
        """The primal as a plain CVXPY problem, whose optimal value is W.

        It is in standardized variables, so that a backend solves it in any units. Its ``var_dict``
        has "weights". Extend it by constraints on those, or on any variable of your own
        constraints. A solve sets your variables and the ``dual_value`` of your constraints, and
        `read` gives the multipliers.

        A `ForAll`, `Dominates` or `KernelBall` appears as the finitely many constraints that a
        solve finds to matter. Once a Parameter has changed, solving it is an error.
        """
        claim = self.claim()
        program = UsersPrimal(finite_form(claim)[0]).problem
        return until_changed(program, [parameter for parameter, _ in claim.parameters])

    @shows_progress
    def dual(self) -> cp.Problem:
        r"""The dual as a plain CVXPY problem, whose optimal value is also W.

        .. math:: \max_{\lambda, \mu} \; 2n \left[ \inf_{m \in C} \lambda' m + \mu
                  - P\psi(\mu + \lambda' \xi) \right]

        It prints as `explain` shows it. Its ``var_dict`` has each multiplier under its symbol,
        such as "nu_1", and "scores", the values of :math:`\mu + \lambda' \xi_i`. These are in your
        units, and the solver may work with a copy of one, whose name ends in "_scaled". Once a
        Parameter has changed, solving it is an error. Read a solved problem with `read`.

        See Also
        --------
        explain, check_dual
        """
        claim = self.claim()
        return until_changed(dual_problem(claim), [parameter for parameter, _ in claim.parameters])

    def read(self, program: cp.Problem) -> Reading:
        """The weights and multipliers in a solved `primal`, `dual`, or extension of either.

        Parameters
        ----------
        program : cvxpy.Problem

        Returns
        -------
        Reading
            Unchecked. ``problem.certify(*problem.read(program))`` checks it.
        """
        return read_problem(program)

    @shows_progress
    def explain(self, solver: str | None = None) -> Explanation:
        """Derive the dual of this problem, and check the KKT conditions at its solution.

        Parameters
        ----------
        solver : str, optional
            As in `solve`.

        Returns
        -------
        Explanation
            The primal, the Lagrangian, the conjugate, the dual, the map from multipliers to
            weights, the KKT conditions, and whether the constraint qualification holds.

        See Also
        --------
        dual, check_dual

        References
        ----------
        Boyd and Vandenberghe, *Convex Optimization*, chapter 5.
        """
        return explain_solution(self.solve(solver, warm_start=False))

    @shows_progress
    def conflict(self) -> Conflict:
        """A minimal list of the constraints that cannot hold together.

        Leaving out any one of them makes the others feasible.

        Returns
        -------
        list
            Some of `constraints`, or none if the problem is feasible. Its ``misses`` has an entry
            for each column at fault, with the fields ``constraint``, ``column`` and ``amount``:
            how far that bound alone must move to end this conflict, or NaN if that is not known.
            Its ``message``, which printing shows, says the same in words.
        """
        return minimal_conflict(self.claim(), self.constraints)

    def __repr__(self) -> str:
        mass = "mass 1" if self._masses[2] else "free mass"
        rows = f", {self._pool.size} rows" if has_data(self._terms) else ""
        return (
            f"<Problem: {self.divergence!r}, {len(self.constraints)} constraint(s){rows}, {mass}>"
        )


def _read_settings(
    solver: str | None, tol: float, time_limit: float | None
) -> tuple[str | None, float, float | None]:
    seconds = None if time_limit is None else read_number(time_limit, "time_limit", 0)
    return None if solver is None else routes.read_solver(solver), _read_tol(tol), seconds


def _read_tol(tol: float) -> float:
    return tol if tol is DEFAULT_TOL else read_number(tol, "tol", 0, 1, strict=True)
