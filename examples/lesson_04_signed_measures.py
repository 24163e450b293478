# %% [markdown]
"""
4. Signed measures and quasi-EL
===============================

**Question.** With few rows or many columns the true mean often lies outside the hull, and EL
rejects it at every level. Can we keep EL's shape inside the hull, and still escape it?
"""

# %% [markdown]
# **Derivation.** The dual ran away because $\psi(x) = -\log(1 - x)$ keeps falling as $x$ falls.
# Mix in a little of chi-square:
#
# $$\varphi_\varepsilon(x) = \varepsilon x^2/2 + (1 - \varepsilon)(-x - \log(1 - x)).$$
#
# Now $\varphi'' \ge \varepsilon$, so the dual has a maximum unless the rows lie in a hyperplane.
# The ratio $\psi'(x) = \varepsilon(1 + x) + (1 - \varepsilon)/(1 - x)$ takes every real value: a
# row with a low enough score gets a **negative weight**, and such weights reach past the hull.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cvxgel as gel

loss = pd.Series(gel.datasets.stackloss()["stackloss"], name="stack loss")
divergences = [gel.EL(), gel.QuasiEL(0.05), gel.ChiSquare()]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
gel.plot.profile(loss, divergences, ax=left)
gel.plot.ratios(loss, [gel.Problem(d, [gel.Moments(loss, 10)]) for d in divergences], ax=right)
plt.show()

# %% [markdown]
# **Check.** As $\varepsilon$ falls, the statistic tends to EL's inside the hull, and grows like
# $1/\varepsilon$ outside. The smallest stack loss is 7.


# %%
def statistic(divergence, target):
    return gel.Problem(divergence, [gel.Moments(loss, target)]).solve().statistic


for eps in (1e-1, 1e-3, 1e-6):
    inside, outside = (statistic(gel.QuasiEL(eps), target) for target in (10, 5))
    print(f"eps = {eps:g}: W(10) = {inside:.4f}, eps W(5) = {eps * outside:.4f}")
assert np.isclose(inside, statistic(gel.EL(), 10), rtol=1e-4)

# %% [markdown]
# **Exercise.** Solve the case $\varepsilon = 1$ by hand.
#
# **Answer.** The ratios $1 + \mu + \lambda \xi_i$ are linear, so the two constraints give
# $\lambda = -\bar\xi/V$, with $V$ the variance. Then $W = n \bar\xi^2/V$: the square of Student's
# statistic, with divisor $n$.

# %%
assert np.isclose(
    statistic(gel.QuasiEL(1), 5), len(loss) * (loss.mean() - 5) ** 2 / loss.var(ddof=0)
)
