"""Solutions to the exercises of lesson 8."""

from fractions import Fraction

import cvxpy as cp
import numpy as np

import cvxgel as gel

# %% Exercise 1
# D = 0.0625 - (λ - 0.25)², and the bound is 10 D.
mean = gel.Moments([1, 2, 3, 4, 5], 3.5)
lower = gel.Problem(gel.ChiSquare(), [mean]).certify(multipliers={mean: 0.251}).lower
assert np.isclose(0.625 - lower, 10 * 0.001**2)
answer = 0.625 - lower
assert np.allclose(answer, 1e-05, rtol=1e-3, atol=0)

# %% Exercise 2
# Moving t from the first row to the last raises the mean by 4t, so t = 0.01.
weights = np.array([0.09, 0.15, 0.2, 0.25, 0.31])
problem = gel.Problem(gel.ChiSquare(), [gel.Moments([1, 2, 3, 4, 5], 3.54)])
assert np.isclose(problem.certify(weights).upper, np.sum((5 * weights - 1) ** 2))
answer = np.sum((5 * weights - 1) ** 2)
assert np.allclose(answer, 0.73, rtol=1e-3, atol=0)

# %% Exercise 3
# Taken exactly, the shares do not add up to 1, so no weights of mass 1 can meet them.
solution = gel.Problem(gel.ET(), [gel.Moments(np.eye(3), [0.1, 0.2, 0.7])]).solve()
assert (solution.status, solution.prove().upper) == ("optimal", np.inf)
answer = float(sum(map(Fraction, (0.1, 0.2, 0.7))) - 1)
assert np.allclose(answer, -2.776e-17, rtol=1e-3, atol=0)

# %% Exercise 4
# The determinant gives (m - 3.5)² <= ε z <= 100 ε, so the mean need only reach 3.5 - 10 √ε.
five = np.arange(1.0, 6.0)
m, z, answer = gel.expect(five), cp.Variable(), []
for corner in (1e-3, 1e-5):
    matrix = cp.bmat([[corner, m - 3.5], [m - 3.5, z]])
    answer.append(gel.Problem(gel.EL(), [matrix >> 0, z <= 100]).solve().statistic)
    nearest = gel.Moments(five, 3.5 - 10 * np.sqrt(corner))
    assert np.isclose(answer[-1], gel.Problem(gel.EL(), [nearest]).solve().statistic)
assert np.allclose(answer, [0.08465, 0.558], rtol=1e-3, atol=0)
