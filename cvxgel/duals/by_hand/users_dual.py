"""`Problem.check_dual`: is the user's own CVXPY problem a dual of ours?"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxgel.checker.cvxpy_internals import AddExpression, NegExpression, Pnorm, set_value
from cvxgel.checker.judge import Ruling
from cvxgel.checker.trees import fold
from cvxgel.constraints.custom.printing import Printer, show_constant
from cvxgel.data.arrays import Array, glance
from cvxgel.data.progress import progress
from cvxgel.data.samples import by_sample
from cvxgel.duals.by_hand.dual_function import DualFunction, Key, read_multipliers
from cvxgel.duals.by_hand.mistakes import likely_slip, usual_factors
from cvxgel.solvers.cones.backends import BackendError, run_small
from cvxgel.solvers.outcome import InconclusiveError

# The two values agree if they are this close, beside the larger of them and 1. The user's dual is
# solved by a backend, uncertified, so this is wider than the tolerance of a solve.
_AGREE = 2e-5
# A guess at the mistake has to fit only this well, as undoing it magnifies the backend's error.
_FITS = 10 * _AGREE
# Targets for the multipliers lie this many of their own sizes from the optimum, in turn.
_DISTANCES = (0.3, 1.0, 3.0, 30.0)
# The pull of a target on the objective, beside W. The strongest drives a point to the boundary.
_PULLS = (1.0, 10.0, 1e3)
_ORDERS = {cp.norm1: 1, cp.norm_inf: np.inf}

_Sum = list[tuple[float, cp.Expression]]  # Each term, with its factor.


@dataclass(frozen=True, eq=False, repr=False)
class DualCheck:
    """What `Problem.check_dual` returns. It is true if it is `ok`.

    Attributes
    ----------
    ok : bool
        Whether no fault was found. That is evidence, not proof.
    message : str
        The verdict, with the likely mistake.
    optimum, statistic : float
        The optimal value of your dual, and W.
    point : dict or None
        After a failure, the values of your variables, by name, that show it.
    """

    ok: bool
    message: str
    optimum: float
    statistic: float
    point: dict[str, Array] | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message


class _Probe(NamedTuple):
    """A feasible point of the user's dual."""

    point: dict[str, Array]
    multipliers: dict[Key, ArrayLike]
    mass: list[float | None]
    claimed: float  # The value of its objective.
    terms: Array  # The value of each term of the objective.
    true: float  # The dual function at these multipliers.
    fault: str  # Why that is -inf, if it is.


class UsersDual:
    """The user's problem, with the way from its variables to our multipliers."""

    def __init__(
        self, optimum: Ruling, dual: cp.Problem, multipliers: object, mass_multiplier: object
    ) -> None:
        claim = optimum.claim
        self.function, self.dual = DualFunction(claim, optimum), dual
        self.multipliers = read_multipliers(claim, multipliers)
        for term in claim.given:
            if not any(key in self.multipliers for key in (*term.terms(), *term.constraints)):
                raise ValueError(
                    f"multipliers has no entry for {term.title}; give 0 if it has none"
                )
        self.mass = by_sample(mass_multiplier, claim.pool.labels, "mass_multiplier")
        sign = -1 if isinstance(dual.objective, cp.Minimize) else 1
        self.objective = sign * dual.objective.expr
        self.terms = [(sign * k, term) for k, term in _additive_terms(dual.objective.expr)]
        self.printer = Printer(dual.variables())
        given = _expressions([*self.multipliers.values(), *self.mass])
        self.moving = [multiplier for multiplier in given if multiplier.variables()]
        used = {variable.id for multiplier in self.moving for variable in multiplier.variables()}
        if not used or not used <= {variable.id for variable in dual.variables()}:
            raise ValueError("multipliers must be expressions in the variables of your dual")

    def check(self, points: int) -> DualCheck:
        """Compare the optimum with W, and the objective with the dual function at seeded points."""
        statistic = self.function.statistic
        if not self.dual.is_dcp():
            return DualCheck(False, self._why_not_concave(), np.nan, statistic)
        status, best = self._solve(self.objective)
        if status == "infeasible":
            return DualCheck(False, "Not a dual: it has no feasible point.", -np.inf, statistic)
        probes = [probe for probe in (best, *self._explore(points)) if probe]
        optimum = np.inf if status == "unbounded" else best.claimed if best else np.nan
        for variable in self.dual.variables():
            set_value(variable, best.point[self.printer(variable)] if best else None)
        above = [probe for probe in probes if _exceeds(probe.claimed, probe.true)]
        is_equal = abs(optimum - statistic) <= _AGREE * max(1, statistic)
        if is_equal and not above and len(probes) > points / 2:
            message = (
                f"No fault found. Its optimum is W = {statistic:.7g}, and there and at "
                f"{len(probes) - 1} other feasible points its objective is not above the true "
                "dual function. That is evidence, not proof."
            )
            return DualCheck(True, message, optimum, statistic)
        if not above and (is_equal or np.isnan(optimum) or not probes):
            raise InconclusiveError(
                "no backend could solve your dual well enough to judge it; rescale it"
            )
        shown = above[0] if above else probes[0]
        said = [
            f"Its optimum is {optimum:.7g}, and W is {statistic:.7g}."
            if not is_equal and not np.isnan(optimum)
            else "",
            self._reason(probes, above, best),
            self._at(shown),
        ]
        message = " ".join(["Not a dual of this problem.", *filter(None, said)])
        return DualCheck(False, message, optimum, statistic, shown.point)

    def _solve(self, objective: cp.Expression) -> tuple[str, _Probe | None]:
        try:
            status = run_small(cp.Problem(cp.Maximize(objective), self.dual.constraints))
        except BackendError:
            return "failed", None
        with np.errstate(all="ignore"):
            if status != "optimal" or not np.isfinite(claimed := self.objective.value):
                return status, None
        multipliers = {key: _values(multiplier) for key, multiplier in self.multipliers.items()}
        mass = _values(self.mass)
        point = {self.printer(v): np.array(v.value)[()] for v in self.dual.variables()}
        terms = np.array([factor * np.sum(term.value) for factor, term in self.terms])
        try:
            true, fault = self.function.lower(multipliers, mass)
        except InconclusiveError:
            return status, None
        return status, _Probe(point, multipliers, mass, float(claimed), terms, true, fault)

    def _explore(self, points: int) -> Iterator[_Probe]:
        """Trade the objective against the distance to a target, which may be far outside."""
        generator = np.random.default_rng(0)
        scale = max(1.0, self.function.statistic)
        centres, sizes = zip(*map(self._centre_and_size, self.moving), strict=True)
        for k in progress(range(points), "points of your dual"):
            distance, pull = _DISTANCES[k % len(_DISTANCES)], _PULLS[k % len(_PULLS)]
            misses = []
            for multiplier, centre, size in zip(self.moving, centres, sizes, strict=True):
                target = centre + distance * size * generator.normal(size=multiplier.shape)
                miss = cp.multiply(multiplier - target, 1 / (distance * size))
                misses.append(cp.sum_squares(miss))
            if probe := self._solve(self.objective / (scale * pull) - sum(misses))[1]:
                yield probe

    def _centre_and_size(self, multiplier: cp.Expression) -> tuple[Array, Array]:
        """The optimum of a multiplier, if there is one, and how far it is worth moving."""
        claim, shape = self.function.claim, multiplier.shape
        centre = np.zeros(shape) if multiplier.value is None else np.array(multiplier.value)
        key = next((key for key, value in self.multipliers.items() if value is multiplier), None)
        sheet, natural = getattr(key, "sheet", None), np.ones(shape)
        if sheet is not None and sheet.values.shape[1] == multiplier.size:
            spread = glance(sheet.values).std(axis=0).reshape(shape)
            natural = 1 / np.where(spread > 0, spread, 1.0)
        elif isinstance(key, cp.Constraint):
            k = next(k for k, t, _ in claim.numbered() if any(c is key for c in t.constraints))
            natural = np.resize(self.function.part(k).unknowns[key.id][1][0].size, shape)
        return centre, np.abs(centre) + natural / np.sqrt(claim.pool.n)

    def _at(self, probe: _Probe) -> str:
        values = "; ".join(
            f"{name} = {show_constant(value)}" for name, value in list(probe.point.items())[:6]
        )
        return (
            f"At its feasible point {values}, its objective is {probe.claimed:.7g}, and the true "
            f"dual function is {probe.true:.7g}."
        )

    def _why_not_concave(self) -> str:
        for factor, term in self.terms:
            if not (factor * term).is_concave() and (factor * term).is_convex():
                return (
                    f"Not a dual of this problem. Its term {self.printer(term)} is convex where "
                    "it is maximized: a penalty or a conjugate is added that must be subtracted."
                )
        return "Not a dual of this problem. It is not DCP, and a dual maximizes a concave function."

    def _reason(self, probes: list[_Probe], above: list[_Probe], best: _Probe | None) -> str:
        """The simplest change that would explain every probe."""
        finite = [probe for probe in probes if probe.true > -np.inf]
        if (
            best
            and (slip := likely_slip(self.function, best.multipliers, best.mass))
            and _exceeds(self.function.statistic, best.true)
        ):
            return slip
        if len(finite) > 2:
            claimed, true = np.array([(probe.claimed, probe.true) for probe in finite]).T
            # With μ eliminated by hand the two may meet only at the optimum, so that is tried too.
            terms = np.array([probe.terms for probe in finite])
            for some in (slice(None), slice(1) if best is finite[0] else slice(None)):
                if reason := self._slip_in_objective(claimed[some], true[some], terms[some]):
                    return reason + self._norm_hint()
        if faults := [probe.fault for probe in above if probe.fault]:
            return (
                "It lacks a condition, or has one with the wrong sign: at one of its points "
                f"{faults[0]}.{self._norm_hint()}"
            )
        if hint := self._norm_hint():
            return hint.strip()
        if above:
            return "A constant may be missing: it claims more than weak duality allows."
        return (
            "It is a valid bound but a loose one: it may have a condition too many, or lack a "
            "constant."
        )

    def _slip_in_objective(self, claimed: Array, true: Array, terms: Array) -> str:
        def fits(values: Array) -> bool:
            return bool((np.abs(values - true) <= _FITS * np.maximum(1, np.abs(true))).all())

        if fits(claimed):
            return ""
        factors = usual_factors(self.function.claim.pool.n)
        for factor, name in factors.items():
            if fits(claimed / factor):
                return (
                    f"Its objective is off by a factor of {name}: it must be on the scale of W = "
                    "2n I."
                )
        for (_, term), values in zip(self.terms, terms.T, strict=True):
            if fits(claimed - 2 * values):
                return (
                    f"Its term {self.printer(term)} has the wrong sign: it is added where it must "
                    "be subtracted, or the reverse."
                )
            for factor, name in factors.items():
                if fits(claimed + (1 / factor - 1) * values):
                    return f"Its term {self.printer(term)} is off by a factor of {name}."
        if len(claimed) > 1 and fits(claimed - claimed[0] + true[0]):
            return (
                f"A constant is missing: its objective is always off by {claimed[0] - true[0]:.7g}."
            )
        return ""

    def _norm_hint(self) -> str:
        """Whether the dual has a norm of the primal's where the dual norm belongs."""
        ours = {p for term in self.function.claim.terms for p in term.norm_orders()}
        for term in self.function.claim.terms:
            ours |= _norms([side for c in term.constraints for side in c.args])
            if any(isinstance(c.args[0], cp.abs) and c.size > 1 for c in term.constraints):
                ours.add(np.inf)
        theirs = _norms([self.objective, *(side for c in self.dual.constraints for side in c.args)])
        for order in sorted(ours & theirs):
            dual = np.inf if order == 1 else 1.0 if order == np.inf else order / (order - 1)
            if not any(np.isclose(dual, other) for other in theirs):
                return (
                    f" It has the primal's {order:g}-norm, where the dual norm belongs: the "
                    f"{dual:g}-norm."
                )
        return ""


def _exceeds(claimed: float, true: float) -> bool:
    return claimed - true > _AGREE * max(1, abs(claimed))


def _expressions(values: Iterable[object]) -> list[cp.Expression]:
    nested = (_expressions(v) if isinstance(v, list | tuple) else [v] for v in values)
    return [entry for some in nested for entry in some if isinstance(entry, cp.Expression)]


def _values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_values(entry) for entry in value]
    return np.array(value.value)[()] if isinstance(value, cp.Expression) else value


def _additive_terms(expression: cp.Expression) -> _Sum:
    """A scalar as a sum of terms, each with a constant factor."""

    def leaf(node: cp.Expression) -> _Sum | None:
        is_multiple = isinstance(node, cp.multiply) and sum(a.is_constant() for a in node.args) == 1
        is_sum = is_multiple or isinstance(node, AddExpression | NegExpression)
        return None if is_sum else [(1, node)]

    def combine(node: cp.Expression, sums: list[_Sum]) -> _Sum:
        if isinstance(node, AddExpression):
            return [term for terms in sums for term in terms]
        if isinstance(node, NegExpression):
            return [(-factor, term) for factor, term in sums[0]]
        k = 0 if node.args[0].is_constant() else 1
        number, terms = np.asarray(node.args[k].value).item(), sums[1 - k]
        # A multiple of one term stays whole, so that messages quote it as it was written.
        return [(number * factor, term) for factor, term in terms] if terms[1:] else [(1, node)]

    return fold(expression, leaf, combine)


def _norms(expressions: Iterable[cp.Expression]) -> set[float]:
    """The order p of each p-norm in some expressions."""

    def combine(node: cp.Expression, inner: list[set[float]]) -> set[float]:
        order = node.p if isinstance(node, Pnorm) else _ORDERS.get(type(node), 0)
        return ({float(order)} if order >= 1 else set()).union(*inner)

    def leaf(node: cp.Expression) -> set[float] | None:
        return None if hasattr(node, "args") else set()

    return {order for root in expressions for order in fold(root, leaf, combine)}
