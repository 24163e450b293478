# %% [markdown]
"""
Instrumental variables
======================

What does a year of school add to a wage? The data are Mroz's (1987) 428 married women who worked
in 1975, as linearmodels distributes them.
"""

# %% [markdown]
# Schooling is chosen, so it may be correlated with the error of the wage equation. The schooling of
# a woman's parents and husband serve as instruments $Z$, in the conditions $E Z(y - X'\theta) = 0$.
# There are six conditions for four coefficients, which leaves two to test the model with.

# %%
import matplotlib.pyplot as plt
import numpy as np
from linearmodels.datasets import mroz

import cvxgel as gel

women = mroz.load().query("inlf == 1")
formula = "lwage ~ educ + exper + expersq"
instruments = "exper + expersq + motheduc + fatheduc + huseduc"
wages = gel.inference.regress(formula, women, instruments=instruments)
print(wages.summary())

# %% [markdown]
# The over-identification tests do not reject the instruments. Is the estimate from least squares
# compatible with them? The test minimizes over the other three coefficients.

# %%
least_squares = gel.inference.regress(formula, women).params["educ"]
print(wages.test({"educ": least_squares}))

# %%
gel.plot.region([wages.region("educ", "exper", level=level) for level in (0.95, 0.5)])
plt.show()

# %% [markdown]
# Under the implied weights, all six conditions hold exactly.

# %%
X = np.column_stack([np.ones(len(women)), women[["educ", "exper", "expersq"]]])
Z = np.column_stack([np.ones(len(women)), women[instruments.split(" + ")]])
errors = women["lwage"].to_numpy() - X @ wages.params
assert np.allclose((wages.weights * errors) @ Z, 0, atol=1e-6)

# %% [markdown]
# The summary's intervals allow for the error of the chi-square law on these rows. The textbook's
# interval, which other packages report, is a little shorter.

# %%
textbook = gel.inference.regress(formula, women, instruments=instruments, calibration="chi2")
print(wages.interval("educ"), textbook.interval("educ"), sep="\n")
assert np.allclose(textbook.interval("educ"), [0.0361325, 0.1198959])
assert wages.interval("educ").low < textbook.interval("educ").low
