"""The paths for large custom sets, forced on small data, against the same models in plain CVXPY."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxgel as gel
from cvxgel.solvers import routes
from cvxgel.solvers.blocks.written_ball import WrittenBall
from cvxgel.solvers.cones import direct, interior
from cvxgel.solvers.linalg import bordered
from tests.benchmarks import wide_sets as wide
from tests.benchmarks.custom_sets import value

CASES = {
    **{
        f"{name}, {n} by {q}": partial(wide.capped, wide.SIZES[name], n, q)
        for name in ("1-norm", "3-norm", "Huber", "total variation")
        for n, q in ((20, 40), (40, 5))
    },
    "penalty": partial(wide.penalized, wide.huber, 20, 40),
    "variables": partial(wide.many_variables, 40, 4, 60),
    "rows": partial(wide.many_rows, 40, 4, 250),
    "samples": partial(wide.many_samples, 10, 4),
}


@pytest.fixture
def always_interior(monkeypatch):
    monkeypatch.setattr(interior, "_LEAST_ENTRIES", 0)
    monkeypatch.setattr(bordered, "_SMALL_ENTRIES", 0)


@pytest.mark.usefixtures("always_interior")
@pytest.mark.parametrize("name", CASES)
def test_the_interior_method_needs_no_backend(name, monkeypatch):
    monkeypatch.setattr(direct.Backend, "solve", lambda *_: pytest.fail("Clarabel took a step"))
    case = CASES[name]()
    found = wide.ours(*case).solve("NEWTON").statistic
    assert found == pytest.approx(value(wide.by_hand(*case)), rel=1e-5, abs=1e-6)


@pytest.mark.usefixtures("always_interior")
@pytest.mark.parametrize("size", [cp.norm2, wide.huber])
@pytest.mark.parametrize(("unit", "shift"), [(1e4, 0), (1e-3, 50)])
def test_units_do_not_matter(size, unit, shift):
    [data], constrain = case = wide.capped(size, 20, 40)
    moved = wide.ours([unit * data + shift], lambda m: constrain((m - shift) / unit))
    assert moved.solve("NEWTON").statistic == pytest.approx(value(wide.by_hand(*case)), rel=1e-5)


@pytest.mark.usefixtures("always_interior")
@pytest.mark.parametrize("size", [cp.norm2, wide.huber])
def test_a_set_out_of_reach_is_infeasible(size):
    means = gel.expect(wide.shifted(20, 40)[0])
    assert gel.Problem(gel.EL(), [size(means - 3) <= 0.1]).solve("NEWTON").status == "infeasible"


def test_a_wide_written_ball_is_a_norm_ball(monkeypatch):
    monkeypatch.setattr(direct.Backend, "solve", lambda *_: pytest.fail("Clarabel took a step"))
    data, radius = wide.shifted(20, 40)[0] + 7, cp.Parameter(nonneg=True)
    means = gel.expect(data)
    problem = gel.Problem(gel.EL(), [cap := 2 * cp.norm(means - 7) <= 2 * radius])
    for share in (0.95, 0.97, 1.1):
        radius.value = share * np.linalg.norm(data.mean(axis=0) - 7)
        twin = wide.by_hand([data - 7], lambda m: ([2 * cp.norm(m) <= 2 * radius.value], 0))
        assert problem.solve().statistic == pytest.approx(value(twin), rel=1e-5, abs=1e-6)
        assert cap.dual_value == pytest.approx(twin.constraints[-1].dual_value, rel=1e-3, abs=1e-5)
    assert WrittenBall.of(problem.claim().conditions[-1])


def test_wide_exponential_cones_go_to_the_primal(monkeypatch):
    monkeypatch.setattr(routes, "_WIDE_ENTRIES", 0)
    case = wide.capped(wide.SIZES["`log_sum_exp`"], 30, 20)
    solution = wide.ours(*case).solve()
    assert solution.solver == "CLARABEL"
    assert solution.statistic == pytest.approx(value(wide.by_hand(*case)), rel=1e-5)


@pytest.mark.parametrize("is_chain", [False, True])
@pytest.mark.parametrize("pivot", [3.0, 1e-13])
def test_a_bordered_solve_is_the_dense_one(is_chain, pivot):
    rng = np.random.default_rng(0)
    matrix = np.diag(np.full(60, 3.0)) + is_chain * (np.eye(60, k=1) + np.eye(60, k=-1))
    matrix[2] = matrix[:, 2] = rng.normal(size=60)
    matrix[50, 50] = pivot
    dense, target = rng.normal(size=(4, 10)), rng.normal(size=60)
    listed = sparse.csr_array(matrix)
    found = bordered.Bordered(listed).factor(listed, dense)(target)
    matrix[:10, :10] -= dense.T @ dense
    np.testing.assert_allclose(found, np.linalg.solve(matrix, target), rtol=1e-8)
