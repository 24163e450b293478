"""Values and decisions: reference cases, a grid in any units, ratios, multipliers, faults."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms import indicator

import cvxgel as gel
from cvxgel.solvers.decisions import routes
from cvxgel.solvers.decisions.decision import Decision
from cvxgel.solvers.objectives import edge, levels
from tests.objective_grid import grade

rng = np.random.default_rng
_draws = rng(0)
Y, X = _draws.normal(size=50), _draws.normal(size=(50, 3))


@pytest.fixture(params=["cone form", "bundle"])
def way(request, monkeypatch):
    """Each way to a decision on its own."""
    monkeypatch.setattr(routes, "prefers_cones", lambda *_: request.param == "cone form")
    if request.param == "bundle":
        monkeypatch.setattr(routes, "in_cone_form", lambda *_: None)
    else:
        monkeypatch.setattr(routes.Bundle, "run", lambda *_: None)


def fixed_term():
    m, k = gel.expect(Y), gel.expect(1e9 * X[:, 0])
    return gel.Problem(gel.EL(), [k == 0]), m + k, 3.84


def far_bound():
    v = cp.Variable()
    return (
        gel.Problem(gel.EL(), [v <= gel.expect(Y), v <= gel.expect(1e5 * (X[:, 0] + 10))]),
        v,
        3.84,
    )


def partly_identified():
    u, v = np.floor(1 + rng(0).normal(size=200)), cp.Variable()
    return gel.Problem(gel.EL(), [gel.expect(u) <= v, v <= gel.expect(u + 1)]), v, 3.84


def tiny_value():
    return gel.Problem(gel.EL(), []), -cp.exp(gel.expect(100 * Y)), 30


def least_range():
    z, b, w = rng(0).lognormal(size=(1000, 3)), cp.Variable(), gel.weights(1000)
    means = gel.Moments(z, z.mean(axis=0) * [1.05, 0.97, 1.03])
    return gel.Problem(gel.ChiSquare(), [means, cp.abs(1000 * w - 1) <= b]), -b, None


OBJECTIVES = [
    (fixed_term, 0.3705295, 1e-6),
    (far_bound, 0.3826942, 1e-6),
    (partly_identified, 1.6366886, 1e-6),
    (tiny_value, -9.194e-32, 1e-4),
    (least_range, -0.0838300, 1e-6),
]


@pytest.mark.parametrize(
    ("build", "truth", "digits", "solver"),
    [(*case, None) for case in OBJECTIVES] + [(*case, "CLARABEL") for case in OBJECTIVES[1:4]],
)
def test_reference_objectives(build, truth, digits, solver):
    problem, objective, budget = build()
    found = problem.maximize(objective, budget=budget, solver=solver)
    assert found.value == pytest.approx(truth, rel=digits, abs=0)


def shifted_linex():
    e = Y + 50 - cp.Variable()
    return cp.exp(e) - e - 1, 0.02, 0.4907809


def huge_factor():
    v = cp.Variable()
    return v + cp.multiply(1e14 * np.exp(Y), cp.exp(-v)), 0.02, 1.7138279 + np.log(1e14)


def precision_matrix():
    p = cp.Variable((3, 3), PSD=True)
    return cp.sum(cp.multiply(X @ p, X), axis=1) - cp.log_det(p), 0.01, 3.026718


@pytest.mark.parametrize("build", [shifted_linex, huge_factor, precision_matrix])
def test_reference_decisions(build, way):
    loss, radius, truth = build()
    assert gel.minimize_worst_case(loss, gel.EL(), radius).value == pytest.approx(truth, abs=2e-6)


def test_a_portfolio_and_the_price_of_its_constraints():
    returns, s = 0.01 + 0.04 * rng(3).standard_t(4, (500, 20)), cp.Variable(20)
    needed = [s >= 0, cp.sum(s) == 1]
    found = gel.minimize_worst_case(-returns @ s, gel.ET(), -np.log(0.05), subject_to=needed)
    assert found.value == pytest.approx(0.015974, abs=1e-6)
    # The worst case is homogeneous in s, so it is the price of the wealth.
    assert found.multiplier(needed[1]) == pytest.approx(-found.value)


def test_an_indicator_binds_the_decision(way):
    v = cp.Variable()
    found = gel.minimize_worst_case(cp.abs(Y - v) + indicator([v >= 3]), gel.EL(), 0.02)
    assert v.value == pytest.approx(3)
    assert found.value == pytest.approx(gel.worst_case(3 - Y, gel.EL(), 0.02).value)


def test_losses_that_are_level_at_the_answer():
    v = cp.Variable()
    found = gel.minimize_worst_case(v + 20 * cp.pos(Y - v), gel.ET(), 0.5)
    assert found.value == pytest.approx(Y.max(), rel=1e-12)


def test_a_decision_on_large_data_takes_tangents():
    y, v = rng(1).normal(size=20_000), cp.Variable()
    assert not routes.prefers_cones(loss := cp.square(y - v), 1)
    found = gel.minimize_worst_case(loss, gel.EL(), 0.01)
    nearby = [
        gel.worst_case((y - v.value - d) ** 2, gel.EL(), 0.01).value for d in (-0.01, 0, 0.01)
    ]
    assert found.value == pytest.approx(nearby[1]) == min(nearby)


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_the_grid(first):
    grades = [grade(seed) for seed in range(first, first + 100)]
    assert "wrong" not in grades
    assert grades.count("inconclusive") <= 1
    assert grades.count("right") >= 95


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_a_conditional_mean_is_the_mean_of_its_group(unit, solver):
    chosen = X[:, 0] > 0
    ratio = gel.expect(unit * Y * chosen) / gel.expect(chosen)
    problem = gel.Problem(gel.EL(), [])
    ends = [
        call(ratio, budget=3.841459, solver=solver).value
        for call in (problem.minimize, problem.maximize)
    ]
    # Under EL the rows outside the group keep their weights.
    assert ends == pytest.approx(
        tuple(gel.inference.mean_interval(unit * Y[chosen], calibration="chi2")), rel=1e-6
    )


def test_a_rate_between_groups():
    a, b = np.exp(Y), np.exp(X[:30, 0])
    top, below = gel.expect(a, sample="a"), gel.expect(b, sample="b")
    found = gel.Problem(gel.ET(), []).maximize(100 * (top / below - 1), budget=3)
    held = gel.Problem(gel.ET(), [top == (1 + found.value / 100) * below]).solve()
    assert found.value > 100 * (a.mean() / b.mean() - 1)
    assert held.statistic == pytest.approx(3, rel=1e-5)


def test_a_rate_with_no_events():
    rate = gel.expect(0 * Y) / gel.expect(X[:, 0] > 0)
    assert gel.Problem(gel.EL(), []).maximize(rate, budget=3).value == 0


def test_a_denominator_that_can_vanish_is_refused():
    with pytest.raises(ValueError, match="must be positive"):
        gel.Problem(gel.EL(), []).maximize(gel.expect(Y) / gel.expect(X[:, 0]), budget=10)


@pytest.mark.parametrize("budget", [3.0, None])
def test_multipliers_are_slopes_of_the_value(budget):
    m = gel.expect(X)

    def solve(target=0.1, bound=0.05, budget=budget):
        named, written = gel.Moments(Y, target), m[1] + m[0] <= bound
        return gel.Problem(gel.EL(), [named, written]).maximize(m[0], budget=budget), named, written

    found, named, written = solve()
    step = 1e-3

    def slope(name, at):
        return (
            (solve(**{name: at + step})[0].value - solve(**{name: at - step})[0].value) / 2 / step
        )

    assert found.multiplier(named) == pytest.approx(-slope("target", 0.1), abs=1e-3)
    assert found.multiplier(written) == pytest.approx(slope("bound", 0.05), abs=1e-3)
    assert found.budget_multiplier == pytest.approx(slope("budget", 3) if budget else 0, abs=1e-4)


def spoil(monkeypatch, owner, name, change):
    honest = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: change(honest, *a, **k))


ROUNDING_OF_TERMS = 16e9 * np.finfo(float).eps * 1.2  # One objective has a term of size 1e9.
FAULTS = {
    "scaling": (
        levels.Form,
        "level_shift",
        lambda f, *a: (x := f(*a)) and x._replace(unit=1e9 * x.unit),
    ),
    "start": (levels.Level, "_at_sample_means", lambda f, self: f(self) - 1e7),
    "low level": (
        levels,
        "by_newton",
        lambda f, *a: (x := f(*a)) and x._replace(increase=x.increase - 0.01),
    ),
    "high level": (
        levels,
        "by_newton",
        lambda f, *a: (x := f(*a)) and x._replace(increase=x.increase + 0.01),
    ),
    "low budget": (
        levels.Level,
        "maximize",
        lambda f, self, solver, budget: f(self, solver, 0.9 * budget),
    ),
    "high budget": (
        levels.Level,
        "maximize",
        lambda f, self, solver, budget: f(self, solver, 1.1 * budget),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("build", "truth", "digits"), OBJECTIVES[:3])
def test_a_fault_in_the_search_gives_no_wrong_value(build, truth, digits, fault, monkeypatch):
    spoil(monkeypatch, *FAULTS[fault])
    problem, objective, budget = build()
    found = problem.maximize(objective, budget=budget)
    assert found.certificate.lower - 1e-6 <= truth <= found.certificate.upper + 1e-6
    assert found.status == "inconclusive" or found.value == pytest.approx(
        truth, abs=ROUNDING_OF_TERMS
    )


DECISION_FAULTS = {
    "point": ("offer_point", lambda f, self, point, *rest: f(self, point + 0.05, *rest)),
    "scaling": ("offer_point", lambda f, self, x, unit, *rest: f(self, x, 1e12 * unit, *rest)),
    "floor": ("offer_floor", lambda f, self, floor, rest: f(self, floor.scaled(1.01), rest)),
    "weights": ("weights", lambda f, self, ratios: f(self, 1 + 1.2 * (ratios - 1))),
}


@pytest.mark.parametrize("fault", DECISION_FAULTS)
def test_a_fault_in_a_decision_gives_no_wrong_value(fault, way, monkeypatch):
    spoil(monkeypatch, Decision, *DECISION_FAULTS[fault])
    loss, radius, truth = shifted_linex()
    found = gel.minimize_worst_case(loss, gel.EL(), radius)
    assert found.certificate.lower - 1e-6 <= truth <= found.certificate.upper + 1e-6
    assert found.status == "inconclusive" or found.value == pytest.approx(truth, abs=2e-6)


@pytest.mark.parametrize("program", ["primal", "dual"])
def test_programs_with_an_effective_size(program):
    problem = gel.Problem(gel.EL(), [gel.EffectiveSize(44.8), cp.norm(gel.expect(X) - 0.3) <= 0.3])
    assert getattr(problem, program)().solve("CLARABEL") == pytest.approx(
        problem.solve("CLARABEL").statistic, rel=1e-5
    )
    assert problem.solve("NEWTON").status == "optimal"


def test_a_set_on_each_row_is_not_tried_alone_while_a_direction_serves(monkeypatch):
    z, b = rng(0).lognormal(size=(200, 3)), cp.Variable()
    target, r = z.mean(axis=0) * [1.05, 0.97, 1.03], cp.Variable(200)
    needed = [cp.sum(r) == 200, r @ z == 200 * target, cp.abs(r - 1) <= b]
    expected = cp.Problem(cp.Minimize(b), needed).solve("HIGHS")
    monkeypatch.setattr(edge, "from_solution", None)
    terms = [gel.Moments(z, target), cp.abs(200 * gel.weights(200) - 1) <= b]
    found = gel.Problem(gel.ChiSquare(), terms).minimize(b)
    assert (found.status, found.value) == ("optimal", pytest.approx(expected, rel=1e-6))


SIX = np.arange(1.0, 7)


@pytest.mark.parametrize(
    ("divergence", "floor", "budget"),
    [(gel.EL(), 0, None), (gel.EL(), 0, 1e4), (gel.CressieRead(-2), 0, None)]
    + [(gel.ET(), floor, None) for floor in (1e-3, 1e-6, 1e-9)],
)
def test_a_conditional_mean_reaches_its_extreme_rows_though_the_group_can_vanish(
    divergence, floor, budget
):
    share = gel.expect(SIX <= 3)
    problem = gel.Problem(divergence, [share >= floor] if floor else [])
    ratio = gel.expect(SIX * (SIX <= 3)) / share
    ends = [call(ratio, budget=budget).value for call in (problem.minimize, problem.maximize)]
    assert ends == pytest.approx([1, 3], abs=1e-6)


def test_a_budget_that_is_spent_but_has_no_price_is_not_said_to_bind():
    top, below = gel.expect(np.arange(1, 11)), gel.expect([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
    found = gel.Problem(gel.EL(), [top <= 1.6 * below]).maximize(top / below, budget=10)
    assert (found.value, found.budget_multiplier) == pytest.approx((1.6, 0))
    assert "within the budget" in found.message
