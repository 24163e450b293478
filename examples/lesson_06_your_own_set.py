# %% [markdown]
"""
6. Your own constraint set, and your own dual
=============================================

**Question.** Do the data allow three means to be in increasing order? There is no named constraint
for that. How do we state it, and how do we check a dual that we derive by hand?
"""

# %% [markdown]
# **Derivation.** For moments $m$ in a closed convex set $C$, the dual is
#
# $$\max_{\mu, \lambda} \; \inf_{m \in C} \lambda' m + \mu - P\psi(\mu + \lambda' X).$$
#
# Here $C$ is the cone $Dm \ge 0$, where $D$ takes differences. The infimum is 0 if
# $\lambda = D'\nu$ for some $\nu \ge 0$, and $-\infty$ otherwise. Under EL the best $\mu$ is minus
# that infimum, so here it is 0; for other sets, give it to `certify` too. The claim to check is
#
# $$W = 2 \max_{\nu \ge 0} \sum_i \log(1 - \nu' D X_i).$$

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxgel as gel

X = np.random.default_rng(1).normal(size=(150, 3)) + [0.0, 0.5, 0.2]
m = gel.expect(X, name="m")
problem = gel.Problem(gel.EL(), [cp.diff(m) >= 0])
print(verification := problem.verify())
assert verification.ok

plt.plot([1, 2, 3], X.mean(axis=0), "o--", color="#D55E00", label="sample means")
plt.plot([1, 2, 3], m.value, "s-", color="#0072B2", label="after reweighting")
plt.xticks([1, 2, 3])
plt.xlabel("column")
plt.ylabel("mean")
plt.legend()
plt.show()

# %% [markdown]
# **Check.** Solve our dual in plain CVXPY, and hand its multipliers and weights to `certify`. That
# solves nothing: it evaluates both bounds on the data. If they meet, the derivation is right.

# %%
D = np.diff(np.eye(3), axis=0)
nu = cp.Variable(2, nonneg=True)
ours = cp.Problem(cp.Maximize(2 * cp.sum(cp.log(1 - X @ D.T @ nu))))
ours.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
multipliers = D.T @ nu.value
weights = 1 / (len(X) * (1 - X @ multipliers))

proof = problem.certify(weights, {m: multipliers}, tol=1e-5)
print(f"{proof.status}: {proof.lower:.6f} <= W <= {proof.upper:.6f}; ours is {ours.value:.6f}")
assert proof.status == "optimal"
assert np.isclose(ours.value, proof.lower)

# %% [markdown]
# **Exercise.** Suppose that we had the sign wrong, and took $\lambda = -D'\nu$. What would
# `certify` say?
#
# **Answer.** A mistake cannot break weak duality, so the bound stays true. It just becomes useless,
# and the gap stays open.

# %%
wrong = problem.certify(weights, {m: -multipliers}, tol=1e-5)
print(f"{wrong.status}: W >= {wrong.lower:.4g}")
assert wrong.status == "inconclusive"
