"""Solutions to the exercises of lesson 11."""

from itertools import product

import numpy as np

import cvxgel as gel

# %% Exercise 1
# All five must have the same sign.
answer = 2 * 0.5**5
assert np.allclose(answer, 0.0625, rtol=1e-3, atol=0)

# %% Exercise 2
answer = 9 / 10 + 1 / 2 + 100 * 0.01 / 1.01
assert np.allclose(answer, 2.39, rtol=1e-3, atol=0)

# %% Exercise 3
xi = np.random.default_rng(0).normal(size=(8, 30))
means = np.array(list(product([1, -1], repeat=8))) @ xi / 8
flipped = 8 * np.vecdot(means @ np.linalg.inv(xi.T @ xi / 8 + np.eye(30)), means)
assert np.isclose(flipped.mean(), gel.inference.ridge_test(xi, delta=1).c)
answer = flipped.mean()
assert np.allclose(answer, 5.913, rtol=1e-3, atol=0)

# %% Exercise 4
# The best stake is -1/(1 - m), which wins (1 - m)^-50. That reaches 2/0.05 at:
answer = 1 - 0.025 ** (1 / 50)
assert np.isclose(answer, gel.inference.mean_interval(np.zeros(50), support=(0, 1)).high)
