"""Each check on a set written in CVXPY, with a witness that it alone turns away."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker.condition import Means, Trial
from cvxgel.checker.written.condition import AsWritten, Combination, TangentAt
from cvxgel.checker.written.curved import Semidefinite
from cvxgel.checker.written.slopes import size_of_terms
from cvxgel.data.numeric.arrays import EPS
from cvxgel.data.numeric.columns import standard_errors
from tests.checker.by_hand import claim_of, close_to

INF = np.inf
M, A, B = gel.expect([-1.0, 1]), cp.Variable(), cp.Variable()  # The column's deviation is 1.


def written(*constraints):
    """The set with its mean measured from 0, and not from the centre that a claim picks."""
    condition = claim_of(gel.EL(), *constraints).conditions[1]
    lifted = condition.lifted
    return AsWritten(condition.columns, lifted.about(-lifted.origin[: lifted.known]))


def inspect(condition, mean, *variables, noise=0.0, multiplier=None, reach=1.0):
    """How a mean fares, with the variables in the order in which the constraints name them."""
    z = np.zeros(condition.lifted.size)
    z[condition.lifted.free] = variables
    trial = Trial(np.ones(2), condition.support(multiplier), multiplier, z, 1e-6, reach)
    return condition.inspect(Means(*np.array([[mean], [noise], [1.0]])), trial)


def is_met(*arguments, **options):
    return inspect(*arguments, **options).feasible


def test_a_linear_row_may_miss_by_the_noise_of_its_mean():
    assert inspect(written(2 * M <= 1), 0.75, noise=0.25)[:2] == (0.25, True)
    assert not is_met(written(2 * M <= 1), 0.75, noise=0.24)
    assert not is_met(written(2 * M == 1), 0.25, noise=0.24)
    assert is_met(written(M <= 1, M <= INF), 0)


def test_a_set_with_variables_needs_their_values():
    condition = written(M <= A)
    for auxiliary in None, np.zeros(3), [0.0, 0.0]:
        trial = Trial(np.ones(2), condition.support(None), None, auxiliary, 1e-6)
        assert condition.inspect(Means(*np.zeros((3, 1))), trial)[:2] == (INF, False)


def test_a_variable_is_forgiven_its_rounding_only_up_to_the_size_at_which_it_matters():
    condition = written(M + A - B <= 0, A - B >= 0)
    assert is_met(condition, 500 * EPS, 1, 1)
    assert not is_met(condition, 1100 * EPS, 1, 1)
    assert not is_met(condition, 500 * EPS, 1e-3, 1e-3)
    for size in 1e3, 1e17, -1e17:
        assert not is_met(condition, 1e-11, size, size)
    assert is_met(condition, 1e-11, 1e3, 1e3, reach=1e3)


def test_a_variable_gets_more_digits_only_where_they_meet_every_row():
    assert is_met(written(A - M == 1e12), 0.1, 1e12 + 0.1)
    assert is_met(written(3 * A + M == -3e12), 0.1, -1e12 - 0.1 / 3)
    assert not is_met(written(A - M == 1e12), 0.1, 1e12 + 0.5)
    assert not is_met(written(A - M == 1e12, A <= 1e12), 1e-5, 1e12)


def test_a_curve_in_the_means_is_forgiven_their_noise_at_a_price():
    condition = written(cp.exp(M) <= 1)
    assert not is_met(condition, 0.1, noise=0.09)
    cut = TangentAt(0, [0.0], np.full(1, 3.0))
    rows = np.r_[np.zeros(len(condition.lifted.is_equality) - 1), 3]
    found = inspect(condition, 0.1, noise=0.11, multiplier=Combination(rows, (cut,)))
    assert found.feasible
    assert found.price == close_to(3 * np.expm1(0.1))
    assert is_met(written(cp.log(M) >= 0), 0.9, noise=0.11)
    assert not is_met(written(cp.log(M) >= 0), 0.9, noise=0.09)


def test_a_miss_in_a_linear_row_is_priced_whatever_its_side():
    multiplier = Combination(np.array([-3.0]))
    assert inspect(written(M == 1), 0.5, noise=1, multiplier=multiplier).price == 1.5
    assert inspect(written(M <= 0), 0.5, noise=1, multiplier=multiplier).price == 0


@pytest.mark.parametrize(
    "constrain",
    [
        lambda: cp.exp(A) + M <= np.e,
        lambda: cp.exp(A + M - 1) <= 1,
        lambda: cp.log(A - M) >= 0,
        lambda: cp.square(A + M) <= 1,
        lambda: cp.square(-A - M) <= 1,
        lambda: cp.pos(cp.square(A + M) - 1) <= 0,
        lambda: cp.bmat([[2 - A - M, 1], [1, 1]]) >> 0,
    ],
)
def test_a_curve_in_a_variable_must_hold_with_its_noise_to_spare(constrain):
    condition = written(constrain())
    assert is_met(condition, -0.1, 1, noise=0.02)
    assert not is_met(condition, -0.1, 1, noise=0.11)
    assert not is_met(condition, -50 * EPS, 1)


def test_an_entry_just_short_of_a_maximum_is_moved_against_the_witness_too():
    condition = written(cp.exp(cp.maximum(A + M, 0.95)) <= np.e)
    assert is_met(condition, -0.1, 1, noise=0.09)
    assert not is_met(condition, -0.1, 1, noise=0.11)


def test_a_kink_in_a_variable_is_forgiven_as_a_line_is():
    assert is_met(written(cp.abs(A + M) <= 1), 0.1, 1, noise=0.11)
    assert not is_met(written(cp.abs(A + M) <= 1), 0.1, 1, noise=0.09)


def test_a_matrix_in_the_means_is_forgiven_their_noise():
    condition = written(cp.bmat([[M, 1], [1, 1]]) >> 0)
    assert is_met(condition, 0.9, noise=0.2)
    found = inspect(condition, 0.9, noise=0.05)
    assert not found.feasible
    assert 0.01 < found.residual < 0.1


def least(matrix, noise=0.0, is_strict=False):
    matrix = np.array(matrix, float)
    return Semidefinite.least_eigenvalue(matrix, noise + 0 * matrix, is_strict)[0]


def test_an_eigenvalue_is_taken_in_units_of_the_diagonal():
    assert least([[4, 3], [3, 9]]) == close_to(0.5)
    assert least([[3, 0], [0, 3]], 1) == close_to(0.75 + 0.5)
    assert least([[3, 0], [0, 3]], 1, is_strict=True) == close_to(0.75 - 0.25)
    assert least([[-4, 0], [0, 1]]) == -1
    assert least([[1, 1], [1, 1]], is_strict=True) == close_to(-32 * EPS, 0.1)


def test_a_zero_on_the_diagonal_leaves_no_room_in_its_row():
    assert least([[0, -1e-30], [-1e-30, 2]]) == -0.5e-30
    assert least([[0, 0], [0, 2]]) == least([[0, 0], [0, 0]]) == 0
    assert least([[0, 0], [0, -4]]) == -1


@np.errstate(all="ignore")
def test_a_matrix_that_overflows_is_not_semidefinite():
    assert least([[np.nan, 0], [0, 1]]) == least([[1e-300, 1e300], [1e300, 1e-300]]) == -INF
    assert least([[1, 0], [0, 1]], INF) == -INF


def node_of(constraint):
    return written(constraint).lifted.nodes[0]


@np.errstate(all="ignore")
def test_an_atom_is_infinite_outside_its_domain():
    assert node_of(cp.inv_pos(M) <= 1).value([np.array(-1.0)]) == INF
    assert node_of(cp.sqrt(M) >= 1).value([np.array(0.0)]) == 0
    assert node_of(cp.sqrt(M) >= 1).value([np.array(-1e-300)]) == -INF
    assert node_of(cp.exp(M) <= 1).value([np.array(-INF)]) == INF
    inverse = node_of(cp.tr_inv(cp.bmat([[M, 0], [0, 1]])) <= 1)
    assert inverse.value([np.diag([2.0, 4])]) == close_to(0.75)
    assert inverse.value([np.diag([2.0, -4])]) == INF
    assert inverse.value([np.ones((2, 2)) + 4 * EPS * np.eye(2)]) == INF


def test_an_atom_is_rounded_against_the_witness():
    assert node_of(cp.exp(M) <= 1).rounded_value([np.array(0.0)]) == 1 + 4 * EPS
    assert node_of(cp.exp(M) <= 1).rounded_value([np.array(-1e4)]) > 0
    assert node_of(cp.square(M) <= 1).rounded_value([np.array(0.0)]) == 0
    value = node_of(cp.log(M) >= 0).rounded_value([np.array(0.5)])
    assert np.log(0.5) - value == close_to(3 * EPS, 0.05)  # 4 EPS log 2, as doubles round it.


def test_a_tangent_carries_the_size_of_its_terms():
    # At 3, the square of x = 2m - 4 is at least 9 + 6 (x - 3) = 12 m - 33.
    matrix, offset, sizes = node_of(cp.square(2 * M - 4) <= 1).tangent([3.0])
    assert (*matrix.ravel(), *offset, *sizes) == (12, -1, -33, 9 + 6 * (7 + 2))
    matrix, offset, sizes = node_of(cp.log(M) >= 0).tangent([0.5])
    assert (*matrix.ravel(), *offset, *sizes) == close_to((-2, 1, 1 + np.log(2), 1 + np.log(2)))


@pytest.mark.parametrize("point", [None, [], [1.0, 1.0], [np.ones(2)], [1], ["1"], [0.0]])
@np.errstate(all="ignore")
def test_there_is_no_tangent_at_a_misshapen_point_or_where_the_slope_is_infinite(point):
    assert node_of(cp.sqrt(M) >= 1).tangent(point) is None


def test_a_tangent_cannot_move_a_constant_argument():
    node = node_of(cp.quad_over_lin(M, 2) <= 1)
    assert node.tangent([4.0, 1.0]).offset == node.tangent([4.0, 2.0]).offset == -8


def test_a_vector_gives_an_inequality_that_holds_for_every_semidefinite_matrix():
    [matrix] = written(cp.bmat([[M, -3], [-3, 1]]) >> 0).lifted.matrices
    slope, offset, sizes = matrix.tangent(np.array([[1.0, -2]]))
    assert (*slope.ravel(), *offset, *sizes) == (-1, -16, 16)
    assert matrix.tangent(np.ones((1, 3))) is matrix.tangent(np.ones(2)) is None


def test_a_combination_must_have_the_shape_of_its_set():
    condition = written(cp.square(M) <= 1)
    rows, one = np.zeros(condition.lifted.is_equality.shape), np.ones(1)
    assert condition.is_multiplier(Combination(rows, (TangentAt(0, [1.0], one),)))
    assert not condition.is_multiplier(rows)
    assert not condition.is_multiplier(Combination(np.r_[rows, 0]))
    for cut in TangentAt(1, [1.0], one), TangentAt(-1, [1.0], one), TangentAt(0, [1.0], [1.0]):
        assert not condition.is_multiplier(Combination(rows, (cut,)))
    too_long = TangentAt(0, [1.0], np.ones(2))
    assert condition.support(Combination(rows, (too_long,))).value == -INF


@np.errstate(all="ignore")
def test_a_combination_that_overflows_proves_nothing():
    assert written(M >= 1e10).support(Combination(np.array([1e300]))).value == -INF
    assert written(1e10 * M >= 0).support(Combination(np.array([1e300]))).value == -INF


def test_a_combination_pays_for_a_variable_that_cancels_only_to_rounding():
    # The variable's terms have the size 2, its range is 100, and the constants have the size 1000.
    condition = written(M <= A, A <= 0, M >= -1000)
    exact = condition.support(Combination(np.array([1.0, 1, 0])))
    assert exact.value == close_to(-2 * EPS * 2 * 100)
    support = condition.support(Combination(np.array([1, 1 - 128 * EPS, 2])))
    assert (*support.multipliers, support.size) == (1, 2000)
    assert -2000 - support.value == close_to(EPS * (64 * 2000 + (128 + 4) * 100), 0.01)
    assert support.error == close_to([EPS * (2 * 2 + 64 * 3)])


def test_the_sizes_of_variables_spread_from_the_data_and_then_from_the_constants():
    variables = written(M <= A / 8, A <= 2 * B + 800).variables
    assert variables.usual == close_to([0, 8, 4])
    assert variables.extent == close_to([0, 800, 800])
    assert variables.finest == close_to(1)
    apart = written(M <= 9, A <= 0.5, A >= -7, B >= 0).variables
    assert apart.usual == close_to([0, 0.5, 0.5])
    assert apart.extent == close_to([0, 50, 50])


def test_the_largest_number_of_a_set_may_be_a_bound_a_slope_or_a_datum():
    assert written(M <= 9, M <= INF).largest_number() == written(-9 * M <= 1).largest_number() == 9
    assert written(gel.expect([-7, 7]) <= 1).largest_number() == 7


def test_a_row_loads_on_what_is_inside_its_atoms():
    condition = written(2 * cp.exp(5 - 3 * M) - M - A <= 0)
    moments, variables, is_linear = condition.loadings(condition.lifted.locations[0].rows.stop - 1)
    assert (*moments, variables, is_linear) == (7, close_to(1), False)
    assert written(M <= 1).loadings(0)[1:] == (0, True)


def test_every_matrix_must_be_semidefinite():
    condition = written(cp.bmat([[M, 1], [1, 1]]) >> 0, cp.bmat([[M, 0], [0, 1]]) >> 0)
    assert not is_met(condition, 0.5)
    for mean, is_feasible in (0.5, False), (1.5, True):
        found = condition.evaluate(Means(*np.array([[mean], [0], [1]])), None)
        assert found.is_feasible == is_feasible


@np.errstate(all="ignore")
def test_only_the_entries_outside_the_domain_are_infinite():
    node = node_of(cp.inv_pos(cp.hstack([M, -M])) <= 1)
    assert node.value([np.array([2.0, -2])]).tolist() == [0.5, INF]


def test_a_negative_multiplier_of_an_equality_is_rounded_as_its_size_is():
    support = written(M == 3, M <= 5).support(Combination(np.array([-1.0, 1])))
    assert (support.size, *support.error) == (8, 4 * EPS)
    assert written(M == 3).support(None).value == 0


@pytest.mark.parametrize("size", [1e3, 1e7])
def test_variables_that_matter_at_a_small_size_are_forgiven_little_and_summed_exactly(size):
    assert not is_met(written(1e-6 * M + A - B <= 0, A - B >= 0), 1e-5, size, size)


def test_a_small_variable_with_a_huge_slope_does_not_hide_that_others_are_large():
    c, d = cp.Variable(), cp.Variable()
    ties = d == M, c <= M, A >= M, B >= M, A >= B
    assert not is_met(written(*ties, d + A - B + 1e20 * c <= 0), 1e-3, 1e-3, 0, 1e17, 1e17)


def test_the_extra_digits_of_a_variable_count_inside_an_atom_too():
    assert is_met(written(A - M == 1e12, cp.abs(A) <= 1e12 + 0.02), 0.01, 1e12)
    assert not is_met(written(A - M == 1e12, cp.abs(A) <= 1e12 + 0.005), 0.01, 1e12)


@np.errstate(all="ignore")
def test_a_variable_that_overflows_gets_no_more_digits():
    assert not is_met(written(A - M == 1), 0, INF)
    assert not is_met(written(A + B - M == 1), 0, 1e308, 1e308)


def test_what_a_concave_atom_is_forgiven_has_a_positive_price():
    condition = written(cp.log(M) >= 0)
    rows = np.zeros(len(condition.lifted.is_equality))
    rows[condition.lifted.locations[0].rows.stop - 1] = 3
    multiplier = Combination(rows, (TangentAt(0, [1.0], np.full(1, 3.0)),))
    found = inspect(condition, 0.9, noise=0.1, multiplier=multiplier)
    assert found.price == close_to(-3 * np.log(0.9))


def test_a_cut_of_a_matrix_has_no_atom_to_price():
    condition = written(cp.bmat([[M, 1], [1, 1]]) >> 0)
    cut = TangentAt(0, np.array([[1.0, -1]]), np.ones(1))
    multiplier = Combination(np.zeros(len(condition.lifted.is_equality)), (cut,))
    assert inspect(condition, 2, multiplier=multiplier)[:4] == (0, True, 0, 0)


@pytest.mark.parametrize(
    ("constrain", "mean", "at_first"),
    [
        (lambda: cp.exp(A + M - 1) <= 1, -0.1, True),
        (lambda: cp.bmat([[2 - A - M, 1], [1, 1]]) >> 0, -0.1, True),
        (lambda: cp.exp(M) <= 1, 0.1, False),
        (lambda: cp.bmat([[1 - M, 1], [1, 1]]) >> 0, 0.1, False),
    ],
)
def test_caution_widens_a_margin_and_never_a_favour(constrain, mean, at_first):
    condition, means = written(constrain()), Means(*np.array([[mean], [0.02], [1]]))
    ones = np.ones(condition.lifted.size)
    assert condition.evaluate(means, ones).is_feasible == at_first
    assert not condition.evaluate(means, ones, caution=9).is_feasible


def test_the_residual_of_a_curve_is_measured_by_its_slope():
    assert inspect(written(cp.inv_pos(M) <= 1), 0.5).residual == close_to(1 / 4)


def test_an_eigenvalue_in_a_variable_is_a_curve_and_no_kink():
    # The truth is m = 0, but at a large a any m misses by next to nothing.
    condition = written(cp.lambda_max(cp.bmat([[A, M], [M, 0]])) <= A)
    assert condition.variables.magnifying.rows.any()
    assert not is_met(condition, 1e-7, 1)


def test_a_mean_within_its_noise_of_a_trough_is_forgiven():
    for mean in 0.05, -0.05:
        assert is_met(written(cp.square(M) <= 0), mean, noise=0.1)


@np.errstate(all="ignore")
def test_an_atom_is_infinite_at_an_infinite_argument_and_where_it_has_no_value():
    pair, matrix = cp.hstack([M, 2 * M]), cp.bmat([[M, 0], [0, 1]])
    assert node_of(cp.inv_pos(M) <= 1).value([np.array(INF)]) == INF
    assert node_of(cp.quad_over_lin(M, A) <= 1).value([np.array(0.0), np.array(0.0)]) == INF
    assert node_of(cp.geo_mean(pair) >= 1).value([np.array([0.0, -1])]).tolist() == -INF
    fraction = node_of(cp.matrix_frac(pair, matrix) <= 1)
    assert fraction.value([np.full(2, INF), np.eye(2)]) == INF
    assert fraction.value([np.ones(2), np.diag([0.0, 1])]) == INF
    inverse = node_of(cp.tr_inv(matrix) <= 1)
    assert inverse.value([np.array([[1, -1], [-1, 1]]) + 4 * EPS * np.eye(2)]) == INF
    assert inverse.value([np.diag([0.0, 1])]) == INF
    assert node_of(cp.inv_pos(M) <= 1).tangent([-1.0]) is None


def test_a_tangent_in_a_matrix_is_taken_at_its_symmetric_part():
    # At the identity, log det X ≤ tr X - 2.
    node = node_of(cp.log_det(cp.bmat([[M, 1], [0, 1]])) >= 0)
    matrix, offset, _ = node.tangent((np.array([[1.0, 0.5], [-0.5, 1]]),))
    assert (*matrix.ravel(), *offset) == close_to((-1, 1, 1))


def test_a_falling_tangent_has_terms_of_the_same_size():
    assert node_of(cp.square(2 * M + 4) <= 1).tangent([-3.0]).sizes == 9 + 6 * (7 + 2)


def test_a_ragged_point_has_no_tangent():
    assert node_of(cp.sqrt(M) >= 1).tangent([[1.0, [2.0]]]) is None


def worst(constraint, *point, noise=0.0):
    node, point = node_of(constraint), [np.array(x, float) for x in point]
    return node.worst_value(point, [noise + 0 * x for x in point], node.slopes(point))


@pytest.mark.parametrize("x", [-128, 128])
def test_the_rounding_of_an_argument_is_magnified_by_its_atom(x):
    assert worst(cp.exp(M) <= 1, x) / np.exp(x) - 1 == close_to(EPS * (16 * 128 + 20), 1e-3)


def test_each_entry_of_a_matrix_is_moved_up_its_own_slope():
    x = np.array([[1, 1, -1], [-1, 0, 1]])
    assert worst(cp.sum_squares(M * np.ones((2, 3))) <= 1, x, 1, noise=0.5) == close_to(5 * 1.5**2)


def test_an_atom_whose_terms_cancel_pays_for_the_size_of_those():
    # Each value is 0, to within the rounding of terms that add up to 2 or to 4.
    pair, signs = cp.hstack([M, 2 * M]), np.array([[1.0, -1], [-1, 1]])
    assert worst(cp.kl_div(M, A) <= 1, 1, 1) == close_to(32 * EPS)
    assert worst(cp.quad_form(pair, signs) <= 1, [-1, -1], signs) == close_to(64 * EPS)
    assert worst(cp.quad_form(pair, signs**2) <= 1, [1, -1], signs**2) == close_to(64 * EPS)
    top = cp.lambda_max(cp.bmat([[M, 0], [0, 1]])) <= 1
    assert worst(top, np.diag([0, -4])) == close_to(64 * EPS)


def test_an_atom_pays_for_the_size_of_its_value_whatever_its_sign():
    pair = cp.hstack([M, 2 * M])
    assert size_of_terms(cp.log(M), [np.array(0.5)], np.array(-3.0)) == 3
    assert size_of_terms(cp.kl_div(M, A), [np.array(1.0), np.array(2.0)], np.array(4.0)) == 7
    assert size_of_terms(cp.quad_form(pair, -np.eye(2)), [np.ones(2), -np.eye(2)], -2.0) == 4


def test_several_vectors_give_an_inequality_each():
    [matrix] = written(cp.bmat([[M, -3], [-3, 1]]) >> 0).lifted.matrices
    assert matrix.tangent(np.array([[1.0, -2], [0, 1]])).offset.tolist() == [-16, -1]


def test_a_negative_entry_of_a_matrix_has_its_rounding_too():
    assert least([[1, -1], [-1, 1]], is_strict=True) == close_to(-32 * EPS, 0.1)


def test_a_zero_on_the_diagonal_does_not_hide_an_entry_that_is_not_a_number():
    matrix = np.array([[0, np.nan], [np.nan, 1]])
    assert Semidefinite.least_eigenvalue(matrix, np.zeros((2, 2)), False)[0] == -INF


def test_the_noise_of_one_entry_is_forgiven_no_more_than_the_whole_diagonal():
    assert least([[1, 5], [5, 1]], 9 - 9 * np.eye(2)) == close_to(-3)


def test_the_margin_of_a_matrix_is_in_its_own_units():
    _, margin = Semidefinite.least_eigenvalue(8 * np.eye(2), np.ones((2, 2)), False)
    assert margin == close_to([-2, -2])


def test_the_terms_of_rows_and_of_cuts_add_up():
    # The rows give 2m - 10 and the square, and the cut at -1 gives -2m - 1 less the square.
    condition = written(cp.square(M) + 2 * M <= 10)
    rows = np.zeros(len(condition.lifted.is_equality))
    rows[condition.lifted.locations[0].rows.stop - 1] = 2
    cuts = TangentAt(0, [-1.0], np.full(1, 2.0)), TangentAt(0, [5.0], np.zeros(1))
    support = condition.support(condition.scaled(Combination(rows, cuts), 0.25))
    assert (support.value, support.size, *support.error) == (-5.5, 6.5, 4 * EPS)


def test_a_row_is_evaluated_at_the_variables_of_a_witness_only_if_they_fit():
    condition = written(M <= A)
    assert condition.row_values(np.ones(1), np.array([0, 5.0])) == -4
    assert condition.row_values(np.ones(1), np.full(3, 5.0)) == 1


def test_the_sizes_of_variables_are_kept_from_one_layer_to_the_next():
    variables = written(M <= 4 * A + 400, A <= 2 * B).variables
    assert variables.usual == close_to([0, 1 / 4, 1 / 8])
    assert variables.extent == close_to([0, 125, 12.5])
    assert written(M <= A / 8, B <= 3).variables.usual == close_to([0, 8, 3])


def test_a_variable_beside_a_weight_has_the_size_of_one_weight():
    condition = written(gel.weights(4)[0] <= A)
    assert condition.variables.usual.max() == close_to(standard_errors(condition.columns)[0])
