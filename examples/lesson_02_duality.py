# %% [markdown]
"""
2. Weak and strong duality
==========================

**Question.** The Nile's mean flow was 919. What is the cheapest reweighting of the years with
mean 1000, and how could we be sure that none is cheaper?
"""

# %% [markdown]
# **Derivation.** Let $\xi_i$ be the flow less 1000, $p_i = 1/n$, and $r_i$ the ratios. Take any
# numbers $\mu$ and $\lambda$, and give row $i$ the score $x_i = \mu + \lambda \xi_i$. With
# $\psi(x) = x + \varphi(x)$, Fenchel-Young says $\varphi^*(r_i - 1) \ge r_i x_i - \psi(x_i)$.
# Average over the rows. Feasible ratios have mass 1 and mean 0, so $\sum_i p_i r_i x_i = \mu$, and
#
# $$\sum_i p_i \varphi^*(r_i - 1) \;\ge\; \mu - \sum_i p_i \psi(\mu + \lambda \xi_i).$$
#
# This is **weak duality**: any multipliers bound the cost of all feasible weights. At the maximum
# of the right side its derivatives vanish, which says that $r_i = \psi'(x_i)$ is feasible. For
# those ratios Fenchel-Young is an equality, so the two sides meet: **strong duality**. The
# statistic $W$ is $2n$ times their common value.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel

flow = gel.datasets.nile()["volume"]
mean = gel.Moments(flow, 1000)
problem = gel.Problem(gel.EL(), [mean])
solution = problem.solve()

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
gel.plot.duality_gap(solution, ax=left)
gel.plot.iterations(solution, ax=right)
plt.show()

# %% [markdown]
# The same derivation, written out by the package with the solution's numbers:

# %%
problem.explain()

# %% [markdown]
# **Check.** A guess at $\lambda$ gives a lower bound. The best $\lambda$ is a **price**: $W$
# changes by $2n\lambda$ for each unit of the target.

# %%
guess = problem.certify(multipliers={mean: 0.001})
print(f"a guess proves W >= {guess.lower:.4f}; in fact W = {solution.statistic:.4f}")
assert guess.lower < solution.statistic


def statistic(target):
    return gel.Problem(gel.EL(), [gel.Moments(flow, target)]).solve().statistic


slope = (statistic(1000.01) - statistic(999.99)) / 0.02
print(f"slope {slope:.6f}, price {2 * len(flow) * solution.multiplier(mean):.6f}")
assert np.isclose(slope, 2 * len(flow) * solution.multiplier(mean))

# %% [markdown]
# **Exercise.** Show that under EL, with this constraint, the best $\mu$ is 0.
#
# **Answer.** The ratios are $r_i = 1/(1 - x_i)$, so $1 = r_i - r_i x_i$. Averaging gives
# $1 = 1 - \mu$.

# %%
assert abs(solution.mass_multiplier) < 1e-8
