"""Solutions to the exercises of lesson 7."""

import cvxpy as cp
import numpy as np

import cvxgel as gel

# %% Exercise 1
# λ = (ν1 - ν2, ν2). The second has ν1 < 0, so it is outside: λ'm < 0 at m = (1, 1).
A = np.array([[1, 0], [-1, 1]])
answer = np.r_[np.linalg.solve(A.T, [-1, 3]), np.linalg.solve(A.T, [-3, 1])]
assert np.allclose(answer, [2, 3, -2, 1], rtol=1e-3, atol=0)

# %% Exercise 2
# λ'm = z (λ1 + λ2) + λ'u. So λ1 + λ2 must be 0, and then h = -0.05 (|λ1| + |λ2|).
answer = -0.05 * np.abs([2, -2]).sum()
assert np.allclose(answer, -0.2, rtol=1e-3, atol=0)

# %% Exercise 3
n, xi = 60, np.random.default_rng(0).normal(size=(60, 2))
xi = xi - xi.mean(axis=0) + [0.1, -0.4]
m, mu, lam = gel.expect(xi), cp.Variable(), cp.Variable(2)
problem = gel.Problem(gel.EL(), [cp.abs(m - cp.Variable()) <= 0.05])


def report(norm):
    objective = 2 * n * (mu - 0.05 * cp.norm(lam, norm)) + 2 * cp.sum(cp.log(1 - mu - xi @ lam))
    dual = cp.Problem(cp.Maximize(objective), [cp.sum(lam) == 0])
    return problem.check_dual(dual, {m: lam}, mu, points=12)


right = report(1)
assert right.ok
assert not report("inf").ok
answer = right.optimum
assert np.allclose(answer, 6.197, rtol=1e-3, atol=0)

# %% Exercise 4
xi, nu = xi + [0.3, 0.5], cp.Variable(2)
wrong = cp.Problem(cp.Maximize(2 * n * mu + 2 * cp.sum(cp.log(1 - mu - xi @ A.T @ nu))))
# Without its sign condition it is the dual of A m = 0, which costs more.
answer = [
    wrong.solve(solver="CLARABEL"),
    gel.Problem(gel.EL(), [A @ gel.expect(xi) >= 0]).solve().statistic,
]
assert np.allclose(answer, [10.06, 3.508], rtol=1e-3, atol=0)

# %% Exercise 5
# tr ZS = v'Zv is least at the eigenvector of the least eigenvalue.
Z, v = np.array([[1, 2], [2, 1]]), np.array([1, -1]) / np.sqrt(2)
answer = np.trace(Z @ np.outer(v, v))
assert np.isclose(answer, np.linalg.eigvalsh(Z)[0])
assert np.allclose(answer, -1, rtol=1e-3, atol=0)
