import clarabel
import ecos
import numpy as np
import pytest
import scs

import cvxgel as gel
from tests.hard_grid import certifies_again, equality_case, relaxed_case, verdict
from tests.support import ONE_TO_FIVE, SOLVERS, case_id, cases, counting, solve


def build(case, constraint=gel.Moments):
    divergence = getattr(gel, case["divergence"])(*case["args"])
    return gel.Problem(divergence, [constraint(case["data"])], normalize=case["normalize"])


@pytest.mark.parametrize("case", cases("hard"), ids=case_id)
def test_newton_meets_the_reference(case):
    expected = pytest.approx(float(case["statistic"]), rel=case["rtol"], abs=1e-20)
    assert build(case).solve("NEWTON").statistic == expected
    assert build(case, lambda data: gel.expect(data) == 0).solve().statistic == expected


@pytest.mark.parametrize("case", cases("hard"), ids=case_id)
@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_no_backend_is_believed_when_wrong(case, solver):
    assert verdict(build(case).solve(solver), float(case["statistic"])) != "wrong"


@pytest.mark.parametrize("generate", [equality_case, relaxed_case])
@pytest.mark.parametrize("seed", range(100))
def test_quick_grid(generate, seed):
    case = generate(seed, [12, 40, 200, 2000])
    solution = case.problem.solve()
    assert verdict(solution, case.truth) == "right", case.name
    assert certifies_again(case.problem, solution)


@pytest.mark.parametrize("generate", [equality_case, relaxed_case])
@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_quick_grid_on_the_backends(generate, solver):
    grid = [generate(seed, [12, 40]) for seed in range(20)]
    verdicts = [verdict(case.problem.solve(solver), case.truth) for case in grid]
    assert "wrong" not in verdicts
    assert verdicts.count("right") >= 12


@pytest.mark.parametrize("divergence", [gel.EL(), gel.ET(), gel.Hellinger()], ids=repr)
def test_one_rounding_step_decides_the_hull(divergence):
    inside, outside = (gel.Moments(ONE_TO_FIVE, np.nextafter(5, side)) for side in (0, 9))
    assert solve(divergence, inside).status == "optimal"
    assert solve(divergence, outside).status == "infeasible"


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_vertex_takes_all_the_mass(solver):
    solution = solve(gel.ET(), gel.Moments(ONE_TO_FIVE, 5), solver=solver)
    assert solution.statistic == pytest.approx(10 * np.log(5))
    assert solution.weights == pytest.approx([0, 0, 0, 0, 1], abs=1e-8)


def test_a_face_set_by_ratio_bounds():
    solution = solve(gel.Bounded(gel.ET(), upper=2.5), gel.Moments(ONE_TO_FIVE, 4.5))
    assert solution.ratios == pytest.approx([0, 0, 0, 2.5, 2.5], abs=1e-9)


def test_newton_calls_no_cone_solver(data, monkeypatch):
    backends = [(clarabel, "DefaultSolver"), (scs.SCS, "solve"), (ecos, "solve")]
    calls = [counting(monkeypatch, *backend) for backend in backends]
    terms = [gel.NormBall(data[:, :2], radius=0.05, norm=norm) for norm in (1, 2, np.inf)]
    terms += [gel.Ridge(data, delta=1), gel.ForAll(lambda t: data[:, 3] * t, (1, 2), lower=0.1)]
    assert solve(gel.EL(), *terms, solver="NEWTON").status == "optimal"
    assert not any(calls)
    # The same counters do see a backend when one is used.
    for solver in ("CLARABEL", "SCS", "ECOS"):
        solve(gel.EL(), gel.Moments(data), solver=solver)
    assert all(calls)
