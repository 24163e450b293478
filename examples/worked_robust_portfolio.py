# %% [markdown]
"""
A distributionally robust portfolio
===================================

Choose among eleven firms from only 19 yearly returns, 1936 to 1954. The returns are changes in the
market values in Grunfeld's investment data, as statsmodels distributes them.
"""

# %% [markdown]
# Maximizing the sample mean puts everything in the luckiest firm. Instead, minimize the worst
# expected loss over all reweightings of the years that EL does not reject at 5%. For a fixed
# portfolio that is the upper end of the confidence interval for its mean loss. It is convex in the
# portfolio, so its least value can be certified.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import chi2
from statsmodels.datasets import grunfeld

import cvxgel as gel

values = grunfeld.load_pandas().data.pivot(index="year", columns="firm", values="value")
returns = values.pct_change().dropna()

shares = cp.Variable(returns.shape[1], nonneg=True)
radius = chi2.ppf(0.95, 1) / (2 * len(returns))
loss = -returns.to_numpy() @ shares
risk = gel.minimize_worst_case(loss, gel.EL(), radius, subject_to=[cp.sum(shares) == 1])
print(risk.certificate)

for firm, share in zip(returns.columns, shares.value, strict=True):
    if share > 1e-3:
        print(f"{firm:18} {share:.1%}")
portfolio, luckiest = returns @ shares.value, returns[returns.mean().idxmax()]
for name, gains in (("robust", portfolio), (luckiest.name, luckiest)):
    worst = gel.inference.mean_interval(gains, calibration="chi2").low
    print(f"{name}: mean {gains.mean():.2%}, at worst {worst:.2%}")

# %% [markdown]
# The adversary moves weight to the portfolio's bad years.

# %%
plt.plot(portfolio, len(returns) * risk.weights, "o", color="#0072B2", label="worst-case ratios")
plt.axhline(1, color="grey", linestyle=":", label="the sample")
plt.xlabel("the portfolio's return in a year")
plt.ylabel("ratio dQ/dP")
plt.legend()
plt.show()

assert np.isclose(-risk.value, gel.inference.mean_interval(portfolio, calibration="chi2").low)
assert np.isclose(risk.value, -0.051111683)
