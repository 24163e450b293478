"""Solutions to the exercises of lesson 1."""

import numpy as np
from scipy.optimize import brentq

import cvxgel as gel

# %% Exercise 1
# The weights must be 1/4 and 3/4, so the ratios are 1/2 and 3/2.
statistic = -2 * np.log(0.5 * 1.5)
assert np.isclose(statistic, gel.Problem(gel.EL(), [gel.Moments([0, 1], 0.75)]).solve().statistic)
answer = statistic
assert np.allclose(answer, 0.5754, rtol=1e-3, atol=0)

# %% Exercise 2
# Put r - 1 = a (y - 3) in the constraint: 10 a = 5 / 2, so a = 1/4.
ratios = 1 + (np.arange(1, 6) - 3) / 4
answer = [ratios[-1], np.sum((ratios - 1) ** 2)]
assert np.allclose(answer, [1.5, 0.625], rtol=1e-3, atol=0)

# %% Exercise 3
flow = gel.datasets.nile()["volume"]


def excess(theta):
    return gel.Problem(gel.EL(), [gel.Moments(flow, theta)]).solve().statistic - 3.84


answer = [brentq(excess, 800, flow.mean()), brentq(excess, flow.mean(), 1000)]
assert np.allclose(answer, [886.8, 953.2], rtol=1e-3, atol=0)
