# %% [markdown]
"""
Views on a distribution of returns
==================================

An investor holds views about the future, and wants scenario probabilities that express them while
staying as close to history as they can. This is often called entropy pooling. The scenarios are
Kenneth French's monthly industry returns, as linearmodels distributes them. The views are invented.
"""

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from linearmodels.datasets import french

import cvxgel as gel

returns = french.load()[["Enrgy", "Hlth", "Money", "Utils"]]
mean = gel.expect(returns, name="mean")

# %% [markdown]
# A view on a mean, and a ranking, are linear in the weights.

# %%
expected = cp.Parameter(value=0.006, name="expected")
views = [mean["Enrgy"] == expected, mean["Utils"] >= mean["Hlth"]]

# %% [markdown]
# A variance $E X^2 - (E X)^2$ is concave in the weights, so a *floor* on the volatility is convex.
# A cap is not, unless the mean is fixed too.

# %%
square = gel.expect(returns["Money"] ** 2, name="square")
views.append(square - cp.square(mean["Money"]) >= 0.06**2)

# %% [markdown]
# The conditional value at risk of a loss $L$ is $\min_v v + E(L - v)_+/0.05$. So it is at least
# $c$ if and only if that expression is at least $c$ for every $v$: a semi-infinite constraint,
# which is linear in $v$ between the losses.

# %%
loss = -returns.mean(axis=1).to_numpy()


def shortfall(v):
    return v + np.maximum(loss - v, 0) / 0.05


views.append(gel.ForAll(shortfall, (loss.min(), loss.max()), lower=0.11, knots=loss, name="CVaR"))
solution = gel.Problem(gel.ET(), views).solve()
print(solution.summary())

weights = solution.weights.to_numpy()
assert min(weights @ shortfall(v) for v in loss) > 0.11 - 1e-8

# %% [markdown]
# Under `ET` the statistic is $2n$ times the relative entropy. Its derivative says what it would
# cost to move a view.

# %%
entropy = solution.statistic / (2 * len(returns))
print(f"relative entropy {entropy:.5f}; dW/d(expected) = {solution.derivative(expected):.1f}")
assert np.isclose(entropy, weights @ np.log(len(weights) * weights))

_, ax = plt.subplots()
ax.scatter(100 * loss, solution.ratios, s=8)
ax.set(
    xlabel="loss of the equal-weight portfolio, %", ylabel="probability / historical probability"
)
plt.show()
