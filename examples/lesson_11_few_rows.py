# %% [markdown]
r"""
11. Few rows and many columns
=============================

**The problem.** The $\chi^2$ law of $W$ is a limit, for many rows and few columns. With 15 rows it
can be far off. With more columns than rows, the hull is a sliver that misses the true mean. Is
there a test whose level is guaranteed for the $n$ that we have? And is there any test at all for a
large $q$?
"""

# %% [markdown]
# **Bound the dual by a parabola.** Let $\bar\xi = P\xi$ be the mean of the rows less the target,
# and $S = P\xi\xi'$. For simplicity drop the constraint $Pr = 1$, so that $\mu = 0$; cvxgel calls
# that **free mass**. Suppose that $\psi'' \ge \varepsilon$ everywhere, as for quasi-EL. Then
# $\psi(x) \ge x + \varepsilon x^2/2$, and
#
# $$W \le 2n \max_\lambda \; -\lambda'\bar\xi - \varepsilon \lambda' S \lambda/2 = T/\varepsilon.$$
#
# Here $T = n \bar\xi' S^{-1} \bar\xi$ is the **self-normalized sum**. It is the statistic of the
# quadratic charge, and is never above $n$. With mass 1 the same step gives
# $\varepsilon W \le T/(1 - T/n)$.
#
# **A bound for every n.** Suppose that the law of each row is symmetric about 0. Then flipping the
# signs of rows at random changes nothing, and it leaves $S$ as it is. So given $S$, the sum $T$ is
# a quadratic form in independent signs, which have lighter tails than normal variables. That leads
# to **Pinelis's inequality**, which needs no moments at all:
#
# $$\Pr(T \ge u) \le \frac{2e^3}{9} \Pr(\chi^2_q \ge u).$$
#
# No such bound can hold for EL, whose $\psi''$ falls to 0. Its $W$ is infinite whenever the hull
# misses the mean.
#
# **Many columns.** When $q \ge n$, some $\lambda$ gives every row the score $-1$, so $T = n$
# whatever the data. Lesson 6 has the cure. Replace the constraint by a ridge, and the dual gains
# $-\delta \lambda'\lambda/2$. So
#
# $$T_\delta = n \, \bar\xi' (S + \delta \, \mathrm{Id})^{-1} \bar\xi,$$
#
# where Id is the identity matrix. Under random signs, $n \bar\xi \bar\xi'$ has the mean $S$. So if
# $s_j$ are the eigenvalues of $S$, then $T_\delta$ has the mean
#
# $$c = \sum_j \frac{s_j}{s_j + \delta}.$$
#
# A direction whose variance is far above $\delta$ counts as one degree of freedom, and one far
# below counts as none. This $c$ is the **effective dimension**. `ridge_test` compares $T_\delta$
# with its law under random signs.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel
from cvxgel.inference import pinelis_bound, ridge_test

n, q, rng = 15, 2, np.random.default_rng(0)
samples = rng.standard_t(3, size=(600, n, q))


def statistics(divergence):
    problems = (gel.Problem(divergence, [gel.Moments(xi)], normalize=False) for xi in samples)
    return np.array([problem.solve().statistic for problem in problems])


el, t = statistics(gel.EL()), statistics(gel.ChiSquare())
assert (0.5 * statistics(gel.QuasiEL(0.5)) <= t + 1e-9).all()
print(f"EL with the chi-square rule rejects {np.mean(el > 5.991):.1%} of true hypotheses at 5%")

wide = rng.normal(size=(40, 300)) / np.arange(1, 301) + 0.012
print(ridge_test(wide, normalize=False))

# %% [markdown]
# **The picture.** On the left, on 15 heavy-tailed rows, the tail of $T$ stays under Pinelis's
# bound, and the tail of EL's $W$ crosses it. On the right, 40 rows have 300 columns and a mean that
# is not 0. For a small $\delta$, both $T_\delta$ and $c$ are near $n$, and there is nothing to see.
# For a moderate one, $T_\delta$ stands clear of $c$. The third curve, $d$, sums the squares of the
# terms of $c$, and sets the spread of $T_\delta$.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
u = np.linspace(0, 14, 57)
left.semilogy(u, [pinelis_bound(v, q) for v in u], color="black", label="Pinelis's bound")
left.semilogy(u, (el[:, None] >= u).mean(axis=0), "--", color="#D55E00", label="EL's W")
left.semilogy(u, (t[:, None] >= u).mean(axis=0), "-.", color="#0072B2", label="T")
left.set(xlabel="u", ylabel="share of samples at or above u", ylim=(2e-3, 1.2))
left.legend()
gel.plot.ridge_path(wide, ax=right)
plt.show()

# %% [markdown]
# **Exercise 1** (by hand). One column has 5 rows from a continuous law that is symmetric about the
# target. What is the chance that EL's $W$ is infinite? No critical value can bring the size of the
# test below that. *Check:* 0.0625.

# %%

# %% [markdown]
# **Exercise 2** (by hand). $S$ has the eigenvalues 9, 1, and a hundred of 0.01. Find the effective
# dimension at $\delta = 1$. *Check:* $c$ = 2.39.

# %%

# %% [markdown]
# **Exercise 3** (by code). Take `np.random.default_rng(0).normal(size=(8, 30))` and $\delta = 1$.
# Compute $T_\delta$ from its formula under all 256 changes of signs, and compare their mean with
# the `c` of `ridge_test(xi, delta=1)`. *Check:* both are 5.913.

# %%
