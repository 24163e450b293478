# %% [markdown]
"""
A treatment effect
==================

How much lighter are the babies of mothers who smoke? The data are Mullahy's (1997) 1,388 births,
as linearmodels distributes them.
"""

# %% [markdown]
# Mothers who smoke have less income and schooling, so the plain difference mixes those with
# smoking. Entropy balancing weights the other mothers until their means are those of the smokers.
# A categorical column is balanced level by level.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from linearmodels.datasets import birthweight

import cvxgel as gel

births = birthweight.load().rename(columns=str.strip).apply(pd.to_numeric, errors="coerce")
births = births.dropna(subset="motheduc")
births["order"] = births["parity"].map({1: "first", 2: "second"}).fillna("later")
grams, smokes = 28.35 * births["bwght"], births["cigs"] > 0
covariates = births[["faminc", "motheduc", "white", "male", "order"]]

effect = gel.inference.treatment_effect(grams, smokes, covariates)
print(f"The plain difference is {grams[smokes].mean() - grams[~smokes].mean():.0f} grams.\n")
print(effect)
assert effect.interval().high < 0

# %% [markdown]
# The weights are the solution of an ordinary problem, with its certificate and its balance table.
# They sum to 1 in each group, and the estimate is the difference of the weighted means.

# %%
balance = effect.solution.balance()
print(balance)
assert np.isclose(effect.weights @ grams.where(smokes, -grams), effect.estimate)

table = pd.DataFrame(balance.rows)
for when in ("before", "after"):
    plt.plot(table[f"difference_{when}"], table["label"], "o", label=when)
plt.xlabel("non-smokers less smokers, in standard deviations")
plt.legend()
plt.tight_layout()
plt.show()

# %% [markdown]
# Does the answer rest on a few large weights? Let no mother count for more than three times her
# share. The estimate moves by a small part of its standard error.

# %%
capped = gel.inference.treatment_effect(grams, smokes, covariates, gel.Bounded(gel.ET(), upper=3))
for each in (effect, capped):
    print(f"largest ratio {each.solution.ratios.max():.1f}: {each.estimate:.0f} grams")
assert abs(capped.estimate - effect.estimate) < effect.standard_error / 4

# %% [markdown]
# The effect on all mothers needs the few smokers to stand for everyone, so it is less precise.
# Either number is causal only if these covariates hold all that sets the two groups apart.

# %%
overall = gel.inference.treatment_effect(grams, smokes, covariates, estimand="ATE")
print(overall)
assert overall.standard_error > effect.standard_error
