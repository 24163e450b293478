"""An answer depends on what the user wrote: not on the process, on later edits, or on history."""

import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxgel as gel

Z = np.random.default_rng(0).normal(size=(50, 2))
BOTH_MEANS = 6.711079  # EL, for means of at least 0.3 and 0.4.


def run(program, given=b""):
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_another_process_merges_nothing_and_gives_the_same_answers():
    start = (
        "import pickle, sys, cvxpy as cp, numpy as np, cvxgel as gel\n"
        "Z = np.random.default_rng(0).normal(size=(50, 2))\n"
    )
    sender = """
bound = gel.expect(Z[:, 0]) >= 0.3
m, t, level = gel.expect(Z[:, 0]), cp.Variable(), cp.Parameter(value=0.3)
problem = gel.Problem(gel.EL(), [m >= t, t >= level])
results = problem.solve(), problem.maximize(m, budget=4.0)
sys.stdout.buffer.write(pickle.dumps((bound, problem, *results)))
"""
    receiver = """
early = gel.expect(Z[:, 1]) >= 0.4
bound, problem, solution, extreme = pickle.load(sys.stdin.buffer)
m, t, level = gel.expect(Z[:, 1]), cp.Variable(), cp.Parameter(value=0.4)
joined = gel.Problem(gel.EL(), [bound, early]).solve()
later = gel.Problem(gel.EL(), [*problem.constraints, m >= t, t >= level]).solve()
again = problem.solve(), problem.maximize(problem.constraints[0].args[1], budget=4.0)
sys.stdout.buffer.write(pickle.dumps((joined, later, bound, early, solution, extreme, *again)))
"""
    joined, later, bound, early, solution, extreme, *again = pickle.loads(
        run(start + receiver, run(start + sender))
    )
    assert [joined.statistic, later.statistic] == pytest.approx([BOTH_MEANS] * 2, abs=1e-5)
    named = gel.Moments(Z, [0.3, 0.4])
    prices = gel.Problem(gel.EL(), [named]).solve().multiplier(named)
    assert [joined.multiplier(bound), joined.multiplier(early)] == pytest.approx(prices, rel=1e-4)
    assert solution.weights == pytest.approx(again[0].weights)
    assert extreme.value == pytest.approx(again[1].value)


def test_pickled_copies_of_an_expect_variable_are_one_variable():
    m = gel.expect(Z)
    parts = [copied(m[0] >= 0.3), copied(m[1] >= 0.4)]
    assert gel.Problem(gel.EL(), parts).solve().statistic == pytest.approx(BOTH_MEANS, abs=1e-5)
    for part in parts:
        assert part.variables()[0].value == pytest.approx([0.3, 0.4], abs=1e-6)


@pytest.mark.parametrize("kind", [cp.Variable, cp.Parameter])
def test_two_leaves_with_one_id_are_refused(kind):
    m, leaf = gel.expect(Z), kind(value=1.0)
    with pytest.raises(ValueError, match="one CVXPY id"):
        gel.Problem(gel.EL(), [m[0] >= leaf, m[1] >= copied(leaf)])
    x = cp.Variable()
    with pytest.raises(ValueError, match="one CVXPY id"):
        gel.minimize_worst_case(Z[:, 0] + x + leaf, gel.EL(), 0.1, subject_to=[x >= copied(leaf)])


def test_a_stranger_with_the_id_of_a_constraint_has_no_multiplier():
    bound, stranger = gel.expect(Z[:, 0]) >= 0.3, gel.expect(Z[:, 1]) >= 0.4
    stranger.id = bound.id
    with pytest.raises(ValueError, match="not a constraint of the problem"):
        gel.Problem(gel.EL(), [bound]).solve().multiplier(stranger)


@pytest.mark.parametrize("holder", ["array", "frame", "read-only view", "writable map"])
@pytest.mark.parametrize("build", [gel.Moments, lambda x, target: gel.expect(x) == target])
def test_edits_to_large_data_do_not_reach_a_problem(holder, build, tmp_path):
    x = np.random.default_rng(1).normal(size=(300_000, 1))
    expected = len(x) * (x.mean() - 0.01) ** 2 / x.var()
    given = edited = x
    if holder == "frame":
        given = pd.DataFrame(x)
        edited = given.iloc
    elif holder == "read-only view":
        given = np.broadcast_to(x, x.shape)
    elif holder == "writable map":
        np.save(tmp_path / "x.npy", x)
        given = edited = np.load(tmp_path / "x.npy", mmap_mode="r+")
    problem = gel.Problem(gel.ChiSquare(), [build(given, 0.01)])
    edited[:1000] = 5.0
    assert problem.solve().statistic == pytest.approx(expected)


def test_a_read_only_memory_map_stays_in_place(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(1).normal(size=(150_000, 3)))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for given in (mapped, mapped[:, 1:]):
        assert np.shares_memory(gel.Moments(given).sheet.values, mapped)


@pytest.mark.parametrize("seen_by", ["worst_case", "solve", "primal"])
def test_an_untied_variable_is_refused_whoever_has_seen_it(seen_by):
    m, x = gel.expect(Z[:, 0]), cp.Variable()
    cost = cp.square(x)
    if seen_by == "worst_case":
        cost = gel.worst_case(cp.abs(Z[:, 1] - x), gel.EL(), 0.1, constraints=[m >= 0])
    else:
        getattr(gel.Problem(gel.EL(), [m >= 0]), seen_by)()
    assert np.isfinite(cp.Problem(cp.Minimize(cost)).solve())
    with pytest.raises(ValueError, match="free variable"):
        cp.Problem(cp.Minimize(cost), [m >= 0.3]).solve()


def test_an_extension_of_the_primal_ties_its_own_variables_only():
    m, other = gel.expect(Z), gel.expect(Z[:, 1])
    gel.Problem(gel.EL(), [other >= 0]).primal()
    primal = gel.Problem(gel.EL(), [m[0] >= 0.3]).primal()
    extended = cp.Problem(primal.objective, [m[1] >= 0.4, *primal.constraints])
    assert extended.solve() == pytest.approx(BOTH_MEANS, abs=1e-4)
    with pytest.raises(ValueError, match="free variable"):
        cp.Problem(primal.objective, [*primal.constraints, other >= 0.4]).solve()


@pytest.mark.parametrize(("name", "value"), [("divergence", gel.ET()), ("constraints", [])])
def test_the_parts_of_a_problem_cannot_be_assigned(name, value):
    with pytest.raises(AttributeError, match=name):
        setattr(gel.Problem(gel.EL(), [gel.Moments(Z)]), name, value)
