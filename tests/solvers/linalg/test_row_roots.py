"""The root in every row at once, against the equation that defines it."""

import numpy as np
import pytest

import cvxgel as gel
from cvxgel.solvers.linalg import row_roots

DIVERGENCES = [
    gel.EL(),
    gel.ET(),
    gel.ChiSquare(),
    gel.CressieRead(-2),
    gel.CressieRead(2),
    gel.QuasiEL(0.1),
    gel.Bounded(gel.EL(), 0.5, 40),
]


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@np.errstate(all="ignore")
def test_scores_under_a_cap_with_a_few_far_rows(divergence, monkeypatch):
    monkeypatch.setattr(row_roots, "_RUN", 64)
    rng = np.random.default_rng(0)
    target, stiffness = rng.standard_t(1.5, 500), rng.uniform(0.05, 2, 500)
    scores, ratios = row_roots.split_scores(
        lambda y, rows: divergence.psi(y), stiffness, target, None
    )
    np.testing.assert_allclose(ratios, divergence.psi(scores)[1], rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(scores + stiffness * ratios, target, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@np.errstate(all="ignore")
def test_the_score_at_a_ratio(divergence):
    ratios = np.geomspace(0.51, 30, 20)
    found = row_roots.score_at(divergence, ratios)
    np.testing.assert_allclose(1 + divergence.dphi(found), ratios, rtol=1e-10)
