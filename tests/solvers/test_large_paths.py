"""The paths that only large data take, against the plain ones."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxgel as gel
from cvxgel.solvers.linalg import matrix, runs
from cvxgel.solvers.newton import condensed, iteration
from tests.hard_grid import equality_case, relaxed_case, verdict
from tests.support import counting, solve


@pytest.mark.parametrize("generate", [equality_case, relaxed_case])
@pytest.mark.parametrize("seed", range(30))
def test_the_hard_grid_in_short_runs(generate, seed, monkeypatch):
    for module in ("solvers.linalg.matrix", "checker.rows"):
        monkeypatch.setattr(f"cvxgel.{module}._RUN_ENTRIES", 1)
        monkeypatch.setattr(f"cvxgel.{module}._FEWEST_ROWS", 48)
    monkeypatch.setattr(matrix, "_KEPT_ENTRIES", 0)
    case = generate(seed, [200])
    assert verdict(case.problem.solve("NEWTON"), case.truth) == "right", case.name


@pytest.mark.parametrize(("shift", "in_place"), [(3, True), (1e6, False)])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_rows_against_the_closed_form(shift, in_place, weighted, monkeypatch):
    reused = counting(monkeypatch, iteration, "expand_reusing")
    uncentred = counting(monkeypatch, runs.UncentredRun, "moments")
    rng = np.random.default_rng(0)
    x, base = rng.normal(size=(70_000, 10)) + shift, rng.uniform(1, 1 + weighted, 70_000)
    p, lam = base / base.sum(), 0.004 * rng.normal(size=10)
    ratios = np.exp((x - shift) @ lam)
    ratios /= p @ ratios
    target = shift + (p * ratios) @ (x - shift)
    solution = solve(gel.ET(), gel.Moments(x, target), base_weights=base if weighted else None)
    assert solution.statistic == pytest.approx(140_000 * p @ (ratios * np.log(ratios)), rel=1e-6)
    assert reused
    assert bool(uncentred) == in_place


def test_dependent_columns_are_found_once(monkeypatch):
    rng = np.random.default_rng(0)
    dummies = np.hstack([np.eye(k)[rng.integers(k, size=12_000)] for k in (20, 30)])
    target = rng.dirichlet(np.full(12_000, 0.3)) @ dummies
    expected = solve(gel.ET(), gel.Moments(dummies[:, 1:-1], target[1:-1])).statistic
    monkeypatch.setattr(matrix.MomentMatrix, "orthogonal_factor", None)
    assert solve(gel.ET(), gel.Moments(dummies, target)).statistic == pytest.approx(expected)


def test_a_large_polyhedron_goes_to_cones(data, monkeypatch):
    expected = solve(gel.EL(), cp.diff(gel.expect(data)) >= 0).statistic
    monkeypatch.setattr("cvxgel.solvers.blocks.polyhedron._MOST_ENTRIES", 0)
    monkeypatch.setattr("cvxgel.solvers.cones.combinations._DENSE_ENTRIES", 0)
    monkeypatch.setattr("cvxgel.data.numeric.matrices._DIRECT_ENTRIES", 0)
    m, u = gel.expect(data), cp.Variable(3, nonneg=True)
    for constraint in (cp.diff(m) >= 0, cp.diff(m) == u):
        assert solve(gel.EL(), constraint).statistic == pytest.approx(expected, rel=1e-6)


def test_a_long_running_sum(data, monkeypatch):
    def statistic():
        w = gel.weights(120)
        return solve(gel.ET(), cp.cumsum(w) >= np.sqrt(np.arange(120) / 120) * 0.9).statistic

    expected = statistic()
    monkeypatch.setattr("cvxgel.checker.written.reader._LONGEST_CUMSUM", 10)
    assert statistic() == pytest.approx(expected, rel=1e-6)


def test_a_grid_too_large_to_keep(data, monkeypatch):
    term = gel.ForAll(lambda t: np.sin(t * data[:, 0]), (0.5, 2), upper=0.1)
    expected = solve(gel.EL(), term).statistic
    monkeypatch.setattr("cvxgel.solvers.blocks.search._CACHED_ENTRIES", 0)
    assert solve(gel.EL(), term).statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("share", "status"), [(0.93, "optimal"), (0.7, "infeasible")])
def test_a_wide_ball_of_the_1_norm(share, status):
    xi = np.random.default_rng(0).normal(size=(52, 200))
    ball = gel.NormBall(xi, radius=share * np.abs(xi.mean(axis=0)).sum(), norm=1)
    ours, theirs = (gel.Problem(gel.ET(), ball).solve(s) for s in ("NEWTON", "CLARABEL"))
    assert ours.status == theirs.status == status
    assert ours.certificate.lower == pytest.approx(theirs.certificate.lower, rel=2e-6)


@pytest.fixture
def condensing(monkeypatch):
    """Small data take the start that is meant for many rows."""
    settings = {"_FEWEST_ROWS": 0, "_ROWS_PER_COLUMN": 0, "_SAMPLED": 0.3, "_TAIL": 0.05}
    for name, value in (settings | {"_NONLINEAR": 0}).items():
        monkeypatch.setattr(condensed, name, value)
    monkeypatch.setattr(matrix, "_KEPT_ENTRIES", 0)


@pytest.mark.parametrize("divergence", [gel.EL(), gel.ET(), gel.Bounded(gel.ET(), upper=1.3)])
@pytest.mark.parametrize("case", ["skewed", "shifted", "weights", "bounds", "two samples"])
def test_a_far_target_starts_from_few_rows(divergence, case, request):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(5000, 3)) * [1, 1e4, 1e-3] + 1e6 * (case == "shifted")
    target = x.mean(axis=0) + [0.05, -0.1, 0.03] * x.std(axis=0)
    terms = [gel.Moments(x, lower=target) if case == "bounds" else gel.Moments(x, target)]
    if case == "two samples":
        terms = [gel.Moments(x, target, sample="a"), gel.Moments(x[:3000], target, sample="b")]
    given = {"base_weights": rng.uniform(1, 2, 5000)} if case == "weights" else {}
    plain = solve(divergence, *terms, **given)
    request.getfixturevalue("condensing")
    found = solve(divergence, *terms, **given)
    assert len(found.iterations) < len(plain.iterations)
    assert found.statistic == pytest.approx(plain.statistic, rel=1e-7)
    np.testing.assert_allclose(found.witness.ratios, plain.witness.ratios, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("divergence", [gel.EL(), gel.ET()])
@pytest.mark.parametrize("case", ["binding", "slack", "counts", "bounded", "two samples"])
def test_a_cap_on_many_rows_starts_from_few(divergence, case, request):
    rng = np.random.default_rng(0)
    x, on = rng.lognormal(size=(5000, 3)) * [1, 1e4, 1e-3], {"sample": "b"} if " " in case else {}
    terms = [gel.Moments(x, 1.15 * x.mean(axis=0), **on)]
    terms += [gel.Moments(x[:3000], 1.1 * x.mean(axis=0), sample="a")] if on else []
    given = {"counts": rng.integers(1, 4, 5000)} if case == "counts" else {}
    sizes = [solve(each, *terms, **given).effective_size for each in (divergence, gel.ChiSquare())]
    sizes = [size["b"] for size in sizes] if on else sizes
    floor = sizes[0] / 2 if case == "slack" else np.mean(sizes)
    w = gel.weights(5000)
    caps = [cp.sum_squares(w) <= 1 / floor, w >= 0.8 / 5000]
    terms += caps if case == "bounded" else [gel.EffectiveSize(floor, **on)]
    plain = solve(divergence, *terms, **given)
    request.getfixturevalue("condensing")
    found = solve(divergence, *terms, **given)
    assert len(found.iterations) <= 4 < len(plain.iterations)
    assert found.statistic == pytest.approx(plain.statistic, rel=1e-7)


@pytest.mark.parametrize("generate", [equality_case, relaxed_case])
@pytest.mark.parametrize("seed", range(30))
def test_the_hard_grid_from_a_condensed_start(generate, seed, condensing):
    case = generate(seed, [200])
    assert verdict(case.problem.solve("NEWTON"), case.truth) == "right", case.name


@pytest.mark.parametrize("cells", [0, 16])
def test_the_cross_table_of_margins(cells, monkeypatch):
    monkeypatch.setattr(runs, "_CELLS_PER_ROW", cells)
    rng = np.random.default_rng(0)
    x = np.hstack([np.eye(k)[rng.integers(k, size=200)] for k in (1, 3, 7)])
    centre, w = rng.random(11), rng.random(200)
    found = runs.SparseRun(sparse.csr_array(x), centre).gram(w)
    np.testing.assert_allclose(found, (x - centre).T * w @ (x - centre), atol=1e-11)
