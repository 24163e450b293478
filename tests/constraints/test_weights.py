"""Margins, sparse columns, counts, and constraints on the weights themselves."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import cvxgel as gel
from cvxgel.data.numeric.arrays import dense
from tests.support import DIVERGENCES, ONE_TO_FIVE, by_hand, solve

FOUR = [gel.EL(), gel.ET(), gel.ChiSquare(), gel.QuasiEL(0.1)]
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {"sex": RNG.choice(["f", "m"], 300), "age": RNG.integers(4, size=300)}, index=np.arange(300) + 7
)
SEX, AGE = {"f": 0.6, "m": 0.4}, {0: 100, 1: 200, 2: 300, 3: 400}


def raked():
    w = np.full(300, 1 / 300)
    for _ in range(200):
        for column, target in (("sex", SEX), ("age", AGE)):
            for level, amount in target.items():
                own = (PEOPLE[column] == level).to_numpy()
                w[own] *= amount / sum(target.values()) / w[own].sum()
    return w


@pytest.mark.parametrize(
    "hold",
    [
        lambda c: c,
        list,
        np.array,
        pd.Categorical,
        lambda c: c.astype("category"),
        lambda c: pl.Series(c.tolist()),
        pd.Series.to_frame,
    ],
)
def test_margins_are_raking(hold):
    terms = gel.Margins(hold(PEOPLE["sex"]), SEX), gel.Margins(hold(PEOPLE["age"]), pd.Series(AGE))
    check = gel.Problem(gel.ET(), terms).verify(["NEWTON", "CLARABEL"])
    assert check.ok
    assert np.asarray(check.solutions["NEWTON"].weights) == pytest.approx(raked(), rel=1e-7)
    assert [term.total for term in terms] == [None, 1000]


def test_cross_classes_are_post_stratification():
    population = PEOPLE.sample(2000, replace=True, random_state=0)
    counts = population.value_counts()
    expected = [
        counts[cell] / 2000 / PEOPLE.value_counts()[cell] for cell in PEOPLE.itertuples(False, None)
    ]
    for target in (counts, counts.to_dict(), counts.swaplevel(), counts.reset_index()):
        solution = solve(gel.EL(), term := gel.Margins(PEOPLE, target))
        assert solution.weights.to_numpy() == pytest.approx(expected, rel=1e-7)
    assert solution.weights.index.equals(PEOPLE.index)
    assert solution.multiplier(term)["f", 2] == solution.multiplier(term).loc[[("f", 2)]].item()


@pytest.mark.parametrize(
    ("data", "target", "words"),
    [
        ("aabc", {"a": 0.5, "b": 0.5}, "level 'c', but it has no target"),
        ("aab", {"a": 5, "b": 3, "c": 2}, "'c' has a target, but no rows"),
        ("aab", {"a": 0.5, "b": 0.3}, "add up to 0.8"),
        ("aab", {"a": 0.9, "b": 0.9}, "add up to 1.8"),
        ("aab", {"a": 1.5, "b": -0.5}, "-0.5 for the level 'b'"),
        (["a", None], {"a": 1}, "missing value in row 1"),
        ([1, np.nan], {1: 1}, "missing value in row 1"),
    ],
)
def test_margins_name_the_fault(data, target, words):
    with pytest.raises(ValueError, match=words):
        solve(gel.ET(), gel.Margins(list(data), target))


def test_shares_that_are_off_by_rounding():
    codes = [0, 0, 1, 1, 2, 2]
    assert "add up to 0.999" in solve(gel.EL(), gel.Moments(np.eye(3)[codes], [0.333] * 3)).message
    assert solve(gel.EL(), gel.Margins(codes, dict.fromkeys(range(3), 0.333))).statistic < 1e-12


@pytest.mark.parametrize("few", [0, 8])
@pytest.mark.parametrize("costly", [0, 2**31])
def test_a_level_with_no_share_is_a_face(costly, few, monkeypatch):
    monkeypatch.setattr("cvxgel.constraints.margins._FEW_LEVELS", few)
    monkeypatch.setattr("cvxgel.solvers.linalg.matrix._COSTLY_PRODUCTS", costly)
    monkeypatch.setattr("cvxgel.solvers.linalg.matrix._KEPT_ENTRIES", costly)
    terms = gel.Margins(PEOPLE["age"], AGE | {0: 0, 9: 0}), gel.Margins(PEOPLE["sex"], SEX)
    assert (solve(gel.ET(), *terms, solver="NEWTON").weights[PEOPLE["age"] == 0] == 0).all()
    for divergence in (gel.EL(), gel.Bounded(gel.ET(), 0.1, 3), gel.Logit(0, 1.2)):
        assert solve(divergence, *terms, solver="NEWTON").status == "infeasible"


def test_totals_given_for_means():
    term = gel.Moments(ONE_TO_FIVE, 350)
    message = solve(gel.ChiSquare(), term, base_weights=[20] * 5).message
    assert "negative" in message
    assert "a mean, not a total" in message
    assert "a mean, not a total" in solve(gel.ET(), term).message


def test_with_free_mass_the_summary_shows_what_is_held():
    solution = solve(gel.ChiSquare(), gel.Moments(ONE_TO_FIVE, 1), normalize=False)
    line = next(line for line in solution.summary().splitlines() if line.startswith("Moments"))
    target, achieved = map(float, line.split()[3:5])
    assert target == achieved == pytest.approx(solution.weights.sum())


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("solver", ["NEWTON", "CLARABEL"])
def test_sparse_columns(kind, solver, data):
    x = data * (np.abs(data) > 1)
    for build in (
        lambda x: gel.Moments(x, 0.05),
        lambda x: gel.Moments(x, lower=0.05),
        lambda x: cp.diff(gel.expect(x)) >= 0,
        lambda x: cp.norm(gel.expect(x)) <= 0.05,
    ):
        found = solve(gel.EL(), build(kind(x)), solver=solver)
        assert found.statistic == pytest.approx(solve(gel.EL(), build(x)).statistic, rel=1e-6)
        assert sparse.issparse(found.instance.conditions[1].columns[0].data)
        assert found.expectation(kind(x)) == pytest.approx(found.weights @ x)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@pytest.mark.parametrize("solver", ["NEWTON", "CLARABEL"])
def test_counts_are_repeated_rows(divergence, solver, data):
    counts, base = np.arange(120) % 4, np.linspace(1, 2, 120)

    def terms(x):
        return (
            gel.Moments(x[:, 0], 0.1),
            gel.Ridge(x, delta=1, cov="sample"),
            gel.EffectiveSize(168),
        )

    repeated = solve(divergence, *terms(data.repeat(counts, 0)), base_weights=base.repeat(counts))
    counted = solve(divergence, *terms(data), counts=counts, base_weights=base, solver=solver)
    assert counted.statistic == pytest.approx(repeated.statistic, rel=1e-6)
    assert counted.effective_size == pytest.approx(168, rel=1e-6)
    assert counted.weights == pytest.approx(
        np.bincount(np.arange(120).repeat(counts), repeated.weights), abs=1e-6
    )


@pytest.mark.parametrize("divergence", FOUR, ids=repr)
def test_bounds_by_row(divergence, data):
    lower, upper = np.linspace(0.3, 0.9, 120), np.where(np.arange(120) % 3, 1.3, np.inf)
    expected = by_hand(
        divergence,
        120,
        lambda w: [120 * w >= lower, 120 * w <= upper.clip(0, 120), data[:, 0] @ w == 0],
    )
    problem = gel.Problem(gel.Bounded(divergence, lower, upper), [gel.Moments(data[:, 0])])
    found = [own.statistic for own in problem.verify(["NEWTON", "CLARABEL"]).solutions.values()]
    assert found == pytest.approx([expected] * 2, rel=1e-6)
    assert "<by row>" in problem.explain()
    with pytest.raises(ValueError, match="lower has 120 rows"):
        solve(gel.Bounded(divergence, lower), gel.Moments(ONE_TO_FIVE, 3))


def test_logit_has_the_ratios_of_deville_and_sarndal(data):
    solution = solve(gel.Logit(0.5, 2), term := gel.Moments(data))
    odds = np.exp(3 * (solution.mass_multiplier + data @ solution.multiplier(term)))
    assert solution.ratios == pytest.approx((0.5 + odds) / (1 + 0.5 * odds), rel=1e-6)


ON_WEIGHTS = {
    "cap": lambda w: [w <= 1.4 / 120],
    "bounds without 1": lambda w: [w[:10] >= 1.2 / 120, 120 * w[5:] <= 1.5, w[-3:] == 0.001],
    "maximum": lambda w: [cp.max(w) <= 1.4 / 120, cp.min(w) >= 0.6 / 120],
    "distance": lambda w: [cp.norm_inf(w - 1 / 120) <= 0.4 / 120, cp.abs(w) <= 1],
    "rows": lambda w: [cp.sum(w[:30]) >= 0.3, w[40] == 2 * w[41]],
    "sum_squares": lambda w: [cp.sum_squares(w) <= 1 / 110],
    "squares": lambda w: [cp.sum(cp.square(120 * w - 1)) <= 10.5],
    "norm": lambda w: [cp.norm(w) * np.sqrt(110) <= 1, w <= 1.5 / 120],
    "squared norm": lambda w: [cp.square(cp.norm(w)) <= 1 / 110],
    "quad_form": lambda w: [cp.quad_form(w, np.eye(120)) <= 1 / 110],
    "two caps": lambda w: [cp.norm(w[:60]) <= 0.064, cp.sum_squares(w[60:]) <= 0.0051],
}


@pytest.mark.parametrize("divergence", FOUR, ids=repr)
@pytest.mark.parametrize("name", ON_WEIGHTS)
def test_newton_takes_constraints_on_the_weights(name, divergence, data, monkeypatch):
    expected = by_hand(divergence, 120, lambda w: [*ON_WEIGHTS[name](w), data[:, 0] @ w == 0.08])
    problem = gel.Problem(
        divergence, [*ON_WEIGHTS[name](gel.weights(120)), gel.Moments(data[:, 0], 0.08)]
    )
    monkeypatch.setattr("cvxgel.solvers.cones.backends.solve_quietly", None)
    solution = problem.solve("NEWTON")
    assert solution.statistic == pytest.approx(expected, rel=1e-6)
    assert (
        problem.certify(solution.weights, solution.multipliers, solution.mass_multiplier).status
        == "optimal"
    )


@pytest.mark.parametrize("name", ON_WEIGHTS)
def test_the_weights_in_sparse_matrices_and_in_dense_ones(name, data, monkeypatch):
    found = []
    for dense_entries in (0, 2**20):
        monkeypatch.setattr("cvxgel.data.numeric.matrices._DENSE_ENTRIES", dense_entries)
        terms = *ON_WEIGHTS[name](gel.weights(120)), gel.Moments(data[:, 0], 0.08)
        found.append(solve(gel.ET(), *terms, solver="NEWTON").statistic)
    assert found[0] == pytest.approx(found[1], rel=1e-7)


def test_monotone_weights_stay_conic(data):
    problem = gel.Problem(
        gel.ET(), [cp.diff(gel.weights(120)) >= 0, gel.Moments(np.sort(data[:, 0]) ** 2, 1.5)]
    )
    expected = by_hand(
        gel.ET(), 120, lambda w: [cp.diff(w) >= 0, np.sort(data[:, 0]) ** 2 @ w == 1.5]
    )
    assert problem.solve().statistic == pytest.approx(expected, rel=1e-6)
    assert problem.verify(["NEWTON", "CLARABEL"]).ok
    with pytest.raises(ValueError, match="no small dual"):
        problem.solve("NEWTON")


@pytest.mark.parametrize(("n", "expected"), [(5000, 1334.462602), (200_000, 55603.56624)])
def test_a_floor_on_the_effective_size(n, expected):
    rng = np.random.default_rng(0)
    means, base = gel.Moments(rng.normal(size=(n, 2)), [0.4, -0.3]), rng.lognormal(0, 0.5, n)
    solution = solve(gel.ET(), means, floor := gel.EffectiveSize(n / 1.4), base_weights=base)
    assert solution.statistic == pytest.approx(expected, rel=1e-8)
    assert solution.effective_size == pytest.approx(n / 1.4)
    higher = solve(gel.ET(), means, gel.EffectiveSize(n / 1.4 + 0.01), base_weights=base)
    rise = (higher.statistic - solution.statistic) / 0.01
    assert 2 * n * solution.multiplier(floor) == pytest.approx(rise, rel=1e-3)


@pytest.mark.parametrize("divergence", FOUR, ids=repr)
def test_an_impossible_floor_gives_the_largest_size(divergence, data):
    x = data[:, 0]
    largest = 120 / (1 + x.mean() ** 2 / x.var())
    message = solve(divergence, gel.Moments(x), gel.EffectiveSize(119), solver="NEWTON").message
    assert f"can be had is {largest:.7g}, not 119" in message
    assert (
        solve(divergence, gel.Moments(x), gel.EffectiveSize(largest - 1e-4), solver="NEWTON").status
        == "optimal"
    )


@pytest.mark.parametrize("dense_entries", [0, 2**14])
def test_bounds_that_leave_no_room(dense_entries, data, monkeypatch):
    monkeypatch.setattr("cvxgel.data.numeric.matrices._DENSE_ENTRIES", dense_entries)
    w, term = gel.weights(120), gel.Moments(data)
    assert solve(gel.EL(), w[3] <= -0.01, term, solver="NEWTON").status == "infeasible"
    empty = solve(gel.EL(), w <= 0.01, w[5] >= 0.02, term, solver="NEWTON")
    assert "contradict each other" in empty.message


def test_a_floor_that_is_just_out_of_reach_is_proved_so_by_newtons_route():
    y = np.random.default_rng(1).lognormal(0, 0.6, 80) * 1e4
    terms = gel.Margins(["f", "m"] * 40, {"f": 0.55, "m": 0.45}), gel.Moments(y, lower=12_055)
    assert solve(gel.ET(), *terms, gel.EffectiveSize(76), solver="NEWTON").status == "infeasible"


@pytest.mark.parametrize("n", [5, 200])
@pytest.mark.parametrize("has_counts", [False, True])
def test_an_effective_size_is_the_set_that_it_writes(n, has_counts):
    floor, counts = gel.EffectiveSize(3), 1 + np.arange(n) % 3 if has_counts else None
    pool = gel.Problem(gel.EL(), [gel.Moments(np.arange(n), 2), floor], counts=counts).claim().pool
    built, read = floor.condition(pool).lifted, floor.written(pool).condition(pool).lifted
    assert np.array_equal(dense(built.table.matrix), dense(read.table.matrix))
    assert np.array_equal(built.table.offset, read.table.offset)
    assert built.locations == read.locations
    assert [node[2:] for node in built.nodes] == [node[2:] for node in read.nodes]
    assert built.is_judged.tolist() == [True]
    assert built.is_equality.tolist() == [False]
