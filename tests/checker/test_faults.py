"""A fault outside the checker may make an answer inconclusive, but never wrong."""

from copy import copy

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

import cvxgel as gel
from cvxgel.checker.directions import Separation
from cvxgel.checker.judge import Judge
from cvxgel.checker.witness import Witness
from cvxgel.checker.written import affine
from cvxgel.constraints import metric
from cvxgel.solvers import compiled, exchange
from cvxgel.solvers.blocks import table
from cvxgel.solvers.blocks.base import Block
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.cones import backends, cone_set, direct
from cvxgel.solvers.linalg import matrix
from cvxgel.solvers.newton import iteration
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.primal import program
from cvxgel.solvers.witnesses import faces
from tests.hard_grid import verdict

DATA = np.random.default_rng(0).normal(size=(40, 3)) + [0.4, 0.3, -0.2]
COV = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 0.5]])
PROBLEMS = {
    "moments": lambda: [gel.Moments(DATA, 0.1)],
    "outside": lambda: [gel.Moments(DATA, 3)],
    "ball": lambda: [gel.NormBall(DATA, radius=0.1, cov=COV, norm=1)],
    "ridge": lambda: [gel.Ridge(DATA, delta=0.1, cov="sample")],
    "linear": lambda: [cp.diff(gel.expect(DATA)) >= 0],
    "curved": lambda: [cp.sum_squares(gel.expect(DATA)) <= 0.02],
}


def after(owner, name, change):
    """A patch that changes what a function returns."""
    original = getattr(owner, name)
    return owner, name, lambda *args, **options: change(original(*args, **options))


def shifted_runs(runs):
    for place, run, masses in runs:
        yield (
            place,
            run._replace(columns=run.columns + 0.05 * np.eye(len(run.columns))[:, -1:]),
            masses,
        )


def lying_backend(problem, solver, options, solve=backends.solve_quietly):
    status = solve(problem, solver, options)
    for leaf in problem.variables() + [d for c in problem.constraints for d in c.dual_variables]:
        leaf.save_value(None if leaf.value is None else 1.02 * leaf.value)
    return status


FAULTS = {
    "whitening doubled": after(metric, "inverse_root", lambda root: 2 * root),
    "whitening halved": after(metric, "inverse_root", lambda root: root / 2),
    "whitening loses a column": after(metric, "inverse_root", lambda root: root * [1, 1, 0]),
    "whitening turned": after(
        metric, "inverse_root", lambda root: root[:, [1, 0, 2]] @ (np.eye(3) - 2 / 3)
    ),
    "equalities whitened wrongly": after(
        program.Equalities, "whiten", lambda e: e._replace(target=e.target * 1.1)
    ),
    "centring": after(matrix.MomentMatrix, "_form_runs", shifted_runs),
    "cones too tight": after(cone_set, "restated", lambda r: r._replace(factor=1.5 * r.factor)),
    "cones too loose": after(cone_set, "restated", lambda r: r._replace(factor=r.factor / 1.5)),
    "linear rows moved": after(
        table,
        "linear_part",
        lambda p: p._replace(rows=p.rows._replace(offset=p.rows.offset + 0.05)),
    ),
    "Newton's step cut": after(iteration, "maximize_model", lambda s: s._replace(move=0 * s.move)),
    "Newton's step claims more": after(
        iteration,
        "maximize_model",
        lambda s: s._replace(end=1.1 * s.end, dual_term=s.dual_term + 0.01),
    ),
    "a step's backend": after(direct.Backend, "solve", lambda r: (r[0], 1.02 * r[1], 1.02 * r[2])),
    "a backend's answer": (backends, "solve_quietly", lying_backend),
}


@pytest.fixture(scope="module")
def truths():
    return {
        name: gel.Problem(gel.EL(), build()).solve().statistic for name, build in PROBLEMS.items()
    }


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_never_believed(fault, truths, monkeypatch):
    owner, name, faulty = FAULTS[fault]
    calls = []

    def counted(*args, **options):
        calls.append(name)
        return faulty(*args, **options)

    if name == "whiten":
        counted = staticmethod(counted)
    monkeypatch.setattr(owner, name, counted)
    monkeypatch.setattr("cvxgel.solvers.newton.route._MAX_ITERATIONS", 15)
    monkeypatch.setattr("cvxgel.solvers.exchange._MAX_ROUNDS", 3)
    for problem, build in PROBLEMS.items():
        for solver in ("NEWTON", "CLARABEL"):
            solution = gel.Problem(gel.EL(), build()).solve(solver)
            assert verdict(solution, truths[problem]) != "wrong", (problem, solver)
    assert calls


@pytest.mark.parametrize("factor", [0.5, 2])
def test_cvxpys_own_cone_form_is_not_believed(factor, truths, monkeypatch):
    original = CANON_METHODS[cp.quad_over_lin]
    monkeypatch.setattr("cvxgel.solvers.cones.templates._KEPT_INPUTS", 0)

    def faulty(atom, args, **options):
        value, constraints = original(atom, args, **options)
        return factor * value, constraints

    monkeypatch.setitem(CANON_METHODS, cp.quad_over_lin, faulty)
    solution = gel.Problem(gel.EL(), PROBLEMS["curved"]()).solve("NEWTON")
    assert verdict(solution, truths["curved"]) == "right"


def wrong_answer(outcome, solver):
    """The witness of a relaxation, handed over as if it were that of the whole claim."""
    multipliers = outcome.form.express(outcome.candidate, outcome.form.claim)
    return Answer(Witness(multipliers, outcome.witness.ratios), solver)


FAMILIES = {
    "ForAll": lambda: gel.ForAll(lambda t: np.sin(DATA[:, 0] + t), (0, 3), upper=0.5),
    "Dominates": lambda: gel.Dominates(DATA[:, 2], DATA[:, 0] / 2 - 0.2, over=(-1, 1)),
    "KernelBall": lambda: gel.KernelBall(DATA[:, :2], DATA[:, 1:], radius=0.1, bandwidth=1),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_exchange_that_skips_its_last_check_is_not_believed(family, monkeypatch):
    monkeypatch.setattr("cvxgel.checker.indexed.kernel_factor._MAX_RANK", 3)
    assert gel.Problem(gel.EL(), [FAMILIES[family]()]).solve().status == "optimal"
    monkeypatch.setattr(exchange, "_MAX_ROUNDS", 1)
    monkeypatch.setattr(exchange, "_whole", lambda relaxed, judge: relaxed)
    monkeypatch.setattr(Outcome, "answer", wrong_answer)
    assert gel.Problem(gel.EL(), [FAMILIES[family]()]).solve("NEWTON").status == "inconclusive"


def test_a_route_cannot_choose_its_tolerance_or_its_claim(monkeypatch):
    easier = gel.Problem(gel.EL(), [gel.Moments(DATA, 0.2)]).claim()
    afresh = compiled.solve_afresh
    monkeypatch.setattr(compiled, "solve_afresh", lambda _, *how: afresh(Judge(easier, 0.5), *how))
    assert gel.Problem(gel.EL(), PROBLEMS["moments"]()).solve().status == "inconclusive"


def with_old_cones(block, condition):
    stale = copy(block)
    stale.condition = condition
    return stale


WARM_FAULTS = {
    "the old answer": (compiled, "_from_earlier", None),
    "the old set": (InCones, "rebound", with_old_cones),
    "a wild start": (Block, "centring", lambda block, multipliers, sample: id(block) % 1e6),
}


@pytest.mark.parametrize("fault", WARM_FAULTS)
def test_a_faulty_warm_start_is_never_believed(fault, truths, monkeypatch):
    p = cp.Parameter(value=0.1)
    problem = gel.Problem(gel.EL(), [cp.sum_squares(gel.expect(DATA)) <= p])
    problem.solve()
    last, p.value = problem._compiled._last, 0.02
    owner, name, faulty = WARM_FAULTS[fault]
    monkeypatch.setattr(owner, name, faulty or (lambda *arguments: last))
    expected = "right" if faulty else "inconclusive"
    assert verdict(problem.solve("NEWTON"), truths["curved"]) == expected


@pytest.mark.parametrize("factor", [1.1, 1.0])
def test_a_proof_does_not_rest_on_the_checkers_reader(factor, monkeypatch):
    def proof():
        m = gel.expect(DATA)
        return gel.Problem(gel.ChiSquare(), [np.array([2, 1, 0]) @ m <= 0.2]).solve().prove()

    column = DATA @ [2, 1, 0]
    truth = 40 * (column.mean() - 0.2) ** 2 / column.var()
    monkeypatch.setattr(*after(affine, "_jacobian", lambda slopes: factor * slopes))
    assert proof().lower <= truth * (1 + 1e-12)
    assert proof().upper >= truth * (1 - 1e-12)
    assert (proof().status == "optimal") == (factor == 1)


def test_a_solver_cannot_vouch_for_the_sign_of_a_denominator(monkeypatch):
    monkeypatch.setattr(faces, "examine", lambda *_: Separation(True, np.zeros(1)))
    top, below = gel.expect(DATA[:, 0]), gel.expect(DATA[:, 1])
    with pytest.raises(ValueError, match="must be positive"):
        gel.Problem(gel.EL(), []).maximize(top / below, budget=50)
