# %% [markdown]
"""
9. Large q and the effective dimension
======================================

**Question.** With more columns than rows, the hull is a thin sliver that misses the true mean. How
can we test anything, and how many degrees of freedom are there?
"""

# %% [markdown]
# **Derivation.** Replace the constraint by the ridge penalty $m'R^{-1}m/2\delta$. Under chi-square
# with free mass the dual is the quadratic $-\lambda'\bar\xi - \lambda'(S + \delta R)\lambda/2$, so
#
# $$T = n \, \bar\xi' (S + \delta R)^{-1} \bar\xi.$$
#
# Let $s_j$ be the eigenvalues of $R^{-1}S$. Direction $j$ adds about $s_j/(s_j + \delta)$ times a
# $\chi^2_1$: those far above $\delta$ count in full, and those far below not at all. The sum $c$
# of these shares is the **effective dimension**, and $d$ is the sum of their squares.

# %%
from itertools import product

import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel
from cvxgel.inference import moment_test, ridge_test

n, q = 40, 300
xi = np.random.default_rng(0).normal(size=(n, q)) / np.arange(1, q + 1) + 0.01
gel.plot.ridge_path(xi)
plt.show()
print(ridge_test(xi))

# %% [markdown]
# **Check.** The solver agrees with the formula, and $c$ is exactly the mean of $T$ over all changes
# of the rows' signs.

# %%
few = xi[:8]
result = ridge_test(few, normalize=False)
inverse = np.linalg.inv(few.T @ few / 8 + result.delta * np.eye(q))
means = np.array(list(product([1, -1], repeat=8))) @ few / 8
flipped = 8 * np.vecdot(means @ inverse, means)
print(f"T = {result.statistic:.6f}, c = {result.c:.6f}, mean over signs = {flipped.mean():.6f}")
assert np.allclose([result.statistic, result.c], [flipped[0], flipped.mean()])

# %% [markdown]
# **Exercise.** The choice $R = S$ is tempting, as it is free of units. What does it do?
#
# **Answer.** Nothing useful. Every $s_j$ is 1, so $T$ is only divided by $1 + \delta$. With
# $q \ge n$ it is $n/(1 + \delta)$ whatever the data. For columns in different units, take the
# diagonal of $S$.

# %%
plain = moment_test(xi[:, :5], gel.ChiSquare(), normalize=False).statistic
assert np.isclose(
    ridge_test(xi[:, :5], cov="sample", delta=1, normalize=False).statistic, plain / 2
)
assert np.isclose(ridge_test(xi, cov="sample", delta=1, normalize=False).statistic, n / 2)
