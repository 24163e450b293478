"""The conjugate of each common atom. To add an atom, write its rule and list it in `RULES`.

A convex atom f with a price p ≥ 0 is the maximum of linear functions of its argument x:

    p f(x) = max over u of  u′x − p f*(u/p).

A rule gives the cost p f*(u/p), and the conditions under which that is finite. For a concave atom
it does so for −f. Where it returns None, the atom is shown through its cone form.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import Elementwise, HuberAtom, Pnorm, Power, QuadForm
from cvxgel.data.arrays import Array, dense
from cvxgel.duals.derivation.symbols import (
    Named,
    Requirement,
    grouped,
    relation,
    scaled,
    sum_of,
    times,
)
from cvxgel.solvers.cones.atoms import square_root

# A quadratic form that is worse conditioned than this is written through its square root,
# since its inverse would lose half the digits.
_INVERTIBLE = 1e8


class PricedAtom(NamedTuple):
    """An atom f with its price p, and the means to make the variables that its rule needs."""

    atom: cp.Expression
    price: Named
    slope: Callable[[int], Named]  # Makes the multiplier u of an argument.
    helper: Callable[
        [str, tuple[int, ...]], Named
    ]  # Makes another variable, from a letter and a shape.
    size: Array  # About how large the first argument is.
    constant: Callable[[str, Array], str]  # Names a matrix in the legend.


class Conjugate(NamedTuple):
    """The name of a conjugate, where it is finite, and its cost there if that is not 0."""

    name: str
    requirements: list[Requirement]
    cost: Named | None = None


def _sum(u: Named) -> Named:
    return Named(cp.sum(u), u.text if u.size == 1 else f"1′{u.text}")


def _over(u: Named) -> str:
    return "Σ " if u.size > 1 else ""


def _absolute(f: PricedAtom) -> Conjugate:
    u = f.slope(0)
    return Conjugate(
        "the conjugate of abs", [relation(Named(cp.abs(u), f"|{u.text}|"), "≤", f.price)]
    )


def _norm(f: PricedAtom) -> Conjugate | None:
    order = {cp.norm1: 1, cp.norm_inf: np.inf}.get(type(f.atom)) or f.atom.p
    if order < 1:
        return None
    dual = 1 if order == np.inf else np.inf if order == 1 else order / (order - 1)
    u = f.slope(0)
    shown = "∞" if dual == np.inf else f"{float(dual):.7g}"
    flat = cp.vec(u, order="F")
    norm = cp.norm(flat, dual) if dual in (1, 2, np.inf) else cp.pnorm(flat, dual, approx=False)
    name = f"the dual norm, which is the {shown}-norm"
    return Conjugate(name, [relation(Named(norm, f"‖{u.text}‖_{{{shown}}}"), "≤", f.price)])


def _matrix_norm(f: PricedAtom) -> Conjugate:
    u = f.slope(0)
    is_spectral = isinstance(f.atom, cp.sigma_max)
    norm = (
        Named(cp.normNuc(u), f"‖{u.text}‖_*")
        if is_spectral
        else Named(cp.sigma_max(u), f"‖{u.text}‖_2")
    )
    name = f"the dual norm, which is the {'nuclear' if is_spectral else 'spectral'} norm"
    return Conjugate(name, [relation(norm, "≤", f.price)])


def _extreme(f: PricedAtom) -> Conjugate:
    """max and min, of one vector or entry by entry of several."""
    sign = 1 if isinstance(f.atom, cp.max | cp.maximum) else -1
    slopes = [f.slope(k) for k in range(len(f.atom.args))]
    added = _sum(slopes[0]) if len(slopes) == 1 else sum_of(slopes)
    signs = [relation(u, "≥" if sign > 0 else "≤", 0) for u in slopes]
    name = "the conjugate of a maximum, which is the indicator of a simplex"
    return Conjugate(name, [*signs, relation(added, "=", scaled(sign, f.price))])


def _sum_largest(f: PricedAtom) -> Conjugate:
    u = f.slope(0)
    count = scaled(min(f.atom.k, u.size), f.price)
    needed = [relation(u, "≥", 0), relation(u, "≤", f.price), relation(_sum(u), "=", count)]
    return Conjugate(
        "the conjugate of sum_largest, which is the indicator of a capped simplex", needed
    )


def _largest_eigenvalue(f: PricedAtom) -> Conjugate:
    u = f.slope(0)
    needed = [relation(u, "⪰", 0), relation(Named(cp.trace(u), f"tr {u.text}"), "=", f.price)]
    return Conjugate("the conjugate of lambda_max, which is the indicator of a spectraplex", needed)


def _log_sum_exp(f: PricedAtom) -> Conjugate:
    u, p = f.slope(0), grouped(f.price.text)
    entropy = Named(cp.sum(cp.rel_entr(u, f.price)), f"Σ {u.text} log({u.text}/{p})")
    name = "the conjugate of log_sum_exp, which is the negative entropy"
    return Conjugate(name, [relation(_sum(u), "=", f.price)], entropy)


def _exponential(f: PricedAtom) -> Conjugate:
    u, p = f.slope(0), grouped(f.price.text)
    cost = cp.sum(cp.rel_entr(u, f.price) - u)
    return Conjugate(
        "the conjugate of exp", [], Named(cost, f"{_over(u)}{u.text} (log({u.text}/{p}) − 1)")
    )


def _logarithm(f: PricedAtom) -> Conjugate | None:
    if isinstance(f.atom, cp.log1p):
        return None
    u, p = f.slope(0), grouped(f.price.text)
    cost = cp.rel_entr(f.price, -cp.multiply(f.size, u)) + cp.multiply(np.log(f.size) - 1, f.price)
    return Conjugate(
        "the conjugate of −log", [], Named(cp.sum(cost), f"{_over(u)}{p} (log(−{p}/{u.text}) − 1)")
    )


def _quadratic(root: cp.Expression, size: float, f: PricedAtom, numerator: str) -> Named:
    """|root|²/(4p). Multiplying through by `size` gives the three sides of its cone one scale."""
    cost = size * cp.quad_over_lin(root, 4 * size * cp.sum(f.price))
    return Named(cost, f"{numerator}/({times(4, f.price.text)})")


def _sum_squares(f: PricedAtom) -> Conjugate | None:
    if not f.atom.args[1].is_constant():
        return None
    u = f.slope(0)
    below = np.asarray(f.atom.args[1].value).item()
    size = float(np.linalg.norm(f.size) / np.sqrt(below))
    cost = _quadratic(np.sqrt(below) * u, size, f, times(below, f"‖{u.text}‖^2"))
    return Conjugate("the conjugate of a sum of squares", [], cost)


def _quadratic_form(f: PricedAtom) -> Conjugate | None:
    if not f.atom.args[1].is_constant():
        return None
    matrix = dense(f.atom.args[1].value) * (1 if f.atom.is_convex() else -1)
    u = f.slope(0)
    root = square_root(matrix)
    name = f.constant("P", matrix)
    flat = cp.vec(u, order="F")
    size = float(np.linalg.norm(np.abs(root) @ np.ravel(f.size))) or 1.0
    sizes = np.linalg.norm(root, axis=0)
    if len(root) == u.size and sizes.all() and np.linalg.cond(root / sizes) ** 2 < _INVERTIBLE:
        cost = _quadratic(np.linalg.inv(root.T) @ flat, size, f, f"{u.text}′{name}^{{−1}} {u.text}")
        return Conjugate(
            "the conjugate of a quadratic form, which has the inverse matrix", [], cost
        )
    v = f.helper("v", (len(root),))
    in_range = relation(Named(flat, u.text), "=", Named(root.T @ v, f"{name}^{{1/2}} {v.text}"))
    cost = _quadratic(v, size, f, f"‖{v.text}‖^2")
    return Conjugate(
        "the conjugate of a singular quadratic form, which is finite on its range", [in_range], cost
    )


def _square(f: PricedAtom) -> Conjugate | None:
    """square, and huber, which is a square with its slope capped."""
    is_huber = isinstance(f.atom, HuberAtom)
    if not is_huber and f.atom.p.value != 2:
        return None
    u = f.slope(0)
    bound = f.helper("t", u.shape)
    sized = cp.multiply(f.size, f.price)
    sides = [cp.vec(side, order="F") for side in (bound + sized, bound - sized, u)]
    needed = [Requirement("", [cp.SOC(sides[0], cp.vstack(sides[1:]))])]
    if is_huber:
        cap = scaled(2 * float(f.atom.M.value), f.price)
        needed.append(relation(Named(cp.abs(u), f"|{u.text}|"), "≤", cap))
    cost = Named(
        cp.sum(cp.multiply(f.size, bound)), f"{_over(u)}{u.text}^2/({times(4, f.price.text)})"
    )
    return Conjugate(f"the conjugate of {'huber' if is_huber else 'a square'}", needed, cost)


RULES: dict[type, Callable[[PricedAtom], Conjugate | None]] = {
    cp.abs: _absolute,
    cp.norm1: _norm,
    cp.norm_inf: _norm,
    Pnorm: _norm,
    cp.sigma_max: _matrix_norm,
    cp.normNuc: _matrix_norm,
    cp.max: _extreme,
    cp.min: _extreme,
    cp.maximum: _extreme,
    cp.minimum: _extreme,
    cp.sum_largest: _sum_largest,
    cp.lambda_max: _largest_eigenvalue,
    cp.log_sum_exp: _log_sum_exp,
    cp.exp: _exponential,
    cp.log: _logarithm,
    cp.quad_over_lin: _sum_squares,
    QuadForm: _quadratic_form,
    Power: _square,
    HuberAtom: _square,
}


def conjugate_of(priced: PricedAtom) -> Conjugate | None:
    """The rule's answer. A reduction along an axis has none."""
    atom = priced.atom
    if isinstance(atom, cp.lambda_sum_largest) or not (
        isinstance(atom, Elementwise) or atom.size == 1
    ):
        return None
    rule = next((rule for kind, rule in RULES.items() if isinstance(atom, kind)), None)
    return rule and rule(priced)
