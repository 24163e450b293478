# %% [markdown]
"""
5. Balls, penalties and the ridge
=================================

**Question.** We can relax $m = 0$ by allowing $m$ in a ball, or by charging for its length. Are
those the same thing?
"""

# %% [markdown]
# **Derivation.** Let $m$ be the moments under the weights, and $g(m)$ what they are charged. In
# weak duality the term $\lambda' m$ no longer vanishes, so the dual gains
#
# $$h(\lambda) = \inf_m \; \lambda' m + g(m).$$
#
# For the ball $\|m\| \le \rho$ this is $-\rho\|\lambda\|$, reached at
# $m = -\rho\lambda/\|\lambda\|$. For the penalty $\|m\|^2/2\delta$ it is $-\delta\|\lambda\|^2/2$,
# reached at $m = -\delta\lambda$. So relaxing the primal regularizes the dual, and the ball of
# radius $\rho = \delta\|\lambda\|$ has the same weights as the penalty. The statistics differ,
# because the ridge's includes the penalty, which adds $n\rho^2/\delta$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel

engel = gel.datasets.engel()
xi = np.log(np.column_stack([engel["income"], engel["foodexp"]])) - [6.9, 6.3]
n = len(xi)


def solve(term):
    return gel.Problem(gel.EL(), [term]).solve()


deltas = np.geomspace(1e-3, 10, 25)
ridges = [solve(gel.Ridge(xi, delta=delta)) for delta in deltas]
radii = np.array([np.linalg.norm(ridge.expectation(xi)) for ridge in ridges])
balls = [solve(gel.NormBall(xi, radius=radius)) for radius in radii]

plt.semilogx(deltas, [s.statistic for s in ridges], color="#0072B2", label="ridge")
plt.semilogx(
    deltas, [s.statistic for s in balls], "--", color="#D55E00", label="ball, same weights"
)
plt.xlabel("penalty parameter δ")
plt.ylabel("statistic W")
plt.legend()
plt.show()

# %% [markdown]
# **Check.**

# %%
for delta, radius, ridge, ball in zip(deltas, radii, ridges, balls, strict=True):
    assert np.allclose(ridge.weights, ball.weights, rtol=1e-4)
    assert np.isclose(ridge.statistic, ball.statistic + n * radius**2 / delta)
print(
    f"at δ = {delta:g}: {ridge.statistic:.6f} = {ball.statistic:.6f} + {n * radius**2 / delta:.6f}"
)

# %% [markdown]
# **Exercise.** What does the box $\|m\|_\infty \le \rho$ add to the dual, and what does that do to
# the multipliers?
#
# **Answer.** It adds $-\rho\|\lambda\|_1$, the lasso's penalty. The multiplier of any column that
# ends strictly inside the box is exactly 0.

# %%
box = gel.NormBall(xi, radius=0.1, norm=np.inf)
print(multipliers := solve(box).multiplier(box))
assert np.count_nonzero(multipliers) == 1
