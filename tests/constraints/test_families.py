import cvxpy as cp
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import cvxgel as gel
from tests.support import ONE_TO_FIVE, SOLVERS, by_hand, solve, standardized_nile

FOOD, INCOME = gel.datasets.engel()["foodexp"] / 100, np.log(gel.datasets.engel()["income"])
SPIKES = np.array([0, 1, 2, 3, 3.14159, 3.14159, 3.14159, 5, 6, 7])


def subgaussian(over, **promises):
    z = standardized_nile()
    return gel.ForAll(
        lambda t: np.exp(t * z), over, upper=lambda t: np.exp(0.32 * t * t), **promises
    )


def bump(variance=1e-8, **promises):
    return gel.ForAll(
        lambda t: np.exp(-((SPIKES - t) ** 2) / (2 * variance)), (0, 7), upper=0.2, **promises
    )


@pytest.mark.parametrize("solver", SOLVERS[:3])
def test_moment_generating_function(solver):
    term = subgaussian((0.5, 3))
    solution = solve(gel.EL(), term, solver=solver)
    points, masses = solution.multiplier(term)
    assert solution.statistic == pytest.approx(7.459691279, rel=1e-6)
    assert np.average(points, weights=masses) == pytest.approx(2.2937, abs=1e-3)
    assert (masses < 0).all()
    assert solution.certificate.checked_by == "intervals"
    assert solution.rounds[0].violation > 1e-3 > solution.rounds[-1].violation


def test_no_strictly_feasible_point():
    assert solve(gel.EL(), subgaussian((-3, 3))).statistic == pytest.approx(18.19952108, rel=1e-6)


def test_curvature_proves_every_index():
    term = subgaussian((0.5, 3), curvature=3e4)
    problem = gel.Problem(gel.EL(), [term])
    solution = problem.solve()
    assert solution.statistic == pytest.approx(7.459691279, rel=1e-6)
    again = problem.certify(solution.weights, solution.multipliers, solution.mass_multiplier)
    assert (solution.certificate.checked_by, again.checked_by, again.status) == (
        "numpy",
        "numpy",
        "optimal",
    )


def test_narrow_bumps_are_found_by_either_promise():
    for promise in ({"knots": SPIKES}, {"variance": 2e-7, "curvature": 5e6}):
        solution = solve(gel.EL(), bump(**promise))
        assert solution.statistic == pytest.approx(0.563351152, rel=1e-6)
        assert solution.certificate.checked_by == "numpy"
    assert solve(gel.EL(), bump()).certificate.checked_by == "intervals"


def test_a_false_promise_is_not_passed_on():
    solution = solve(gel.EL(), subgaussian((0.5, 3), knots=[1, 2]))
    assert solution.statistic == pytest.approx(7.459691279, rel=1e-6)
    assert solution.certificate.checked_by == "intervals"


def test_a_band_on_a_step_function_holds_on_both_sides_of_each_jump():
    x = np.sort(np.random.default_rng(0).beta(2, 1.5, 60))
    band = gel.ForAll(
        lambda t: x <= t, (0, 1), lower=lambda t: t - 0.1, upper=lambda t: t + 0.1, knots=x
    )
    expected = by_hand(
        gel.EL(), 60, lambda w: [cp.cumsum(w) <= x + 0.1, cp.cumsum(w) - w >= x - 0.1]
    )
    solution = solve(gel.EL(), band)
    assert solution.statistic == pytest.approx(expected, rel=1e-6)
    assert solution.certificate.checked_by == "numpy"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dimension", [1, 2])
def test_exchange_agrees_with_a_much_finer_grid(seed, dimension):
    rng = np.random.default_rng(seed)
    x, divergence = (
        rng.normal(size=(60, dimension)),
        [gel.EL(), gel.ET(), gel.QuasiEL(0.1)][seed % 3],
    )
    axes = [np.linspace(0.2, 2, {1: 20_001, 2: 401}[dimension])] * dimension
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, dimension)
    values, normal = np.cos(x @ grid.T), np.exp(-(grid**2).sum(axis=1) / 2)
    width = 0.6 * np.abs(values.mean(axis=0) - normal).max()
    band = gel.ForAll(
        lambda t: np.cos(x @ t),
        [(0.2, 2)] * dimension,
        lower=lambda t: np.exp(-t @ t / 2) - width,
        upper=lambda t: np.exp(-t @ t / 2) + width,
    )
    solution = solve(divergence, band, solver="NEWTON")
    miss = np.abs(solution.weights @ values - normal)
    assert miss.max() <= width + 1e-7
    near = miss > 0.999 * width
    fixed = gel.Moments(values[:, near], lower=normal[near] - width, upper=normal[near] + width)
    assert solution.statistic == pytest.approx(
        solve(divergence, fixed).statistic, rel=1e-6 if dimension == 1 else 2e-4
    )


def test_three_dimensions_reproduce_a_ball(data):
    # Directions t in the cube [-1, 1]³ make up the 1-norm.
    cube = gel.ForAll(lambda t: data[:, :3] @ t, [(-1, 1)] * 3, upper=0.1, knots=[[], [], []])
    expected = solve(gel.EL(), gel.NormBall(data[:, :3], radius=0.1, norm=1)).statistic
    assert solve(gel.EL(), cube).statistic == pytest.approx(expected, rel=1e-6)


def test_families_mix_with_everything(data):
    terms = [
        gel.ForAll(lambda t: np.sin(t * data[:, 0]), (0.5, 2), upper=0.1),
        gel.Dominates(data[:, 2], data[:, 1], over=(-1, 1)),
        gel.KernelBall(data[:, 3], data[:, 2], radius=0.04),
        gel.Moments(data[:, 1]),
        cp.norm(gel.expect(data**2) - 1) <= 0.1,
    ]
    check = gel.Problem(gel.EL(), terms).verify(SOLVERS[:3])
    assert check.ok
    assert {solution.status for solution in check.solutions.values()} == {"optimal"}


@pytest.mark.parametrize("solver", SOLVERS)
def test_second_order_dominance(solver):
    term = gel.Dominates(FOOD[120:], FOOD[:120], over=(3, 12))
    el, chi = (
        solve(gel.EL(), term, solver=solver),
        solve(gel.ChiSquare(), term, solver=solver, normalize=False),
    )
    assert [el.statistic, chi.statistic] == pytest.approx([3.731347289, 2.203044553], rel=1e-6)
    assert el.certificate.checked_by == "numpy"


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("divergence", [gel.ET(), gel.ChiSquare()], ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_dominance_with_ties_and_signed_weights(order, divergence, seed):
    rng = np.random.default_rng(seed)
    x, y = np.r_[rng.poisson(6, 40), 16], rng.poisson(8, 30) + 0.5 * (seed % 2)
    knots = np.union1d(x, y)

    def f(v):
        return (v[:, None] <= knots) * (1.0 if order == 1 else knots - v[:, None])

    solution = solve(divergence, gel.Dominates(x, y, order=order), solver="NEWTON")
    expected = by_hand(divergence, 41, lambda w: [f(x).T @ w <= f(y).mean(axis=0)])
    assert solution.statistic == pytest.approx(expected, rel=1e-6)


def test_impossible_dominance_names_the_threshold():
    solution = solve(gel.ET(), gel.Dominates(ONE_TO_FIVE, [3, 4, 9]))
    assert solution.status == "infeasible"
    assert "threshold t = 9" in solution.message


@pytest.mark.parametrize("solver", SOLVERS)
def test_kernel_ball(solver):
    term = gel.KernelBall(INCOME[:120], INCOME[120:] + 0.15, radius=0.05, bandwidth=0.4)
    assert solve(gel.EL(), term, solver=solver).statistic == pytest.approx(11.850168004, rel=1e-6)


def test_the_smallest_kernel_radius():
    def at(radius):
        return solve(
            gel.EL(),
            gel.KernelBall(INCOME[:120], INCOME[120:] + 0.15, radius=radius, bandwidth=0.4),
        )

    assert at(0.00837).status == "optimal"
    assert "about 0.00836" in at(0.008).message


@pytest.mark.parametrize("max_rank", [600, 5])
def test_a_rough_kernel_is_exact_whatever_the_rank(max_rank, data, monkeypatch):
    monkeypatch.setattr("cvxgel.checker.indexed.kernel_factor._MAX_RANK", max_rank)
    x, y = data[:70, :2], data[70:, 2:]

    def kernel(a, b):
        return np.exp(-cdist(a, b))

    root = np.linalg.cholesky(kernel(*[np.vstack([x, y])] * 2))
    expected = by_hand(
        gel.EL(), 70, lambda w: [cp.norm(root[:70].T @ w - root[70:].mean(axis=0)) <= 0.15]
    )
    solution = solve(gel.EL(), gel.KernelBall(x, y, radius=0.15, kernel=kernel))
    assert solution.statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gel.ForAll(lambda t: SPIKES * t, (0, 1), lower=1, upper=1), "Give a band"),
        (
            lambda: gel.ForAll(lambda t: SPIKES * t, (0, 1), lower=np.sin, upper=np.sin),
            "Give a band",
        ),
        (lambda: gel.ForAll(lambda t: SPIKES * t, (0, 1)), "needs lower or upper"),
        (
            lambda: gel.ForAll(lambda t: SPIKES, (0, 1), lower=lambda t: t, upper=0.5),
            "above upper at t",
        ),
        (
            lambda: gel.ForAll(lambda t: SPIKES * (np.nan if t == 1 else t), (0, 1), upper=1),
            "at t = 1 has a missing",
        ),
        (
            lambda: gel.ForAll(lambda t: SPIKES[: 9 + (t > 0)], (0, 1), upper=1),
            "at t = 0 has shape",
        ),
        (lambda: gel.ForAll(lambda t: SPIKES, (0, np.inf), upper=1), "bounded interval"),
        (lambda: gel.KernelBall(SPIKES, SPIKES, radius=0), "ill-posed"),
        (lambda: gel.KernelBall(SPIKES, SPIKES, radius=1, kernel=cdist), "positive semidefinite"),
    ],
)
def test_clear_errors(build, message):
    with pytest.raises(ValueError, match=message):
        solve(gel.EL(), build())


def test_the_dual_measure_on_a_face_keeps_its_small_masses():
    term = gel.Dominates([1, 3, 3, 10], [2.1, 7.1])
    problem = gel.Problem(gel.Hellinger(), [term])
    solution = problem.solve()
    assert len(solution.multiplier(term).points) == 2
    proof = problem.certify(solution.weights, solution.multipliers, solution.mass_multiplier)
    assert proof.lower == pytest.approx(solution.statistic, rel=1e-5)


ROWS = np.linspace(-1, 2, 30)


def hidden_bump(t):
    return np.exp(-(((t - 0.61803) / 1e-5) ** 2)) * (ROWS + 1)


def through_out(t):
    total = 0 * t * ROWS - 1
    np.add(total, hidden_bump(t), out=total)
    return total


def through_an_alias(t):
    total = alias = 0 * t * ROWS - 1
    alias += hidden_bump(t)
    return total


def into_a_plain_array(t):
    total = -np.ones(30)
    total += hidden_bump(t)
    return total


def through_a_view(t):
    total = 0 * t * ROWS - 1
    view = total[:]
    view += hidden_bump(t)
    return total


def through_an_alias_of_a_plain_array(t):
    total = alias = -np.ones(30)
    alias += hidden_bump(t)
    return total + 0 * t


def catching_the_refusal(t):
    try:
        return hidden_bump(float(t)) - 1
    except Exception:
        return 0 * t * ROWS - 1


@pytest.mark.parametrize("function", [through_out, through_an_alias, into_a_plain_array])
def test_an_update_in_place_is_followed(function):
    found = solve(gel.EL(), gel.ForAll(function, (0, 1), upper=0))
    assert found.status == "optimal"
    assert found.statistic == pytest.approx(solve(gel.EL(), gel.Moments(ROWS, 0)).statistic)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (through_a_view, "changed in place"),
        (through_an_alias_of_a_plain_array, "changed in place"),
        (catching_the_refusal, "conversion of t"),
        (lambda t: stats.norm.cdf(t - ROWS) - 1, "cdf of scipy.stats"),
    ],
)
def test_what_intervals_would_miss_is_never_optimal(function, words):
    found = solve(gel.EL(), gel.ForAll(function, (0, 1), upper=0))
    assert found.status == "lower_bound"
    assert words in found.message
