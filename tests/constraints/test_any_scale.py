"""A custom set is judged as it was written, and solved in any units."""

from collections import Counter

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from tests.atom_grid import HALF_LINE_TRUTH, X, atom_case, every_case
from tests.hard_grid import verdict
from tests.support import SOLVERS, by_hand, solve


@pytest.mark.parametrize(
    ("solver", "step"), [("NEWTON", 13), ("CLARABEL", 23), ("ECOS", 47), ("SCS", 67)]
)
def test_the_atom_grid(solver, step):
    tally = Counter()
    for case in (atom_case(*own) for own in every_case()[::step]):
        solution = case.problem.solve(solver)
        if solver != "ECOS" or "lacks a cone" not in solution.message:
            tally[verdict(solution, case.truth)] += 1
            assert not tally["wrong"], case.name
    assert tally["right"] >= 0.99 * tally.total()


def test_the_truth_of_the_grid_is_the_reference_value():
    assert abs(HALF_LINE_TRUTH - 10.5911093) < 1e-7


@pytest.mark.parametrize(
    "constrain",
    [
        *(lambda s=s: [cp.inv_pos(gel.expect(X * s)) <= 1 / (1.4 * s)] for s in (1e4, 1e5, 1e6)),
        lambda: [cp.square(gel.expect(X * 1e-5) - 1.5e-5) <= 1e-12],
        lambda: [(m := gel.expect(X)) >= 1.4, m <= 1e9],
        lambda: [gel.expect(np.c_[X, -X, X]) <= [np.inf, -1.4, np.inf]],
        lambda: [(m := gel.expect(np.c_[X, X]))[0] >= 1.4, m[:0] >= 5, cp.diff(m[:2])[1:] <= 0],
        lambda: [cp.abs(gel.expect(X) - 1.5 + 0.1j) <= np.sqrt(0.02)],
    ],
)
def test_every_route_is_right(constrain):
    check = gel.Problem(gel.EL(), constrain()).verify()
    found = [solution.statistic for solution in check.solutions.values()]
    assert found == pytest.approx([10.5911093] * 4, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_nearly_singular_quad_form(solver):
    t = np.linspace(0, 1, 30)
    kernel = np.exp(-np.square(t[:, None] - t) / 0.1)
    m = gel.expect(np.random.default_rng(1).normal(size=(200, 30)))
    solution = solve(gel.ET(), cp.quad_form(m, kernel, assume_PSD=True) <= 0.01, solver=solver)
    assert solution.statistic == pytest.approx(1.9424725, rel=1e-6)
    assert m.value @ kernel @ m.value <= 0.01 * (1 + 1e-12)


def test_cubes_in_real_units(data):
    x = np.exp(data[:, :2] / 4)
    expected = by_hand(gel.EL(), 120, lambda w: [cp.sum(cp.power(x.T @ w, 3)) <= 2])
    found = solve(gel.EL(), cp.sum(cp.power(gel.expect(1e4 * x), 3)) <= 2e12).statistic
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("divergence", [gel.EL(), gel.ChiSquare()], ids=repr)
@pytest.mark.parametrize("solver", SOLVERS[:2])
@pytest.mark.parametrize(
    "constrain",
    [
        lambda: cp.abs(gel.expect(np.full(20, 1e9)) - 1e9 - 1) <= 0.5,
        lambda: cp.square(gel.expect(np.full(20, 1e9)) - 1e9 - 1) <= 0.25,
        lambda: cp.norm(gel.expect(np.c_[X, 2 * X]) - [1, 1]) <= 0.3,
    ],
)
def test_constraints_that_clash_with_the_data(constrain, solver, divergence):
    assert solve(divergence, constrain(), solver=solver).status == "infeasible"


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("divergence", [gel.EL(), gel.ChiSquare()], ids=repr)
def test_an_empty_set_is_proved_so(divergence, unit):
    m = gel.expect(X * unit)
    for empty in ([m >= 2 * unit, m <= unit], [cp.square(m) <= unit**2, m >= 1.1 * unit]):
        assert "contradict each other" in solve(divergence, *empty).message


@pytest.mark.parametrize("miss", [1e-3, 1e-7, 1e-10])
def test_a_curved_set_that_just_misses_the_hull(miss):
    m = gel.expect([1, 2, 3, 4, 5])
    assert solve(gel.ET(), cp.sqrt(m) >= np.sqrt(5 + miss)).status == "infeasible"
    inside = solve(gel.EL(), cp.sqrt(m) >= np.sqrt(5 - 1e3 * miss)).statistic
    assert inside == pytest.approx(solve(gel.EL(), m >= 5 - 1e3 * miss).statistic, rel=1e-6)


ROWS = np.random.default_rng(0).normal(size=(60, 3)) + 0.35


def symmetric(m):
    return cp.bmat([[m[0], m[1]], [m[1], m[2]]])


@pytest.mark.parametrize(
    "constrain",
    [
        lambda m, u: [cp.matrix_frac(np.ones(2), symmetric(m)) <= 1.5, cp.norm1(m) <= 0.4],
        lambda m, u: [cp.tr_inv(symmetric(m)) <= 4, cp.quad_over_lin(m, u) + u <= 0.7],
        lambda m, u: [cp.inv_pos(m[0]) <= 1, cp.norm(m) <= 0.5],
    ],
)
def test_curved_sets_that_are_empty(constrain):
    solution = solve(gel.EL(), *constrain(gel.expect(ROWS), cp.Variable()), solver="NEWTON")
    assert solution.status == "infeasible"
    assert "contradict each other" in solution.message


@pytest.mark.parametrize(
    ("constrain", "twin"),
    [
        (lambda m, u: [m[0] == u, u == 0], lambda m: m[0] == 0),
        (lambda m, u: [m[0] == u, u >= 0, u <= 0], lambda m: m[0] == 0),
        (lambda m, u: [cp.square(u - 1e4) + m[0] <= 0.1], lambda m: m[0] <= 0.1),
        (lambda m, u: [cp.exp(200 * m[0]) <= 1], lambda m: m[0] <= 0),
        (
            lambda m, u: [cp.lambda_sum_largest(symmetric(m), 1) <= 0.3],
            lambda m: symmetric(m) << 0.3 * np.eye(2),
        ),
    ],
)
def test_variables_at_zero_or_far_away(constrain, twin):
    problem = gel.Problem(gel.EL(), constrain(m := gel.expect(ROWS), cp.Variable()))
    solution = problem.solve("NEWTON")
    assert solution.statistic == pytest.approx(solve(gel.EL(), twin(m)).statistic, rel=1e-6)
    proof = problem.certify(solution.weights, dict(solution.multipliers), solution.mass_multiplier)
    assert proof.lower == pytest.approx(solution.statistic, rel=1e-5)


def test_a_variable_that_runs_down_an_exponential():
    # Newton's route alone ends inconclusive here, so this needs the default's fall back.
    m, u = gel.expect(ROWS), cp.Variable()
    solution = solve(gel.EL(), cp.exp(u) <= m[0] - 0.7, u >= -100)
    assert solution.statistic == pytest.approx(solve(gel.EL(), m[0] >= 0.7).statistic, rel=1e-6)
