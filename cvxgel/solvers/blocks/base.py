"""A block: a condition as the solvers see it.

Weights w give the moments m = Σ w ξ of some columns ξ. A block asks that m lie in a closed convex
set C, and may charge a convex penalty g(m). With multipliers λ, it enters the dual through

    h(λ) = inf { λ'm + g(m) : m in C },

its dual term. A row's score is ξ'λ, summed over the blocks, and its ratio is its weight over its
base mass. Nothing here is trusted: a block only leads a solver to multipliers for the checker.

A *condition* is one constraint or penalty as the checker holds it. A *backend* is a conic solver,
and a *route* is a whole method of solution. I is the divergence: `solvers/form.py` states the
problem that the blocks are part of.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Multiplier
from cvxgel.checker.written.affine import Affine
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import widened
from cvxgel.data.numeric.samples import Pool, Sample
from cvxgel.divergences.base import Divergence
from cvxgel.divergences.cones import ConeProgram, Dcp
from cvxgel.solvers.blocks.roles import ConeForm, Relaxation, RowTerms
from cvxgel.solvers.cones.cone_set import ConeSolution


class Setting(NamedTuple):
    """The rest of the problem, and whether Newton's method or a backend will solve it."""

    divergence: Divergence
    pool: Pool
    by_newton: bool


class LocalModel(NamedTuple):
    """A quadratic model of the dual term h near given multipliers.

    For a move ``basis @ u`` with ``low <= u <= high``, h rises by about
    ``slope @ u - |curvature @ u|² / 2``. The bounds keep the move off the kinks of h.
    """

    slope: Array
    low: Array
    high: Array
    basis: Array | None = None  # None is the identity.
    curvature: Array | None = None  # A vector stands for a diagonal matrix.


class Conic(NamedTuple):
    """A block on variables x of size about 1: m = moments(x), with x in the `program`.

    Its penalty is Σ squares · x² / 2 + cost'x + fixed_cost. An equality is a moment that does not
    depend on x.
    """

    moments: Affine
    program: ConeProgram
    squares: Array | float = 0.0
    cost: Array | float = 0.0
    fixed_cost: float = 0.0


class InCvxpy(NamedTuple):
    """A block as part of a CVXPY problem whose objective is `scale` times the divergence.

    After the solve, `read(scale)` gives the point and the multipliers of the block's cones.
    """

    moments: cp.Expression
    penalty: cp.Expression | float
    constraints: list[cp.Constraint]
    read: Callable[[float], dict["Block", ConeSolution]]
    variables: dict["Block", cp.Variable]  # The x of each block that has one.


class Proposal(NamedTuple):
    """What a route has found, beyond a block's own multipliers."""

    scores: Callable[[], Array]  # Of every row, under all the multipliers.
    cones: Mapping["Block", ConeSolution]
    is_direction: bool = False


class Block:
    """The `size` moments of some columns, with their set C and their penalty g.

    A new kind supplies the five methods that raise NotImplementedError, and `penalty` and
    `admissible` where g is not 0 or h can be -inf. `roles.py` has what only some families need.
    """

    # Whether C is bounds on the moments, `lower` and `upper`, and g is 0.
    is_box = False
    # Whether h is a sum over the multipliers, which keeps a sparse Hessian sparse.
    is_separable = False
    # Whether h has a formula. If not, a Newton step needs only `conic` and `as_cones`.
    closed_form = True
    # Whether its multipliers are λ itself, and not the coordinates η of λ in another basis.
    is_in_users_units = True
    # If set, the condition's multiplier is this matrix times ours.
    basis: Array | None = None

    def __init__(self, condition: Any, columns: Sequence[Columns], size: int) -> None:
        """Each kind has its own type of `condition`. A product of blocks has None."""
        self.condition, self.columns, self.size = condition, columns, size

    # What a new kind supplies.

    def support_point(self, multipliers: Array) -> Array:
        """The m at which the infimum that defines h is reached."""
        raise NotImplementedError

    def residual(self, moments: Array, scale: Array) -> float:
        """By how many times `scale` the moments must move to reach the set."""
        raise NotImplementedError

    def local_model(self, multipliers: Array, moments: Array) -> LocalModel:
        """A model of h at `multipliers`. At a kink, take the side that `moments` call for."""
        raise NotImplementedError

    def conic(self, unit: Array) -> Conic:
        """C and g in cones, where each moment is expected to be of about this `unit`."""
        raise NotImplementedError

    def dual_dcp(self, multipliers: cp.Expression) -> Dcp:
        """h(λ) as a concave expression."""
        raise NotImplementedError

    def penalty(self, moments: Array) -> float:
        """The penalty g(m)."""
        return 0.0

    def admissible(self, multipliers: Array) -> Array:
        """The nearest multipliers at which h is finite."""
        return multipliers

    # What follows from those, for a set with no equalities and no penalty.

    @property
    def fixed(self) -> Array:
        """A mask of the moments that an equality holds at one value."""
        return np.zeros(self.size, dtype=bool)

    def set_part(self) -> "Block | None":
        """The block without its penalty, or None if that rules out no moments."""
        return self

    def dual_term(self, multipliers: Array) -> float:
        """h(λ), which may be -inf."""
        support_point = self.support_point(multipliers)
        return float(multipliers @ support_point) + self.penalty(support_point)

    def recessive(self, direction: Array) -> Array:
        """The nearest direction along which h falls no faster than linearly."""
        return self.admissible(direction) if self.set_part() else np.zeros(self.size)

    def in_cvxpy(self, unit: Array) -> InCvxpy:
        """`conic`, as part of a CVXPY problem."""
        (matrix, offset, _), program, squares, cost, fixed_cost = self.conic(unit)
        if not (width := program.matrix.shape[1]):
            return InCvxpy(cp.Constant(offset), 0.0, [], lambda scale: {}, {})
        x = cp.Variable(width)
        constraints, multipliers = program.in_cvxpy(x)
        penalty = cp.sum_squares(cp.multiply(np.sqrt(squares), x)) / 2 if np.any(squares) else 0.0
        penalty += fixed_cost + (cost @ x if np.any(cost) else 0.0)

        def read(scale: float) -> dict[Block, ConeSolution]:
            found, cones = multipliers(), self.as_cones
            return cones.read(x.value, found / scale) if cones and found is not None else {}

        return InCvxpy(widened(matrix, width) @ x + offset, penalty, constraints, read, {self: x})

    def bounds_and_ridges(self) -> tuple[Array, Array, Array]:
        """If it `is_separable`, the l, u and δ with h(λ) = Σ min(λl, λu) - δλ²/2."""
        raise NotImplementedError

    def level_shift(self, row: int) -> Array | None:
        """How the set moves when t rises by 1, where this row of the condition is objective ≥ t.

        If h has a formula, that is a shift of the moments. Otherwise it shifts the rows of `conic`.
        None if the block cannot express it.
        """
        return None

    # The way back to the checker's terms.

    def multiplier(self, multipliers: Array, proposal: Proposal) -> Multiplier:
        """The multiplier of the condition that our multipliers stand for."""
        return multipliers if self.basis is None else self.basis @ multipliers

    def mass_shift(self, multipliers: Array, sample: Sample) -> float:
        """What our own centring of columns adds to μ, the multiplier of a sample's mass."""
        return 0.0

    def centring(self, multipliers: Array, sample: Sample) -> float:
        """λ'centre: all that centring the user's data takes off the scores of a sample."""
        centred = (columns for columns in self.columns if columns.sample is sample)
        return sum(float(multipliers[columns.place] @ columns.centre) for columns in centred)

    def rebound(self, condition: Any) -> "Block | None":
        """The block at new values of the Parameters, or None if it must be built afresh."""
        return self if condition is self.condition and self.is_complete else None

    def on_rows(self, rows: Array, columns: Columns) -> "Block":
        """The same set for the moments of some rows of the pool, which have these `columns`."""
        block = copy(self)
        block.columns = [columns]
        return block

    # The roles of particular families.

    @property
    def as_relaxation(self) -> Relaxation | None:
        """The block, if it may impose only a part of its condition."""
        return None

    @property
    def as_row_terms(self) -> RowTerms | None:
        """The block, if it has constraints on single ratios."""
        return None

    @property
    def as_cones(self) -> ConeForm | None:
        """The block, if a backend takes its Newton steps."""
        return None

    @property
    def is_complete(self) -> bool:
        """Whether it imposes the whole of its condition."""
        return (relaxation := self.as_relaxation) is None or relaxation.is_exact
