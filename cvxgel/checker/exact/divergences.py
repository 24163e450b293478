"""ψ and φ* of each built-in divergence, in balls. One that is not finite proves nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flint import arb, fmpq

from cvxgel.checker.exact.numbers import exact
from cvxgel.divergences.base import Divergence
from cvxgel.divergences.bounded import Bounded
from cvxgel.divergences.chi_square import ChiSquare
from cvxgel.divergences.cressie_read import EL, ET, CressieRead, Hellinger
from cvxgel.divergences.logit import Logit
from cvxgel.divergences.quasi_el import QuasiEL

_NOTHING = arb("nan")


class Exact(NamedTuple):
    """`psi` may err upwards. `cost` takes a ratio in range, and is inf only if it truly is."""

    psi: Callable[[arb], arb]
    cost: Callable[[fmpq], arb]
    ratio: Callable[[arb], arb]  # ψ', which is inf past the domain of ψ.


def _x_log_x(x: fmpq, over: Any = 1) -> arb:
    return arb(x) * arb(x / over).log() if x else arb(0)


def _cressie_read(gamma: fmpq) -> Exact:
    if gamma == 0:
        return Exact(arb.expm1, lambda r: _x_log_x(r) - (r - 1), arb.exp)

    def ratio(x: arb, power: Any = 1) -> arb:
        base = 1 + gamma * x
        if base > 0:
            return (base.log() * (power / gamma)).exp()
        if gamma > 0:  # The base may be 0, where the power is least.
            return arb(0) if base <= 0 else arb(0).union(base.upper() ** arb(power / gamma))
        return arb("inf") if base <= 0 else _NOTHING

    def psi(x: arb) -> arb:
        if gamma < 0 and not 1 + gamma * x > 0:
            return _NOTHING
        return -(1 - x).log() if gamma == -1 else (ratio(x, gamma + 1) - 1) / (gamma + 1)

    def cost(r: fmpq) -> arb:
        if not r:
            return arb(1 / (gamma + 1)) if gamma > -1 else arb("inf")
        if gamma == -1:
            return (r - 1) - arb(r).log()
        return (arb(r) ** arb(gamma + 1) - ((gamma + 1) * r - gamma)) / (gamma * (gamma + 1))

    return Exact(psi, cost, ratio)


_CHI_SQUARE = Exact(lambda x: x + x * x / 2, lambda r: arb((r - 1) ** 2 / 2), lambda x: 1 + x)


def _quasi_el(eps: fmpq) -> Exact:
    def psi(x: arb) -> arb:
        return eps * _CHI_SQUARE.psi(x) - (1 - eps) * (1 - x).log()

    def cost(r: fmpq) -> arb:
        # u = 1 - x solves ε u² + (r - 2ε) u = 1 - ε, and φ*(r - 1) = r x - ψ(x) there.
        b = r - 2 * eps
        root = arb(b * b + 4 * eps * (1 - eps)).sqrt()
        x = 1 - (2 * (1 - eps) / (root + b) if b > 0 else (root - b) / (2 * eps))
        return r * x - psi(x)

    def ratio(x: arb) -> arb:
        return arb("inf") if x >= 1 else eps * (1 + x) + (1 - eps) / (1 - x)

    return _CHI_SQUARE if eps == 1 else Exact(psi, cost, ratio)


def _logit(low: fmpq, high: fmpq) -> Exact:
    rate = (high - low) / ((1 - low) * (high - 1))

    def psi(x: arb) -> arb:
        mixed = ((high - 1) + (1 - low) * (rate * x).exp()) / (high - low)
        return low * x + (high - low) / rate * mixed.log()

    def ratio(x: arb) -> arb:
        return high - (high - low) * (high - 1) / ((high - 1) + (1 - low) * (rate * x).exp())

    return Exact(
        psi, lambda r: (_x_log_x(r - low, 1 - low) + _x_log_x(high - r, high - 1)) / rate, ratio
    )


def exact_form(divergence: Divergence) -> Exact:
    """Of the divergence inside any bounds."""
    inner: Any = divergence
    while type(inner) is Bounded:
        inner = inner.divergence
    if type(inner) in (CressieRead, EL, ET, Hellinger):
        return _cressie_read(exact(inner.gamma))
    if type(inner) is QuasiEL:
        return _quasi_el(exact(inner.eps))
    if type(inner) is Logit:
        return _logit(exact(inner.lower), exact(inner.upper))
    if type(inner) is ChiSquare:
        return _CHI_SQUARE
    raise ValueError(f"prove() does not cover {inner!r}; it has only the built-in divergences")


def bounded_psi(form: Exact, x: fmpq, low: float, high: float) -> arb:
    """ψ(x) where the ratio must lie between these ends. Without them ψ could only be larger."""
    ratio = form.ratio(ball := arb(x))
    for bound, is_past in ((low, ratio < low), (high, ratio > high)):
        if is_past:
            return arb(exact(bound) * x) - form.cost(exact(bound))
    return form.psi(ball)
