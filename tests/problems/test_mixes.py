"""A quick slice of the study of random mixes."""

from copy import copy

import pytest

from cvxgel.solvers import exchange
from cvxgel.solvers.primal.program import Primal
from tests.benchmarks.mixes import KINDS, Mix, run


@pytest.mark.parametrize("kind", KINDS)
def test_mixes_agree_with_plain_cvxpy(kind):
    for seed in range(KINDS.index(kind), 20, len(KINDS)):
        result = run(seed)
        assert result.grade == "right", (seed, result.note)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_the_study_convicts_the_answer_for_another_budget(factor, monkeypatch):
    seed = next(s for s in range(1, 500, 5) if Mix(s).budget == 3.84 and Mix(s).objective == 0)
    ours = Mix.ours

    def mistaken(mix):
        other = copy(mix)
        other.budget *= factor
        return ours(other)

    monkeypatch.setattr(Mix, "ours", mistaken)
    assert run(seed).grade == "wrong"


def test_a_set_that_is_empty_only_by_the_rounding_of_a_target():
    assert run(10784).grade == "right"


def test_a_ball_and_a_custom_set_that_both_bind_are_repaired_together(monkeypatch):
    """Each repair would undo the other. Only a failure calls for the hull's problem."""
    monkeypatch.setattr(Primal, "hull_problem", None)
    assert run(344).grade == "right"


@pytest.mark.parametrize("seed", [10182, 10397, 10717])
def test_a_ratio_on_a_curved_edge_is_bounded_from_clearly_above_it(seed):
    """Dinkelbach's third step lands past the best level, but only by a backend's noise."""
    assert run(seed).grade == "right"


def test_a_value_that_rounding_hides_is_given_up_after_few_solves(monkeypatch):
    """Its objective is a million times a mean that lies 10,000 standard deviations from 0."""
    solves, decide = iter(range(200)), exchange.decide

    def counted(*arguments):
        assert next(solves, None) is not None
        return decide(*arguments)

    monkeypatch.setattr(exchange, "decide", counted)
    assert run(20591).grade in ("right", "inconclusive")


def test_caps_gain_no_facets_while_another_set_is_cut():
    """Its last resort is cutting planes for the objective's set, beside two caps."""
    assert run(4111).grade in ("right", "inconclusive")
