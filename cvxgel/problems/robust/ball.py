"""The reweightings that an adversary may choose: I(Q) ≤ radius, cut by constraints."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.certificate import ValueCertificate
from cvxgel.checker.claim import Claim
from cvxgel.constraints.listing import group, read_constraints, read_pool
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.parameters import parameters_in, present
from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array
from cvxgel.data.tables import read_column
from cvxgel.divergences.base import Divergence, require_divergence
from cvxgel.problems.extreme import Extreme, extreme_of
from cvxgel.problems.solution import Solution, solve_claim
from cvxgel.solvers.levels import highest_level
from cvxgel.solvers.objectives import Start, mean_levels
from cvxgel.solvers.outcome import InconclusiveError


class AmbiguitySet:
    """It is read once, and then solved at the present values of its parameters."""

    def __init__(
        self, loss: Any, divergence: Divergence, radius: Any, constraints: Any, base_weights: Any
    ) -> None:
        require_divergence(divergence)
        self.loss, index = _read_loss(loss)
        self.terms = group(read_constraints(constraints))
        self.radius = radius
        if not parameters_in(radius):
            self.radius = read_number(present(radius), "radius", 0)
        sources = [source for term in self.terms for source in term.sources()]
        if len(labels := {source.sample for source in sources}) > 1:
            raise ValueError("the constraints of a worst case must all speak of the loss's sample")
        if any(term.is_penalty for term in self.terms):
            raise ValueError("a Ridge is a penalty, not a constraint; use a NormBall")
        decisions = {variable.id for variable in self.loss.variables()}
        for term in self.terms:
            if any(variable.id in decisions for variable in getattr(term, "variables", ())):
                raise ValueError(
                    "constraints= is for the weights, but mentions a variable of the loss; "
                    "constraints on the decision go in subject_to=, or in your own cp.Problem"
                )
        rows = Moments(np.zeros(self.loss.size), sample=next(iter(labels), None), name="loss")
        rows.index = index
        self.pool = read_pool([rows, *self.terms], base_weights, None, True)
        self.divergence, [self.sample] = divergence.for_pool(self.pool), self.pool.samples
        is_point = isinstance(self.radius, float) and self.radius == 0
        if divergence.is_signed and not (is_point or self.loss.is_affine()):
            raise ValueError(
                f"{divergence!r} allows negative weights, under which the worst case of a loss "
                f"that is not affine need not be convex; use Bounded({divergence!r}, lower=0)"
            )

    @property
    def budget(self) -> float:
        """The radius on the scale of W."""
        return 2 * self.pool.n * read_number(present(self.radius), "radius", 0)

    def claim(self) -> Claim:
        """The constraints alone."""
        return Claim(self.divergence, self.pool, self.terms)

    def centre(self, tol: float) -> Solution:
        """The weights of least divergence that meet the constraints."""
        return solve_claim(self.claim(), tol=tol)

    def worst(self, losses: Array, centre: Solution, tol: float) -> Extreme:
        """The largest mean of some losses. `centre` must lie within the radius."""
        budget = self.budget
        taking_part = self.sample.select(losses)
        assert centre.witness.ratios is not None
        if np.ptp(taking_part) == 0 or budget == 0:
            value = float(self.sample.masses @ taking_part)
            return Extreme(ValueCertificate(value, value, 0.0, tol=tol), value, budget, centre)
        # Measuring from the largest loss makes the edge of the hull an exact 0.
        top = float(taking_part.max())
        start = Start(centre.witness.ratios, centre.statistic)
        levels = mean_levels(self.divergence, self.pool, self.terms, losses - top, start)
        found = extreme_of(highest_level(levels, budget, tol), budget, 1, tol)
        proof = found.certificate
        proof = replace(proof, lower=proof.lower + top, upper=proof.upper + top)
        return replace(found, certificate=proof, value=found.value + top)

    def weights_of(self, found: Extreme) -> Array:
        """The weights of a worst case, on all the user's rows."""
        if found.solution is None or (ratios := found.solution.witness.ratios) is None:
            raise InconclusiveError(found.message)
        return self.sample.restore(self.sample.masses * ratios)


def _read_loss(loss: Any) -> tuple[cp.Expression, Any]:
    if isinstance(loss, list | tuple) and any(isinstance(entry, cp.Expression) for entry in loss):
        loss = cp.hstack(loss)
    if not isinstance(loss, cp.Expression):
        sheet = read_column(loss, "loss")
        return cp.Constant(sheet.values[:, 0]), sheet.index
    if loss.ndim == 0 or loss.size != loss.shape[0]:
        raise ValueError(f"loss must have one entry per scenario, but has shape {loss.shape}")
    if not loss.is_convex():
        raise ValueError(
            f"loss must be convex by the rules of DCP, but is {loss.curvature.lower()}"
        )
    return loss if loss.ndim == 1 else cp.vec(loss, order="F"), None
