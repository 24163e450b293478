"""The conjugate of each common atom. To add an atom, write its rule and list it in `RULES`.

A convex atom f with a price p ≥ 0 is the maximum of linear functions of its argument x:

    p f(x) = max over u of  u′x − p f*(u/p).

A rule gives the cost p f*(u/p), and the conditions under which that is finite. For a concave atom
it does so for −f. Where it returns None, the atom is shown through its cone form.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import Elementwise, HuberAtom, Pnorm, Power, QuadForm
from cvxgel.data.arrays import dense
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

# A quadratic form that is worse conditioned than this is written through its square root.
_INVERTIBLE = 1e8


class Context(NamedTuple):
    """What a rule works with."""

    atom: Any
    price: Named
    slope: Callable[[int], Named]  # Makes the multiplier u of an argument.
    helper: Callable[[str, Any], Named]  # Makes another variable, from a letter and a shape.
    size: Any  # About how large the first argument is.
    constant: Callable[[str, Any], str]  # Names a matrix in the legend.


class Conjugate(NamedTuple):
    """The name of a conjugate, where it is finite, and its cost there if that is not 0."""

    name: str
    requirements: list[Requirement]
    cost: Named | None = None


def _sum(u: Named) -> Named:
    return Named(cp.sum(u), u.text if u.size == 1 else f"1′{u.text}")


def _over(u: Named) -> str:
    return "Σ " if u.size > 1 else ""


def _absolute(c: Context) -> Conjugate:
    u = c.slope(0)
    return Conjugate(
        "the conjugate of abs", [relation(Named(cp.abs(u), f"|{u.text}|"), "≤", c.price)]
    )


def _norm(c: Context) -> Conjugate | None:
    order = {cp.norm1: 1, cp.norm_inf: np.inf}.get(type(c.atom)) or c.atom.p
    if order < 1:
        return None
    dual = 1 if order == np.inf else np.inf if order == 1 else order / (order - 1)
    u = c.slope(0)
    shown = "∞" if dual == np.inf else f"{float(dual):.7g}"
    flat = cp.vec(u, order="F")
    norm = cp.norm(flat, dual) if dual in (1, 2, np.inf) else cp.pnorm(flat, dual, approx=False)
    name = f"the dual norm, which is the {shown}-norm"
    return Conjugate(name, [relation(Named(norm, f"‖{u.text}‖_{{{shown}}}"), "≤", c.price)])


def _matrix_norm(c: Context) -> Conjugate:
    u = c.slope(0)
    is_spectral = isinstance(c.atom, cp.sigma_max)
    norm = (
        Named(cp.normNuc(u), f"‖{u.text}‖_*")
        if is_spectral
        else Named(cp.sigma_max(u), f"‖{u.text}‖_2")
    )
    name = f"the dual norm, which is the {'nuclear' if is_spectral else 'spectral'} norm"
    return Conjugate(name, [relation(norm, "≤", c.price)])


def _extreme(c: Context) -> Conjugate:
    """max and min, of one vector or entry by entry of several."""
    sign = 1 if isinstance(c.atom, cp.max | cp.maximum) else -1
    slopes = [c.slope(k) for k in range(len(c.atom.args))]
    added = _sum(slopes[0]) if len(slopes) == 1 else sum_of(slopes)
    signs = [relation(u, "≥" if sign > 0 else "≤", 0) for u in slopes]
    name = "the conjugate of a maximum, which is the indicator of a simplex"
    return Conjugate(name, [*signs, relation(added, "=", scaled(sign, c.price))])


def _sum_largest(c: Context) -> Conjugate:
    u = c.slope(0)
    count = scaled(min(c.atom.k, u.size), c.price)
    needed = [relation(u, "≥", 0), relation(u, "≤", c.price), relation(_sum(u), "=", count)]
    return Conjugate(
        "the conjugate of sum_largest, which is the indicator of a capped simplex", needed
    )


def _largest_eigenvalue(c: Context) -> Conjugate:
    u = c.slope(0)
    needed = [relation(u, "⪰", 0), relation(Named(cp.trace(u), f"tr {u.text}"), "=", c.price)]
    return Conjugate("the conjugate of lambda_max, which is the indicator of a spectraplex", needed)


def _log_sum_exp(c: Context) -> Conjugate:
    u, p = c.slope(0), grouped(c.price.text)
    entropy = Named(cp.sum(cp.rel_entr(u, c.price)), f"Σ {u.text} log({u.text}/{p})")
    name = "the conjugate of log_sum_exp, which is the negative entropy"
    return Conjugate(name, [relation(_sum(u), "=", c.price)], entropy)


def _exponential(c: Context) -> Conjugate:
    u, p = c.slope(0), grouped(c.price.text)
    cost = cp.sum(cp.rel_entr(u, c.price) - u)
    return Conjugate(
        "the conjugate of exp", [], Named(cost, f"{_over(u)}{u.text} (log({u.text}/{p}) − 1)")
    )


def _logarithm(c: Context) -> Conjugate | None:
    if isinstance(c.atom, cp.log1p):
        return None
    u, p = c.slope(0), grouped(c.price.text)
    cost = cp.rel_entr(c.price, -cp.multiply(c.size, u)) + cp.multiply(np.log(c.size) - 1, c.price)
    return Conjugate(
        "the conjugate of −log", [], Named(cp.sum(cost), f"{_over(u)}{p} (log(−{p}/{u.text}) − 1)")
    )


def _quadratic(root: cp.Expression, size: float, c: Context, numerator: str) -> Named:
    """|root|²/(4p). Multiplying through by `size` gives the three sides of its cone one scale."""
    cost = size * cp.quad_over_lin(root, 4 * size * cp.sum(c.price))
    return Named(cost, f"{numerator}/({times(4, c.price.text)})")


def _sum_squares(c: Context) -> Conjugate | None:
    if not c.atom.args[1].is_constant():
        return None
    u = c.slope(0)
    below = np.asarray(c.atom.args[1].value).item()
    size = float(np.linalg.norm(c.size) / np.sqrt(below))
    cost = _quadratic(np.sqrt(below) * u, size, c, times(below, f"‖{u.text}‖^2"))
    return Conjugate("the conjugate of a sum of squares", [], cost)


def _quadratic_form(c: Context) -> Conjugate | None:
    if not c.atom.args[1].is_constant():
        return None
    matrix = dense(c.atom.args[1].value) * (1 if c.atom.is_convex() else -1)
    u = c.slope(0)
    root = square_root(matrix)
    name = c.constant("P", matrix)
    flat = cp.vec(u, order="F")
    size = float(np.linalg.norm(np.abs(root) @ np.ravel(c.size))) or 1.0
    sizes = np.linalg.norm(root, axis=0)
    if len(root) == u.size and sizes.all() and np.linalg.cond(root / sizes) ** 2 < _INVERTIBLE:
        cost = _quadratic(np.linalg.inv(root.T) @ flat, size, c, f"{u.text}′{name}^{{−1}} {u.text}")
        return Conjugate(
            "the conjugate of a quadratic form, which has the inverse matrix", [], cost
        )
    v = c.helper("v", (len(root),))
    in_range = relation(Named(flat, u.text), "=", Named(root.T @ v, f"{name}^{{1/2}} {v.text}"))
    cost = _quadratic(v, size, c, f"‖{v.text}‖^2")
    return Conjugate(
        "the conjugate of a singular quadratic form, which is finite on its range", [in_range], cost
    )


def _square(c: Context) -> Conjugate | None:
    """square, and huber, which is a square with its slope capped."""
    is_huber = isinstance(c.atom, HuberAtom)
    if not is_huber and c.atom.p.value != 2:
        return None
    u = c.slope(0)
    bound = c.helper("t", u.shape)
    sized = cp.multiply(c.size, c.price)
    sides = [cp.vec(own, order="F") for own in (bound + sized, bound - sized, u)]
    needed = [Requirement("", [cp.SOC(sides[0], cp.vstack(sides[1:]))])]
    if is_huber:
        cap = scaled(2 * float(c.atom.M.value), c.price)
        needed.append(relation(Named(cp.abs(u), f"|{u.text}|"), "≤", cap))
    cost = Named(
        cp.sum(cp.multiply(c.size, bound)), f"{_over(u)}{u.text}^2/({times(4, c.price.text)})"
    )
    return Conjugate(f"the conjugate of {'huber' if is_huber else 'a square'}", needed, cost)


RULES: dict[type, Callable[[Context], Conjugate | None]] = {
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


def conjugate_of(context: Context) -> Conjugate | None:
    """The rule's answer. A reduction along an axis has none."""
    atom = context.atom
    if isinstance(atom, cp.lambda_sum_largest) or not (
        isinstance(atom, Elementwise) or atom.size == 1
    ):
        return None
    rule = next((own for kind, own in RULES.items() if isinstance(atom, kind)), None)
    return rule and rule(context)
