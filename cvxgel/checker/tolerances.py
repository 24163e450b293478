"""Every tolerance on which a certificate rests. The arithmetic is in doubles.

Nothing in a witness may widen one. What is forgiven is limited by the claim's own numbers, and
rounding that a witness brings by its size counts against it.
"""

from cvxgel.data.numeric.arrays import EPS

# The largest gap, relative to max(1, W), and the largest residual that count as optimal.
DEFAULT_TOL = 1e-6

# Each bound is a sum of rounded terms. If two agree more closely than this, it is by chance, and a
# processor that adds in another order would not find it so.
FINEST_TOL = 16 * EPS

# A sum this small beside the sizes of its terms counts as 0: the data could be rounded so as to
# make it so. It decides which weights are feasible and which rows lie on a hyperplane.
ZERO_SUM = 256 * EPS

# What ZERO_SUM forgives grows with the weights. Past this total size, Σ|w|, they give an upper
# bound only if the multipliers confirm it, as then the claim itself calls for such weights.
LARGEST_MASS = 1e3
# Where ratios have no bound, a direction must rule out all weights up to this many times
# the total size that the farthest bound could call for.
RULED_OUT_MASS = 1e6

# A target far from 0 was rounded before the data were centred on it, by this share of itself.
TARGET_ROUNDING = 64 * EPS
# That may excuse a repeated column, but never more than this share of the data's own spread.
TARGET_ROUNDING_CAP = 1e-7

# Taken off a lower bound, as a share of the terms that make it up. Huge multipliers could
# otherwise make any value out of rounding error.
DUAL_ROUNDING = 2 * EPS
# Sums are compensated once plain rounding could reach this share of the allowed gap.
COMPENSATE_AT = 1e-4
# So they are once the rounding of one score could move its ψ this far. Past that, the error of ψ
# need not be in proportion to that of the score.
FIRST_ORDER = 1e-8
# Compensation shrinks the error of a sum by at least this factor.
COMPENSATED = 1e-6

# Weights that miss a constraint by rounding can undercut the optimum. What they gain to first
# order, times this, is added to the upper bound.
VIOLATION_CHARGE = 2.0

# A face forces a row only if its score stands this far clear of its own rounding,
FACE_CLEAR_OF_ROUNDING = 1e3
# and this far clear of every error that was forgiven, so that the mass it could keep is tiny.
FACE_CLEAR_OF_FORGIVEN = 1e5
# The most that may be forgiven, beside the median score. Past it a face is only a near miss.
FACE_FORGIVEN = 8 * ZERO_SUM

# How closely a matrix root must reproduce its matrix, and be symmetric. Directions in which the
# data vary by less than the first are taken not to vary.
ROOT_RANGE = 1e-6
ROOT_SYMMETRY = 1e-8

# The value of each atom is moved against the witness by this share of itself.
ATOM_ROUNDING = 4 * EPS
# A generous bound on the relative error of evaluating one atom, or one affine map.
EVALUATION = 16 * EPS
# The constants in an objective are multiplied out and added to its level in a few roundings, which
# together are at most this share of their sizes.
LEVEL_ROUNDING = 4 * EPS

# Variables up to this many times the size at which they matter are summed in the plain way, as the
# error of that is still well within ZERO_SUM.
PLAIN_SUM_RANGE = 64
# Multipliers that leave a trace of a variable uncancelled pay as if that variable were this many
# times the size at which it offsets one standard deviation of the data.
VARIABLE_RANGE = 100

# The relative error that is allowed for in NumPy's elementary functions, and in SciPy's special
# ones.
LIBRARY_ERROR = 8 * EPS
SPECIAL_ERROR = 1e-12
# The rounding of a bound that the user's own arithmetic computed.
BOUND_ROUNDING = 8 * EPS
# A proof for every t aims at this share of tol / √n, so that what it forgives is worth little in W.
SWEEP_TARGET = 1e-2

# A point this many times further out than any number in the problem stands for a ray. So far out
# every constant is lost to rounding and only the direction is seen, so the ray needs a start too.
ABSURDLY_FAR = 1e40
# Past this, the level of an objective times the data could overflow.
HIGHEST_LEVEL = 1e150

# A bound on a value counts as 0 if it is below this share of what moves the objective least.
ZERO_VALUE = 1e-9

# Below this a product underflows, and its error is no longer a small share of it.
UNDERFLOW = 2.0**-1022
# What is forgiven in a - tb ≥ 0 moves the ratio a/b by that over b. So weights reach a level only
# if b keeps this share of its usual size.
LEAST_DENOMINATOR = ZERO_SUM / DEFAULT_TOL
