"""The search for a value: slack budgets, signed weights, and the methods that it should spare."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.cones.direct import Backend
from cvxgel.solvers.objectives import levels, search
from tests.support import counting

Y = np.random.default_rng(0).normal(size=50)
UNITS = [1e-3, 1.0, 1e4]


@pytest.fixture
def no_primal(monkeypatch):
    """Fail if the search falls back on the full primal."""
    by_backend = levels.by_backend

    def only_the_edge(form, level_shift, budget, solver, below):
        assert (budget, solver) == (np.inf, None)
        return by_backend(form, level_shift, budget, solver, below)

    monkeypatch.setattr(levels, "by_backend", only_the_edge)


@pytest.fixture
def one_program(no_primal, monkeypatch):
    """Fail if the edge's program and a repair are not enough."""
    monkeypatch.setattr(levels.Level, "solve_at", None)


def test_signed_weights_stopped_by_a_shifted_copy_of_the_mean(one_program):
    problem = gel.Problem(gel.ChiSquare(), [gel.Moments(Y + 1000, upper=1001)])
    assert problem.maximize(gel.expect(Y)).value == pytest.approx(1)


@pytest.mark.parametrize("unit", UNITS)
def test_signed_weights_under_a_cap_on_each(unit, one_program):
    problem = gel.Problem(gel.ChiSquare(), [gel.weights(50) <= 1.3 / 50])
    found = problem.maximize(cp.log(gel.expect(unit * Y) + 3 * unit))
    # Every weight is at its cap, but for that of the least row, which takes up the excess.
    assert found.value == pytest.approx(np.log(unit * (1.3 * Y.mean() - 0.3 * Y.min() + 3)))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("divergence", "budget"), [(gel.EL(), 10), (gel.EL(), None), (gel.ChiSquare(), None)]
)
def test_an_effective_size_that_binds_first(divergence, budget, unit, one_program):
    problem = gel.Problem(divergence, [gel.EffectiveSize(46)])
    found = problem.maximize(gel.expect(unit * (Y + 50)), budget=budget)
    # By the Cauchy-Schwarz inequality, whose weights are all positive here.
    assert found.value / unit - 50 == pytest.approx(Y.mean() + Y.std() * np.sqrt(50 / 46 - 1))


def test_an_objective_that_holds_the_divergence(one_program):
    objective = gel.expect(Y) - 2 * gel.ET().expression(gel.weights(50))
    found = gel.Problem(gel.ET(), []).maximize(objective)
    assert found.value == pytest.approx(2 * np.log(np.exp(Y / 2).mean()))  # Gibbs's formula.


@pytest.mark.parametrize("budget", [3.84, None])
@pytest.mark.parametrize("is_curved", [False, True])
def test_a_huge_term_that_an_equality_fixes(is_curved, budget):
    m = gel.expect(np.random.default_rng(1).normal(size=(60, 3)))
    needed = [m[1] == 0.05, *([cp.square(m[2]) <= 0.04] if is_curved else [])]
    plain, huge = (
        gel.Problem(gel.Hellinger(), needed).maximize(m[0] + factor * (m[1] - 0.05), budget=budget)
        for factor in (0, 1e6)
    )
    assert huge.value == pytest.approx(plain.value, abs=1e-6)


@pytest.mark.parametrize("budget", [3.84, None])
def test_a_ratio_in_tiny_units_beside_another_sample(budget):
    other, values = np.random.default_rng(1).normal(size=30), []
    for unit in (1.0, 1e-8):
        top, below = gel.expect(unit * Y, sample="a"), gel.expect(np.exp(Y / 3), sample="a")
        needed = [top + gel.expect(unit * other, sample="b") <= 100 * unit]
        values.append(
            gel.Problem(gel.ET(), needed).maximize(top / below, budget=budget).value / unit
        )
    assert values[1] == pytest.approx(values[0])


def test_newton_spends_the_budget_on_many_rows(monkeypatch):
    monkeypatch.setattr(levels, "by_backend", None)
    n = 200_000
    m = gel.expect(np.random.default_rng(0).normal(size=(n, 5)))
    found = gel.Problem(gel.EL(), [cp.norm(m[1:]) <= 0.5 / np.sqrt(n)]).maximize(m[0], budget=30)
    assert (found.status, found.statistic) == ("optimal", pytest.approx(30))


@pytest.mark.parametrize("n", [50, 1000])
@pytest.mark.parametrize("divergence", [gel.EL(), gel.CressieRead(-2)])
def test_weights_that_may_not_be_zero_need_no_second_solve(divergence, n, one_program, monkeypatch):
    monkeypatch.setattr(search, "solve_afresh", None)
    y = np.random.default_rng(0).normal(size=n)
    found = gel.Problem(divergence, []).maximize(gel.expect(y))
    assert found.value == pytest.approx(y.max())
    assert found.weights.min() > 0


def test_a_large_linear_program():
    y = np.random.default_rng(0).normal(size=3000)
    found = gel.Problem(gel.Bounded(gel.ET(), upper=2), []).maximize(gel.expect(y))
    assert found.value == pytest.approx(np.sort(y)[1500:].mean())


@pytest.mark.parametrize(("steepness", "count"), [(0.3, 2), (3, 3)])
def test_a_ratio_on_the_edge_takes_few_programs(steepness, count, one_program, monkeypatch):
    below, programs = np.exp(steepness * Y[::-1]), counting(monkeypatch, levels, "by_backend")
    found = gel.Problem(gel.ET(), []).maximize(gel.expect(Y + 4) / gel.expect(below))
    assert (found.value, len(programs)) == (pytest.approx(((Y + 4) / below).max()), count)


def test_signed_weights_on_an_edge_that_no_direction_proves_exactly(one_program):
    """The huge term leaves rounding in every score, so only the budget limits the weights."""
    x = np.random.default_rng(1).normal(size=(60, 2))
    m = gel.expect(x)
    problem = gel.Problem(gel.ChiSquare(), [m[1] == x[:, 1].mean(), gel.EffectiveSize(50)])
    found = problem.maximize(m[0] + 1e6 * (m[1] - x[:, 1].mean()), budget=100)
    unexplained = x[:, 0].std() * np.sqrt(1 - np.corrcoef(x.T)[0, 1] ** 2)
    assert found.value == pytest.approx(x[:, 0].mean() + unexplained * np.sqrt(60 / 50 - 1))
    assert found.budget_multiplier == 0


@pytest.mark.parametrize("unit", UNITS)
def test_a_ray_that_turns_at_a_distant_bound(unit):
    a, b = gel.expect(unit * Y, sample="a"), gel.expect(unit * Y[:30], sample="b")
    problem = gel.Problem(gel.ChiSquare(), [a + b <= 100 * unit, b <= a / 2])
    assert problem.maximize(a).status == "unbounded"


@pytest.mark.parametrize("budget", [3.84, None])
def test_a_set_with_no_interior(budget):
    x = np.random.default_rng(1).normal(size=(60, 2))
    m, v = gel.expect(x), cp.Variable()
    squeezed = [gel.Moments(x[:, 1], 0.05), cp.abs(m[1] - v) <= 0.05, v >= 0.1]
    found, expected = (
        gel.Problem(gel.ET(), needed).maximize(m[0] / (m[1] + 2), budget=budget).value
        for needed in (squeezed, squeezed[:1])
    )
    assert found == pytest.approx(expected)


def test_other_backends_take_over_where_clarabel_gives_no_answer(monkeypatch):
    def fail(*_):
        raise BackendError("it stalled")

    monkeypatch.setattr(Backend, "solve", fail)
    found = gel.Problem(gel.Bounded(gel.ET(), upper=2), []).maximize(gel.expect(Y))
    assert found.value == pytest.approx(np.sort(Y)[25:].mean())


@pytest.mark.parametrize("short", [0.01, 1.0])
def test_solves_close_the_gap_that_a_method_leaves(short, monkeypatch):
    """Its level and its multipliers both fail here, as if it had spent too little of the budget."""
    problem, m, by_newton = gel.Problem(gel.EL(), []), gel.expect(Y), levels.by_newton
    expected = problem.maximize(m, budget=4).value

    def stops_short(form, level_shift, budget, *others):
        return by_newton(form, level_shift, budget - short, *others)

    monkeypatch.setattr(levels, "by_newton", stops_short)
    monkeypatch.setattr(levels, "by_backend", None)
    assert problem.maximize(m, budget=4).value == pytest.approx(expected)


def test_the_mass_multiplier_belongs_to_the_claim_that_is_explained():
    """The ceiling is proved at another level, where the objective's column has another centre."""
    x = np.random.default_rng(0).normal(size=(50, 2)) + 5
    m = gel.expect(x)
    found = gel.Problem(gel.ET(), [cp.square(m[1] - 5) <= 0.01]).maximize(m[0], budget=5)
    assert found.explain().kkt["stationarity"] < 1e-4


def test_a_set_with_more_means_than_rows_spares_newtons_steps(monkeypatch):
    x = np.random.default_rng(1).normal(size=(60, 220)) + 0.1
    m, radius = gel.expect(x), 0.97 * np.linalg.norm(x.mean(axis=0))
    problem = gel.Problem(gel.EL(), [cp.norm(m) <= radius])
    by_steps = problem.maximize(m[0], budget=20, solver="NEWTON")
    assert by_steps.status == "optimal"
    monkeypatch.setattr(levels, "by_newton", None)
    assert problem.maximize(m[0], budget=20).value == pytest.approx(by_steps.value, abs=1e-6)
    assert problem.maximize(m[0], budget=0.01).status == "infeasible"
