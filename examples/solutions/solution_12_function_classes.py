"""Solutions to the exercises of lesson 12."""

import numpy as np
from scipy.stats import chi2

import cvxgel as gel

# %% Exercise 1
statistic = 100 * np.log(50 / 40) + 100 * np.log(50 / 60)
assert np.isclose(statistic, gel.inference.mean_test(np.arange(100) < 50, 0.4).statistic)
answer = statistic
assert np.allclose(answer, 4.082, rtol=1e-3, atol=0)

# %% Exercise 2
# Solve -2n log(1 - p) = u.
height = 1 - np.exp(-10.753 / 200)
assert np.isclose(height, gel.inference.cdf_band(np.arange(100))(-1).upper, rtol=1e-4)
answer = height
assert np.allclose(answer, 0.05235, rtol=1e-3, atol=0)

# %% Exercise 3
# Neighbouring waves are strongly correlated, so they act as fewer than 20.
independent = chi2.ppf(0.95 ** (1 / 20), 1)
y, t = np.random.default_rng(0).normal(size=200), np.linspace(0.5, 3, 20)
waves = gel.inference.sup_test(np.cos(np.outer(y, t)) - np.exp(-(t**2) / 2))
assert waves.critical_value() < independent
answer = independent
assert np.allclose(answer, 9.096, rtol=1e-3, atol=0)
