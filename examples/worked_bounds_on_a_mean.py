# %% [markdown]
"""
Bounds on a mean under margins
==============================

Weights that match a population's margins are far from unique. How much could the mean number of
visits to a doctor move among those that stay close to the sample? The records are from the RAND
Health Insurance Experiment, as statsmodels distributes them. The margins are invented.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import randhie

import cvxgel as gel

people = randhie.load_pandas().data
margins = [
    gel.Margins(people["idp"], {0: 0.7, 1: 0.3}),
    gel.Margins(people["hlthp"], {0: 0.98, 1: 0.02}),
]
visits = gel.expect(people["mdvis"], name="visits")
problem = gel.Problem(gel.EL(), margins)

# %% [markdown]
# The margins alone cost something, and a budget below that is infeasible.

# %%
least = problem.solve().statistic
print(problem.maximize(visits, budget=10).message)

# %% [markdown]
# What is left of a larger budget goes into moving the mean. Each bound has its own certificate.

# %%
spare = np.array([0.25, 1, 3.84, 10, 25, 50, 100])
ends = [
    [find(visits, budget=least + s) for find in (problem.minimize, problem.maximize)] for s in spare
]
print(ends[2][1].summary())

low, high = np.array([[end.value for end in pair] for pair in ends]).T
assert (np.diff(low) < 0).all()
assert (np.diff(high) > 0).all()

_, ax = plt.subplots()
ax.fill_between(spare, low, high, alpha=0.3)
ax.set(xlabel="budget beyond the least W", ylabel="mean number of visits")
plt.show()
