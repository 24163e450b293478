"""A Newton step for a set of cones: a conic problem in the q moments, not the n weights."""

import cvxpy as cp
import numpy as np
from scipy.linalg import cho_solve

from cvxgel.data.arrays import Array
from cvxgel.solvers.cones.backends import BackendError, run_small
from cvxgel.solvers.form import Form
from cvxgel.solvers.local_model import Step
from cvxgel.solvers.quadratic import Quadratic

# How far the value of such a step is in doubt, beside the value of the dual.
STEP_ACCURACY = 1e-9


def proximal_step(form: Form, model: Quadratic, multipliers: Array, value: float) -> Step:
    """Maximize Newton's model through its own dual: with Hessian R'R and moments m_k,

        minimize |z + Rλ|²/2 + g(m)   subject to   m = m_k + R'z,  m in C.

    The new λ is the multiplier of that link, which stays meaningful when R is singular.
    """
    product, factor = form.product, model.factor
    lengths = np.hypot.reduce(factor, axis=0)
    unit = np.where(lengths > 0, lengths, 1.0) if model.is_cholesky else form.matrix.spread
    # Measure z so that the objective is on the scale of W, or of 1 if W is large.
    size = np.sqrt(max(value, 1 / form.n))
    z, scaled = cp.Variable(len(factor)), cp.Variable(product.size)
    penalty, inside, read_cones = product.stated(scaled, unit)
    if len(fixed := np.flatnonzero(product.fixed)):
        inside.append(scaled[fixed] == product.fixed_values / unit[fixed])
    link = (factor / unit).T @ z == (scaled - model.gradient / unit) / size
    objective = cp.sum_squares(z) / 2 + (factor @ multipliers / size) @ z + penalty / size**2
    status = run_small(cp.Problem(cp.Minimize(objective), [link, *inside]))
    if link.dual_value is None:
        raise BackendError(f"the Newton step on the custom set was {status}")
    end = product.admissible(-size * link.dual_value / unit)
    cones = read_cones(1 / size**2)
    if status != "optimal":
        return Step(end, multipliers, 0.0, True, cones)
    moments, move = unit * scaled.value, end - multipliers
    moments[fixed] = product.fixed_values
    if model.is_cholesky:
        # The same move, but one whose weights have exactly these moments.
        move = cho_solve((factor, False), moments - model.gradient)
    return Step(move, end, float(end @ moments) + product.penalty(moments), False, cones)
