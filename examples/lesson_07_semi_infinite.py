# %% [markdown]
"""
7. Semi-infinite constraints and dual measures
==============================================

**Question.** A bound on a moment generating function must hold for every $t$ in an interval. That
is infinitely many constraints. What is their multiplier, and is a grid good enough?
"""

# %% [markdown]
# **Derivation.** Write the constraints as $Q f_t \le 0$. One multiplier for each $t$ makes a
# nonpositive **measure** $\lambda$, and the scores are
#
# $$x_i = \mu + \int f_t(i) \, d\lambda(t).$$
#
# By complementary slackness $\lambda$ lives where $Q f_t = 0$. And as only $n$ scores matter,
# Carathéodory's theorem lets it have finitely many atoms. So a few **touching points** decide the
# answer. The exchange method finds them: solve at a few $t$, add the most violated one, and repeat.
# Every round, like every grid, leaves constraints out, and so gives a lower bound.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel

flow = gel.datasets.nile()["volume"]
z = (flow - flow.mean()) / flow.std()
family = gel.ForAll(lambda t: np.exp(t * z), (0.5, 3), upper=lambda t: np.exp(0.32 * t**2))
solution = gel.Problem(gel.EL(), [family]).solve()

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
gel.plot.touching(solution, ax=left)
gel.plot.exchange(solution, ax=right)
plt.show()

# %% [markdown]
# **Check.** Grids fall short, and the touching point alone gives the whole statistic.


# %%
def on_grid(t):
    bounds = gel.Moments(np.exp(np.outer(z, t)), upper=np.exp(0.32 * t**2))
    return gel.Problem(gel.EL(), [bounds]).solve().statistic


for size in (2, 6, 21):
    print(f"{size:2} points: {on_grid(np.linspace(0.5, 3, size)):.6f}")
points = solution.multiplier(family).points
print(f"t = {points.round(4)}: {on_grid(points):.6f}")
assert np.isclose(on_grid(points), solution.statistic)
print(solution.message)

# %% [markdown]
# **Exercise.** The message admits that a search may have missed some $t$. What would turn the
# search into a proof?
#
# **Answer.** A bound $M$ on the second derivative in $t$. Between two points a distance $h$ apart,
# a function then exceeds its chord by at most $Mh^2/8$.

# %%
most = np.max(z**2 * np.exp(3 * z.clip(0))) + (0.64 + 1.92**2) * np.exp(0.32 * 9)
proved = gel.ForAll(family.function, (0.5, 3), upper=lambda t: np.exp(0.32 * t**2), curvature=most)
certificate = gel.Problem(gel.EL(), [proved]).solve().certificate
assert (certificate.status, certificate.checked_by) == ("optimal", "numpy")
