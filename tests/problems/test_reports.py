import dataclasses

import numpy as np
import pandas as pd
import pytest

import cvxgel as gel
from cvxgel.__main__ import main
from tests.support import ONE_TO_FIVE, SOLVERS, solve


def test_the_summary_has_labels_and_totals():
    frame = pd.DataFrame({"<b>$x$": ONE_TO_FIVE, "y": [0, 1, 0, 1, 1]})
    summary = solve(
        gel.ChiSquare(), gel.Moments(frame, lower={"<b>$x$": 5}, name="means")
    ).summary()
    for expected in (
        "means",
        "<b>$x$",
        "at least 5",
        "negative mass",
        "0.2",
        "effective sample size",
    ):
        assert expected in summary
    html = summary._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "$x$" not in html


@pytest.mark.parametrize(
    ("divergence", "term", "words"),
    [
        (gel.ET(), gel.Moments(ONE_TO_FIVE, 6), "range from 1 to 5"),
        (gel.EL(), gel.Moments(ONE_TO_FIVE, 5), "weight 0"),
        (gel.Bounded(gel.EL(), 0.01, 1.5), gel.Moments(ONE_TO_FIVE, 4.5), "upper=1.5"),
        (
            gel.ChiSquare(),
            gel.Moments(pd.DataFrame({"x": ONE_TO_FIVE, "none": 0}), [3, 0.2]),
            "none is 0",
        ),
        (gel.EL(), gel.NormBall(ONE_TO_FIVE, 7, radius=0.5), "radius of NormBall is about 2,"),
        (gel.ET(), gel.NormBall(np.eye(2), [2, 2], radius=0.1), "about 2.121"),
    ],
)
def test_an_infeasible_result_says_why(divergence, term, words):
    solution = solve(divergence, term)
    assert solution.status == "infeasible"
    assert words in solution.summary()
    with pytest.raises(ValueError, match="infeasible"):
        solution.multiplier(term)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_zero_measure_is_named(solver):
    solution = solve(gel.ET(), gel.Moments(ONE_TO_FIVE, 6), normalize=False, solver=solver)
    assert solution.statistic == pytest.approx(10)
    assert "zero measure" in solution.summary()


def test_solutions_are_frozen(data):
    solution = solve(gel.EL(), gel.Moments(data))
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.weights = None
    with pytest.raises(ValueError, match="read-only"):
        solution.weights[0] = 0


def test_a_missing_cone_is_a_row(data):
    check = gel.Problem(gel.CressieRead(np.e / 10), [gel.Moments(data)]).verify()
    assert check.ok
    assert check.solutions["ECOS"].status == "inconclusive"
    assert "lacks a cone" in str(check)
    assert "<table>" in check._repr_html_()


def test_one_side_alone_is_no_verification(data):
    problem = gel.Problem(gel.EL(), [gel.Moments(data)])
    assert not problem.verify(["NEWTON"]).ok
    assert not problem.verify(["CLARABEL", "ECOS"]).ok


def test_a_disagreement_fails_the_verification(data):
    first, second = (solve(gel.EL(), gel.Moments(data, t)) for t in (0, 1e-3))
    check = gel.Verification({"NEWTON": first, "SCS": second}, {"NEWTON": 0, "SCS": 0}, {})
    assert not check.ok
    assert "disagree" in str(check)


def test_large_problems_skip_the_conic_rows_unless_named(data, monkeypatch):
    monkeypatch.setattr("cvxgel.solvers.routes.QUICK_CONIC_ROWS", 100)
    problem = gel.Problem(gel.EL(), [gel.Moments(data)])
    assert set(problem.verify().skipped) == set(SOLVERS[1:])
    assert "past 100 rows" in str(problem.verify())
    assert problem.verify(["newton", "clarabel"]).ok


def test_the_command_line(capsys, monkeypatch):
    assert main([]) == 0
    assert capsys.readouterr().out.count("Verified") == 4
    monkeypatch.setattr("cvxgel.solvers.routes.QUICK_CONIC_ROWS", 0)
    assert main([]) == 1
