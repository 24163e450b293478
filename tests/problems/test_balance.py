"""Missing values in margins, the balance table, and base weights of very unequal sizes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import cvxgel as gel

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "region": rng.choice(np.array(["n", "s", "w", None]), 300),
        "sex": rng.choice(["f", "m"], 300),
        "income": 1e9 + 1e4 * rng.lognormal(size=300),
    }
)
SHARES = {"n": 0.5, "s": 0.2, "w": 0.3}


@pytest.mark.parametrize("divergence", [gel.ET(), gel.EL(), gel.ChiSquare()], ids=repr)
def test_ignored_values_leave_the_shares_to_the_other_rows(divergence):
    region, sex = PEOPLE["region"], gel.Margins(PEOPLE["sex"], {"f": 0.6, "m": 0.4})
    found = gel.Problem(divergence, [gel.Margins(region, SHARES, missing="ignore"), sex]).solve()
    by_hand = np.column_stack([(region == k) - s * region.notna() for k, s in SHARES.items()])
    expected = gel.Problem(divergence, [gel.Moments(by_hand[:, :2]), sex]).solve("CLARABEL")
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-6)
    totals = found.weights.groupby(region).sum()
    assert dict(totals / totals.sum()) == pytest.approx(SHARES)
    before = {row.label: row.before for row in found.balance().rows[:3]}
    assert before == pytest.approx(dict(region.value_counts(normalize=True)))
    with pytest.raises(ValueError, match="missing value"):
        gel.Problem(divergence, [gel.Margins(region, SHARES)])


def test_ignored_values_have_multipliers_a_dual_and_a_proof():
    region = gel.Margins(PEOPLE["region"], {"n": 0.2, "s": 0.5, "w": 0.3}, missing="ignore")
    found = (problem := gel.Problem(gel.ET(), [region])).solve()
    lam, logs = found.multiplier(region), np.log(found.weights).groupby(PEOPLE["region"]).mean()
    assert np.ptp(logs - lam) == pytest.approx(0, abs=1e-6)
    assert problem.certify(multipliers={region: lam + 3}).status == "optimal"
    assert problem.dual().solve("CLARABEL") == pytest.approx(found.statistic, rel=1e-6)
    assert float(found.prove().upper) == pytest.approx(found.statistic)


def test_ignored_values_keep_many_levels_sparse():
    codes = np.where(rng.random(40_000) < 0.2, np.nan, rng.integers(2000, size=40_000))
    shares = dict(enumerate(rng.dirichlet(np.full(2000, 30))))
    other = gel.Margins(np.arange(40_000) % 7, dict.fromkeys(range(7), 1 / 7))
    found = gel.Problem(gel.ET(), [gel.Margins(codes, shares, missing="ignore"), other]).solve()
    totals = pd.Series(found.weights).groupby(codes).sum()
    assert dict(totals / totals.sum()) == pytest.approx(shares)
    assert found.instance.conditions[1].columns[0].data.nnz < 3 * len(codes)


def test_the_balance_table():
    income, base = PEOPLE["income"], rng.uniform(size=300) * (np.arange(300) > 9)
    mean = np.average(income, weights=base)
    spread = np.sqrt(np.average((income - mean) ** 2, weights=base))
    m = gel.expect((PEOPLE["sex"] == "f").rename("<b>"))
    terms = [gel.Moments(income, lower=mean + 0.2 * spread), m <= 0.4]
    balance = gel.Problem(gel.ET(), terms, base_weights=base).solve().balance()
    first, second = pd.DataFrame(balance.rows).itertuples()
    assert (first.before, first.after) == pytest.approx((mean, mean + 0.2 * spread), rel=1e-12)
    assert (first.difference_before, first.difference_after) == pytest.approx((-0.2, 0), abs=1e-8)
    assert second.after == pytest.approx(0.4)
    assert "income" in str(balance)
    assert "<b>" not in balance._repr_html_()


@pytest.mark.parametrize("orders", [30, 100, 250])
def test_the_answer_may_lie_on_rows_of_almost_no_mass(orders):
    terms = [
        gel.Margins([0, 0, 1, 1], {0: 0.7, 1: 0.3}),
        gel.Margins([0, 1, 0, 1], {0: 0.3, 1: 0.7}),
    ]
    tiny = 10.0**-orders
    found = gel.Problem(gel.ET(), terms, base_weights=[1, tiny, tiny, 1]).solve()
    assert found.statistic == pytest.approx(8 * (0.6 * np.log(0.6) + 0.4 * np.log(0.8 / tiny)))
    found = gel.Problem(gel.EL(), terms, base_weights=[1, tiny, tiny, 1]).solve()
    assert found.statistic == pytest.approx(8 * np.log(0.5 / 0.3))


@pytest.mark.parametrize("gap", [0, 0.6])
def test_entropic_transport_matches_sinkhorn_in_logarithms(gap):
    """With a `gap` between two clusters, some of the mass must cross where the kernel is tiny."""
    draws, k = np.random.default_rng(1), 30
    x, y = 0.5 * draws.random((2, k)) + (0.5 + gap) * (np.arange(k) % 2)
    a, b = draws.dirichlet(np.full(k, 5), 2)
    logs, f = -((x[:, None] - y) ** 2) / 0.003 / (1 + gap) ** 2, np.zeros(k)
    for _ in range(6000):
        g = np.log(b) - logsumexp(logs + f[:, None], axis=0)
        f, before = np.log(a) - logsumexp(logs + g, axis=1), f
        if np.abs(f - before).max() < 1e-10:
            break
    rows, columns = np.indices((k, k)).reshape(2, -1)
    terms = [gel.Margins(rows, dict(enumerate(a))), gel.Margins(columns, dict(enumerate(b)))]
    found = gel.Problem(gel.ET(), terms, base_weights=np.exp(logs).ravel()).solve()
    assert found.weights == pytest.approx(np.exp(logs + f[:, None] + g).ravel(), abs=1e-7)


def test_a_clash_among_the_rows_that_have_a_value():
    region = gel.Margins(PEOPLE["region"], SHARES, missing="ignore", name="region")
    in_north = gel.Moments(PEOPLE["region"] == "n", lower=0.6, name="north")
    problem = gel.Problem(gel.ET(), [region, in_north])
    assert problem.solve().status == "infeasible"
    assert all(name in str(problem.conflict()) for name in ("region", "north", "0.1"))
