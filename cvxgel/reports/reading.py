"""Read weights and multipliers back from a CVXPY problem that the user has solved."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.duality.form import Form
from cvxgel.duality.programs import Dual, Primal


class Reading(NamedTuple):
    """A backend's answer, unchecked. ``problem.certify(*reading)`` checks it.

    Attributes
    ----------
    weights : ndarray
    multipliers : dict
        By term, as from `Solution.multiplier`.
    mass_multiplier : float
    """

    weights: Array
    multipliers: dict[Any, Any]
    mass_multiplier: float


class _Handle(cp.Variable):
    """A variable that knows how to read its problem, and so stays with any extension of it."""

    def __init__(self, size: int, name: str, read: Callable[[], Reading]) -> None:
        super().__init__(size, name=name)
        self.read = read


def primal_problem(form: Form) -> cp.Problem:
    """The primal, with its weights in a variable named "weights"."""
    primal, sample = Primal(form, literal=True), form.sample
    problem = primal.problem()

    def read() -> Reading:
        multipliers = primal.read_multipliers()
        assert multipliers is not None
        return Reading(np.array(weights.value), *form.export(multipliers))

    weights = _Handle(sample.rows, "weights", read)
    links = [cp.multiply(1 / sample.masses, sample.select(weights)) == primal.ratios]
    links += [] if sample.kept is None else [weights[~sample.kept] == 0]
    # Whitening drops equalities that contradict the others, so restate the contradiction.
    links += [] if primal.equalities.conflict is None else [weights[0] == 0, weights[0] == 1]
    return cp.Problem(problem.objective, problem.constraints + links)


def dual_problem(form: Form) -> cp.Problem:
    """The dual, with μ + λ'ξ in a variable named "scores"."""
    dual = Dual(form)

    def read() -> Reading:
        with np.errstate(all="ignore"):
            weights = form.masses * form.psi(scores.value)[1]
        multipliers = form.region.admissible(dual.multipliers.value)
        return Reading(form.sample.restore(weights), *form.export(multipliers))

    scores = _Handle(form.size, "scores", read)
    return dual.problem(scores)


def read_problem(problem: cp.Problem) -> Reading:
    """Read a solved primal or dual, or a problem that extends one."""
    handles = [v for v in problem.variables() if isinstance(v, _Handle)]
    if len(handles) != 1:
        raise ValueError("pass a problem from primal() or dual(), or an extension of one")
    if problem.status not in ("optimal", "optimal_inaccurate"):
        raise ValueError(f"the problem must be solved first; its status is {problem.status}")
    return handles[0].read()
