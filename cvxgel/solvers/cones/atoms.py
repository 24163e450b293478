"""Restate an atom so that its cone form is well scaled.

The cone form of a square, a power or a logarithm holds a constant 1, so it suits arguments near 1.
Each rule gives the same function through a standard atom g, on inputs y of about that size:

    f(x) = factor · (g(y) + Σ slope · y) + offset.

Only numbers depend on the data, so CVXPY has to rewrite each standard atom just once.

An *atom* is one of CVXPY's nonlinear functions. Its *cone form* is the conic constraints by which
CVXPY states f(x) ≤ t, or ≥ t if f is concave. For example, x² = s² · (x/s)² for an x of size s.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import partial_optimize

from cvxgel.checker.cvxpy_internals import (
    Atom,
    GeoMean,
    HuberAtom,
    MatrixFrac,
    Pnorm,
    Power,
    QuadForm,
    atom_value,
    weighted_entries,
)
from cvxgel.checker.written.atoms import is_even
from cvxgel.data.numeric.arrays import EPS, Array
from cvxgel.divergences.cones import exact_power

# The exponential of this, and its square, are still doubles.
_LARGEST_EXPONENT = 300.0
# A more negative eigenvalue of a matrix with unit diagonal is not rounding.
_INDEFINITE = 1e-8


class Argument(NamedTuple):
    """Where an argument of an atom is expected to lie, and how far it may move from there."""

    centre: Array
    reach: Array

    @property
    def size(self) -> Array:
        """The size of each entry, which is never 0."""
        size = np.abs(self.centre) + self.reach
        if np.count_nonzero(size) == size.size:
            return size
        return np.where(size > 0, size, size.max() or 1.0)


class Input(NamedTuple):
    """y = (x - shift) / size for one argument x; or `mixing` times the entries of that.

    With no argument, x is 0.
    """

    argument: int | None
    size: Array | float = 1.0
    shift: Array | float = 0.0
    mixing: Array | None = None


@dataclass(frozen=True)
class Standard:
    """A standard atom. Two with the same `key` are the same function."""

    key: tuple[Hashable, ...]
    build: Callable[..., cp.Expression] = field(compare=False)

    @classmethod
    def of(cls, function: Callable[..., cp.Expression], *options: Hashable) -> "Standard":
        """A function of the inputs and then of these options."""
        return cls((function, *options), lambda *inputs: function(*inputs, *options))

    @classmethod
    def like(cls, atom: Atom, *options: Hashable) -> "Standard":
        """The atom itself, on other arguments."""
        key: tuple[object, ...] = type(atom), getattr(atom, "axis", None), atom.shape, *options
        return cls(key, lambda *inputs: atom.copy(list(inputs)))


class Restated(NamedTuple):
    """The terms of f(x) = factor · (g(y) + Σ slope · y) + offset, where g is the `standard`."""

    standard: Standard
    inputs: list[Input]
    factor: Array | float = 1.0
    offset: Array | float = 0.0
    slopes: tuple[Array, ...] = ()

    def on(self, arguments: Sequence[cp.Expression]) -> cp.Expression:
        """The function as a CVXPY expression."""
        inputs = []
        for k, size, shift, mixing in self.inputs:
            y = cp.multiply(1 / size, (0 if k is None else arguments[k]) - shift)
            inputs.append(y if mixing is None else mixing @ cp.vec(y, order="F"))
        linear = sum(map(cp.multiply, self.slopes, inputs))
        return cp.multiply(self.factor, self.standard.build(*inputs) + linear) + self.offset


def _power(atom: Power, x: Argument) -> Restated:
    power, size = float(atom.p.value), x.size
    standard = Standard.of(exact_power, power)
    if power > 0 and power % 2 == 0 and int(power).bit_count() > 1:
        # CVXPY's two forms of such a power have different domains.
        standard = Standard.of(_even_power if is_even(atom) else cp.power, power)
    return Restated(standard, [Input(0, size)], size**power)


def _even_power(x: cp.Expression, power: float) -> cp.Expression:
    return exact_power(cp.abs(x), power)


def _quad_over_lin(atom: cp.quad_over_lin, x: Argument, y: Argument) -> Restated:
    size, below = float(np.sqrt(np.square(x.size).sum() / atom.size)), y.size.item()
    return Restated(Standard.like(atom), [Input(0, size), Input(1, below)], size**2 / below)


def _quad_form(atom: QuadForm, x: Argument, matrix: Argument) -> Restated:
    """x'Px as ±‖Fx‖². We find F, as CVXPY's factor of a nearly singular P can be wrong."""
    sign = -1.0 if np.trace(matrix.centre) < 0 else 1.0
    root = square_root(sign * matrix.centre)
    reach = np.abs(root @ x.centre.ravel()) + np.abs(root) @ x.reach.ravel()
    size = float(np.linalg.norm(reach)) or 1.0
    return Restated(Standard.of(cp.sum_squares), [Input(0, mixing=root / size)], sign * size**2)


def _norm(atom: Pnorm, x: Argument) -> Restated:
    size = x.size.max()
    return Restated(Standard.like(atom, atom.p), [Input(0, size)], size)


def _geo_mean(atom: GeoMean, x: Argument) -> Restated:
    standard = Standard.like(atom, *np.ravel(atom.w), *weighted_entries(atom))
    if type(atom) is GeoMean and atom.axis is None and len(atom.w) == x.size.size:
        standard = Standard.of(_chain_of_means, tuple(map(float, atom.w)))
    return Restated(standard, [Input(0, x.size)], atom_value(atom, [x.size]))


def _chain_of_means(x: cp.Expression, powers: Sequence[float]) -> cp.Expression:
    """A weighted geometric mean by cones of three dimensions. Clarabel's larger ones can crash."""
    x, means, totals = cp.vec(x, order="F"), cp.Variable(x.size), np.cumsum(powers)
    cones = [means[0] == x[0]]
    if x.size > 1:
        cones.append(cp.PowCone3D(means[:-1], x[1:], means[1:], totals[:-1] / totals[1:]))
    return partial_optimize(cp.Problem(cp.Maximize(means[-1]), cones), opt_vars=[means])


def _exp(atom: Atom, x: Argument) -> Restated:
    shift = x.centre.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    return Restated(Standard.of(cp.exp), [Input(0, shift=shift)], np.exp(shift))


def _xexp(atom: Atom, x: Argument) -> Restated:
    """CVXPY must see that the argument is nonnegative."""
    return Restated(Standard((cp.xexp,), lambda y: cp.xexp(cp.pos(y))), [Input(0)])


def _log(atom: Atom, x: Argument) -> Restated:
    edge = -1.0 if isinstance(atom, cp.log1p) else 0.0
    size = Argument(x.centre - edge, x.reach).size
    return Restated(Standard.of(cp.log), [Input(0, size, edge)], offset=np.log(size))


def _entr(atom: Atom, x: Argument) -> Restated:
    return Restated(Standard.of(cp.entr), [Input(0, x.size)], x.size, slopes=(-np.log(x.size),))


def _rel_entr(atom: Atom, x: Argument, y: Argument) -> Restated:
    is_kl = isinstance(atom, cp.kl_div)  # It adds y - x.
    slopes = np.log(x.size / y.size) - is_kl, is_kl * y.size / x.size
    inputs = [Input(0, x.size), Input(1, y.size)]
    return Restated(Standard.of(cp.rel_entr), inputs, x.size, slopes=slopes)


def _log_sum_exp(atom: Atom, x: Argument) -> Restated:
    top = x.centre.max()
    return Restated(Standard.like(atom), [Input(0, shift=top)], offset=top)


def _huber(atom: HuberAtom, x: Argument) -> Restated:
    """The threshold becomes a power of 2, so that there are few standard atoms."""
    threshold = float(atom.M.value)
    standard = 2.0 ** np.floor(np.log2(max(1.0, threshold / x.size.max()))) * (threshold > 0)
    size = threshold / standard if threshold else 1.0
    return Restated(Standard.of(cp.huber, standard), [Input(0, size)], size**2)


def _log_det(atom: Atom, x: Argument) -> Restated:
    roots = np.sqrt(x.size.diagonal())
    inputs = [Input(0, np.outer(roots, roots))]
    return Restated(Standard.of(cp.log_det), inputs, offset=2 * np.log(roots).sum())


def _symmetric_frac(x: cp.Expression, matrix: cp.Expression) -> cp.Expression:
    return cp.matrix_frac(x, cp.symmetric_wrap(matrix))


def _matrix_frac(atom: Atom, x: Argument, matrix: Argument) -> Restated:
    roots = np.sqrt(matrix.size.diagonal())
    by_row = roots.reshape(-1, *[1] * (x.size.ndim - 1))
    size = (x.size / by_row).max()
    inputs = [Input(0, size * by_row * np.ones(x.size.shape)), Input(1, np.outer(roots, roots))]
    return Restated(Standard.of(_symmetric_frac), inputs, size**2)


def _tr_inv(atom: Atom, x: Argument) -> Restated:
    """It is the `matrix_frac` of the identity."""
    identity = np.eye(len(x.centre))
    restated = _matrix_frac(atom, Argument(identity, 0 * identity), x)
    top, matrix = restated.inputs
    return restated._replace(inputs=[Input(None, top.size, -identity), Input(0, matrix.size)])


_RULES: dict[type, Callable[..., Restated]] = {
    Power: _power, cp.quad_over_lin: _quad_over_lin, QuadForm: _quad_form, Pnorm: _norm,
    GeoMean: _geo_mean, cp.exp: _exp, cp.log: _log, cp.entr: _entr, cp.rel_entr: _rel_entr,
    cp.kl_div: _rel_entr, cp.log_sum_exp: _log_sum_exp, HuberAtom: _huber, cp.log_det: _log_det,
    MatrixFrac: _matrix_frac, cp.tr_inv: _tr_inv, cp.xexp: _xexp,
}  # fmt: skip


def restated(atom: Atom, arguments: Sequence[Argument]) -> Restated:
    """The same function of the same arguments, written for their sizes."""
    for kind in type(atom).__mro__:
        if kind in _RULES:
            return _RULES[kind](atom, *arguments)
    return Restated(Standard.like(atom), [Input(k) for k in range(len(arguments))])


def square_root(matrix: Array) -> Array:
    """F with F'F equal to a positive semidefinite matrix, whatever the units of its rows."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(sizes, sizes))
    if values[0] < -_INDEFINITE:
        raise ValueError("the matrix of a quad_form must be semidefinite, but is indefinite")
    keep = values >= EPS * values[-1]
    return np.sqrt(values[keep])[:, None] * vectors[:, keep].T * sizes
