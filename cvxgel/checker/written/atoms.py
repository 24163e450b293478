"""What is known of CVXPY's nonlinear atoms: their domains, their kinks, and their shapes.

A smooth atom is known by its tangents, from `slopes.py`. An atom with kinks also has a definition
in linear and matrix inequalities, as no one tangent is tight at a kink. Any other is read in its
cone form.

tests/checker/test_atoms.py holds each atom and option that is named here against its cone form.
"""

from collections.abc import Sequence
from functools import cache
from inspect import signature
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import (
    Elementwise,
    GeoMean,
    GeoMeanApprox,
    HuberAtom,
    MatrixFrac,
    Pnorm,
    PnormApprox,
    Power,
    PowerApprox,
    QuadForm,
    constant_value,
    weighted_entries,
)
from cvxgel.checker.trees import fold, is_a
from cvxgel.checker.written.affine import Affine, stack, total
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import Matrix, fitted, from_entries

SMOOTH = (
    Power, Pnorm, QuadForm, GeoMean, HuberAtom, MatrixFrac, cp.quad_over_lin, cp.exp, cp.log,
    cp.entr, cp.rel_entr, cp.kl_div, cp.logistic, cp.log_sum_exp, cp.xexp, cp.log_det, cp.tr_inv,
    cp.log1p, PowerApprox, PnormApprox, GeoMeanApprox,
)  # fmt: skip
_TESTED_OPTIONS = {"axis", "keepdims", "max_denom", "p", "M"}
# These have kinks and definitions, but are curved too.
SPECTRAL = cp.lambda_max, cp.lambda_sum_largest, cp.sigma_max, cp.normNuc
# The argument that must be a symmetric matrix.
MATRIX_ARGUMENT = {
    cp.lambda_max: 0, cp.lambda_sum_largest: 0, cp.log_det: 0, cp.tr_inv: 0, MatrixFrac: 1,
}  # fmt: skip


def _results(atom: Any, shape: tuple[int, ...]) -> Array:
    """For each entry of the argument of a reduction, the position of its result."""
    results = np.zeros(shape, dtype=int)
    kept = results.sum(atom.axis, keepdims=True).shape
    return results + np.arange(atom.size).reshape(kept, order="F")


def _largest(atom: Any, t: Affine, *xs: Affine) -> Affine:
    """x ≤ t for each x, and each result t that its entries go into."""
    below = t.scaled(-1.0)
    if not is_a(atom, Elementwise):
        below = below.take(_results(atom, xs[0].shape))
    return stack([total([x, below]) for x in xs])


def _least(atom: Any, t: Affine, *xs: Affine) -> Affine:
    """x ≥ t."""
    return _largest(atom, t, *xs).scaled(-1.0)


def _largest_size(atom: Any, t: Affine, x: Affine) -> Affine:
    """±x ≤ t."""
    return _largest(atom, t, x, x.scaled(-1.0))


def _norm1(atom: Any, t: Affine, x: Affine, sizes: Affine) -> Affine:
    """±x ≤ sizes, and Σ sizes ≤ t."""
    sums, below = sizes.mapped(by_reduction(atom, np.ones(x.shape))), sizes.scaled(-1.0)
    return stack([total([x, below]), total([x.scaled(-1.0), below]), total([sums, t.scaled(-1.0)])])


def _sum_largest(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    level, above = cp.Variable(t.shape), cp.Variable(x.shape)
    sums = atom.k * level + cp.sum(above, atom.axis, keepdims=atom.keepdims)
    by_entry = cp.vec(level, order="F")[_results(atom, x.shape)]
    return [above >= 0, x - by_entry <= above, sums <= t]


def _lambda_sum_largest(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    level, above = cp.Variable(), cp.Variable(x.shape, PSD=True)
    return [x - above << level * np.eye(x.shape[0]), atom.k * level + cp.trace(above) <= t]


def _sigma_max(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    return [cp.bmat([[t * np.eye(x.shape[0]), x], [x.T, t * np.eye(x.shape[1])]]) >> 0]


def _nuclear_norm(atom: Any, t: cp.Expression, x: cp.Expression) -> list[cp.Constraint]:
    left, right = (cp.Variable((order, order), symmetric=True) for order in x.shape)
    return [cp.bmat([[left, x], [x.T, right]]) >> 0, cp.trace(left) + cp.trace(right) <= 2 * t]


# Constraints that can be met, with their own variables, when t is the atom's value. The common ones
# go from affine maps to rows that are at most 0, as CVXPY would be slow to write them.
IN_ROWS: dict[type, Any] = {
    cp.maximum: _largest, cp.max: _largest, cp.minimum: _least, cp.min: _least,
    cp.abs: _largest_size, cp.norm_inf: _largest_size, cp.norm1: _norm1,
}  # fmt: skip
DEFINITIONS: dict[type, Any] = IN_ROWS | {
    cp.sum_largest: _sum_largest,
    cp.lambda_max: lambda atom, t, x: [x << t * np.eye(x.shape[0])],
    cp.lambda_sum_largest: _lambda_sum_largest,
    cp.sigma_max: _sigma_max,
    cp.normNuc: _nuclear_norm,
}


def levels_off(atom: Any) -> bool:
    """Whether a smooth atom tends to 0, so that t ≥ 0 is its tangent at infinity."""
    return is_a(atom, (cp.exp, cp.logistic)) or (is_a(atom, Power) and atom.p.value < 0)


@cache
def _is_tested(kind: type) -> bool:
    """Neither a subclass nor a new option inherits the trust in an atom."""
    options = {name for name, x in signature(kind).parameters.items() if x.default is not x.empty}
    return (kind in SMOOTH or kind in DEFINITIONS) and options <= _TESTED_OPTIONS


def is_known(atom: cp.Expression) -> bool:
    """Whether the atom is read by its own value and slope."""
    if not _is_tested(type(atom)):  # type: ignore[arg-type]
        return False
    if type(atom) in MATRIX_ARGUMENT and atom.args[MATRIX_ARGUMENT[type(atom)]].ndim != 2:
        return False
    if is_a(atom, (cp.maximum, cp.minimum)):
        # In its cone form an infinite constant is a bound that is absent.
        constants = (dense(constant_value(x)) for x in atom.args if x.is_constant())
        return not any(np.isinf(constant).any() for constant in constants)
    return True


def is_even(power: Any) -> bool:
    """Whether a power is |x|ᵖ on the whole line. In CVXPY's default form, x⁶ needs x ≥ 0."""
    p = float(power.p.value)
    return p > 0 and p % 2 == 0 and (type(power) is Power or int(p).bit_count() == 1)


def rebuilt(atom: Any, arguments: list[cp.Expression]) -> cp.Expression:
    """The atom on other arguments, with the present values of its parameters."""
    if isinstance(atom, Power):
        # CVXPY's default form rounds the exponent. It is kept where it decides the domain.
        p = float(atom.p.value)
        return cp.power(arguments[0], p, approx=p > 0 and p % 2 == 0 and not is_even(atom))
    if isinstance(atom, HuberAtom):
        return cp.huber(arguments[0], atom.M.value)
    return atom.copy(arguments)


def domain(atom: Any) -> list[cp.Constraint]:
    """The constraints under which the atom's formula is the convex or concave function."""
    if isinstance(atom, Power):
        return [] if is_even(atom) or atom.p.value in (0, 1) else [atom.args[0] >= 0]
    if isinstance(atom, GeoMean) and len(atom.w) == 1:
        return []  # CVXPY takes it for affine.
    if isinstance(atom, cp.quad_over_lin) and type(y := atom.args[1]) is cp.Constant:
        return [] if y.value >= 0 else [y >= 0]  # Or each `sum_squares` would bring a row 1 ≥ 0.
    return [c for c in atom.domain if not isinstance(c, cp.constraints.Equality)]


def lower_edges(atom: Any, domain: list[cp.Constraint]) -> list[tuple[int, Array | float]]:
    """The arguments that its domain bounds from below, each with its bound."""
    bounds = [c for c in domain if isinstance(c, cp.constraints.Inequality) and c.variables()]
    places = {id(argument): k for k, argument in enumerate(atom.args)}
    if isinstance(atom, GeoMean):
        # An entry of weight 0 is free.
        return [(0, np.where(mean_powers(atom) > 0, 0.0, -np.inf))] if bounds else []
    return [(places[id(c.variables()[0])], float(np.max(c.args[0].value))) for c in bounds]


def by_result(atom: Any) -> Array:
    """The positions in the argument of a reduction, with a column for each result."""
    x = atom.args[0]
    axes = range(x.ndim) if atom.axis is None else np.atleast_1d(atom.axis).tolist()
    positions = np.arange(x.size).reshape(x.shape, order="F")
    return np.moveaxis(positions, axes, range(len(axes))).reshape(-1, atom.size, order="F")


def mean_powers(atom: Any) -> Array:
    """The power of each entry of the argument of a geometric mean."""
    powers = np.zeros(atom.args[0].size)
    powers[by_result(atom)[weighted_entries(atom)]] = np.array(atom.w, dtype=float)[:, None]
    return powers.reshape(atom.args[0].shape, order="F")


def by_reduction(atom: Any, slopes: Array) -> Matrix:
    """The derivative of a reduction, given the slope of each entry in its own result."""
    if atom.size == 1:
        return fitted(slopes.reshape((1, -1), order="F"))
    places = _results(atom, slopes.shape).flatten("F"), np.arange(slopes.size)
    return from_entries(*places, slopes.flatten("F"), (atom.size, slopes.size))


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


def power_domains(parts: Sequence[Any]) -> list[cp.Constraint]:
    """CVXPY's cones for a power such as 4/3 admit x < 0, against its own domain."""
    found: list[cp.Constraint] = []

    def note(atom: cp.Expression, _: list[bool]) -> bool:
        if isinstance(atom, Power) and atom.p.value > 1 and atom.p.value % 1:
            found.append(atom.args[0] >= 0)
        return True

    for side in (x for p in parts for x in (p.args if isinstance(p, cp.Constraint) else [p])):
        fold(side, lambda part: part.is_affine() or None, note)
    return found
