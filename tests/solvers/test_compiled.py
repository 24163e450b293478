"""A problem is read and set up once, and a re-solve gives what a new problem gives."""

import pickle

import clarabel
import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker.written import reader
from tests.benchmarks.custom_sets import SETS, rows
from tests.support import by_hand, counting, solve

DATA = rows(80)
X = DATA[:, 0]
# Each takes a number near 1, or a Parameter. At 9 the first kinds are infeasible.
TERMS = {
    "target": lambda p: [gel.Moments(DATA[:, :2], [p, 1])],
    "bound": lambda p: [gel.Moments(X, lower=p + 0.4)],
    "ball": lambda p: [gel.NormBall(DATA, [p, 1, 1, 1], radius=0.1, norm=1, cov="sample")],
    "linear": lambda p: [gel.expect(X + 1e6) >= 1e6 + 0.4 + p],
    "curved": lambda p: [cp.norm(gel.expect(1e4 * DATA) - 1e4 * p) <= 1e3],
    "family": lambda p: [gel.ForAll(lambda t: np.cos(t) * X, (0, 0.5), lower=p + 0.3)],
    "weights": lambda p: [gel.weights(80) <= 2 / 80, gel.expect(X) >= p + 0.4],
    "radius": lambda p: [gel.NormBall(DATA, 1, radius=0.1 * p, cov="sample")],
    "ridge": lambda p: [gel.Ridge(DATA, 1, delta=p)],
    "kernel": lambda p: [gel.KernelBall(X, DATA[:, 1], radius=0.05 * p)],
    "slope": lambda p: [cp.norm(p * gel.expect(DATA)[:2] - 1) <= 0.1],
    "threshold": lambda p: [cp.sum(cp.huber(gel.expect(DATA) - 1, p)) <= 0.05],
    "square": lambda p: [cp.power(gel.expect(X), 2) <= cp.sqrt(p)],
    "cone form": lambda p: [cp.cummax(gel.expect(DATA) * p)[3] <= 1.1],
}


@pytest.mark.parametrize("name", TERMS)
def test_a_re_solve_gives_what_a_new_problem_gives(name):
    p = cp.Parameter(nonneg=True)
    problem, statuses = gel.Problem(gel.EL(), TERMS[name](p)), []
    for p.value in (1.0, 1.05, 9.0, 1.0, 0.2, 1.1, 1.1):
        again, new = problem.solve(), solve(gel.EL(), *TERMS[name](float(p.value)))
        statuses.append(new.status)
        assert again.status == new.status
        assert again.statistic == pytest.approx(new.statistic, rel=1e-6, abs=1e-6)
        if new.status == "optimal":
            assert again.ratios == pytest.approx(new.ratios, abs=2e-3 if name == "family" else 1e-4)
    assert statuses[0] == "optimal"
    assert "infeasible" in statuses or name not in list(TERMS)[:7]


@pytest.mark.parametrize("name", SETS)
def test_each_set_of_the_benchmark_against_a_model_by_hand(name):
    p = cp.Parameter(nonneg=True)
    problem = gel.Problem(gel.ET(), SETS[name](gel.expect(DATA), p))
    for p.value in (1.0, 0.8):
        expected = by_hand(gel.ET(), 80, lambda w: SETS[name](DATA.T @ w, p.value))
        assert problem.solve("NEWTON").statistic == pytest.approx(expected, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("name", ["a 2-norm ball", "`log_sum_exp`", "a Parameter as a slope"])
def test_a_re_solve_reads_nothing_and_builds_no_cvxpy_object(name, monkeypatch):
    p = cp.Parameter(nonneg=True, value=1.0)
    problem = gel.Problem(gel.EL(), SETS[name](gel.expect(DATA), p))
    set_ups = counting(monkeypatch, clarabel, "DefaultSolver")
    assert len(problem.solve().iterations) > len(set_ups) >= 1
    p.value = 1.02
    cold = pickle.loads(pickle.dumps(problem)).solve()
    before = len(set_ups)
    for owner, attribute in ((reader, "fold"), (cp.Problem, "__init__"), (cp.Variable, "__init__")):
        monkeypatch.setattr(owner, attribute, None)
    warm = problem.solve()
    assert (warm.status, len(set_ups)) == ("optimal", before)
    assert len(warm.iterations) < len(cold.iterations)
    assert len(problem.solve(warm_start=False).iterations) == len(cold.iterations)


def test_an_earlier_solution_keeps_its_own_numbers():
    p = cp.Parameter(value=1.0)
    problem = gel.Problem(gel.EL(), [cp.norm(gel.expect(DATA) - p) <= 0.1])
    before = (first := problem.solve()).summary()
    p.value = 1.2
    assert problem.solve().statistic != first.statistic
    assert first.summary() == before


def test_a_function_that_has_changed_is_not_taken_for_the_old_one():
    bound = [1.3]
    term = gel.ForAll(lambda t: np.cos(t) * X, (0, 0.5), lower=lambda t: bound[0] + 0 * t)
    problem = gel.Problem(gel.EL(), [term])
    first, bound[0] = problem.solve().statistic, 1.4
    assert problem.solve().statistic == pytest.approx(solve(gel.EL(), term).statistic)
    assert problem.solve().statistic > first


@pytest.mark.parametrize("name", SETS)
def test_sparse_matrices_give_the_same_answer(name, monkeypatch):
    expected = solve(gel.EL(), *SETS[name](gel.expect(DATA), 1.0)).statistic
    monkeypatch.setattr("cvxgel.data.numeric.matrices._DENSE_ENTRIES", 0)
    monkeypatch.setattr("cvxgel.checker.written.affine._PROBED_INPUTS", 0)
    monkeypatch.setattr("cvxgel.solvers.cones.templates._KEPT_INPUTS", 0)
    found = solve(gel.EL(), *SETS[name](gel.expect(DATA), 1.0), solver="NEWTON")
    assert found.statistic == pytest.approx(expected, rel=1e-7)


def test_a_claim_reads_again_only_what_has_a_parameter():
    bound, cap = cp.Parameter(value=1.0), cp.Parameter(value=0.5)
    terms = [gel.EffectiveSize(5), gel.Moments(X, lower=bound), gel.weights(len(X)) <= cap]
    first = gel.Problem(gel.EL(), terms).claim()
    bound.value, cap.value = 2.0, 0.25
    _, size, moments, weights = first.with_conditions([]).with_terms(first.given).conditions
    assert size is first.conditions[1]
    assert moments.lower + moments.columns[0].centre == pytest.approx(2)
    assert weights.lifted.rows.offset == pytest.approx(-0.25)


def test_separate_variables_act_as_one_vector():
    parts = [gel.expect(column) for column in DATA.T]
    apart = solve(gel.EL(), *(m == 1 for m in parts))
    together = solve(gel.EL(), term := gel.Moments(DATA, 1))
    assert [apart.multiplier(m) for m in parts] == pytest.approx(together.multiplier(term))
    assert len(apart.instance.conditions[1].columns) == 1


def _perspective(m, p):
    v, s = cp.Variable(), cp.Variable(nonneg=True)
    return [cp.perspective(cp.square(v) + p, s) <= 1, v == m[2], s == m[0]]


@pytest.mark.parametrize(
    "constrain",
    [
        lambda m, p: [cp.PowCone3D(m[0], m[1] / 4, m[2], p)],
        lambda m, p: [cp.PowConeND(cp.multiply(m[:2], [1, 0.25]), m[2], cp.hstack([p, 1 - p]))],
        _perspective,
    ],
)
def test_a_parameter_that_cvxpy_does_not_list(constrain):
    p = cp.Parameter(value=0.5)
    problem = gel.Problem(gel.ET(), constrain(m := gel.expect(DATA), p))
    for p.value in (0.5, 0.3):
        v = cp.Variable(m.shape)
        expected = by_hand(gel.ET(), 80, lambda w, v=v: [v == w @ DATA, *constrain(v, p.value)])
        assert problem.solve().statistic == pytest.approx(expected, rel=1e-5)
    slope, ends = problem.solve().derivative(p), []
    for p.value in (0.299, 0.301):
        ends.append(problem.solve().statistic)
    assert slope == pytest.approx((ends[1] - ends[0]) / 0.002, rel=1e-3)
    assert abs(slope) > 1
