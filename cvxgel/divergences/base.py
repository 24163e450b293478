"""What every divergence provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.typing import ArrayLike

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.samples import Pool, Sample
from cvxgel.divergences.cones import TIGHT_CLARABEL, ConeProgram, Dcp

Self = TypeVar("Self")
DualForm = Literal["quadratic", "exponential", "logarithmic"]


def elementwise(method: Callable[[Self, Array], Array]) -> Callable[..., Array]:
    """Let a formula take numbers and lists, and reach infinity without a warning."""

    @wraps(method)
    def wrapped(self: Self, values: ArrayLike) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(method(self, np.asarray(values, dtype=float)))[()]

    return wrapped


class Formulas(NamedTuple):
    """A divergence's lines in `Problem.explain`, written as they read.

    ``_`` and ``^`` start a subscript and a superscript, braces group, and quotes hold words.
    The prime ``′`` is a derivative after φ or ψ, and otherwise a transpose.

    Attributes
    ----------
    phi : str
        φ(x).
    conjugate : str
        φ*(r - 1), in terms of r.
    ratio : str
        1 + φ'(x).
    """

    phi: str = "sup_y [x y − φ^*(y)]"
    conjugate: str = "sup_x [x (r − 1) − φ(x)]"
    ratio: str = "1 + φ′(x)"


class Divergence(ABC):
    r"""A φ*-discrepancy between a reweighting :math:`Q` and the sample :math:`P`.

    .. math:: I(Q) = \sum_i p_i \, \varphi^*(r_i - 1), \qquad r_i = w_i / p_i

    :math:`\varphi` is convex with :math:`\varphi(0) = \varphi'(0) = 0` and
    :math:`\varphi''(0) = 1`, and :math:`\varphi^*` is its Fenchel conjugate. A subclass writes
    `phi`, `dphi`, `d2phi`, `conjugate` and `conjugate_dcp`, sets the attributes below if their
    defaults are wrong, and then passes `check_divergence`.

    Attributes
    ----------
    domain : tuple of float
        The open interval of x on which :math:`\varphi` is finite.
    ratio_range : tuple of float
        The closure of the set of ratios r at which :math:`\varphi^*(r - 1)` is finite.
    least_curvature : float
        A lower bound on :math:`\varphi''`. The finite-sample calibrations need it above 0.
    formulas : Formulas
        What `Problem.explain` shows.

    See Also
    --------
    check_divergence

    Examples
    --------
    Each divergence is a subclass. Under `ChiSquare`, :math:`\varphi^*(y) = y^2/2`, so to triple a
    row's weight (y = 2) costs 2.

    >>> import numpy as np
    >>> import cvxgel as gel
    >>> gel.ChiSquare().conjugate(np.array([0.0, 2.0])).tolist()
    [0.0, 2.0]
    """

    domain: tuple[float, float] = (-np.inf, np.inf)
    ratio_range: tuple[Any, Any] = (-np.inf, np.inf)
    least_curvature: float = 0.0
    formulas: Formulas = Formulas()
    # Whether ψ(0) = 0 and ψ'(0) = ψ''(0) = 1 in every row. Only the solvers' own may differ.
    is_standard = True
    is_quadratic = False  # Whether it is chi-square.
    # If it is EL mixed with chi-square, the share of chi-square.
    chi_square_share: float | None = None

    @abstractmethod
    def phi(self, x: Array) -> Array:
        r""":math:`\varphi(x)`, elementwise.

        Parameters
        ----------
        x : ndarray
            Scores.
        """

    @abstractmethod
    def dphi(self, x: Array) -> Array:
        r""":math:`\varphi'(x)`, elementwise. The ratio at the score x is 1 plus this.

        Parameters
        ----------
        x : ndarray
            Scores.
        """

    @abstractmethod
    def d2phi(self, x: Array) -> Array:
        r""":math:`\varphi''(x)`, elementwise.

        Parameters
        ----------
        x : ndarray
            Scores.
        """

    @abstractmethod
    def conjugate(self, y: Array) -> Array:
        r""":math:`\varphi^*(y) = \sup_x xy - \varphi(x)`, elementwise.

        Parameters
        ----------
        y : ndarray
            Ratios less 1.
        """

    @abstractmethod
    def conjugate_dcp(self, y: cp.Expression) -> cp.Expression | Dcp:
        r""":math:`\varphi^*(y)` for an affine CVXPY vector, elementwise.

        Parameters
        ----------
        y : cvxpy.Expression
            Ratios less 1.

        Returns
        -------
        Expression, or (Expression, list of Constraint)
            A convex expression. It may bring variables and constraints of its own, and then
            stands for its minimum over them. `ratio_range` is imposed for you.
        """

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        r""":math:`\psi(x) = x + \varphi(x)`, the ratio :math:`\psi'(x)`, and :math:`\psi''(x)`.

        This is all that the dual needs. Outside `domain` the first is infinite.

        Parameters
        ----------
        x : ndarray
            Scores.
        """
        inside = (self.domain[0] < x) & (x < self.domain[1])
        x = np.where(inside, x, 0.0)
        value = np.where(inside, x + self.phi(x), np.inf)
        return value, 1 + self.dphi(x), self.d2phi(x) + np.zeros_like(x)

    def cost(self, ratios: Array) -> Array:
        r""":math:`\varphi^*(r - 1)` for ratios inside `ratio_range`.

        This is all that the primal needs. Built-in divergences work from r itself, because
        forming r - 1 loses a tiny ratio.

        Parameters
        ----------
        ratios : ndarray
        """
        return self.conjugate(ratios - 1)

    @property
    def is_signed(self) -> bool:
        """Whether any ratio may be negative."""
        low = self.ratio_range[0]
        return bool((low.min() if isinstance(low, np.ndarray) else low) < 0)

    def score_near(self, ratios: Array) -> Array:
        """A guess at the x at which ψ'(x) is each ratio. It need only lie in the domain of ψ.

        :meta private:
        """
        return (ratios - 1).clip(-1, 0.5)

    def on_rows(self, rows: slice | Array) -> Divergence:
        """This divergence for some of the rows. It is the same unless it differs by row.

        :meta private:
        """
        return self

    def for_pool(self, pool: Pool) -> Divergence:
        """This divergence on the rows of a problem that take part.

        :meta private:
        """
        return self

    def relaxations(self) -> list[tuple[str, Divergence]]:
        """Each bound that the user put on the ratios, in words, with a divergence that lacks it.

        :meta private:
        """
        return []

    def dual_form(self) -> DualForm | None:
        """What kind of function ψ is, if μ can be eliminated from the dual by hand.

        :meta private:
        """
        return None

    def cost_dcp(self, ratios: cp.Expression) -> Dcp:
        """The DCP form of `cost`, with every constraint that it needs.

        Parameters
        ----------
        ratios : cvxpy.Expression
        """
        built = self.conjugate_dcp(ratios - 1)
        cost, constraints = built if isinstance(built, tuple) else (built, [])
        return cost, [*constraints, *self._range_dcp(ratios)]

    def psi_dcp(self, x: cp.Expression, masses: Array) -> Dcp:
        r"""The DCP form of :math:`\sum_i \text{masses}_i \, \psi(x_i)`.

        By default it is derived from `conjugate_dcp` by conic duality, as
        :math:`\psi(x) = \sup_r xr - \varphi^*(r - 1)`.

        Parameters
        ----------
        x : cvxpy.Expression
        masses : ndarray
        """
        return self.perspective_dcp(x, masses, cp.Constant(1.0))

    def tails(self) -> dict[int, str]:
        """Lines that state ψ where `formulas` does not hold: on the left (-1) and the right (1).

        :meta private:
        """
        return {}

    def perspective_dcp(self, x: cp.Expression, masses: Array, scale: cp.Expression) -> Dcp:
        r"""The DCP form of :math:`\sum_i \text{masses}_i \, s \, \psi(x_i / s)`; s is `scale`.

        :meta private:
        """
        slope = cp.hstack([cp.multiply(masses, x), -masses * scale])
        return self.epigraph(len(masses)).support(slope)

    def epigraph(self, size: int) -> ConeProgram:
        """cost(r) ≤ c for so many rows, as a program on r, then c, and then CVXPY's helpers.

        :meta private:
        """
        ratios, costs = cp.Variable(size), cp.Variable(size)
        cost, constraints = self.cost_dcp(ratios)
        return ConeProgram.compile([ratios, costs], [cost <= costs, *constraints])

    def expression(
        self, weights: cp.Expression, base_weights: ArrayLike | None = None
    ) -> cp.Expression:
        r""":math:`I(Q)` as a convex CVXPY expression, for use in your own model.

        Parameters
        ----------
        weights : Expression
            An affine vector of n weights. Their sum is yours to constrain.
        base_weights : array_like, optional
            The masses :math:`p_i`, rescaled to sum to 1. Equal by default.
        """
        if not isinstance(weights, cp.Expression):
            weights = cp.Constant(np.asarray(weights, dtype=float))
        if weights.ndim != 1 or not weights.is_affine():
            raise ValueError("weights must be an affine CVXPY vector with one entry per row")
        sample = Sample.read(weights.size, base_weights)
        on_sample = self.for_pool(Pool([sample]))
        cost, constraints = on_sample.cost_dcp(
            cp.multiply(1 / sample.masses, sample.select(weights))
        )
        if sample.kept is not None:
            constraints.append(weights[~sample.kept] == 0)
        total = sample.masses @ cost
        if not constraints:
            return total
        # The factor n keeps the inner problem on the scale that cone solvers handle well.
        inner = cp.Problem(cp.Minimize(sample.size * total), constraints)
        return minimum_of(inner, weights) / sample.size

    def _range_dcp(self, ratios: cp.Expression) -> list[cp.Constraint]:
        return between(ratios, *self.ratio_range)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def between(ratios: cp.Expression, low: Any, high: Any) -> list[cp.Constraint]:
    """Bound a vector on each side, by one number or one per entry, where that is finite."""
    constraints = []
    for sign, bound in ((-1, low), (1, high)):
        if (finite := np.isfinite(bound)).all():
            constraints.append(sign * ratios <= sign * bound)
        elif finite.any():
            constraints.append(sign * ratios[finite] <= sign * bound[finite])
    return constraints


def minimum_of(inner: cp.Problem, argument: cp.Expression) -> cp.Expression:
    """The optimal value of `inner`, as a convex expression of the variables in `argument`."""
    return partial_optimize(
        inner, dont_opt_vars=argument.variables(), solver="CLARABEL", **TIGHT_CLARABEL
    )


def require_divergence(divergence: object) -> None:
    """Refuse anything but an instance of `Divergence`."""
    if isinstance(divergence, type) and issubclass(divergence, Divergence):
        name = divergence.__name__
        raise TypeError(f"divergence must be an instance: write {name}(), not {name}")
    if not isinstance(divergence, Divergence):
        kind = type(divergence).__name__
        raise TypeError(f"divergence must be a Divergence such as cvxgel.EL(), not a {kind}")
