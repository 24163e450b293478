"""A Newton step for a custom set: a cone program in the q moments, not the n weights."""

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.backends import BackendError, run_small
from cvxgel.duality.form import Form
from cvxgel.duality.model import Step
from cvxgel.duality.quadratic import Quadratic


def proximal_step(form: Form, model: Quadratic, multipliers: Array, value: float) -> Step:
    """Maximize Newton's model through its own dual: with Hessian R'R and moments m_k,

        minimize |z + Rλ|²/2 + g(m)   subject to   m = m_k + R'z,  m in C.

    The new λ is the multiplier of that link, which stays meaningful when R is singular.
    """
    region, factor, unit = form.region, model.factor, form.design.spread
    # Measure z so that the objective is on the scale of W, or of 1 if W is large.
    size = np.sqrt(max(value, 1 / form.size))
    z, scaled = cp.Variable(len(factor)), cp.Variable(region.size)
    penalty, inside = region.dcp(scaled, unit)
    if len(fixed := np.flatnonzero(region.fixed)):
        inside.append(scaled[fixed] == region.fixed_values / unit[fixed])
    link = (factor / unit).T @ z == (scaled - model.gradient / unit) / size
    objective = cp.sum_squares(z) / 2 + (factor @ multipliers / size) @ z + penalty / size**2
    status = run_small(cp.Problem(cp.Minimize(objective), [link, *inside]))
    if link.dual_value is None:
        raise BackendError(f"the Newton step on the custom set was {status}")
    end = region.admissible(-size * link.dual_value / unit)
    if status != "optimal":
        return Step(end, multipliers, 0.0, is_ray=True)
    moments = unit * scaled.value
    return Step(end - multipliers, end, float(end @ moments) + region.penalty(moments))
