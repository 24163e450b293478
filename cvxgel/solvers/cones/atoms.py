"""Restate an atom so that its cone form is well scaled.

The cone form of a square, a power or a logarithm holds a constant 1, so it suits arguments near 1.
Each rule gives the same function, with the atom applied to arguments of about that size.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import partial_optimize

from cvxgel.checker.cvxpy_internals import (
    GeoMean,
    HuberAtom,
    MatrixFrac,
    Pnorm,
    Power,
    QuadForm,
    atom_value,
)
from cvxgel.data.arrays import EPS, Array
from cvxgel.divergences.cones import exact_power


class Argument(NamedTuple):
    """An argument of an atom, where it is expected to lie, and how far it may move from there."""

    expression: cp.Expression
    centre: Array
    reach: Array

    @property
    def size(self) -> Array:
        """The size of each entry, which is never 0."""
        size = np.abs(self.centre) + self.reach
        return np.where(size > 0, size, size.max() or 1.0)

    def over(self, size: Any) -> cp.Expression:
        """The argument in units of `size`."""
        return cp.multiply(1 / size, self.expression)


def _power(atom: Any, x: Argument) -> cp.Expression:
    power = float(atom.p.value)
    return cp.multiply(x.size**power, exact_power(x.over(x.size), power))


def _quad_over_lin(atom: Any, x: Argument, y: Argument) -> cp.Expression:
    size = np.linalg.norm(x.size) / np.sqrt(atom.size)
    below = y.size.item()
    return size**2 / below * atom.copy([x.over(size), y.over(below)])


def _quad_form(atom: Any, x: Argument, matrix: Argument) -> cp.Expression:
    """CVXPY's own factor of a nearly singular matrix can be plainly wrong."""
    sign = -1.0 if np.trace(matrix.centre) < 0 else 1.0
    factor = square_root(sign * matrix.centre)
    size = np.linalg.norm(np.abs(factor @ x.centre.ravel()) + np.abs(factor) @ x.reach.ravel())
    return sign * size**2 * cp.sum_squares(factor / (size or 1) @ cp.vec(x.expression, order="F"))


def _norm(atom: Any, x: Argument) -> cp.Expression:
    return x.size.max() * atom.copy([x.over(x.size.max())])


def _geo_mean(atom: Any, x: Argument) -> cp.Expression:
    if type(atom) is GeoMean and atom.axis is None and len(atom.w) == x.size.size:
        return atom_value(atom, [x.size]) * _chain_of_means(x.over(x.size), np.array(atom.w))
    return cp.multiply(atom_value(atom, [x.size]), atom.copy([x.over(x.size)]))


def _chain_of_means(x: cp.Expression, powers: Array) -> cp.Expression:
    """A weighted geometric mean by cones of three dimensions. Clarabel's larger ones can crash."""
    x, means, totals = cp.vec(x, order="F"), cp.Variable(x.size), np.cumsum(powers)
    cones = [means[0] == x[0]]
    if x.size > 1:
        cones.append(cp.PowCone3D(means[:-1], x[1:], means[1:], totals[:-1] / totals[1:]))
    return partial_optimize(cp.Problem(cp.Maximize(means[-1]), cones), opt_vars=[means])


def _exp(atom: Any, x: Argument) -> cp.Expression:
    shift = x.centre.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    return cp.multiply(np.exp(shift), cp.exp(x.expression - shift))


def _log(atom: Any, x: Argument) -> cp.Expression:
    if isinstance(atom, cp.log1p):
        x = Argument(x.expression + 1, x.centre + 1, x.reach)
    return np.log(x.size) + cp.log(x.over(x.size))


def _entr(atom: Any, x: Argument) -> cp.Expression:
    return cp.multiply(x.size, cp.entr(x.over(x.size))) - cp.multiply(np.log(x.size), x.expression)


def _rel_entr(atom: Any, x: Argument, y: Argument) -> cp.Expression:
    scaled = cp.multiply(x.size, cp.rel_entr(x.over(x.size), y.over(y.size)))
    value = scaled + cp.multiply(np.log(x.size / y.size), x.expression)
    return value + y.expression - x.expression if isinstance(atom, cp.kl_div) else value


def _log_sum_exp(atom: Any, x: Argument) -> cp.Expression:
    return x.centre.max() + atom.copy([x.expression - x.centre.max()])


def _huber(atom: Any, x: Argument) -> cp.Expression:
    size = min(x.size.max(), float(atom.M.value)) or 1.0
    return size**2 * cp.huber(x.over(size), atom.M.value / size)


def _log_det(atom: Any, x: Argument) -> cp.Expression:
    roots = np.sqrt(x.size.diagonal())
    return 2 * np.log(roots).sum() + cp.log_det(x.over(np.outer(roots, roots)))


def _matrix_frac(atom: Any, x: Argument, matrix: Argument) -> cp.Expression:
    roots = np.sqrt(matrix.size.diagonal())
    by_row = roots.reshape(-1, *[1] * (x.size.ndim - 1))
    size = (x.size / by_row).max()
    inner = cp.symmetric_wrap(matrix.over(np.outer(roots, roots)))
    return size**2 * cp.matrix_frac(x.over(size * by_row * np.ones(x.size.shape)), inner)


def _tr_inv(atom: Any, x: Argument) -> cp.Expression:
    order = len(x.centre)
    identity = Argument(cp.Constant(np.eye(order)), np.eye(order), np.zeros((order, order)))
    return _matrix_frac(atom, identity, x)


_LARGEST_EXPONENT = 300.0
_RULES: dict[type, Callable[..., cp.Expression]] = {
    Power: _power, cp.quad_over_lin: _quad_over_lin, QuadForm: _quad_form, Pnorm: _norm,
    GeoMean: _geo_mean, cp.exp: _exp, cp.log: _log, cp.entr: _entr, cp.rel_entr: _rel_entr,
    cp.kl_div: _rel_entr, cp.log_sum_exp: _log_sum_exp, HuberAtom: _huber, cp.log_det: _log_det,
    MatrixFrac: _matrix_frac, cp.tr_inv: _tr_inv,
}  # fmt: skip


def rescaled(atom: Any, arguments: Sequence[Argument]) -> cp.Expression:
    """The same function of the same arguments, written for their sizes."""
    for kind, rule in _RULES.items():
        if isinstance(atom, kind):
            return rule(atom, *arguments)
    return atom.copy([argument.expression for argument in arguments])


def square_root(matrix: Array) -> Array:
    """F with F'F equal to a positive semidefinite matrix, whatever the units of its rows."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(sizes, sizes))
    if values[0] < -_INDEFINITE:
        raise ValueError("the matrix of a quad_form must be semidefinite, but is indefinite")
    keep = values >= EPS * values[-1]
    return np.sqrt(values[keep])[:, None] * vectors[:, keep].T * sizes


# A more negative eigenvalue of a matrix with unit diagonal is not rounding.
_INDEFINITE = 1e-8
