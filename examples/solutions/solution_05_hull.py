"""Solutions to the exercises of lesson 5."""

import numpy as np

import cvxgel as gel

# %% Exercise 1
# The face holds two rows, each with the ratio 5/2. The mean of r log r - r + 1 is log(5/2).
statistic = 10 * np.log(2.5)
assert np.isclose(
    statistic, gel.Problem(gel.ET(), [gel.Moments([1, 2, 3, 5, 5], 5)]).solve().statistic
)
answer = statistic
assert np.allclose(answer, 9.163, rtol=1e-3, atol=0)

# %% Exercise 2
# The direction (1, 0) points from the nearest side to the target.
xi = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) - [1.5, 0.5]
answer = (xi @ [1, 0]).max()
assert np.allclose(answer, -0.5, rtol=1e-3, atol=0)

# %% Exercise 3
# The fourth row must keep a weight of about 10^-k, which takes λ of about k log 10.
terms = [gel.Moments([1, 2, 3, 4, 5], 5 - 10.0**-k) for k in (2, 4, 6)]
answer = [gel.Problem(gel.ET(), [term]).solve().multiplier(term) for term in terms]
assert np.allclose(answer, [4.615, 9.21, 13.82], rtol=1e-3, atol=0)

# %% Exercise 4
answer = 1e-6 * gel.Problem(gel.QuasiEL(1e-6), [gel.Moments([1, 2, 3, 4, 5], 6)]).solve().statistic
assert np.allclose(answer, 0.8334, rtol=1e-3, atol=0)
