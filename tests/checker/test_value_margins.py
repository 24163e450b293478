"""Each check on the value of an objective, with a witness that it alone turns away.

Most use chi-square on the two rows Y = ∓1. The ratios 1 + tY then have the mean t and W = 2t², so
the largest mean within a budget of 1/2 is 1/2.
"""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker import scales
from cvxgel.checker.certificate import ValueCertificate
from cvxgel.checker.values import AtLevel, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.condition import Combination
from cvxgel.constraints.objectives import mean_goal
from cvxgel.data.numeric.arrays import EPS
from tests.checker.by_hand import claim_of, close_to, vectors
from tests.checker.forgery import last_ruling

Y, CHI, INF = np.array([-1.0, 1]), gel.ChiSquare(), np.inf


def judge_of(budget=0.5, divergence=CHI, column=Y, denominator=None, tol=1e-6):
    """Its multipliers are μ, an idle one, and ν. The scores are μ + ν (column - level)."""
    claim = claim_of(divergence, gel.Moments(np.zeros(len(column))))
    return ValueJudge(mean_goal(claim, np.array(column, float), budget, denominator), tol)


def tilted(t, level=None, unit=1.0):
    """The ratios 1 + tY, and the multipliers whose scores are tY, if the column is unit · Y."""
    level = t * unit if level is None else level
    return AtLevel(level, Witness(vectors(t * level / unit, 0, t / unit), 1 + t * Y))


def along(level, mu, nu, idle=0):
    return AtLevel(level, Witness((None,) * 3, direction=vectors(mu, idle, nu)))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_best_weights_with_their_multipliers_are_optimal(unit):
    proof = judge_of(column=unit * Y)(ValueWitness(tilted(0.5, unit=unit)))
    assert (proof.status, proof.checked_by, proof.direction) == ("optimal", "numpy", None)
    assert (proof.lower, proof.upper) == close_to((unit / 2, unit / 2))
    assert (proof.scale, proof.rounding) == close_to((unit / np.sqrt(2), 8 * EPS * unit))


def test_weights_beyond_the_budget_reach_nothing():
    assert judge_of()(ValueWitness(tilted(0.5 + 1e-11))).lower == -INF
    assert judge_of(0.5 - 100 * EPS)(ValueWitness(tilted(0.5))).lower == 0.5


def test_weights_that_miss_their_level_reach_nothing_even_with_no_budget():
    assert judge_of(INF)(ValueWitness(tilted(0.5, level=0.6))).lower == -INF


def test_the_bound_is_the_tangent_of_the_dual():
    for level in 0.25, -3, 0.4:
        assert judge_of().upper(tilted(0.25, level)) == close_to(0.625)
    assert judge_of().upper(tilted(1.0)) == close_to(0.625)
    assert judge_of()(ValueWitness(tilted(0.25), tilted(0.5))).gap == close_to(0.25)


def test_a_minimum_has_the_bounds_of_minus_the_objective():
    judge = ValueJudge(judge_of().goal._replace(sign=-1))
    proof = judge(ValueWitness(tilted(0.25)))
    assert (proof.lower, proof.upper) == close_to((-0.625, -0.25))


def test_a_ratio_is_bounded_only_at_a_level_that_is_out_of_reach():
    # The ratio is the mean over 1/10, so its largest value is 5. The tangent would say 2.875.
    judge = judge_of(denominator=np.full(2, 0.1))
    assert judge.upper(AtLevel(2.5, tilted(0.25).witness)) == INF
    assert judge.upper(AtLevel(6.0, tilted(0.6).witness)) == 6
    proof = judge(ValueWitness(*(AtLevel(10 * t, tilted(t).witness) for t in (0.5, 0.5 + 1e-8))))
    assert (proof.status, proof.scale) == ("optimal", close_to(10 / np.sqrt(2), 1e-6))


def test_a_face_bounds_nothing_below_its_own_level():
    # At the level 1 all the mass is on the last row. There any ν gives the same W, 4 log 2, and
    # the tangent with a small ν would put the value far below 0.
    witness = Witness(vectors(np.log(2), 0, 1e-3), faces=(vectors(0, 0, 1),))
    assert judge_of(0.5, gel.ET()).upper(AtLevel(1.0, witness)) == 1
    # With no price the face still owes its W to the objective, so the problem is not infeasible.
    unpriced = replace(witness, multipliers=vectors(np.log(2), 0, 0))
    assert judge_of(0.5, gel.ET()).upper(AtLevel(1.0, unpriced)) == 1
    assert judge_of(3, gel.ET()).upper(AtLevel(1.0, unpriced)) == INF


def test_multipliers_that_ignore_the_objective_prove_only_that_no_weights_will_do():
    claim = claim_of(CHI, gel.Moments(Y, 0.5))
    for level in 0.0, -INF:
        witness = ValueWitness(ceiling=AtLevel(level, Witness(vectors(0.25, 0.5, 0))))
        short, enough = (ValueJudge(mean_goal(claim, Y, b))(witness) for b in (0.49, 0.5))
        assert (short.status, short.upper, short.gap) == ("infeasible", -INF, 0)
        assert (enough.status, enough.lower, enough.upper) == ("inconclusive", -INF, INF)


def test_a_direction_bounds_the_value_by_the_hull():
    judge = judge_of(INF, gel.ET())
    for level in 0.0, 1.0, 3.0:
        assert 1 <= judge.upper(along(level, 2 * (level - 1), 2)) < 1 + 1e-11
    assert judge.upper(along(0.0, 0, 1)) == INF
    assert judge.upper(tilted(0.5)) == INF
    # Signed weights have no hull.
    assert judge_of(INF).upper(along(1.0, 0, 1)) == INF


def test_a_direction_pays_for_its_rounding():
    # The gain is -1, from a term of that size. The first row's score has terms of size 2.
    judge = judge_of(INF, gel.ET())
    assert judge.upper(along(0.0, -1, 1)) - 1 == close_to(257 * EPS, 1e-3)


def test_the_price_of_a_direction_is_not_taken_from_the_multipliers():
    witness = Witness(vectors(0, 0, 1e6), direction=vectors(-1, 0, 1))
    assert judge_of(INF, gel.ET()).upper(AtLevel(0.0, witness)) == close_to(1)


def test_signed_weights_could_make_anything_of_scores_that_only_count_as_zero():
    # The objective is 1e-15 Y, which has no bound, but two huge terms make its scores look level.
    claim = claim_of(CHI, gel.Moments([[1, 1, 0], [1, 1, 0]], [0, 0, 0]), normalize=False)
    judge = ValueJudge(mean_goal(claim, 1e-15 * Y, INF))
    assert judge.upper(AtLevel(0.0, Witness((), direction=vectors([1, -1, 0], 1)))) == INF
    # Where a constraint really does cancel the objective, that is a bound.
    judge = ValueJudge(mean_goal(claim_of(CHI, gel.Moments(Y, 0)), Y, INF))
    assert 0 < judge.upper(along(0.0, 0, 1, idle=-1)) == close_to(2e-3 * EPS, 1e-3)


def far_along(level):
    return AtLevel(level, Witness((None,) * 3, 1 + level * Y))


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_only_an_absurdly_far_point_shows_that_there_is_no_bound(unit):
    judge, start = judge_of(INF, column=unit * Y), tilted(0.0)
    for level, is_ray in (1e30, False), (0.9e40, False), (1.1e40, True), (1e152, False):
        level *= max(unit, 1)
        far = AtLevel(level, Witness((None,) * 3, 1 + level / unit * Y))
        assert (judge(ValueWitness(start, far=far)).status == "unbounded") == is_ray


def test_a_bound_that_is_merely_far_is_no_ray():
    judge = ValueJudge(mean_goal(claim_of(CHI, gel.Moments(Y, upper=1e60)), Y, INF))
    start = AtLevel(0.0, Witness((None,) * 3, np.ones(2)))
    assert judge(ValueWitness(start, far=far_along(1e50))).lower <= 0
    assert judge.far_out(1e99) is None
    assert judge.far_out(1e101) is not None


def test_a_ray_needs_a_start_a_budget_and_weights_that_get_there():
    start, far = tilted(0.0), far_along(1e50)
    assert judge_of(INF)(ValueWitness(far=far)).lower == -INF
    assert judge_of(1e6)(ValueWitness(start, far=far)).lower == 0
    assert judge_of(INF)(ValueWitness(start, far=far._replace(level=2e50))).lower == 0


def test_a_ray_is_forgiven_in_proportion_to_its_level():
    assert judge_of(INF, column=4 * Y).far_out(1e50).reach == close_to(1e50 / np.sqrt(8))
    m = gel.expect(np.c_[Y, Y])
    judge, _ = last_ruling(lambda: gel.Problem(CHI, []).maximize(m @ [1, 1e-9], budget=0.5))
    assert judge.far_out(1e50).reach == close_to(1e56 * np.sqrt(2), 1e-6)
    constant, _ = last_ruling(lambda: gel.Problem(CHI, []).maximize(0 * m[0], budget=0.5))
    assert constant.far_out(1e50) is None


@pytest.mark.parametrize("level", [np.nan, INF, 1e151, -1e151])
def test_a_level_at_which_no_claim_can_be_stated_proves_nothing(level):
    part = tilted(0.5)._replace(level=level)
    proof = judge_of()(ValueWitness(part, part))
    assert (proof.lower, proof.upper, judge_of().upper(part)) == (-INF, INF, INF)


def test_a_gap_is_measured_against_the_standard_error_of_the_objective():
    for short, status in (6e-7, "optimal"), (8e-7, "inconclusive"):
        assert judge_of()(ValueWitness(tilted(0.5 - short), tilted(0.5))).status == status
    # Where the weights move the objective by more than that, the move is the scale.
    assert judge_of(18)(ValueWitness(tilted(3.0))).scale == close_to(3)


def test_multipliers_cannot_raise_the_scale_above_that_of_the_objective():
    # The second constraint is idle, but with a multiplier it spreads the scores.
    y, z = np.r_[Y, Y], np.array([1e3, 1e3, -1e3, -1e3])
    judge = ValueJudge(mean_goal(claim_of(CHI, gel.Moments(z, 0)), y, 1.0))
    proof = judge(ValueWitness(AtLevel(0.25, Witness(vectors(0, 1, 0.25), 1 + y / 4))))
    assert proof.scale == close_to(0.5 + 0.25)


def objective_of(expression, auxiliary=None, ratios=(1.0, 1.0), level=0.0):
    judge, _ = last_ruling(lambda: gel.Problem(CHI, []).maximize(expression, budget=0.02))
    condition = judge.at(level).claim.conditions[judge.goal.place]
    return scales.Objective(condition, judge.goal.row, np.array(ratios), auxiliary)


def test_the_ceiling_on_a_scale_is_the_standard_error_and_the_move():
    m, error = gel.expect(Y), np.sqrt(0.5)
    assert objective_of(3 * m, level=0.5).ceiling(0.5) == close_to(3 * error + 0.5)
    # A level far from the sample's own objective counts for no more than the value does.
    assert objective_of(3 * m, level=100.0).ceiling(2) == close_to(3 * error + 2 + 3)
    # A curve counts by its gentler side, or by the other if that one is past a pole.
    assert objective_of(cp.log(m + 1)).ceiling(0) == close_to(np.log(1 + error))
    with np.errstate(invalid="ignore"):
        assert objective_of(cp.log(2 * m + 1)).ceiling(0) == close_to(np.log(1 + 2 * error))


def test_the_spread_of_scores_leaves_out_their_mean_and_the_rows_that_a_face_forces():
    claim, ones = claim_of(CHI, gel.Moments([0, 2, 9, 9], 0)), np.ones(4)
    pinned = np.array([np.nan, np.nan, 0, 0])
    spread = scales.standard_error_of_scores(claim, vectors(5, 3), ones, pinned)
    assert spread == close_to(3 * np.sqrt(0.5 / 4))
    free = claim_of(CHI, gel.Moments([3, 3, 3, 3], 0), normalize=False)
    assert scales.standard_error_of_scores(free, vectors(1), ones, None) == close_to(1.5)
    assert scales.standard_error_of_scores(free, vectors(1), -2 * ones, None) == close_to(9)


def test_a_flat_value_is_its_own_scale_unless_it_is_zero():
    slopes, peak = np.array([[2.0, 0, 5], [-1, 0, -5]]), np.array([[2.0, 7], [1, -7]])
    assert scales.scale_of_a_flat_value(slopes, -100, 1e-6) == 7
    assert scales.scale_of_a_flat_value(slopes, -3e-9, 1e-6) == 3e-9
    assert scales.scale_of_a_flat_value(slopes, 1.5e-9, 1e-6) == 2
    assert scales.scale_of_a_flat_value(peak, 0.9e-6, 1e-6) == 2
    assert scales.scale_of_a_flat_value(peak, 1.1e-6, 1e-6) == 1.1e-6
    assert scales.rounding_of_terms(slopes, 100, 9) == 16 * EPS * 3 * 6
    assert scales.rounding_of_terms(slopes, 2, 9) == 16 * EPS * 3 * 2


def test_a_value_that_its_own_set_stops_is_measured_against_itself():
    m = gel.expect(Y)
    judge, _ = last_ruling(lambda: gel.Problem(CHI, [m <= 0.25]).maximize(m))
    ceiling = AtLevel(0.25, Witness((), direction=(None, Combination(np.full(2, 3.0)))))
    for short, status in (2e-7, "optimal"), (3e-7, "inconclusive"):
        reached = AtLevel(0.25 - short, Witness((None, None), 1 + Y / 4))
        proof = judge(ValueWitness(reached, ceiling))
        assert (proof.status, proof.scale, proof.checked_by) == (status, close_to(0.25), "solver")
        assert proof.widening == close_to(4 * EPS * 0.25, 1e-5)
        assert proof.rounding == close_to(EPS * (16 * (0.25 + 1 + np.sqrt(2) / 4) + 2), 1e-5)


def test_the_status_of_a_value_needs_a_closed_gap_and_a_small_residual():
    def status(lower, upper, residual=0.0, **options):
        return ValueCertificate(lower, upper, residual, **options).status

    assert status(0, 3, 0.5, tol=0.5, scale=4, rounding=1) == "optimal"
    assert status(0, 3.1, tol=0.5, scale=4, rounding=1) == "inconclusive"
    assert status(1, 0) == status(0, 0, 1e-3) == status(0, 1, scale=INF) == "inconclusive"
    assert status(0, 0, tol=1e-16) == status(-INF, INF) == "inconclusive"
    assert status(1, 1) == "optimal"
    assert status(INF, INF) == status(-INF, -INF) == "unbounded"


def test_a_ratio_is_inconclusive_if_time_runs_out_before_its_denominator_is_shown_positive():
    # Within this budget the denominator can reach 0, so no value would be right.
    m, problem = gel.expect(np.r_[-2.0:3]), gel.Problem(gel.EL(), [])
    with pytest.raises(ValueError, match="must be positive"):
        problem.maximize(m / (m + 1), budget=50)
    result = problem.maximize(m / (m + 1), budget=50, time_limit=0)
    assert (result.certificate.lower, result.certificate.upper) == (-INF, INF)
    assert result.status == "inconclusive"
    assert np.isnan(result.value)
    assert "time limit" in result.message


def test_a_missing_price_is_no_price():
    # These multipliers leave room in the budget, and say nothing of the objective.
    assert judge_of().upper(AtLevel(0.0, Witness((np.zeros(1), None, None)))) == INF
    assert judge_of(0).upper(AtLevel(0.0, Witness(()))) == INF
    assert judge_of(0, denominator=np.ones(2)).upper(AtLevel(-3.0, Witness(()))) == INF


def test_a_face_leaves_the_room_that_the_budget_has():
    witness = Witness(vectors(np.log(2), 0, 0.5), faces=(vectors(0, 0, 1),))
    assert judge_of(4 * np.log(2) + 1, gel.ET()).upper(AtLevel(1.0, witness)) == close_to(1.5)
    # With no price, a budget that is just spent does not rule the face out.
    claim = claim_of(gel.Bounded(CHI, 0.5, 1.5), gel.Moments(Y, 0.5))
    spent = Witness((), faces=(vectors(0, 1, 0),))
    assert ValueJudge(mean_goal(claim, Y, 0.5, np.ones(2))).upper(AtLevel(-3.0, spent)) == INF


def test_a_direction_that_ignores_the_objective_proves_that_no_weights_will_do():
    judge = ValueJudge(mean_goal(claim_of(gel.ET(), gel.Moments(Y, 3)), Y, INF))
    proof = judge(ValueWitness(ceiling=along(0.0, 1, 0, idle=1)))
    assert (proof.status, proof.direction.tolist()) == ("infeasible", [1, 0])


def test_a_bound_from_a_distant_level_is_rounded_upward():
    # The rise is -2⁴⁰ and a little.
    level = 2.0**40
    assert judge_of(INF, gel.ET()).upper(along(level, level - 1, 1)) > 1


def test_a_negative_value_is_measured_as_a_positive_one_is():
    level, witness = tilted(0.5)
    proof = judge_of(column=Y - 100)(ValueWitness(AtLevel(level - 100, witness)))
    assert (proof.scale, proof.rounding) == close_to((np.sqrt(0.5), 16 * EPS * 99.5))


def test_a_distant_bound_on_one_side_does_not_raise_the_rounding():
    for reached, ceiling in (tilted(0.25, -1e9), tilted(0.5)), (tilted(0.5), tilted(1e-9)):
        assert judge_of()(ValueWitness(reached, ceiling)).rounding < 100 * EPS


def test_a_ceiling_with_no_weights_or_no_level_that_is_reached_has_no_scale():
    no_weights = AtLevel(0.5, Witness(()))
    no_level = AtLevel(-INF, Witness((), np.ones(2)))
    for reached in None, no_weights, no_level:
        proof = judge_of()(ValueWitness(reached, tilted(0.5)))
        assert (proof.lower, proof.scale, proof.rounding) == (-INF, 0, 0)


def test_each_mean_is_moved_by_its_own_standard_error_in_both_directions():
    m, error = gel.expect(np.c_[Y, 2 * Y]), np.sqrt(0.5)
    changes = objective_of(m[0] - 3 * m[1], level=9.0).changes(0, 2.0, True)
    assert changes == close_to(error * np.array([[-2, 12], [2, -12]]))
    assert objective_of(m[0] - 3 * m[1]).changes(0, 1.0, np.array([True, False])).shape == (2, 1)


def test_the_size_of_a_variable_stands_in_for_its_standard_error():
    objective = objective_of(gel.expect(Y) - cp.abs(cp.Variable() - 5))
    size = objective.condition.loadings(objective.row).variables
    assert size > 0
    assert objective.ceiling(0) == close_to(np.sqrt(0.5) + size)
    assert objective.ceiling(1e3) == close_to(np.sqrt(0.5) + 1e3)


def test_a_price_so_small_that_the_rise_overflows_still_gives_a_bound():
    judge = ValueJudge(mean_goal(claim_of(CHI, gel.Moments(Y, 0.5)), Y, 0.49))
    assert judge.upper(AtLevel(0.0, Witness(vectors(0.25, 0.5, 5e-324)))) == 0
    judge = ValueJudge(mean_goal(claim_of(gel.ET(), gel.Moments(Y, 3)), Y, INF))
    assert judge.upper(along(0.0, 1, 5e-324, idle=1)) == 0


def test_a_direction_whose_scores_underflow_does_not_hold_the_value_to_its_level():
    assert judge_of(INF, gel.ET(), 0.4 * Y).upper(along(0.0, 0, 5e-324)) >= 0.4


def test_a_price_on_a_level_of_minus_infinity_proves_no_infeasibility():
    m = gel.expect(Y)
    judge, _ = last_ruling(lambda: gel.Problem(CHI, []).maximize(-cp.abs(m), budget=0.5))
    rows = np.zeros(len(judge.at(0.0).claim.conditions[-1].lifted.is_equality))
    rows[judge.goal.row] = 1
    assert judge.upper(AtLevel(-INF, Witness((None, Combination(rows))))) == INF


def test_a_ray_of_a_ratio_is_measured_by_its_numerator():
    assert judge_of(INF, CHI, 4 * Y, Y + 2).far_out(1e50).reach == close_to(1e50 / np.sqrt(8))
    assert judge_of(INF, CHI, 1e20 * (Y + 2), 1e20 * (Y + 2)).far_out(1e50) is None


def test_a_ceiling_with_no_price_gives_no_scale():
    unpriced = Witness(vectors(np.log(2), 0, 0), faces=(vectors(0, 0, 1),))
    proof = judge_of(0.5, gel.ET())(ValueWitness(tilted(0.0), AtLevel(1.0, unpriced)))
    assert (proof.upper, proof.scale) == (1, 0)


def test_wild_weights_cannot_raise_the_scale_of_a_ratio():
    # The ratio is near 1000. The level 1 counts for itself, and the standard error 1 + √n times.
    judge = judge_of(column=Y + 100, denominator=np.full(2, 0.1))
    wild, ceiling = Witness((), 1 + 1e3 * Y), AtLevel(1006.0, tilted(0.6).witness)
    proof = judge(ValueWitness(AtLevel(1.0, wild), ceiling))
    assert proof.scale == close_to(1 + 10 * (np.sqrt(0.5) + 1))


def with_a_fixed_term(size, unit=1.0, budget=1.0, divergence=CHI):
    """The objective is unit · (y + size · z + 100) on four rows, and the mean of z is held at 0."""
    y, z = np.r_[Y, Y], np.repeat(Y, 2)
    claim = claim_of(divergence, gel.Moments(z, 0))
    return ValueJudge(mean_goal(claim, unit * (y + size * z + 100), budget)), y


@pytest.mark.parametrize("unit", [2.0**-30, 1])
@pytest.mark.parametrize(("size", "scale"), [(1e3, 0.5), (7e8, 0.5), (2e9, 100.5)])
def test_a_term_that_is_held_fixed_raises_the_scale_only_if_it_swamps_the_scores(size, scale, unit):
    judge, y = with_a_fixed_term(size, unit)
    reached = AtLevel(100.25 * unit, Witness((), 1 + y / 4))
    ceiling = AtLevel(100.5 * unit, Witness(vectors(0.25, -size / 2, 0.5 / unit)))
    assert judge(ValueWitness(reached, ceiling)).scale == close_to(scale * unit, 1e-5)


def test_a_value_that_the_hull_stops_takes_the_larger_of_its_two_scales():
    judge, y = with_a_fixed_term(1e3, budget=INF, divergence=gel.ET())
    reached = AtLevel(100.5, Witness((), 1 + y / 2))
    assert judge(ValueWitness(reached, along(101.0, 0, 1, idle=-1e3))).scale == close_to(101)
    reached = AtLevel(0.9, Witness((), 1 + 0.9 * Y))
    assert judge_of(INF, gel.ET())(ValueWitness(reached, along(1.0, 0, 1))).scale == close_to(0.9)


def test_a_constant_objective_has_no_scale():
    judge, _ = last_ruling(lambda: gel.Problem(CHI, []).maximize(0 * gel.expect(Y), budget=0.5))
    ceiling = AtLevel(0.0, Witness((), direction=(None, Combination(np.ones(1)))))
    proof = judge(ValueWitness(AtLevel(-1.0, Witness((), np.ones(2))), ceiling))
    assert (proof.lower, proof.upper, proof.scale) == (-1 - 4 * EPS, pytest.approx(0), 0)


def stopped_at(level, constraint, *rows):
    """The ruling on the largest mean, from weights that fall well short and a direction."""
    judge, _ = last_ruling(lambda: gel.Problem(CHI, [constraint(m := gel.expect(Y))]).maximize(m))
    ceiling = AtLevel(level, Witness((), direction=(None, Combination(np.array(rows)))))
    return judge(ValueWitness(AtLevel(-1e-3, Witness((), 1 + level * Y)), ceiling))


@pytest.mark.parametrize("length", [1e-3, 1e3])
def test_a_value_of_zero_has_the_scale_of_the_objective_however_long_the_direction(length):
    proof = stopped_at(0.0, lambda m: m <= 0, length, length)
    assert proof.scale == close_to(np.sqrt(0.5) + 1e-3)


def test_an_equality_with_a_negative_price_is_not_taken_for_a_peak():
    assert stopped_at(1e-7, lambda m: -m == -1e-7, -1.0, 1.0).scale == close_to(1e-7, 1e-4)


def test_a_gap_that_the_scale_covers_is_allowed_no_more_rounding():
    proof = judge_of()(ValueWitness(tilted(0.5 - 6e-7), tilted(0.5)))
    assert proof.rounding == close_to(8 * EPS, 1e-5)


def test_the_scores_of_every_sample_count_in_their_spread():
    claim = claim_of(CHI, gel.Moments(Y, sample="a"), gel.Moments(Y, sample="b"))
    spread = partial(scales.standard_error_of_scores, claim, vectors(0, 0, 3, 1))
    assert spread(np.ones(4), None) == close_to(np.sqrt(5))
    assert spread(1 + np.r_[4 * Y, -2 * Y], None) == close_to(10)
    # A face may force every row of one sample.
    assert spread(np.ones(4), np.array([np.nan, np.nan, 1, 1])) == close_to(np.sqrt(4.5))


def test_a_level_below_the_objective_counts_as_one_above_it_does():
    assert objective_of(gel.expect(Y), level=-0.5).ceiling(0.5) == close_to(np.sqrt(0.5) + 0.5)


def test_a_high_peak_does_not_make_a_value_count_as_zero():
    assert scales.scale_of_a_flat_value(np.array([[1e6, 1], [1e6, -1]]), 0.5, 1e-6) == 0.5


def test_many_means_that_are_moved_at_once_do_not_all_move_alike():
    # They move by less than their standard errors, and a contrast of two still feels it.
    m = gel.expect(np.outer(Y, np.ones(40)))
    for weights in np.eye(40)[0], np.eye(40)[0] - np.eye(40)[3]:
        [[rise], _] = objective_of(m @ weights).changes(0, 1.0, True)
        assert 0.5 < abs(rise) / (np.sqrt(0.5) * np.abs(weights).sum()) <= 1


def test_a_claim_that_has_dropped_its_objective_has_no_price():
    # A ratio's claim at the level -inf is such a one.
    assert judge_of().goal.price(claim_of(CHI, gel.Moments(Y)), vectors(1, 1)) == 0


def test_a_fall_from_a_distant_level_is_shortened_by_its_rounding():
    judge, level = judge_of(), 2.0**40
    [columns] = judge.at(level).claim.conditions[-1].columns
    witness = Witness(vectors(columns.centre / 2, 0, 0.5))
    fall = (judge.at(level)(witness).lower - 0.5) / 4 / 0.5
    assert 0.5 <= level - fall < judge.upper(AtLevel(level, witness)) < 0.51


def test_means_that_are_not_in_the_objective_have_no_part_in_its_ceiling():
    m = gel.expect(np.outer(Y, np.ones(40)))
    assert objective_of(cp.log(m[0] + 1)).ceiling(0) == close_to(np.log(1 + np.sqrt(0.5)))


@np.errstate(invalid="ignore")
def test_a_move_past_a_pole_counts_for_nothing():
    objective = objective_of(cp.log(2 * gel.expect(Y) + 1))
    assert objective.changes(objective.row, 1.0, True)[1] == 0


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shift", [0, 2.0**14, 2.0**20])
def test_the_bounds_hold_though_the_level_is_rounded_into_a_large_constant(shift, sign):
    """The second mean is held at the shift, so its term is 0. The first reaches ±√(budget/4)."""
    m = gel.expect(np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) + [0, shift])
    problem = gel.Problem(CHI, [m[1] == shift])
    for budget in (0.3, 0.7, 1.1):
        solve = problem.maximize if sign > 0 else problem.minimize
        found = solve(m[0] + 1e6 * (m[1] - shift), budget=budget)
        proof = found.certificate
        assert found.status == "optimal"
        assert proof.lower <= sign * np.sqrt(budget / 4) <= proof.upper
        assert proof.lower <= found.value <= proof.upper
        assert 2 * proof.widening <= proof.rounding <= 10 * EPS * 1e6 * shift + 1e-8


def on_a_share(share, level):
    """Weights that leave this share of the mass on the last row."""
    return AtLevel(level, Witness((), 2.0 * np.array([1 - share, share])))


def test_weights_whose_denominator_has_all_but_vanished_reach_no_level():
    judge = judge_of(INF, gel.ET(), Y > 0, 1.0 * (Y > 0))
    for share, lower in (1e-7, 1), (1e-8, -INF), (0, -INF):
        assert judge(ValueWitness(on_a_share(share, 1.0))).lower == lower
    # Here a - tb is within the rounding of 0 at a level that no weights reach.
    assert judge(ValueWitness(on_a_share(0, 5.0))).lower == -INF


def test_a_small_denominator_does_not_widen_the_gap_that_is_allowed():
    # The ratio is largest, at 1, with all the mass on the row whose denominator is 1e-6.
    judge = judge_of(INF, gel.ET(), [1e-6, 0], np.array([1e-6, 1]))
    proof = judge(ValueWitness(on_a_share(0, 0.9), along(1.1, 1e-7, 1)))
    assert (proof.status, proof.lower, proof.upper) == ("inconclusive", 0.9, 1.1)
