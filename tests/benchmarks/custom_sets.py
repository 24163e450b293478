"""Custom sets beside the same model written by hand in CVXPY and solved by Clarabel.

Run it with ``python -m tests.benchmarks.custom_sets [WORD ...]``.
"""

import argparse
import warnings
from itertools import cycle

import cvxpy as cp
import numpy as np

import cvxgel as gel
from tests.benchmarks.timing import median_times

MEANS = np.array([1.3, 0.9, 1.1, 0.7])
CENTRE = np.array([1.0, 1.1, 0.9, 1.0])
COV = np.array([[2, 0.5, 0, 0], [0.5, 1, 0.2, 0], [0, 0.2, 1.5, -0.3], [0, 0, -0.3, 1]])
CORNERS = np.array([[1, 1, 1, 1], [1.1, 1, 0.8, 0.9], [0.9, 1.2, 1, 1.1]]).T
LARGE_MATRIX = "a cap on 30 × 30 second moments"


def in_hull(m, p):
    shares = cp.Variable(3, nonneg=True)
    return [cp.sum(shares) == 1, cp.norm(m - CORNERS @ shares) <= 0.1 * p]


# Each is a set for four means m, and binds at any p near 1.
SETS = {
    "a 2-norm ball": lambda m, p: [cp.norm(m - CENTRE) <= 0.2 * p],
    "a 3-norm ball": lambda m, p: [cp.norm(m - CENTRE, 3) <= 0.15 * p],
    "a 1-norm ball": lambda m, p: [cp.norm1(m - CENTRE) <= 0.3 * p],
    "a box, by `abs`": lambda m, p: [cp.abs(m - CENTRE) <= 0.1 * p],
    "an ellipsoid": lambda m, p: [cp.quad_form(m - CENTRE, COV) <= 0.05 * p],
    "ordered means": lambda m, p: [cp.diff(m) >= -0.03 * p],
    "a Parameter as a slope": lambda m, p: [m[0] <= p * m[1], cp.norm(m[2:] - 1) <= 0.2],
    "`log_sum_exp`": lambda m, p: [cp.log_sum_exp(m) <= 2.25 + 0.05 * p],
    "a 2 × 2 matrix inequality": lambda m, p: [
        cp.bmat([[m[1], m[0]], [m[0], m[2]]]) >> 0.05 * p * np.eye(2)
    ],
    "`sum_largest` of `abs`": lambda m, p: [cp.sum_largest(cp.abs(m - CENTRE), 2) <= 0.25 * p],
    "a floor on m₀ − m₁²": lambda m, p: [m[0] - cp.square(m[1]) >= 0.8 * p],
    "`geo_mean`": lambda m, p: [cp.geo_mean(m) >= 1.05 + 0.05 * p],
    "an entropy, with an equality": lambda m, p: [
        cp.sum(cp.entr(m)) >= -0.02 * p,
        cp.sum(m) == 4,
    ],
    "near a hull, by a variable": in_hull,
}


def rows(n):
    return np.random.default_rng(n).normal(size=(n, 4)) + MEANS


def ours(data, constrain, p):
    return gel.Problem(gel.EL(), constrain(gel.expect(data), p))


def by_hand(data, constrain, p):
    """EL in the ratios, as a sum, with the means in a variable of their own."""
    n, r, m = len(data), cp.Variable(len(data)), cp.Variable(4)
    linked = [cp.sum(r) == n, data.T @ r == n * m]
    return cp.Problem(cp.Minimize(-2 * cp.sum(cp.log(r))), linked + constrain(m, p))


def statistic(problem):
    solution = problem.solve()
    assert solution.status == "optimal"
    return solution.statistic


def value(problem):
    with warnings.catch_warnings(action="ignore"):
        try:
            return problem.solve("CLARABEL")
        except cp.SolverError:  # Shorter steps suit the exponential cone, but are slower.
            return problem.solve("CLARABEL", max_step_fraction=0.8)


def new_problems(data, constrain):
    return [
        lambda: statistic(ours(data, constrain, 1.0)),
        lambda: value(by_hand(data, constrain, 1.0)),
    ]


def re_solves(data, constrain):
    """Each call moves the Parameter by 5% or so, and solves the same problem again."""

    def again(build, solve):
        p, values = cp.Parameter(nonneg=True), cycle([0.95, 1.0, 1.05, 1.1, 1.04, 0.99])
        problem = build(data, constrain, p)

        def call():
            p.value = next(values)
            return solve(problem)

        return call

    return [again(ours, statistic), again(by_hand, value)]


def second_moments(seconds, order=30, n=2000):
    """A cap on a matrix of second moments. By hand, only its distinct entries are linked."""
    data = np.random.default_rng(n).normal(size=(n, order))
    products, cap = data[:, :, None] * data[:, None, :], 1.05 * np.eye(order)

    def mine():
        matrix = cp.reshape(gel.expect(products.reshape(n, -1)), cap.shape, order="C")
        return statistic(gel.Problem(gel.EL(), [matrix << cap]))

    def theirs():
        r, matrix = cp.Variable(n), cp.Variable(cap.shape, symmetric=True)
        i, j = np.triu_indices(order)
        linked = [cp.sum(r) == n, products[:, i, j].T @ r == n * matrix[i, j]]
        return value(cp.Problem(cp.Minimize(-2 * cp.sum(cp.log(r))), [*linked, matrix << cap]))

    np.testing.assert_allclose(mine(), theirs(), rtol=1e-4)
    return median_times([mine, theirs], seconds)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the sets that have one")
    parser.add_argument("--seconds", type=float, default=2, help="for each cell")
    options = parser.parse_args()
    print(f"| Set | New, n = 200 | Re-solve, n = 200 | New, n = 2,000 |\n{'|---' * 4}|")
    for name, constrain in SETS.items():
        if not any(word in name for word in options.words):
            continue
        cells = []
        for race, n in ((new_problems, 200), (re_solves, 200), (new_problems, 2000)):
            calls = race(rows(n), constrain)
            np.testing.assert_allclose(*(call() for call in calls), rtol=1e-4)
            (mine, theirs), _ = median_times(calls, options.seconds)
            cells.append(f"{1e3 * mine:.2f}; {1e3 * theirs:.1f}; {theirs / mine:.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if any(word in LARGE_MATRIX for word in options.words):
        mine, theirs = second_moments(options.seconds)
        print(f"| {LARGE_MATRIX} | | | {1e3 * mine:.0f}; {1e3 * theirs:.0f}; {theirs / mine:.1f} |")


if __name__ == "__main__":
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        main()
