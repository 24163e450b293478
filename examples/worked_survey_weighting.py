# %% [markdown]
"""
Survey weighting
================

Reweight the 20,190 records of the RAND Health Insurance Experiment, as statsmodels distributes
them, to a sicker population. The population's margins are invented for the example.
"""

# %% [markdown]
# Some margins are exact and some have a tolerance. No record may count for less than half or more
# than three times its share. The effective sample size, $1/\sum_i w_i^2$, must be at least 18,900.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import randhie

import cvxgel as gel

people = randhie.load_pandas().data
n = len(people)


def calibrate(fair=0.11, disease=12.5, least_size=18_900):
    exact = gel.Moments(people[["hlthg", "hlthf", "hlthp"]], [0.40, fair, 0.03], name="health")
    near = gel.NormBall(people[["disea", "lncoins"]], [disease, 1.9], radius=0.05, norm=np.inf)
    floor = cp.norm(gel.weights(n, name="w")) * np.sqrt(least_size) <= 1
    solution = gel.Problem(gel.Bounded(gel.EL(), 0.5, 3), [exact, near, floor]).solve()
    prices = {
        "fair": 2 * n * solution.multiplier(exact)[1],
        "disease": 2 * n * solution.multiplier(near)[0],
        "least_size": floor.dual_value / (2 * least_size),
    }
    return solution, prices


solution, prices = calibrate()
print(solution.summary())
print(
    f"visits a year: {people['mdvis'].mean():.3f}, then {solution.expectation(people['mdvis']):.3f}"
)

# %%
gel.plot.ratios(people["disea"].rename("index of chronic disease"), solution)
plt.show()

# %% [markdown]
# The multipliers are **shadow prices**: what the statistic would gain for each unit of a target.
# Moving a target a little changes the statistic by the mean of the prices before and after.

# %%
for name, value, step in (
    ("fair", 0.11, 2e-5),
    ("disease", 12.5, 5e-4),
    ("least_size", 18_900, 0.5),
):
    moved, later = calibrate(**{name: value + step})
    price, slope = (prices[name] + later[name]) / 2, (moved.statistic - solution.statistic) / step
    print(f"{name}: price {price:.5g}, finite difference {slope:.5g}")
    assert np.isclose(price, slope, rtol=1e-3)
