# %% [markdown]
r"""
8. Finite-sample bounds
=======================

**Question.** The $\chi^2$ calibration is a limit. Is there a region whose level is guaranteed for
the $n$ that we have?
"""

# %% [markdown]
# **Derivation.** If $\varphi'' \ge \varepsilon$ then $\varphi(x) \ge \varepsilon x^2/2$. Put that
# in the dual with free mass, where $S = P\xi\xi'$:
#
# $$W \le 2n \max_\lambda \; -\lambda'\bar\xi - \varepsilon \lambda' S \lambda/2 = T/\varepsilon.$$
#
# Here $T = n\bar\xi' S^{-1} \bar\xi$ is the **self-normalized sum**. With mass 1 the same step
# gives $\varepsilon W \le T/(1 - T/n)$. For rows symmetric about 0, Pinelis's inequality bounds the
# tail of $T$ for every $n$, with no moments assumed:
#
# $$\Pr(T \ge u) \le \frac{2e^3}{9} \Pr(\chi^2_q \ge u).$$

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel
from cvxgel.inference import moment_test, pinelis_bound

n, q = 15, 2
samples = np.random.default_rng(0).standard_t(3, size=(1000, n, q))
el = np.array([moment_test(xi).statistic for xi in samples])
t = np.array([moment_test(xi, gel.ChiSquare(), normalize=False).statistic for xi in samples])

u = np.linspace(0, 14, 57)
plt.semilogy(u, [pinelis_bound(v, q) for v in u], color="black", label="Pinelis's bound")
plt.semilogy(u, (el[:, None] >= u).mean(axis=0), "--", color="#D55E00", label="EL's W")
plt.semilogy(u, (t[:, None] >= u).mean(axis=0), "-.", color="#0072B2", label="T")
plt.ylim(2e-3, 1.2)
plt.xlabel("u")
plt.ylabel("share of samples at or above u")
plt.legend()
plt.show()

# %% [markdown]
# **Check.** The inequality holds on every sample, and the test keeps its level where EL's does not.

# %%
results = [moment_test(xi, gel.QuasiEL(0.8), calibration="pinelis") for xi in samples]
assert (0.8 * np.array([result.statistic for result in results]) <= t / (1 - t / n) + 1e-6).all()
guaranteed, asymptotic = np.mean([r.pvalue <= 0.05 for r in results]), np.mean(el > 5.991)
print(f"rejections at 5%: {guaranteed:.1%} with the bound, {asymptotic:.1%} for EL with chi2")
assert guaranteed <= 0.05 < asymptotic

# %% [markdown]
# **Exercise.** Why can no such bound hold for EL?
#
# **Answer.** For one symmetric column, all $n$ rows have the same sign with chance $2^{1-n}$, and
# then $W$ is infinite. No critical value can bring the size below that.

# %%
small = np.random.default_rng(1).normal(size=(400, 4))
infinite = np.mean([moment_test(xi).statistic == np.inf for xi in small])
assert abs(infinite - 2**-3) < 0.04
