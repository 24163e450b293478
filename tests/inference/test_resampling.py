import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker.batch import BatchClaim, separates
from cvxgel.data.samples import Sample
from cvxgel.inference import moment_test, ridge_test, sup_test
from cvxgel.inference.calibrations.penalized import flipped_ridge
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.resampling import batch_statistics, random_signs
from cvxgel.inference.whitening import standardized
from cvxgel.solvers.batch import solve_batch
from tests.support import DIVERGENCES, solve

every_divergence = pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
either_mass = pytest.mark.parametrize("normalize", [True, False])


@pytest.fixture
def certified(monkeypatch):
    """The batch lane itself must certify members, or these tests compare a thing to itself."""
    found = []

    def recorded(*arguments):
        statistics, multipliers = solve_batch(*arguments)
        found.append((statistics.copy(), statistics))  # The caller fills in the second.
        return statistics, multipliers

    monkeypatch.setattr("cvxgel.inference.resampling.solve_batch", recorded)
    yield
    by_batch, final = np.concatenate(found, axis=1)
    assert np.isfinite(by_batch).sum() >= np.isfinite(final).sum() // 2


@every_divergence
@either_mass
@pytest.mark.parametrize("shape", [(9, 2), (80, 14)])
def test_batched_resamples_match_single_solves(divergence, normalize, shape, certified):
    n, sample = shape[0], Sample.read(shape[0], None, normalize)
    xi = standardized(np.random.default_rng(1).exponential(size=shape), sample.masses)
    picks = np.random.default_rng(2).integers(n, size=(12, n))
    masses = np.array([np.bincount(rows, minlength=n) / n for rows in picks])
    claim = BatchClaim(divergence, xi, masses, None, n, normalize)
    batched = batch_statistics(claim, np.ones(shape[1]))[0]
    alone = [solve(divergence, gel.Moments(xi[rows]), normalize=normalize) for rows in picks]
    assert batched == pytest.approx([s.statistic for s in alone], rel=2e-6, abs=2e-6)


@every_divergence
@either_mass
@pytest.mark.parametrize("width", [3, 20])
def test_batched_sign_flips_match_single_solves(divergence, normalize, width, certified):
    left, values, _ = np.linalg.svd(np.random.default_rng(1).normal(size=(25, width)), False)
    xi, likelihood = left * values, Likelihood(divergence, Sample.read(25, None, normalize))
    batched = flipped_ridge(likelihood, xi, 0.1, 8, np.random.default_rng(2))
    terms = [
        gel.Ridge(s[:, None] * xi, delta=0.1) for s in random_signs(8, 25, np.random.default_rng(2))
    ]
    alone = [solve(divergence, term, normalize=normalize).statistic for term in terms]
    assert batched == pytest.approx(alone, rel=2e-6, abs=2e-6)


@every_divergence
def test_batched_columns_match_single_solves(divergence, data, certified):
    xi = np.c_[data * [1e-8, 1, 1e8, 1], data[:, 0] + 5]
    alone = [solve(divergence, gel.Moments(column)).statistic for column in xi.T]
    assert sup_test(xi, divergence, resamples=9).statistics == pytest.approx(alone, 2e-6, 2e-6)


@pytest.mark.parametrize(
    ("test", "options"),
    [
        (moment_test, {"calibration": "bootstrap"}),
        (ridge_test, {"calibration": "sign_flip"}),
        (sup_test, {"calibration": "sign_flip"}),
    ],
)
def test_results_depend_on_the_seed_and_not_on_the_workers(test, options):
    xi = np.random.default_rng(0).normal(size=(2000, 2))
    runs = [(1, None), (1, 2), (2, None)]
    first, again, other = (
        test(xi, resamples=600, rng=rng, n_jobs=n_jobs, **options).critical_value()
        for rng, n_jobs in runs
    )
    assert first == pytest.approx(again, rel=1e-12)
    assert first != pytest.approx(other, rel=1e-6)


@pytest.mark.parametrize(
    "divergence", [gel.EL(), gel.ET(), gel.Bounded(gel.ET(), upper=2)], ids=repr
)
def test_the_batch_proves_infeasible_resamples_itself(divergence):
    rng = np.random.default_rng(0)
    xi = standardized(rng.exponential(size=(30, 10)), np.full(30, 1 / 30))
    masses = rng.multinomial(30, np.full(30, 1 / 30), 60) / 30
    found = solve_batch(BatchClaim(divergence, xi, masses, None, 30, True), np.ones(10))[0]
    alone = np.array(
        [solve(divergence, gel.Moments(xi), counts=(30 * row).round()).statistic for row in masses]
    )
    assert np.isinf(found).sum() >= 0.9 * np.isinf(alone).sum() > 5
    assert np.isinf(alone[np.isinf(found)]).all()


def test_no_direction_separates_a_feasible_member():
    xi, masses = np.array([[-1e-9], [1.0], [2.0]]), np.full((4, 3), 1 / 3)
    claim = BatchClaim(gel.EL(), xi, masses, None, 3, True)
    assert not separates(
        claim, np.array([0, 1e-12, 1, -1]), np.array([[-1.0], [-1], [-1], [0]])
    ).any()
