"""`calibrated_mean` on sparse columns, against the same on dense ones."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import cvxgel as gel
from cvxgel.inference import Clusters, TimeSeries, calibrated_mean
from cvxgel.inference.convex_sets import binding
from cvxgel.inference.sampling import sparse_jackknife
from tests.support import solve

N = 400
ROWS = np.arange(N)
DISTRICT = np.random.default_rng(0).permutation(ROWS % 12)
DESIGNS = {
    "rows": None,
    "strata": Clusters(strata=ROWS % 3, population=2000),
    "small strata": Clusters(ROWS // 2, ROWS // 4),
    "small clusters": Clusters(ROWS**2 // 3000, ROWS // 200),
    "large clusters": Clusters(ROWS % 7),
    "large clusters that are levels": Clusters(DISTRICT),
    "linearized": Clusters(ROWS // 5, variance="linearized"),
    "series": TimeSeries(),
}


def margin(codes, weights, **options):
    return gel.Margins(codes, dict(enumerate(np.bincount(codes, weights))), **options)


def assert_same_when_sparse(monkeypatch, solution, y, **options):
    dense = calibrated_mean(solution, y, **options)
    monkeypatch.setattr(binding, "_MOST_DENSE", 0)
    monkeypatch.setattr(sparse_jackknife, "_BATCH_ENTRIES", 300)
    found = calibrated_mean(solution, y, **options)
    expected = dense.estimate, dense.standard_error, dense.df
    assert (found.estimate, found.standard_error, found.df) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("case", "few_levels"),
    [(case, 0) for case in ("plain", "weights", "counts", "targets", "at bounds", "lone row")]
    + [("plain", 8), ("at bounds", 8)],  # Dense margins beside sparse ones.
)
def test_sparse_columns_give_the_numbers_of_dense_ones(design, case, few_levels, monkeypatch):
    monkeypatch.setattr("cvxgel.constraints.margins._FEW_LEVELS", few_levels)
    rng = np.random.default_rng(1)
    age, x = rng.integers(5, size=N), 1e6 + 1e3 * rng.lognormal(size=(N, 2))
    y = DISTRICT + x[:, 0] / 1e3 + rng.normal(size=N)
    divergence, given, options, w = gel.ET(), {}, {}, rng.dirichlet(np.full(N, 10))
    if case == "weights":
        given = {"base_weights": rng.uniform(1, 3, N) * (ROWS % 17 > 0)}
        options = {"domain": ROWS % 4 > 0}
    elif case == "counts" and design != "series":
        given = {"counts": rng.integers(1, 4, N)}
    elif case == "at bounds":
        divergence, w = gel.Bounded(gel.ET(), upper=1.5), np.where(age == 0, 1.5 / N, w)
        w[age > 0] *= (1 - w[age == 0].sum()) / w[age > 0].sum()
    elif case == "lone row":
        age[0] = 5
    flags = sparse.csr_array(np.c_[rng.random((N, 2)) < 0.2, 1e4 + rng.normal(size=N)])
    terms = [margin(codes, w) for codes in (DISTRICT, DISTRICT // 4, age)]
    terms += [gel.Moments(x, w @ x), gel.Moments(flags, lower=w @ flags - [0, 0.1, 0])]
    if case == "targets":
        sizes = zip(terms, [12, 3, 5, 2, 3], strict=True)
        options = {"target_cov": {term: rng.uniform(0, 1e-4, size) for term, size in sizes}}
    solution = solve(divergence, *terms, **given)
    assert_same_when_sparse(monkeypatch, solution, y, sampling=DESIGNS[design], **options)


def test_sparse_columns_on_two_samples(monkeypatch):
    rng = np.random.default_rng(2)
    first = margin(DISTRICT, rng.dirichlet(np.full(N, 10)), sample="a")
    gaps = np.where(DISTRICT[:150] < 3, DISTRICT[:150], np.nan)
    second = gel.Margins(gaps, {0: 0.3, 1: 0.3, 2: 0.4}, missing="ignore", sample="b")
    solution = solve(gel.EL(), first, second)
    assert_same_when_sparse(monkeypatch, solution, rng.normal(size=150), sample="b")


@pytest.mark.parametrize("size", [1, 4])
def test_many_levels_take_no_dense_table(size):
    rng, n, levels = np.random.default_rng(3), 20_000, 200
    codes, y = np.arange(n) % levels, rng.normal(size=n)
    shares = rng.dirichlet(np.full(levels, 30))
    solution = solve(gel.ET(), gel.Margins(codes, dict(enumerate(shares))))
    design = Clusters(np.arange(n) // size) if size > 1 else None
    tracemalloc.start()
    found = calibrated_mean(solution, y, sampling=design)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * levels
    post_stratified = np.sqrt(shares**2 @ y.reshape(-1, levels).var(axis=0, ddof=1) * levels / n)
    assert found.standard_error == pytest.approx(post_stratified, rel=0.03)
