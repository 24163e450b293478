import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from tests.support import ONE_TO_FIVE, SOLVERS, by_hand, covering, solve, solve_tightly

POINT = np.array([0.1, 0.2, 0, 0.1])


def with_auxiliaries(m):
    u = cp.Variable(2)
    return [m == np.array([[1, 0], [1, 1], [0, 1], [1, -1]]) @ u, cp.norm(u) <= 0.1]


SETS = {
    "order cone": lambda m: [cp.diff(m) >= 0],
    "3-norm": lambda m: [cp.pnorm(m - POINT, 3) <= 0.1],
    "1.7-norm by power cones": lambda m: [cp.pnorm(m - POINT, 1.7, approx=False) <= 0.1],
    "log-sum-exp": lambda m: [cp.log_sum_exp(m) <= 1.3],
    "matrix inequality": lambda m: [cp.bmat([[m[0] - 0.4, m[1]], [m[1], m[2] + 0.2]]) >> 0],
    "sum of the largest": lambda m: [cp.sum_largest(m, 2) <= 0.1],
    "auxiliary variables": with_auxiliaries,
    "entropy": lambda m: [cp.sum(cp.entr(m + 0.5)) >= 1.45],
    "geometric mean": lambda m: [cp.geo_mean(m + 0.1) >= 0.3],
    "second-order cone": lambda m: [cp.norm(m[:3]) <= m[3]],
    "unbounded": lambda m: [cp.square(m[0]) <= m[2] - 0.1],
    "a point": lambda m: [cp.norm(m - POINT) <= 0],
    "idle": lambda m: [cp.norm(m) <= 10],
    "misses the hull": lambda m: [cp.norm(m - 4) <= 1],
}
FOUR = [gel.EL(), gel.ET(), gel.ChiSquare(), gel.QuasiEL(0.1)]


@pytest.mark.parametrize(("name", "divergence"), covering(SETS, FOUR, 2), ids=str)
def test_every_way_to_solve_a_set_agrees(name, divergence, data):
    expected = by_hand(divergence, 120, lambda w: SETS[name](data.T @ w))
    problem = gel.Problem(divergence, SETS[name](gel.expect(data)))
    solutions = [problem.solve("NEWTON"), problem.solve("CLARABEL")]
    found = [s.statistic for s in solutions] + [solve_tightly(problem.dual())]
    assert found == pytest.approx([expected] * 3, rel=1e-6, abs=1e-6)
    assert solutions[0].certificate.checked_by == "solver"


@pytest.mark.parametrize("divergence", FOUR, ids=repr)
@pytest.mark.parametrize(
    "touching",
    [
        lambda m: [cp.sum_squares(m - [0, 0.1]) <= 0],
        lambda m: [cp.norm(m - [0.1, 0.1]) <= 0.1, cp.norm(m - [-0.3, 0.1]) <= 0.3],
        lambda m: [cp.bmat([[0, m[0]], [m[0], 1]]) >> 0, m[1] == 0.1],
    ],
)
def test_curved_sets_with_no_interior(touching, divergence, data):
    expected = solve(divergence, gel.Moments(data[:, :2], [0, 0.1])).statistic
    problem = gel.Problem(divergence, touching(gel.expect(data[:, :2])))
    found = [problem.solve(s).statistic for s in SOLVERS[:2]] + [solve_tightly(problem.dual())]
    assert found == pytest.approx([expected] * 3, rel=1e-4)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e6, 0), (1, 1e6)])
@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_custom_sets_in_any_units(unit, shift, solver, data):
    expected = solve(gel.EL(), gel.NormBall(data, radius=0.1)).statistic
    m = gel.expect(data * unit + shift)
    found = solve(gel.EL(), cp.norm(m - shift) <= 0.1 * unit, solver=solver)
    assert found.statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS[:3])
def test_values_and_dual_values_are_filled(solver, data):
    m, squares, t = gel.expect(data), gel.expect(data**2), cp.Variable()
    radius, ceiling = cp.Parameter(value=0.2), cp.Parameter(value=0.9)
    ball, cap = cp.norm(m) <= t, squares[0] + m[1] <= ceiling
    problem = gel.Problem(gel.EL(), [ball, t <= radius, cap, gel.Moments(data[:, 3])])
    solution = problem.solve(solver)
    assert m.value == pytest.approx(solution.expectation(data))
    assert t.value == pytest.approx(0.2, abs=1e-6)
    prices = [float(ball.dual_value), float(cap.dual_value)]
    for parameter, price in zip((radius, ceiling), prices, strict=True):
        middle, statistics = parameter.value, []
        for nudge in (1e-4, -1e-4, 0):
            parameter.value = middle + nudge
            statistics.append(problem.solve().statistic)
        assert price == pytest.approx((statistics[1] - statistics[0]) / 2e-4, rel=1e-4)


def test_the_multiplier_does_not_depend_on_how_an_equality_is_written():
    m = gel.expect(ONE_TO_FIVE)
    for constraint, sign in ((m == 3.5, -1), (cp.Constant(3.5) == m, 1)):
        assert 10 * solve(gel.EL(), constraint).multiplier(m) == pytest.approx(2.60, abs=0.005)
        assert constraint.dual_value == pytest.approx(sign * 2.60, abs=0.005)


def test_a_failed_solve_clears_old_values_and_leaves_old_solutions():
    m, target = gel.expect(ONE_TO_FIVE), cp.Parameter(value=3.5)
    problem = gel.Problem(gel.EL(), [constraint := m == target])
    first = problem.solve()
    text, target.value = first.summary(), 7
    assert problem.solve().status == "infeasible"
    assert (m.value, constraint.dual_value) == (None, None)
    assert first.summary() == text


@pytest.mark.parametrize("divergence", FOUR, ids=repr)
def test_constraints_on_the_weights(divergence, data):
    def constrain(w):
        return [cp.sum_squares(w) <= 1 / 100, cp.sum(w[:30]) >= 0.3]

    expected = by_hand(divergence, 120, lambda w: [*constrain(w), data[:, 0] @ w == 0])
    w = gel.weights(120)
    problem = gel.Problem(divergence, [*constrain(w), gel.Moments(data[:, 0])])
    solution = problem.solve()
    assert solution.statistic == pytest.approx(expected, rel=1e-6)
    assert w.value == pytest.approx(solution.weights)
    assert solve_tightly(problem.dual()) == pytest.approx(expected, rel=1e-6)
    assert problem.verify(["NEWTON", "CLARABEL"]).ok
    assert solution.solver == "NEWTON"


def test_weights_forced_to_zero(data):
    w, term = gel.weights(120), gel.Moments(data)
    assert solve(gel.EL(), w[:10] == 0, term).status == "infeasible"
    assert solve(gel.EL(), w <= 0.5 / 120, term).status == "infeasible"
    expected = solve(gel.ET(), gel.Moments(np.arange(120) < 10), term).statistic
    assert solve(gel.ET(), w[:10] == 0, term).statistic == pytest.approx(expected, rel=1e-6)


def test_conflict_is_minimal(data):
    m = gel.expect(data)
    low, high, idle = gel.Moments(data[:, 0], upper=0), m[0] - m[1] >= 1, gel.Moments(data[:, 3])
    floor = m[1] >= 0
    found = gel.Problem(gel.ChiSquare(), [idle, low, m[2] <= 1, high, floor]).conflict()
    assert [id(c) for c in found] == [id(low), id(high), id(floor)]
    assert gel.Problem(gel.EL(), [low, idle]).conflict() == []
    assert len(gel.Problem(gel.EL(), [idle, floor, m[1] <= -1]).conflict()) == 2


@pytest.mark.parametrize(
    ("constrain", "message"),
    [
        (lambda m: [cp.sqrt(cp.square(m[0]) + 1) + m[1] <= 2], "not DCP: the curvature of"),
        (lambda m: [cp.norm(m) >= 1], "is convex"),
        (lambda m: [m[0] == cp.Variable(integer=True)], "integer"),
        (lambda m: [cp.Variable() >= 0], "mentions no data"),
        (lambda m: [], "mentions no data"),
        (lambda m: [m[0] <= cp.Parameter()], "has no value"),
        (lambda m: [m[0] <= 1, gel.weights(7) >= 0], "share their rows"),
    ],
)
def test_clear_errors(constrain, message, data):
    with pytest.raises(ValueError, match=message):
        solve(gel.EL(), *constrain(gel.expect(data)))
