"""A divergence and a list of constraints."""

import warnings
from collections.abc import Iterable, Mapping
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.constraints import Constraint, CustomSet, EmptySetError
from cvxgel.constraints.listing import group, read_constraints, shared_sample
from cvxgel.divergences import Divergence, require_divergence
from cvxgel.duality.certificate import DEFAULT_TOL, Certificate, Outcome, audited, judge, refuted
from cvxgel.duality.form import Form
from cvxgel.duality.recession import examine
from cvxgel.inputs import read_column, read_number, require_choice
from cvxgel.reports.explanation import Explanation, explain
from cvxgel.reports.reading import Reading, dual_problem, primal_problem, read_problem
from cvxgel.reports.solution import Solution
from cvxgel.reports.verification import Verification
from cvxgel.solvers import routes


class Problem:
    r"""Find the reweighting of a sample that meets the constraints at the least divergence.

    .. math:: W = 2n \min_Q \; I(Q) + \text{penalties}

    Parameters
    ----------
    divergence : Divergence
    constraints : list
        Named constraints such as `Moments`, and CVXPY constraints on `expect` and `weights`
        variables, in any mix.
    base_weights : array_like, optional
        The masses :math:`p_i` of the sample, rescaled to sum to 1. A row with 0 is as if dropped.
    normalize : bool, default True
        Whether the weights must sum to 1. If False their mass is free.

    Examples
    --------
    >>> import cvxgel as gel
    >>> solution = gel.Problem(gel.EL(), [gel.Moments([1, 2, 3, 4, 5], 3.5)]).solve()
    >>> solution.status, round(solution.statistic, 4)
    ('optimal', 0.6375)
    """

    def __init__(
        self,
        divergence: Divergence,
        constraints: Iterable[Constraint | cp.Constraint] | Constraint | cp.Constraint,
        *,
        base_weights: Any = None,
        normalize: bool = True,
    ) -> None:
        require_divergence(divergence)
        require_choice(normalize, "normalize", (True, False))
        self.divergence, self.constraints = divergence, read_constraints(constraints)
        self._terms = group(self.constraints)
        self._sample = shared_sample(self._terms, base_weights, bool(normalize))

    def _form(self, terms: list[Constraint | CustomSet] | None = None) -> Form:
        blocks = [term.block(self._sample) for term in terms or self._terms]
        return Form(self.divergence, self._sample, blocks)

    def solve(self, solver: str | None = None, *, tol: float = DEFAULT_TOL) -> Solution:
        """Solve, and certify the answer.

        Parameters
        ----------
        solver : str, optional
            "NEWTON" for our own method on the dual; "CLARABEL", "ECOS", "SCS" or any other
            installed CVXPY solver for the primal. By default the fastest route is tried first,
            and the others if it ends without a certificate.
        tol : float, default 1e-6
            The largest gap, relative to max(1, W), and the largest residual to accept.

        Returns
        -------
        Solution
        """
        tol = _read_tol(tol)
        if solver is None:
            return _finish(*routes.solve_by_any(self._form(), tol))
        solver = routes.read_solver(solver)
        return _finish(solver, routes.solve_by(self._form(), solver, tol))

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
        tol, form = _read_tol(tol), self._form()
        named = [solvers] if isinstance(solvers, str) else solvers
        names = (
            [routes.NEWTON, *sorted(routes.CONIC)]
            if named is None
            else map(routes.read_solver, named)
        )
        solutions, seconds, skipped = {}, {}, {}
        for name in dict.fromkeys(names):
            if reason := routes.refusal(form, name) or (
                named is None and routes.slowness(form, name)
            ):
                skipped[name] = reason
                continue
            started = perf_counter()
            solutions[name] = _finish(name, routes.solve_by(self._form(), name, tol))
            seconds[name] = perf_counter() - started
        # The user's variables should hold a certified answer, not just the last one.
        for solution in [s for s in solutions.values() if s.status == "optimal"][:1]:
            solution._outcome.publish()
        return Verification(solutions, seconds, skipped, not form.design.direct)

    def certify(
        self,
        weights: Any = None,
        multipliers: Mapping[Any, Any] | None = None,
        mass_multiplier: float = 0.0,
        *,
        tol: float = DEFAULT_TOL,
    ) -> Certificate:
        r"""Bound the statistic with anyone's candidate, without solving.

        .. math:: 2n \left[ \inf_{m \in C} \lambda' m + \mu - P\psi(\mu + \lambda' \xi) \right]
                  \le W \le 2n \, I(Q)

        Parameters
        ----------
        weights : array_like, optional
            They give the residual and, if they are feasible, the upper bound.
        multipliers : dict, optional
            λ by term, as from `Solution.multiplier`. They give the lower bound, and a term that
            is left out has λ = 0. ξ is the data less the target, if the term has one.
        mass_multiplier : float, default 0
            μ.
        tol : float, default 1e-6
            As in `solve`.

        Returns
        -------
        Certificate
        """
        tol, sample, form = _read_tol(tol), self._sample, self._form()
        mass = read_number(mass_multiplier, "mass_multiplier")
        if mass and not sample.normalize:
            raise ValueError("mass_multiplier must be 0 when the mass is free (normalize=False)")
        if not isinstance(multipliers, Mapping | None):
            raise TypeError("multipliers must be a dict from each term to its multiplier")
        known = form.export(np.zeros(form.region.size))[0]
        for term in multipliers or {}:
            if term not in known:
                raise ValueError(
                    f"multipliers has the key {term!r}, which is not a term of the problem"
                )
        form, stacked = form.adopt(multipliers or {}, mass)
        with np.errstate(all="ignore"):
            if (found := examine(form, form.region.recessive(stacked))) and found.infeasible:
                return refuted(form, found.direction, tol).certificate
            ratios = None if weights is None else self._read_ratios(weights)
            return audited(judge(form, stacked, ratios, tol), thorough=True)[0].certificate

    def _read_ratios(self, weights: Any) -> Any:
        sheet, sample = read_column(weights, "weights"), self._sample
        values = sheet.values[:, 0]
        sample.require_rows(sheet, "weights")
        if sample.kept is not None and np.abs(values[~sample.kept]).max() > 1e-12:
            raise ValueError("weights must be 0 on the rows whose base weight is 0")
        return sample.select(values) / sample.masses

    def primal(self) -> cp.Problem:
        """The primal as a plain CVXPY problem, whose optimal value is W.

        Its ``var_dict`` has "weights", and your own constraints appear in it as
        you wrote them. A `ForAll`, `Dominates` or `KernelBall` appears as the finitely many
        constraints that a solve finds to matter. Read a solved problem with `read`.
        """
        return primal_problem(self._finite_form(literal=True))

    def dual(self) -> cp.Problem:
        r"""The dual as a plain CVXPY problem, whose optimal value is also W.

        .. math:: \max_{\lambda, \mu} \; 2n \left[ \inf_{m \in C} \lambda' m + \mu
                  - P\psi(\mu + \lambda' \xi) \right]

        Its ``var_dict`` has "scores", the values of :math:`\mu + \lambda' \xi_i`. Parameters
        enter at their present values. Read a solved problem with `read`.
        """
        return dual_problem(self._finite_form(literal=False))

    def read(self, program: cp.Problem) -> Reading:
        """The weights and multipliers in a solved `primal`, `dual`, or extension of either.

        Returns
        -------
        Reading
            Unchecked. ``problem.certify(*problem.read(program))`` checks it.
        """
        return read_problem(program)

    def _finite_form(self, literal: bool) -> Form:
        form = self._form()
        if reason := routes.refusal(form, routes.CONIC[0]):
            raise ValueError(reason)
        if not all(block.is_complete for block in form.blocks):
            solution = routes.solve_by_any(form, DEFAULT_TOL)[1]
            if solution.status == "inconclusive":
                raise RuntimeError("no route could find which constraints of the family matter")
            form = solution.form
        return form.with_blocks([block.literal() if literal else block for block in form.blocks])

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
        """
        return explain(self._terms, self.solve(solver))

    def conflict(self) -> list[Constraint | cp.Constraint]:
        """A minimal list of the constraints that cannot hold together.

        Leaving out any one of them makes the others feasible.

        Returns
        -------
        list
            Some of `constraints`, or none if the problem is feasible.
        """
        needed = list(self.constraints)
        if (status := self._status(needed)) == "inconclusive":
            raise RuntimeError("no route could decide whether the problem is feasible")
        if status == "optimal":
            return []
        for constraint in self.constraints:
            others = [other for other in needed if other is not constraint]
            status = self._status(others) if others else "optimal"
            if status == "infeasible":
                needed = others
            elif status == "inconclusive":
                warnings.warn(
                    f"could not decide whether {constraint} is needed, so it is kept", stacklevel=2
                )
        return needed

    def _status(self, constraints: list[Constraint | cp.Constraint]) -> str:
        try:
            return routes.solve_by_any(self._form(group(constraints)), DEFAULT_TOL)[1].status
        except EmptySetError:
            return "infeasible"

    def __repr__(self) -> str:
        mass = "mass 1" if self._sample.normalize else "free mass"
        size = f"{len(self.constraints)} constraint(s), {self._sample.size} rows"
        return f"<Problem: {self.divergence!r}, {size}, {mass}>"


def _finish(solver: str, outcome: Outcome) -> Solution:
    outcome.publish()
    return Solution(solver, outcome.certificate, outcome)


def _read_tol(tol: float) -> float:
    return tol if tol is DEFAULT_TOL else read_number(tol, "tol", 0, 1, strict=True)
