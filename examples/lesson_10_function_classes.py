# %% [markdown]
"""
10. Classes of functions
========================

**Question.** The parameter is a whole curve, the mean of $f_t$ for every $t$. Can we put a band
around all of it at once?
"""

# %% [markdown]
# **Derivation.** For one function the statistic is close to its self-normalized sum,
# $W(f) \approx n (Pf)^2/Pf^2$. If the class is not too rich, and its variances stay away from 0,
# this holds uniformly, and
#
# $$\sup_f W(f) \to \sup_f G(f)^2/\mathrm{Var} f$$
#
# for a Gaussian process $G$. Multiplying the centred rows by independent normal numbers simulates
# $G$. The band is then every curve at which no $W(f)$ is above the critical value.
#
# **Where it fails.** The indicator of a tail with probability $2/n$ has a count that is Poisson,
# not Gaussian, however large $n$ is. It is 0 with chance $e^{-2}$, and then $W$ is infinite. For
# indicators there is a cure: the law of the supremum is the same for every continuous
# distribution, and can be computed exactly. That is the Berk-Jones band.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel
from cvxgel.inference import cdf_band, moment_test, sup_test

n, rng = 200, np.random.default_rng(0)
x, t = rng.normal(size=n), np.linspace(0.5, 3, 20)
waves = sup_test(np.cos(np.outer(x, t)) - np.exp(-(t**2) / 2), rng=rng)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
gel.plot.band(waves, t, ax=left)
gel.plot.band(cdf_band(x), ax=right)
plt.show()
print(waves)

# %% [markdown]
# **Check.** One far indicator is enough to ruin a test at 5%, so `sup_test` refuses it. The exact
# band covers every indicator, and keeps its level.

# %%
samples = rng.random((500, n))
infinite = np.mean([moment_test((u <= 0.01) - 0.01).statistic == np.inf for u in samples])
covered = np.mean([cdf_band(u).contains(lambda v: v) for u in samples])
print(f"W is infinite in {infinite:.0%} of samples; the exact band covers {covered:.1%}")
assert infinite > 0.1
assert abs(covered - 0.95) < 0.025

shares = np.array([0.01, 0.5])
try:
    sup_test((samples[0, :, None] <= shares) - shares)
except ValueError as refusal:
    print(refusal)

# %% [markdown]
# **Exercise.** Find $W$ for the indicator of a set that holds $k$ rows, if its probability is $p$.
#
# **Answer.** The rows in the set share the mass $p$ equally, and the others share $1 - p$. So $W$
# is $2n$ times the Kullback-Leibler divergence between the Bernoulli laws $k/n$ and $p$.

# %%
inside, p = x <= 0, 0.4
share = inside.mean()
divergence = share * np.log(share / p) + (1 - share) * np.log((1 - share) / (1 - p))
assert np.isclose(moment_test(inside - p).statistic, 2 * n * divergence)
