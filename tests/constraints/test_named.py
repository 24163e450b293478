import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import sqrtm
from statsmodels.datasets import fertility

import cvxgel as gel
from tests.support import DIVERGENCES, SOLVERS, by_hand, case_id, cases, frame_of, solve

COV = np.array([[4, 1, 0, 0], [1, 2, 0.5, 0], [0, 0.5, 1, 0], [0, 0, 0, 0.3]])


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@pytest.mark.parametrize("normalize", [True, False])
def test_all_four_solvers_agree_on_a_mix(divergence, normalize, data):
    terms = [
        gel.Moments(data[:, 0], 0.2),
        gel.Moments(data[:, 1:3], lower=[None, 0], upper=[0, 0.5]),
        gel.NormBall(data[:, 2:], radius=0.05),
        gel.Ridge(data**2, 1, delta=1),
    ]
    base = np.linspace(1, 2, 120)
    check = gel.Problem(divergence, terms, normalize=normalize, base_weights=base).verify()
    found = [solution.statistic for solution in check.solutions.values()]
    assert check.ok
    assert found == pytest.approx([found[0]] * 4, rel=1e-6)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("cov", [None, "sample", "diagonal", COV], ids=["I", "S", "diag", "R"])
def test_balls_match_a_hand_written_model(norm, cov, data):
    xi = data - 0.05
    second = xi.T @ xi / 120
    named = {None: np.eye(4), "sample": second, "diagonal": np.diag(np.diag(second))}
    root = np.linalg.inv(sqrtm(cov if cov is COV else named[cov]))
    expected = by_hand(gel.EL(), 120, lambda w: [cp.norm(root @ xi.T @ w, norm) <= 0.07])
    ball = gel.NormBall(data, 0.05, radius=0.07, norm=norm, cov=cov)
    assert solve(gel.EL(), ball, solver="NEWTON").statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_ridge_with_more_columns_than_rows(solver):
    rates = fertility.load_pandas().data[[str(year) for year in range(1960, 2012)]].dropna()
    xi = (rates - rates.mean()).iloc[:20]
    ridge = solve(gel.EL(), gel.Ridge(xi, delta=0.1), solver=solver)
    ball = solve(gel.EL(), gel.NormBall(xi, radius=0.135255169), solver=solver)
    hotelling = solve(gel.ChiSquare(), gel.Ridge(xi, delta=0.1), solver=solver, normalize=False)
    found = [ridge.statistic, ball.statistic, hotelling.statistic]
    assert found == pytest.approx([8.494644042, 4.835851872, 6.277109957], rel=1e-7)
    assert ridge.weights == pytest.approx(ball.weights, abs=1e-6)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_balls_with_more_columns_than_rows(norm):
    xi = np.random.default_rng(1).normal(size=(25, 90))
    radius = 0.9 * np.linalg.norm(xi.mean(axis=0), norm)
    expected = by_hand(gel.ChiSquare(), 25, lambda w: [cp.norm(xi.T @ w, norm) <= radius])
    found = solve(gel.ChiSquare(), gel.NormBall(xi, radius=radius, norm=norm), solver="NEWTON")
    assert found.statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        gel.Moments,
        lambda x, t: gel.Moments(x, upper=t),
        lambda x, t: gel.NormBall(x, t, radius=0.02, cov=COV),
        lambda x, t: gel.Ridge(x, t, delta=0.1, cov=COV),
    ],
)
def test_the_multiplier_is_the_slope_in_the_target(build, data):
    term, nudge = build(data, np.zeros(4)), 1e-5 * np.array([1, -2, 0.5, 1])
    rise = np.subtract(*(solve(gel.ET(), build(data, s * nudge)).statistic for s in (1, -1))) / 2
    assert 2 * 120 * solve(gel.ET(), term).multiplier(term) @ nudge == pytest.approx(rise, rel=1e-5)


@pytest.mark.parametrize("case", cases("peers", "calibration"), ids=case_id)
def test_survey_calibration(case):
    frame, model, totals = frame_of(case), case["model"], np.array(case["inputs"]["totals"])
    design = frame[model["weights"]] if "weights" in model else np.full(len(frame), 1 / len(frame))
    divergence = getattr(gel, case["divergence"])()
    growth = totals[0] / design.sum()
    if bounds := case["inputs"]["ratio_bounds"]:
        divergence = gel.Bounded(divergence, *bounds)
    solution = solve(
        divergence, gel.Moments(frame[model["x"]], totals / totals[0]), base_weights=design
    )
    found = {
        "weights_first3": solution.weights[:3] * totals[0],
        "min_ratio": solution.ratios.min() * growth,
        "max_ratio": solution.ratios.max() * growth,
        "effective_n": 1 / np.sum(solution.weights**2),
    }
    for key, expected in case["expected"].items():
        assert found[key] == pytest.approx(expected, rel=1e-8)


def test_zero_base_weights_drop_their_rows(data):
    base = np.r_[np.zeros(20), np.ones(100)]
    with_zeros = solve(
        gel.EL(), gel.NormBall(data, radius=0.1, cov="sample"), base_weights=7 * base
    )
    dropped = solve(gel.EL(), gel.NormBall(data[20:], radius=0.1, cov="sample"))
    assert with_zeros.statistic == pytest.approx(dropped.statistic)
    assert with_zeros.weights == pytest.approx(np.r_[np.zeros(20), dropped.weights])


def test_a_constant_column_meets_its_own_computed_mean():
    column = np.full(1000, 0.1)
    assert solve(gel.EL(), gel.Moments(column, np.nextafter(0.1, 1))).statistic == pytest.approx(
        0, abs=1e-12
    )
