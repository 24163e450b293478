"""Reference cases, and models written by hand without cvxgel's help."""

import importlib
import json
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
from scipy.special import expit

import cvxgel as gel

SOLVERS = ["NEWTON", "CLARABEL", "ECOS", "SCS"]
DIVERGENCES = [
    gel.EL(),
    gel.ET(),
    gel.ChiSquare(),
    gel.Hellinger(),
    gel.CressieRead(2 / 3),
    gel.CressieRead(-2),
    gel.QuasiEL(0.1),
    gel.Bounded(gel.EL(), 0.5, 1.8),
    gel.Logit(0.2, 3),
]
ONE_TO_FIVE = [1, 2, 3, 4, 5]


def cases(name, *kinds):
    """hard: statistics computed to 120 digits. peers: results of the package in each "source"."""
    found = json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())
    return [case for case in found if not kinds or case["kind"] in kinds]


def case_id(case):
    return case["id"]


def frame_of(case):
    package, name = case["dataset"].split(":")
    module = importlib.import_module(f"{package}.datasets.{name}")
    frame = module.load_pandas().data if package == "statsmodels" else module.load()
    rows = case["model"].get("rows")
    return (frame if rows is None else frame[frame[rows["column"]] == rows["equals"]]).assign(
        const=1.0
    )


def standardized_nile():
    volume = gel.datasets.nile()["volume"]
    return (volume - volume.mean()) / volume.std()


def solve(divergence, *constraints, solver=None, **options):
    return gel.Problem(divergence, constraints, **options).solve(solver)


def solve_tightly(problem):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
        problem.solve(solver="CLARABEL", max_step_fraction=0.9, **tolerances)
    # problem.value would be inf if a ratio came out as -1e-12.
    return problem.solution.opt_val


def by_hand(divergence, n, constrain):
    """W from a CVXPY model in the ratios; `constrain` takes the weights."""
    r, extra = cp.Variable(n), []
    if isinstance(divergence, gel.EL):
        cost = r - 1 - cp.log(r)
    elif isinstance(divergence, gel.ET):
        cost = cp.kl_div(r, 1)
    elif isinstance(divergence, gel.ChiSquare):
        cost = cp.square(r - 1) / 2
    else:
        eps, s, v = divergence.eps, cp.Variable(n), cp.Variable(n)
        cost = cp.square(s) / 2 + (1 - eps) * (v - 1 - cp.log(v))
        extra = [r == 1 + np.sqrt(eps) * s + (1 - eps) * (v - 1)]
    constraints = [cp.sum(r) == n, *extra, *constrain(r / n)]
    return solve_tightly(cp.Problem(cp.Minimize(2 * cp.sum(cost)), constraints))


def moments_of(case):
    """The moment function of a reference case, a start, and any base weights."""
    model, frame = case["model"], frame_of(case)
    kind, stack = model["type"], np.column_stack
    if "y" in model:
        x, z = (frame[model.get(key, model["x"])].to_numpy(float) for key in "xz")
        y = frame[model["y"]].to_numpy(float)
        mean = {"logit": expit, "poisson": np.exp}.get(kind, np.asarray)
        return (lambda t: z * (y - mean(x @ t))[:, None]), np.zeros(x.shape[1]), None
    data = frame[model["columns"]].to_numpy(float)
    x = data[:, 0]
    if kind == "mean":
        return (lambda t: data - t), np.zeros(data.shape[1]), frame.get(model.get("weights"))
    if kind == "quantile":
        return (lambda t: (x <= t[0]) - model["prob"]), None, None
    if kind == "skewness":

        def skewness(t):
            e = x - t[1]
            return stack([e, e**2 - t[2], e**3 / t[2] ** 1.5 - t[0]])

        return skewness, [0, x.mean(), 1], None
    if kind == "two_sample":
        first = frame[model["group"]].to_numpy() == 1
        ready = gel.inference.mean_difference_moments(x[first], x[~first])
    else:
        ready = getattr(gel.inference, f"{kind}_moments")(*data.T)
    return ready, None, None


def covering(first, second, rounds=1):
    """Pairs in which every entry of both lists comes up, at a fraction of the cost of all pairs."""
    first, second = list(first), list(second)
    count = max(len(first), len(second))
    return [
        (first[k % len(first)], second[(k + shift) % len(second)])
        for shift in range(rounds)
        for k in range(count)
    ]


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls
