# %% [markdown]
"""
3. The convex hull
==================

**Question.** Probability weights can only produce means in the convex hull of the data. What does
the dual do as the target reaches the edge of the hull, and passes it?
"""

# %% [markdown]
# **Derivation.** Without $\mu$, EL's dual is to maximize $\sum_i p_i \log(1 - \lambda'\xi_i)$.
#
# **Outside** the hull some direction $d$ has $d'\xi_i < 0$ in every row. Along $\lambda = sd$ the
# dual rises without bound, so by weak duality no weights are feasible. That $d$ is the proof.
#
# **On the edge** $d'\xi_i \le 0$, with equality on a face. Every row off the face must get weight
# 0, so no feasible ratios are strictly inside the domain of $\varphi^*$: the **constraint
# qualification** fails. EL charges infinity for a ratio of 0. ET charges only 1, so its primal has
# a solution; but $r_i = e^{x_i}$ is never 0, so no finite multipliers reach it.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxgel as gel

plant = pd.DataFrame(gel.datasets.stackloss())[["airflow", "stackloss"]]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
gel.plot.profile(plant["stackloss"], [gel.EL(), gel.ET()], ax=left)
gel.plot.separation(plant, [75, 12], ax=right)
plt.show()

# %% [markdown]
# **Check.** The direction separates. And on 1, ..., 5, ET's statistic settles as the target nears
# 5, while its multiplier keeps growing.

# %%
outside = gel.Problem(gel.EL(), [gel.Moments(plant, [75, 12])]).solve()
print(outside.message)
assert ((plant - [75, 12]) @ outside.certificate.direction < 0).all()

x = [1, 2, 3, 4, 5]
for distance in (1e-2, 1e-4, 1e-6):
    solution = gel.Problem(gel.ET(), [term := gel.Moments(x, 5 - distance)]).solve()
    print(f"5 - {distance:g}: W = {solution.statistic:.5f}, λ = {solution.multiplier(term):.2f}")

# %% [markdown]
# **Exercise.** What is ET's statistic at the target 5 itself?
#
# **Answer.** The last row has ratio 5 and the others 0. The mean of $r \log r - r + 1$ is $\log 5$,
# so $W = 10 \log 5$.

# %%
edge = gel.Problem(gel.ET(), [gel.Moments(x, 5)])
assert np.isclose(edge.solve().statistic, 10 * np.log(5))
assert edge.explain().qualified is False
