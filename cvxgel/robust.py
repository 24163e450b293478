"""Worst-case expectations over a divergence ball, for use inside the user's own CVXPY model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import Wrap

from cvxgel.conic import ConeProgram
from cvxgel.data.arguments import read_number
from cvxgel.data.arrays import Array
from cvxgel.data.labels import shared_index, with_row_labels
from cvxgel.data.samples import Pool, Sample
from cvxgel.data.tables import read_column
from cvxgel.divergences import Divergence, require_divergence
from cvxgel.divergences.base import minimum_of
from cvxgel.inference.likelihood import Likelihood
from cvxgel.solvers.crossing import InconclusiveError


class WorstCase(Wrap):
    """The expression that `worst_case` returns.

    A solver sees its cones. Its `value` and `weights` come from certified solves at the present
    value of the loss, whatever its units.
    """

    def __init__(
        self, cones: cp.Expression, loss: cp.Expression, tilt: Callable[[Array], Array]
    ) -> None:
        self._loss, self._tilt = loss, tilt
        super().__init__(cones)

    @property
    def weights(self) -> Array | None:
        """The worst-case weights, or None while the loss has no value."""
        losses = self._loss.value
        return None if losses is None else self._tilt(read_column(losses, "loss").values[:, 0])

    @property
    def value(self) -> float | None:
        """The worst-case expected loss, or None while the loss has no value."""
        weights = self.weights
        return None if weights is None else float(weights @ self._loss.value)

    def numeric(self, values: list[Array]) -> float | None:
        """What an enclosing expression takes as our value."""
        return self.value

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: Any = None
    ) -> cp.Expression:
        """A copy may have other variables than our loss, so it keeps only the cones."""
        return self if args is None else args[0]

    def name(self) -> str:
        """How CVXPY prints this expression."""
        return f"worst_case({self._loss.name()})"


def worst_case(
    loss: Any, divergence: Divergence, radius: float, *, base_weights: Any = None
) -> WorstCase:
    r"""The largest expected loss over all reweightings near the sample, as a convex expression.

    .. math:: \max \{ Q\,\text{loss} : I(Q) \le \text{radius},\ \textstyle\sum_i w_i = 1 \}
              = \min_{\eta,\, t \ge 0} \; \eta + t \cdot \text{radius}
              + t \, P\psi\big((\text{loss} - \eta)/t\big)

    Minimize it, or bound it from above, in any CVXPY problem. Its ``value`` is right at any
    value of your variables, and its ``weights`` are the Q that attains it.

    Parameters
    ----------
    loss : Expression or array_like, shape (n,)
        The loss in each scenario. It may be convex if the divergence keeps weights nonnegative,
        and must be affine otherwise.
    divergence : Divergence
    radius : float
        On the scale of I. With :math:`\chi^2_1(\text{level}) / 2n`, the worst case of a fixed
        loss is the upper end of the confidence interval for its mean.
    base_weights : array_like, optional

    Returns
    -------
    WorstCase
        A convex CVXPY expression.
    """
    require_divergence(divergence)
    radius, (loss, index) = read_number(radius, "radius", 0), _read_loss(loss)
    sample = Sample.read(loss.size, base_weights)
    sample = replace(sample, index=shared_index([("loss", index), ("base_weights", sample.index)]))
    divergence = divergence.for_pool(Pool([sample]))
    if not loss.is_convex():
        raise ValueError(
            f"loss must be convex by the rules of DCP, but is {loss.curvature.lower()}"
        )
    if radius > 0 and divergence.is_signed and not loss.is_affine():
        raise ValueError(
            f"{divergence!r} allows negative weights, under which the worst case of a loss that "
            f"is not affine need not be convex; use Bounded({divergence!r}, lower=0)"
        )
    cones = _cones(sample.select(loss), divergence, radius, np.array(sample.masses))
    return WorstCase(cones, loss, partial(_worst_weights, divergence, radius, sample))


def _cones(
    loss: cp.Expression, divergence: Divergence, radius: float, masses: Array
) -> cp.Expression:
    if radius == 0:
        return masses @ loss
    n = len(masses)
    # The worst case is the support function of the ball. It is taken in r - 1, and with sums in
    # place of means, which keeps the cones well scaled when there are thousands of them.
    excess = cp.Variable(n)
    cost, needed = divergence.cost_dcp(1 + excess)
    ball = [(n * masses) @ cost <= n * radius, (n * masses) @ excess == 0, *needed]
    level = loss if loss.is_affine() else cp.Variable(n)
    program = ConeProgram.compile([excess], ball)
    prices = n * cp.Variable(len(program.offset))
    gain, constraints = program.support(cp.multiply(n * masses, level), prices)
    constraints += [] if level is loss else [loss <= level]
    return minimum_of(cp.Problem(cp.Minimize((n * masses) @ level + gain), constraints), loss) / n


def _worst_weights(divergence: Divergence, radius: float, sample: Sample, losses: Array) -> Array:
    weights = Likelihood(divergence, sample).highest(
        sample.select(losses), 2 * sample.size * radius
    )
    if weights is None:
        raise InconclusiveError("the radius is too large for the worst case to be located")
    return with_row_labels(sample.restore(weights), sample.index)


def _read_loss(loss: Any) -> tuple[cp.Expression, Any]:
    if isinstance(loss, list | tuple) and any(isinstance(entry, cp.Expression) for entry in loss):
        loss = cp.hstack(loss)
    if not isinstance(loss, cp.Expression):
        sheet = read_column(loss, "loss")
        return cp.Constant(sheet.values[:, 0]), sheet.index
    if loss.ndim == 0 or loss.size != loss.shape[0]:
        raise ValueError(f"loss must have one entry per scenario, but has shape {loss.shape}")
    return loss if loss.ndim == 1 else cp.vec(loss, order="F"), None
