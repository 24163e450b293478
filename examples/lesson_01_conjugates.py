# %% [markdown]
"""
1. Fenchel conjugates
=====================

**Question.** Empirical likelihood charges for moving weight between rows. Why is that charge
written as the conjugate of some other function?
"""

# %% [markdown]
# **Derivation.** The conjugate of a convex $\varphi$ is
#
# $$\varphi^*(y) = \sup_x \; xy - \varphi(x).$$
#
# It says how far the line $xy$ must be lowered to pass under $\varphi$. So
# $\varphi(x) + \varphi^*(y) \ge xy$ for every pair, with equality just when $y = \varphi'(x)$. This
# is the Fenchel-Young inequality, and all of duality comes from it.
#
# EL has $\varphi(x) = -x - \log(1 - x)$. Then $y = \varphi'(x)$ gives $1 + y = 1/(1 - x)$, and so
# $\varphi^*(y) = y - \log(1 + y)$. Read $1 + y$ as the ratio of a row's new weight to its old one:
# $\varphi^*$ is the charge for that ratio, and $x$ is the price at which a row would choose it.

# %%
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel

el = gel.EL()
gel.plot.conjugates(el, at=0.5)
plt.show()

# %% [markdown]
# **Check.** Take the supremum by brute force, and compare it with the formula.

# %%
x = np.linspace(-20, 0.999, 200_001)
for y in (-0.8, 0.3, 4.0):
    brute = np.max(x * y - el.phi(x))
    print(f"y = {y:4}: supremum {brute:.6f}, formula {y - np.log(1 + y):.6f}")
    assert np.isclose(brute, el.conjugate(y), atol=1e-6)

# %% [markdown]
# **Exercise.** Find the conjugate of $\varphi(x) = \cosh x - 1$. Can its ratios be negative?
#
# **Answer.** $y = \sinh x$, so $\varphi^*(y) = y \sinh^{-1} y - \sqrt{1 + y^2} + 1$. It is finite
# for every $y$, so yes: a ratio is negative as soon as $\sinh x < -1$.

# %%
x = np.linspace(-5, 5, 200_001)
for y in (-3.0, 0.5):
    assert np.isclose(np.max(x * y - np.cosh(x) + 1), y * np.arcsinh(y) - np.hypot(1, y) + 1)
