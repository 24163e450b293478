"""Each check on a robust decision, with a witness that it alone turns away.

Most use chi-square on the two rows Y = ∓1 with a budget of 1/2. The worst weights for the losses
Y + a are then 1/4 and 3/4, and the worst case is a + 1/2.
"""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker.cvxpy_internals import stacked_coordinates
from cvxgel.checker.decisions import DecisionJudge, DecisionWitness, is_level
from cvxgel.checker.values import AtLevel
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.condition import Combination
from cvxgel.checker.written.reader import Reader
from cvxgel.constraints.objectives import mean_goal
from cvxgel.data.numeric.arrays import EPS
from tests.checker.by_hand import claim_of, close_to, vectors

Y, CHI, INF = np.array([-1.0, 1]), gel.ChiSquare(), np.inf
A, B = cp.Variable(), cp.Variable()


def judge_of(loss, *constraints, budget=0.5, divergence=CHI, **options):
    """For an affine loss. Its rows come after one for each constraint."""
    ball = claim_of(divergence, gel.Moments(np.zeros(loss.size)), **options)
    lifted = Reader([*constraints, loss == 0], *stacked_coordinates(loss.variables())).lifted()
    return DecisionJudge(lifted, ball, budget, partial(mean_goal, ball, budget=budget), 1e-6)


def floor(*rows):
    return DecisionWitness(floor=Combination(np.array(rows, float)))


def at(*point, shift=None):
    """A point whose losses are Y + shift, with the bound on their worst case."""
    level = (point[0] if shift is None else shift) + 0.5
    ceiling = AtLevel(level, Witness(vectors(0.25, 0, 0.5)))
    return floor(1, 0.25, 0.75)._replace(point=np.array(point, float), ceiling=ceiling)


def test_the_best_decision_with_the_worst_weights_is_optimal():
    proof = judge_of(Y + A, A >= 1)(at(1))
    assert (proof.status, proof.checked_by, proof.rounding) == ("optimal", "solver", 0)
    assert (proof.lower, proof.upper, proof.scale) == close_to((1.5, 1.5, 1))
    assert judge_of(Y + A, A >= 1)(at(1 + 2e-6)).status == "inconclusive"


def test_a_decision_that_misses_its_constraints_bounds_nothing():
    judge = judge_of(Y + A, A >= 1)
    assert judge(at(1 - 1e-15)).status == "optimal"
    for point in np.array([1 - 1e-10]), np.array([np.nan]), np.ones(2), [1.0], None:
        proof = judge(at(1)._replace(point=point))
        assert (proof.status, proof.lower, proof.upper) == ("inconclusive", close_to(1.5), INF)


def test_a_point_that_is_changed_in_place_is_judged_afresh():
    judge, point = judge_of(Y + A, A >= 1), np.ones(1)
    assert judge.is_feasible(point)
    point[0] = 0
    assert not judge.is_feasible(point)


def test_what_is_remembered_of_one_witness_does_not_serve_another():
    judge, witness, losses = judge_of(Y + A, A >= 1), at(1), Y + 1
    assert judge(witness).status == "optimal"
    with pytest.raises(ValueError, match="read-only"):
        witness.floor.rows[1] = 0
    assert judge(floor(1, 0, 1)).lower == -INF
    assert judge.of_worst_case(losses).upper(witness.ceiling) == close_to(1.5)
    losses += 1
    assert judge.of_worst_case(losses).upper(witness.ceiling) >= 2.5


@pytest.mark.parametrize("rows", [(1, 0.25 - 1e-11, 0.75 + 1e-11), (1.1, 0.35, 0.75)])
def test_the_weights_of_a_floor_must_be_in_the_ball(rows):
    assert judge_of(Y + A, A >= 1)(floor(*rows)).lower == -INF


def test_the_weights_of_a_floor_must_have_mass_one_even_with_no_budget():
    assert judge_of(Y + A, A >= 1, budget=INF)(floor(2, 1, 1)).lower == -INF


def test_a_floor_may_not_put_the_least_negative_weight_on_a_huge_gain():
    # The worst case is 1. A ratio of -1e-7 on the first row would add 5 to it.
    judge = judge_of(np.array([-1e8, 1]) + A, A >= 0, budget=9, divergence=gel.ET())
    assert judge(floor(1, 0, 1)).lower == close_to(1)
    assert judge(floor(1 - 5e-8, -5e-8, 1)).lower == -INF


def test_a_floor_may_not_pass_the_cap_on_a_ratio():
    capped = gel.Bounded(CHI, upper=1.5)
    judge = judge_of(1e8 * (Y > 0) + A, A >= 0, budget=9, divergence=capped)
    assert judge(floor(1, 0.25, 0.75 + EPS)).lower == close_to(7.5e7)
    assert judge(floor(1 + 1e-7, 0.25, 0.75 + 1e-7)).lower == -INF


def test_a_floor_may_not_weigh_a_row_that_takes_no_part():
    judge = judge_of(np.r_[Y, 100] + A, A >= 1, base_weights=[1, 1, 0])
    assert judge(floor(1, 0.5, 0.5, 0)).lower == close_to(1)
    assert judge(floor(2, 0.5, 0.5, 1)).lower == -INF


def test_the_decision_must_cancel_in_a_floor():
    # The first would read a ≥ 2, and the second would take no account of a.
    for price in 2, 0, 1 + 1e-10, -1:
        assert judge_of(Y + A, A >= 1)(floor(price, 0.25, 0.75)).lower == -INF
    assert judge_of(Y + A, A >= 1)(floor(1, 1)).lower == -INF


def test_a_floor_pays_for_its_rounding_and_more_at_a_large_point():
    # The slope's terms have the size 2, and the decision's range is 100. The value's are of size 2.
    judge = judge_of(Y + A, A >= 1)
    assert 1.5 - judge(floor(1, 0.25, 0.75)).lower == close_to(2 * EPS * (200 + 2), 1e-3)
    for point in 1e6, -1e6:
        assert 1.5 - judge(at(point)).lower == close_to(4e6 * EPS, 1e-3)


def test_constraints_must_clash_by_more_than_rounding_to_rule_out_every_decision():
    clash = floor(1, 1, 0, 0)
    proof = judge_of(Y + A, A >= 1, A <= 1 - 1e-9)(clash)
    assert (proof.status, proof.lower) == ("infeasible", INF)
    for top in 1, 2, 1 - 800 * EPS:
        assert judge_of(Y + A, A >= 1, top >= A)(clash).lower == -INF


def ray(*point, start=(0.0,)):
    return DecisionWitness(np.array(point), start=start and np.array(start))


def test_only_an_absurd_fall_shows_that_there_is_no_least_value():
    for unit in 1e-3, 1, 1e3:
        judge, far = judge_of(unit * (Y + A), unit * A <= 0), 1e40 * max(unit, 1) / unit
        assert judge(ray(-1.1 * far)).status == "unbounded"
        assert judge(ray(-0.9 * far)).status == "inconclusive"
    assert judge_of(Y + A, A >= -1e60)(ray(-1e50)).status == "inconclusive"


def test_a_ray_must_be_feasible_and_so_must_its_start():
    assert judge_of(Y + A, A >= -1)(ray(-1e50)).status == "inconclusive"
    for start in None, (1.0,), (0.0, 0.0):
        assert judge_of(Y + A, A <= 0)(ray(-1e50, start=start)).status == "inconclusive"
    assert judge_of(Y + A, A <= 0)(ray(-1e50, 0.0)).status == "inconclusive"


def test_far_along_a_ray_only_the_direction_must_be_right():
    judge = judge_of(Y + A, A + B == 1)
    assert judge(ray(-1e50, 1e50 * (1 + 50 * EPS), start=(0.0, 1))).status == "unbounded"
    assert judge(ray(-1e50, 1e50 * (1 + 1e-10), start=(0.0, 1))).status == "inconclusive"


def test_a_worst_case_needs_a_ceiling_unless_the_weights_cannot_matter():
    point = DecisionWitness(np.ones(1))
    assert judge_of(Y + A)(point).upper == INF
    assert judge_of(Y + A, budget=0)(point).upper == 1
    assert judge_of(2 * EPS * Y + A)(point).upper == 1 + 2 * EPS
    assert is_level(np.zeros(2))
    assert is_level(-1e6 * (1 + 4 * EPS * Y))
    assert not is_level(1e-6 * (1 + 20 * EPS * Y))


def test_an_infinite_loss_or_an_empty_ball_gives_no_upper_bound():
    assert judge_of(Y + 1e300 * A, budget=0)(DecisionWitness(np.array([-1e300]))).upper == INF
    ball = claim_of(CHI, gel.Moments(Y, 1))
    lifted, worst = judge_of(Y + A).lifted, partial(mean_goal, ball, budget=0.5)
    witness = DecisionWitness(np.ones(1), AtLevel(0.0, Witness(vectors(1, 1, 0))))
    assert DecisionJudge(lifted, ball, 0.5, worst, 1e-6)(witness).upper == INF


def test_a_decision_cannot_raise_the_scale_by_spreading_its_losses():
    # With no budget only the mean loss counts, so any a is as good as any other.
    judge = judge_of(Y * A + 3, budget=0)
    for a, scale in (0.5, 0.5), (1e3, judge.usual_loss):
        assert judge(floor(0.5, 0.5)._replace(point=np.array([a]))).scale == close_to(scale)
    assert judge.usual_loss == 6


def test_a_huge_decision_cannot_raise_the_rounding_that_is_forgiven():
    judge = judge_of(Y + A - B, A >= B)
    proof = judge(at(2.0**50 + 1, 2.0**50, shift=1))
    assert proof.status == "inconclusive"
    value = min(abs(proof.lower), abs(proof.upper))
    assert proof.rounding == close_to(EPS * (256 * value + 1600 * judge.usual_loss))


def test_level_losses_are_forgiven_what_the_floor_pays_for_rounding():
    proof = judge_of(0 * Y + A, A >= 1)(at(1))
    assert (proof.status, proof.scale) == ("optimal", 0)
    assert proof.rounding == close_to(25600 * EPS)
    assert judge_of(0 * Y + A, A >= 1)(at(1 + 1e-11)).status == "inconclusive"


def test_an_ordinary_decision_is_forgiven_only_its_last_digits():
    # The point moves by 16 EPS sin(1) of itself, and the value is the smaller of the two bounds.
    proof = judge_of(Y + A, A >= 1)(at(4))
    assert proof.rounding == close_to(EPS * (256 * 1.5 + 4 * 16 * np.sin(1)), 0.02)
    proof = judge_of(Y + A, A >= -1e6)(at(-4))
    assert proof.rounding == close_to(EPS * (256 * 3.5 + 4 * 16 * np.sin(1)), 0.02)


def test_a_value_of_zero_is_forgiven_a_larger_move_of_the_decision():
    proof = judge_of(Y + A, A >= -0.5)(at(-0.25))
    assert proof.rounding == close_to(0.25e-9 * np.sin(1), 1e-3)


def test_a_floor_ignores_a_misshapen_point_and_is_never_nan():
    judge = judge_of(Y + A, A >= 1)
    assert judge(at(1)._replace(point=np.full(3, 1e20))).lower == close_to(1.5)
    assert judge(at(1)._replace(point=np.array([INF]))).lower == -INF
    idle = judge_of(Y + 0 * A)
    assert idle(floor(0.25, 0.75)._replace(point=np.array([INF]))).lower == -INF


def test_the_weights_of_a_floor_may_be_signed_if_the_divergence_is():
    assert judge_of(Y + A, A >= 1, budget=8)(floor(1, -0.5, 1.5)).lower == close_to(3)
    assert judge_of(Y + A, A >= 1, budget=0.5 - 100 * EPS)(at(1)).lower == close_to(1.5)


def test_the_usual_loss_is_a_size_and_leaves_out_rows_that_are_zero():
    assert judge_of(Y * A - 3).usual_loss == 6
    assert judge_of(np.array([0, 0, 1]) * (A + 3)).usual_loss == 6
    assert judge_of(0 * Y * A).usual_loss == 0


def test_large_losses_do_not_let_idle_variables_forge_a_ray():
    # The constraints give a ≥ 0, but the rounding of b and c would cover any a.
    c = cp.Variable()
    judge = judge_of(1e10 * (Y + A), B - c <= A, c <= B)
    assert judge(ray(-1e50, 1e70, 1e70, start=(0.0, 0, 0))).status == "inconclusive"


def test_a_ray_is_seen_even_if_the_usual_loss_underflows():
    assert judge_of(1e-200 * Y**2 * A, A <= 1e-200)(ray(-1e250)).status == "unbounded"


def test_with_no_decision_that_matters_a_variable_has_the_size_one():
    assert judge_of(Y * A).written.variables.finest == 1


def test_level_losses_are_forgiven_in_their_own_units():
    assert judge_of(0 * Y + A, A >= 1e-3)(at(1e-3)).rounding == close_to(25.6 * EPS)


@np.errstate(all="ignore")
def test_a_move_that_overflows_is_forgiven_nothing():
    judge = judge_of(Y + 1e-300 * A)
    assert judge._rounding(np.array([np.finfo(float).max]), 1.0) == 256 * EPS


def test_a_ruling_with_no_floor_still_rests_on_the_reading_of_the_set():
    judge = judge_of(Y + A, A >= 1, A <= 0)
    misfits = DecisionWitness(), floor(1, 0, 0, 0), floor(1, 1, 0, 0), floor(2, 0, 1, 1)
    assert {judge(witness).checked_by for witness in misfits} == {"solver"}
