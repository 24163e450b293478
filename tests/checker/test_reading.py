"""What the checker takes from CVXPY beyond its documented API, and its reading of each atom."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import cvxgel as gel
from cvxgel.checker import cvxpy_internals as internals
from cvxgel.checker.condition import Means
from tests.support import by_hand, solve

RNG = np.random.default_rng(0)
A, P = RNG.normal(size=(3, 6)), np.cov(RNG.normal(size=(6, 20)))


def table(m):
    return cp.reshape(m, (2, 3), order="C")


def definite(m):
    return cp.bmat([[m[0] + 3, m[1]], [m[1], m[2] + 3]])


AFFINE = [
    lambda m: A @ m - m[:3] / 7, lambda m: table(m).T @ A[:2], lambda m: cp.cumsum(m[::-1]),
    lambda m: m[[4, 0, 4]] * 2, lambda m: cp.multiply(A, m), lambda m: cp.sum(table(m), axis=0),
    lambda m: cp.kron(A[:2, :2], table(m)), lambda m: cp.convolve(A[0], m), lambda m: cp.diag(m),
    lambda m: cp.trace(definite(m)), lambda m: cp.upper_tri(definite(m)), lambda m: cp.mean(m),
    lambda m: cp.concatenate([table(m), A[:2]], axis=1), lambda m: table(m) + m[:3],
    lambda m: cp.diff(table(m), axis=1), lambda m: cp.outer(A[0], m), lambda m: m @ A.T,
    lambda m: A[0] @ m + m @ A[1], lambda m: sparse.csr_array(A) @ m + m @ sparse.csc_array(A.T),
    lambda m: cp.sum(table(m) + 1, keepdims=True), lambda m: m[:1] @ A[:1] + A[:1].T @ m[:1],
]  # fmt: skip
CONVEX = [
    cp.abs, cp.square, cp.inv_pos, cp.exp, cp.logistic, cp.norm1, cp.norm_inf, cp.norm, cp.max,
    cp.log_sum_exp, cp.sum_squares, lambda m: cp.power(m, 3), lambda m: -cp.power(m, 1e-4),
    lambda m: cp.power(m - 1, 2.0), lambda m: cp.huber(m - 1, 0.2), lambda m: cp.pnorm(m - 1, 3),
    lambda m: -cp.log(m), lambda m: -cp.log1p(m), lambda m: -cp.entr(m), lambda m: -cp.min(m),
    lambda m: cp.rel_entr(m[0], m[1:]), lambda m: cp.kl_div(m[:3], m[3:]),
    lambda m: cp.xexp(cp.abs(m)), lambda m: -cp.geo_mean(m, [1, 2, 3, 1, 0, 1]),
    lambda m: -cp.pnorm(m, -1), lambda m: cp.quad_form(m, P),
    lambda m: cp.quad_over_lin(m[1:], m[0]),
    lambda m: cp.sum_squares(table(m), axis=1), lambda m: cp.norm(table(m), axis=0),
    lambda m: cp.norm_inf(table(m) - 1, axis=1), lambda m: cp.norm1(table(m) - 1, axis=0),
    lambda m: cp.max(table(m), axis=1), lambda m: cp.log_sum_exp(table(m), axis=0),
    lambda m: cp.maximum(m[:3], m[3:], m[0]), lambda m: -cp.minimum(m, 1),
    lambda m: cp.sum_largest(m, 2.5), lambda m: cp.sum_largest(table(m), 2, axis=1),
    lambda m: cp.lambda_max(definite(m)), lambda m: cp.lambda_sum_largest(definite(m), 1),
    lambda m: cp.sigma_max(table(m)), lambda m: cp.normNuc(table(m)),
    lambda m: -cp.log_det(definite(m)), lambda m: cp.tr_inv(definite(m)),
    lambda m: cp.matrix_frac(m[4:], definite(m)), lambda m: cp.matrix_frac(table(m), definite(m)),
]  # fmt: skip


def read(function):
    m = gel.expect(np.r_[np.eye(6), -np.eye(6)])
    expression = function(m)
    return m, expression, gel.Problem(gel.EL(), [expression <= 0]).claim().conditions[1]


@pytest.mark.parametrize("function", AFFINE + CONVEX)
def test_values_are_cvxpys_and_tangents_touch_from_below(function):
    m, expression, condition = read(function)
    lifted, points = condition.lifted, np.random.default_rng(1).uniform(0.3, 1.7, (8, 6))

    def lift(x):
        return condition.evaluate(Means(x - lifted.origin[:6], 0 * x, 0 * x), None).point

    lifts = list(map(lift, points))
    for m.value, z in zip(points, lifts, strict=True):
        found = lifted.rows(z)[lifted.locations[0].rows]
        assert found == pytest.approx(np.ravel(expression.value, "F"), rel=1e-12, abs=1e-12)
    for node in lifted.nodes:
        matrix, offset, _ = node.tangent([own(lifts[0]) for own in node.arguments])
        assert matrix @ lifts[0] + offset == pytest.approx(0, abs=1e-12)
        # A wrong slope shows in a small step on one side or the other.
        near = [points[0] + step * (x - 1) for x in points for step in (1e-3, -1e-3)]
        for z in lifts + list(map(lift, near)):
            assert (matrix @ z + offset).max() <= 1e-12


@pytest.mark.parametrize("function", CONVEX)
def test_each_atom_is_solved_as_cvxpy_solves_it(function):
    x = np.random.default_rng(2).uniform(0, 2, (40, 6))
    bound = cp.sum(function(cp.Constant(x.mean(axis=0)))).value
    bound -= 0.03 * abs(bound) if abs(bound + 6) > 0.01 else 1e-5
    solution = solve(
        gel.ChiSquare(), cp.sum(function(m := gel.expect(x))) <= bound, solver="NEWTON"
    )
    assert solution.status == "optimal"
    assert cp.sum(function(m)).value == pytest.approx(bound, rel=1e-6)
    if abs(bound + 6) > 0.01:  # CVXPY itself rounds the exponent 1e-4 to 0.
        expected = by_hand(gel.ChiSquare(), 40, lambda w: [cp.sum(function(x.T @ w)) <= bound])
        assert solution.statistic == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("attribute", "count"),
    [
        ({}, 9),
        ({"symmetric": True}, 6),
        ({"PSD": True}, 6),
        ({"diag": True}, 3),
        ({"sparsity": ([0, 1], [1, 2])}, 2),
    ],
)
def test_the_free_numbers_of_a_variable(attribute, count):
    assert internals.coordinates_of(cp.Variable((3, 3), **attribute)).max() + 1 == count


def test_values_can_be_set_and_cleared():
    x = cp.Variable(2, nonneg=True)
    cone = cp.SOC(x[0], x)
    internals.set_value(x, np.array([-1e-3, 1]))
    internals.set_dual_value(cone, [np.ones(1), np.zeros(2)])
    assert (x.value[0], len(cone.dual_value[1])) == (-1e-3, 2)
    internals.set_dual_value(cone, None)
    assert cone.dual_value == [None, None]


@pytest.mark.parametrize(
    "constrain",
    [
        lambda m: cp.SOC(m[3] + 0.1, m[:3]),
        lambda m: cp.RSOC(m[3] + 0.1, m[2] + 0.2, m[:2]),
        lambda m: cp.ExpCone(m[0], m[1] + 1, m[2] + 1.2),
        lambda m: cp.PowConeND(m[1:] + 0.2, m[0], np.array([0.2, 0.3, 0.5])),
        lambda m: cp.PowCone3D(m[1] + 0.2, m[2] + 0.2, m[0], 0.3),
        lambda m: cp.constraints.RelEntrConeQuad(m[0] + 1, m[1] + 1, m[2], 2, 2),
        lambda m: cp.bmat([[m[0] - 0.4, m[1]], [m[1], m[2] + 0.2]]) >> 0,
        lambda m: cp.NonNeg(m[2] - 0.1),
    ],
)
def test_each_cone_and_its_dual_value(constrain, data):
    theirs = []
    expected = by_hand(gel.ET(), 120, lambda w: theirs.extend([constrain(data.T @ w)]) or theirs)
    solution = solve(gel.ET(), ours := constrain(gel.expect(data)), solver="NEWTON")
    assert solution.statistic == pytest.approx(expected, rel=1e-6)
    if isinstance(ours, cp.SOC | cp.ExpCone | cp.PSD | cp.NonNeg | cp.PowCone3D):
        for found, wanted in zip(ours.dual_variables, theirs[0].dual_variables, strict=True):
            assert found.value == pytest.approx(wanted.value, rel=1e-3, abs=1e-3)
