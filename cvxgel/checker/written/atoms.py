"""What is known of CVXPY's nonlinear atoms: their values, their slopes, and their kinks.

A smooth atom is known by its tangents. An atom with kinks also has a definition in linear and
matrix inequalities, as no one tangent is tight at a kink. Any other is read in its cone form.
"""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from cvxgel.checker.cvxpy_internals import (
    GeoMean,
    HuberAtom,
    MatrixFrac,
    Pnorm,
    Power,
    QuadForm,
    atom_jacobians,
    atom_value,
)
from cvxgel.data.arrays import Array

SMOOTH = (
    Power, Pnorm, QuadForm, GeoMean, HuberAtom, MatrixFrac, cp.quad_over_lin, cp.exp, cp.log,
    cp.entr, cp.rel_entr, cp.kl_div, cp.logistic, cp.log_sum_exp, cp.xexp, cp.log_det, cp.tr_inv,
)  # fmt: skip
# The argument that must be a symmetric matrix.
MATRIX_ARGUMENT = {
    cp.lambda_max: 0, cp.lambda_sum_largest: 0, cp.log_det: 0, cp.tr_inv: 0, MatrixFrac: 1,
}  # fmt: skip


def _along(atom: Any, t: cp.Expression) -> cp.Expression:
    """The result of a reduction, shaped so that it broadcasts against the argument."""
    shape = np.empty(atom.args[0].shape, dtype=bool).any(atom.axis, keepdims=True).shape
    return cp.reshape(t, shape, order="F")


def _norm1(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    sizes = cp.Variable(x.shape)
    return [x <= sizes, -x <= sizes, cp.sum(sizes, atom.axis, keepdims=atom.keepdims) <= t]


def _sum_largest(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    level, above = cp.Variable(t.shape), cp.Variable(x.shape)
    total = atom.k * level + cp.sum(above, atom.axis, keepdims=atom.keepdims)
    return [above >= 0, x - _along(atom, level) <= above, total <= t]


def _lambda_sum_largest(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    level, above = cp.Variable(), cp.Variable(x.shape, PSD=True)
    return [x - above << level * np.eye(x.shape[0]), atom.k * level + cp.trace(above) <= t]


def _sigma_max(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    return [cp.bmat([[t * np.eye(x.shape[0]), x], [x.T, t * np.eye(x.shape[1])]]) >> 0]


def _nuclear_norm(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    left, right = (cp.Variable((order, order), symmetric=True) for order in x.shape)
    return [cp.bmat([[left, x], [x.T, right]]) >> 0, cp.trace(left) + cp.trace(right) <= 2 * t]


# Constraints that can be met, with their own variables, when t is the atom's value.
DEFINITIONS: dict[type, Any] = {
    cp.abs: lambda atom, t, x: [x <= t, -x <= t],
    cp.maximum: lambda atom, t, *xs: [x <= t for x in xs],
    cp.minimum: lambda atom, t, *xs: [x >= t for x in xs],
    cp.max: lambda atom, t, x: [x <= _along(atom, t)],
    cp.min: lambda atom, t, x: [x >= _along(atom, t)],
    cp.norm_inf: lambda atom, t, x: [x <= _along(atom, t), -x <= _along(atom, t)],
    cp.norm1: _norm1,
    cp.sum_largest: _sum_largest,
    cp.lambda_max: lambda atom, t, x: [x << t * np.eye(x.shape[0])],
    cp.lambda_sum_largest: _lambda_sum_largest,
    cp.sigma_max: _sigma_max,
    cp.normNuc: _nuclear_norm,
}


def asymptote(atom: Any, t: cp.Expression, *arguments: cp.Expression) -> list[cp.Constraint]:
    """The tangent at infinity, for a smooth atom that levels off at 0."""
    levels_off = isinstance(atom, cp.exp | cp.logistic) or (
        isinstance(atom, Power) and atom.p.value < 0
    )
    return [t >= 0] if levels_off else []


def is_known(atom: cp.Expression) -> bool:
    """Whether the atom is read by its own value and slope."""
    if type(atom) in MATRIX_ARGUMENT and atom.args[MATRIX_ARGUMENT[type(atom)]].ndim != 2:
        return False
    return isinstance(atom, SMOOTH) or type(atom) in DEFINITIONS


def rebuilt(atom: Any, arguments: list[cp.Expression]) -> cp.Expression:
    """The atom on other arguments, with the present values of its parameters."""
    if isinstance(atom, Power):
        # CVXPY's default form takes the slope of a rounded exponent.
        return cp.power(arguments[0], float(atom.p.value), approx=False)
    if isinstance(atom, HuberAtom):
        return cp.huber(arguments[0], atom.M.value)
    return atom.copy(arguments)


def domain(atom: Any) -> list[cp.Constraint]:
    """The constraints under which the atom's formula is the convex or concave function."""
    if isinstance(atom, Power):
        is_even = atom.p.value >= 0 and atom.p.value % 2 == 0
        return [] if is_even or atom.p.value == 1 else [atom.args[0] >= 0]
    return [c for c in atom.domain if not isinstance(c, cp.constraints.Equality)]


def jacobians(atom: Any, arguments: Sequence[Array]) -> list[Any] | None:
    """A subgradient in each argument. For these atoms CVXPY lacks one, or loops in Python."""
    if isinstance(atom, Power):
        power = float(atom.p.value)
        slopes = power * np.power(arguments[0], power - 1) if power else 0 * arguments[0]
        return [sparse.diags_array(np.ravel(slopes, "F"), format="csr")]
    if isinstance(atom, cp.quad_over_lin):
        x, y = arguments[0], np.asarray(arguments[1]).item()
        in_y = -atom_value(atom, arguments).reshape(-1, 1, order="F") / y
        return [by_reduction(atom, 2 * x / y), sparse.csr_array(in_y)]
    if isinstance(atom, cp.norm_inf):
        sizes = np.abs(arguments[0])
        tops = sizes == sizes.max(atom.axis, keepdims=True)
        return [
            by_reduction(atom, np.sign(arguments[0]) * tops / tops.sum(atom.axis, keepdims=True))
        ]
    if isinstance(atom, cp.norm1):
        return [by_reduction(atom, np.sign(arguments[0]))]
    if isinstance(atom, cp.max | cp.min):
        ends = arguments[0] == (np.max if isinstance(atom, cp.max) else np.min)(
            arguments[0], atom.axis, keepdims=True
        )
        return [by_reduction(atom, ends / ends.sum(atom.axis, keepdims=True))]
    if isinstance(atom, cp.log_sum_exp):
        return [by_reduction(atom, special.softmax(arguments[0], atom.axis))]
    if isinstance(atom, Pnorm) and atom.p == 2:
        lengths = np.sqrt(np.square(arguments[0]).sum(atom.axis, keepdims=True))
        return [by_reduction(atom, arguments[0] / np.where(lengths > 0, lengths, 1.0))]
    if isinstance(atom, QuadForm):
        x, matrix = np.ravel(arguments[0]), arguments[1]
        return [sparse.csr_array([matrix @ x + x @ matrix]), sparse.csr_array((1, matrix.size))]
    return atom_jacobians(atom, arguments)


def by_reduction(atom: Any, slopes: Array) -> Any:
    """The derivative of a reduction, given the slope of each entry in its own result."""
    shape = np.empty(slopes.shape, dtype=bool).any(atom.axis, keepdims=True).shape
    results = np.broadcast_to(np.arange(atom.size).reshape(shape, order="F"), slopes.shape)
    if atom.size == 1:
        return sparse.csr_array(
            (slopes.flatten("F"), np.arange(slopes.size), [0, slopes.size]), (1, slopes.size)
        )
    entries = slopes.flatten("F"), (results.flatten("F"), np.arange(slopes.size))
    return sparse.csr_array(entries, shape=(atom.size, slopes.size))


def as_inequalities(cone: cp.Constraint) -> list[cp.Constraint] | None:
    """A cone constraint through the atoms that define its cone."""
    if isinstance(cone, cp.SOC):
        t, x = cone.args
        return [cp.pnorm(x, 2, axis=cone.axis if x.ndim == 2 else None) <= t]
    if isinstance(cone, cp.RSOC):
        t, u, x = cone.args
        columns = cp.reshape(x.T if cone.axis else x, (-1, u.size), order="F")
        t, u = cp.vec(t, order="F"), cp.vec(u, order="F")
        return [cp.pnorm(cp.vstack([np.sqrt(2) * columns, t - u]), 2, axis=0) <= t + u]
    if isinstance(cone, cp.ExpCone):
        x, y, z = cone.args
        return [x + cp.rel_entr(y, z) <= 0]
    if isinstance(cone, cp.PowCone3D):
        x, y, tops = (cp.vec(argument, order="F") for argument in cone.args)
        alpha = np.ravel(cone.alpha.value, "F")
        bases = cp.vstack([x, y])
        powers = np.array([alpha, 1 - alpha])
    elif isinstance(cone, cp.PowConeND):
        tops = cone.args[1]
        bases = cp.reshape(cone.W.T if cone.axis else cone.W, (-1, tops.size), order="F")
        powers = np.reshape(cone.alpha.value.T if cone.axis else cone.alpha.value, bases.shape)
    else:
        return None
    means = [cp.geo_mean(bases[:, j], powers[:, j], approx=False) for j in range(tops.size)]
    return [cp.hstack([tops, -tops]) <= cp.hstack(means * 2)]
