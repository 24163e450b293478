"""A fault outside the checker may make an answer inconclusive, but never wrong."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

import cvxgel as gel
from cvxgel.constraints import metric
from cvxgel.inference import moment_test
from cvxgel.solvers import batch, matrix
from cvxgel.solvers.blocks import table
from cvxgel.solvers.cones import backends, cone_set
from cvxgel.solvers.newton import iteration
from cvxgel.solvers.primal import program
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


def test_a_fault_in_the_batch_lane_changes_no_draw(monkeypatch):
    def critical():
        return moment_test(DATA, calibration="bootstrap", resamples=39, rng=0).critical_value()

    expected, original = critical(), batch.Batch.__init__

    def shifted(self, claim, whitening):
        original(self, claim, whitening)
        self.columns[:, 1] += 0.1

    monkeypatch.setattr(batch.Batch, "__init__", shifted)
    assert critical() == pytest.approx(expected, rel=1e-6)
