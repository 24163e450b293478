"""The duals of objectives and of worst cases."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel

X = np.random.default_rng(0).normal(size=(60, 3))
MODELS = {
    "a mean": lambda m, u: (m[0], [m[1] == 0.1 * u]),
    "a ball": lambda m, u: (m[0] + m[1], [cp.norm(m) <= 0.4 * u]),
    "a variable": lambda m, u: (v := cp.Variable(), [v <= m[0], v <= m[1] + 0.1 * u, m[2] >= 0]),
    "curved": lambda m, u: (-cp.norm(m - 3 * u), [gel.Moments(X[:, 0] ** 2, upper=1.0)]),
    "a ridge": lambda m, u: (m[0], [gel.Ridge(X[:, 1:], 0.1, delta=0.5)]),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("divergence", "budget", "unit"),
    [
        (gel.EL(), 8, 1e4),
        (gel.ET(), 8, 1),
        (gel.ChiSquare(), 8, 1e-3),
        (gel.Bounded(gel.ET(), 0.5, 2), None, 1),
        (gel.EL(), None, 1),
    ],
    ids=repr,
)
def test_the_dual_has_the_value(name, divergence, budget, unit):
    objective, constraints = MODELS[name](gel.expect(unit * X), unit)
    problem = gel.Problem(divergence, constraints)
    found = problem.maximize(objective, budget=budget)
    assert found.dual().solve("CLARABEL") == pytest.approx(found.value, rel=1e-4)
    least = problem.minimize(-objective, budget=budget)
    assert least.dual().solve("CLARABEL") == pytest.approx(-found.value, rel=1e-4)


def test_the_dual_of_a_worst_case():
    found = gel.minimize_worst_case(cp.square(X[:, 0] - cp.Variable()), gel.EL(), 0.05)
    assert found.dual().solve("CLARABEL") == pytest.approx(found.value, rel=1e-5)
