"""The certificate, which alone decides the status of an answer."""

from dataclasses import dataclass, field, replace
from math import isfinite
from typing import NamedTuple

import numpy as np

from cvxgel.arrays import Array, frozen
from cvxgel.constraints import Audit
from cvxgel.duality.bounds import Bounds, bound
from cvxgel.duality.form import Form
from cvxgel.duality.recession import unfold_direction

DEFAULT_TOL = 1e-6
_STRENGTH = ("search", "solver", "numpy")


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    r"""What has been proved about the statistic W, by checking a candidate on the data.

    .. math:: \text{lower} \le W \le \text{upper}

    Attributes
    ----------
    lower : float
        The dual value of the multipliers. It is infinite if they prove infeasibility.
    upper : float
        The primal value of the weights, plus the cost of removing their violation. It is
        infinite if they violate a constraint by more than `tol`, or cannot be made feasible.
    residual : float
        The largest violation of a constraint, relative to the size of its column.
    direction : ndarray or None
        For an infeasible problem, multipliers along which the dual rises without bound: one
        entry per column, in the user's units and the order of the constraints.
    checked_by : {"numpy", "solver", "search"}
        The weakest link: closed forms; a conic solve on a custom set; or a search of an index
        set, which proves `lower` alone.
    tol : float
        The largest gap, relative to max(1, W), and the largest residual that count as optimal.
    """

    lower: float
    upper: float
    residual: float
    direction: Array | None = None
    checked_by: str = "numpy"
    tol: float = DEFAULT_TOL

    @property
    def gap(self) -> float:
        """upper - lower, with its sign. It is 0 for a problem that is proved infeasible."""
        return 0.0 if self.direction is not None else self.upper - self.lower

    @property
    def status(self) -> str:
        """What the bounds prove: "optimal", "infeasible" or "inconclusive"."""
        if self.direction is not None:
            return "infeasible"
        closed = abs(self.gap) <= self.tol * max(1.0, self.lower) and isfinite(self.lower)
        return "optimal" if closed and self.residual <= self.tol else "inconclusive"

    def __repr__(self) -> str:
        return (
            f"<Certificate, {self.status}: {self.lower:.10g} <= W <= {self.upper:.10g}, residual "
            f"{self.residual:.1e}, checked by {self.checked_by}>"
        )


class Round(NamedTuple):
    """One round of the exchange method.

    Attributes
    ----------
    points : dict
        For each family of constraints, the indices t at which it was imposed.
    violation : float
        The largest relative violation that was then found at any t.
    statistic : float
        The optimum under those cuts, which is a lower bound on W.
    """

    points: dict[object, Array]
    violation: float
    statistic: float


class Iteration(NamedTuple):
    """One iterate of Newton's method on the dual.

    Attributes
    ----------
    dual : float
        The dual value, on the scale of W.
    decrement : float
        The rise that the quadratic model predicts from here, on the same scale.
    """

    dual: float
    decrement: float


@dataclass(frozen=True, eq=False)
class Outcome:
    """A certificate with the candidate behind it, in the terms of the standard form."""

    form: Form
    certificate: Certificate
    multipliers: Array  # For an infeasible problem, the direction.
    ratios: Array | None = None
    note: str = ""  # Why a route stopped short.
    rounds: tuple[Round, ...] = ()
    iterations: list[Iteration] = field(default_factory=list)

    @property
    def status(self) -> str:
        """The certificate's status."""
        return self.certificate.status

    def publish(self) -> None:
        """Write this answer into the user's CVXPY objects, or clear them if it has no weights."""
        for block, own in self.form.split(self.multipliers):
            block.publish(self.ratios if self.status == "optimal" else None, own)


def judge(form: Form, multipliers: Array, ratios: Array | None, tol: float) -> Outcome:
    """Certify a candidate for the blocks as they stand. `audited` completes the job."""
    lower, upper, residual = bound(form, multipliers, ratios, tol)
    scale = 2 * form.size
    certificate = Certificate(scale * lower, scale * upper, residual, None, _link(form), tol)
    return Outcome(form, certificate, multipliers, ratios)


def undecided(form: Form, tol: float, note: str = "") -> Outcome:
    """The bounds that hold for every problem."""
    certificate = Certificate(*Bounds(), None, _link(form), tol)
    return Outcome(form, certificate, np.zeros(form.region.size), note=note)


def refuted(form: Form, direction: Array, tol: float) -> Outcome:
    """The outcome for a `direction` that has been checked to prove infeasibility."""
    direction = unfold_direction(form, direction)
    flat = np.concatenate([block.flatten(own) for block, own in form.split(direction)])
    size = np.abs(flat).max(initial=0) or 1
    certificate = Certificate(np.inf, np.inf, np.inf, frozen(flat / size), _link(form), tol)
    return Outcome(form, certificate, direction / size)


def audited(outcome: Outcome, thorough: bool) -> tuple[Outcome, list[Audit]]:
    """Weaken a certificate by what the blocks leave out, such as the t between the cuts."""
    form, certificate = outcome.form, outcome.certificate
    if outcome.ratios is None or all(block.is_complete for block in form.blocks):
        return outcome, []
    weights = form.masses * outcome.ratios
    audits = [block.audit(weights, own, thorough) for block, own in form.split(outcome.multipliers)]
    residual = max(certificate.residual, *(audit.residual for audit in audits))
    upper = certificate.upper + 4 * form.size * sum(audit.price for audit in audits)
    link = min(certificate.checked_by, *(audit.checked_by for audit in audits), key=_STRENGTH.index)
    upper = upper if residual <= certificate.tol else np.inf
    certificate = replace(certificate, upper=upper, residual=residual, checked_by=link)
    return replace(outcome, certificate=certificate), audits


def _link(form: Form) -> str:
    return min((block.checked_by for block in form.blocks), key=_STRENGTH.index)
