"""One conic solve gives both bounds on a decision. The seeds are those of the study of mixes."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.problems.robust import ball
from cvxgel.solvers.decisions import cone_form, routes
from tests.benchmarks.mixes import run
from tests.support import solve_tightly

IN_ONE_SOLVE = {
    "the budget binds": 8,
    "an equality holds the mean loss": 33,
    "a ball stops the mean loss": 468,
    "bounds stop the mean loss": 30203,
    "an effective size stops it, through a cone on all the weights": 30473,
    "the losses are nearly level": 403,
    "a weight is tiny, and must not be 0": 5603,
}
IN_TWO_SOLVES = {
    "an outlier dwarfs the other values of an atom": 1593,
    "an atom is flat in most rows, in large units": 93,
}


@pytest.mark.parametrize("case", IN_ONE_SOLVE)
def test_the_worst_case_at_the_decision_takes_no_search(case, monkeypatch):
    monkeypatch.setattr(cone_form, "_ROUNDS", 1)
    monkeypatch.setattr(routes, "Bundle", None)
    monkeypatch.setattr(ball, "best_value", None)
    assert run(IN_ONE_SOLVE[case]).grade == "right"


@pytest.mark.parametrize("case", IN_TWO_SOLVES)
def test_a_second_frame_mends_a_poor_first_one(case, monkeypatch):
    monkeypatch.setattr(cone_form, "_ROUNDS", 2)
    monkeypatch.setattr(routes, "Bundle", None)
    assert run(IN_TWO_SOLVES[case]).grade == "right"


@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize(("radius", "binds"), [(0.02, True), (2.0, False)])
def test_the_result_is_the_worst_case_of_the_final_losses(radius, binds, shift, data):
    loss = cp.square(data[:, 0] - cp.Variable()) + shift
    cuts = [mean := gel.Moments(data[:, 1], 0.2), gel.EffectiveSize(100)]
    found = gel.minimize_worst_case(loss, gel.ET(), radius, constraints=cuts)
    apart = gel.Problem(gel.ET(), cuts).maximize(gel.expect(loss.value), budget=found.budget)
    assert found.certificate.lower <= found.value <= found.certificate.upper
    assert found.weights @ loss.value == pytest.approx(found.value, abs=1e-7, rel=0)
    assert np.abs(found.weights - apart.weights).sum() < 1e-3
    assert found.multiplier(mean) == pytest.approx(apart.multiplier(mean), rel=1e-3)
    assert (found.budget_multiplier > 0) == binds
    assert found.budget_multiplier == pytest.approx(apart.budget_multiplier, rel=1e-3)
    assert found.statistic == pytest.approx(apart.statistic, rel=1e-3)


def beside_the_expression(loss, divergence, radius, monkeypatch, **options):
    """One conic solve must settle it, at the optimum that CVXPY finds for `worst_case`."""
    monkeypatch.setattr(cone_form, "_ROUNDS", 1)
    monkeypatch.setattr(routes, "Bundle", None)
    risk = gel.worst_case(loss, divergence, radius, **options)
    expected = solve_tightly(cp.Problem(cp.Minimize(risk)))
    found = gel.minimize_worst_case(loss, divergence, radius, **options)
    assert found.value == pytest.approx(expected, rel=1e-6)


def test_a_row_that_takes_no_part_leaves_the_other_tangents(data, monkeypatch):
    loss, masses = cp.huber(data[:, :3] @ cp.Variable(3) - data[:, 3]), np.arange(120) % 5
    beside_the_expression(loss, gel.ET(), 0.05, monkeypatch, base_weights=masses)


def test_weights_on_a_kink_of_the_ball_stay_while_the_tangents_move(data, monkeypatch):
    loss = cp.square(data[:, :3] @ cp.Variable(3) - data[:, 3])
    cuts = [cp.norm1(gel.weights(120) - 1 / 120) <= 0.35]
    beside_the_expression(loss, gel.ET(), 0.5, monkeypatch, constraints=cuts)


def test_tangents_move_at_no_cost_where_huber_s_function_is_straight(data, monkeypatch):
    loss = cp.huber(data[:, :3] @ cp.Variable(3) - 5 * data[:, 3])
    cuts = [cp.abs(gel.weights(120) - 1 / 120) <= 0.7 / 120]
    beside_the_expression(loss, gel.ET(), 0.5, monkeypatch, constraints=cuts)
