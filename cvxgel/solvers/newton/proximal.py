"""A Newton step for a set of cones: a conic problem in the q moments, not the n weights.

In the notation of solvers/form.py, with the Hessian R'R and the current moments m_k, the dual of
Newton's model (linalg/local_model.py) is

    minimize |z + Rλ|²/2 + g(m)   subject to   m = m_k + R'z,  m in C.

We call that equality the *link*. The new λ is its multiplier, which stays meaningful when R is
singular. The cones of C are laid out once, as a sparsity *pattern* for the conic solver, or
*backend*. A step only puts in new numbers for R, m_k and λ. A large step goes first to
`cones/interior.py`, which keeps R dense.
"""

from math import sqrt

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import scale_rows, stack_rows
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.cones.direct import Pattern
from cvxgel.solvers.cones.interior import Interior, suits
from cvxgel.solvers.form import Form
from cvxgel.solvers.linalg.local_model import Step
from cvxgel.solvers.linalg.quadratic import Quadratic

# The conic solver's error in the value of a step, as a share of the dual value.
STEP_ACCURACY = 1e-9


class ProximalStep:
    """The variables are z and then the blocks' x. The rows are the link and then their cones."""

    def __init__(self, form: Form) -> None:
        self.unit = form.matrix.column_sizes
        self.backend = next(cones.backend for block in form.blocks if (cones := block.as_cones))
        self._lay_out(form)

    def _lay_out(self, form: Form) -> None:
        self.product = form.product
        conic = self.product.conic(self.unit)
        self.moments, self.program, self.squares, self.cost, self.fixed_cost = conic
        count, width = self.product.size, self.program.matrix.shape[1]
        link = scale_rows(self.moments.matrix, -1 / self.unit)
        (self._rows, starts, _), self._values = Pattern.of(
            stack_rows([link, self.program.matrix], width), ()
        )
        self._ends = starts[1:]
        self._is_link = self._rows < count
        self._patterns: dict[tuple[int, bool], tuple[Pattern, Array]] = {}
        self._interior: Interior | None = None
        self._may_try_interior = True

    def _by_interior(self, n: float, model: Quadratic, multipliers: Array) -> Step | None:
        """The step by the interior method, with the objective on the scale of W throughout."""
        if not self._may_try_interior:
            return None
        size, unit, count = 1 / sqrt(n), self.unit, self.product.size
        if self._interior is None:
            matrix, offset, cones = self.program
            link = scale_rows(self.moments.matrix, -1 / (unit * size))
            program = ConeProgram(
                stack_rows([link, matrix], matrix.shape[1]),
                np.concatenate([np.zeros(count), offset]),
                (Cones("zero", count), *cones),
            )
            self._interior = Interior(program, n * self.squares, n * self.cost)
        # Its z is our z + Rλ, so the link starts from the moments that the model has at λ = 0.
        offset = (self.moments.offset - model.gradient + model.times(multipliers)) / (unit * size)
        found = self._interior.solve(model.factor / unit, offset, model.factor @ multipliers / size)
        if found is None:
            self._may_try_interior = False
            return None
        x, prices, gap = found
        step = self._step(multipliers, size, x, prices)
        # The moments of a rough step overstate h by the gap, and do not quite match its λ.
        return step._replace(moments=None, dual_term=step.dual_term - gap / n)

    def _pattern(self, rank: int, is_triangular: bool) -> tuple[Pattern, Array]:
        """The pattern for a factor with so many rows, and which entries of the factor are in it."""
        if (rank, is_triangular) not in self._patterns:
            count = self.product.size
            is_there = np.arange(count) >= np.arange(rank)[:, None] * is_triangular
            ends = is_there.sum(axis=1).cumsum()
            pattern = Pattern(
                np.concatenate([is_there.nonzero()[1], self._rows]),
                np.concatenate([[0], ends, np.count_nonzero(is_there) + self._ends]),
                (Cones("zero", count), *self.program.cones),
            )
            self._patterns[rank, is_triangular] = pattern, is_there
        return self._patterns[rank, is_triangular]

    def __call__(
        self, form: Form, model: Quadratic, multipliers: Array, value: float, mean_psi: float
    ) -> Step:
        """The step from multipliers whose dual value is about `value`."""
        if form.product is not self.product:  # The tangent of a cap has moved.
            self._lay_out(form)
        factor, unit, rank = model.factor, self.unit, len(model.factor)
        is_large = suits(self.program.cones, factor.size + len(self._values))
        if is_large and (step := self._by_interior(form.n, model, multipliers)):
            return step
        # Measure z so that the objective is on the scale of W, or of 1 if W is large.
        size = sqrt(max(value, 1 / form.n))
        pattern, is_there = self._pattern(rank, model.is_cholesky)
        status, found, prices = self.backend.solve(
            pattern,
            np.concatenate(
                [
                    (factor / unit)[is_there],
                    np.where(self._is_link, self._values / size, self._values),
                ]
            ),
            np.concatenate(
                [(self.moments.offset - model.gradient) / unit / size, self.program.offset]
            ),
            np.concatenate([np.ones(rank), self.squares / size**2]),
            np.concatenate([factor @ multipliers / size, self.cost / size**2]),
        )
        if status == "unbounded":
            raise BackendError("the penalty may have no lower bound")
        return self._step(multipliers, size, found[rank:] if status == "optimal" else None, prices)

    def _step(
        self,
        multipliers: Array,
        size: float,
        x: Array | None,
        prices: Array,
        shift: Array | float = 0.0,
    ) -> Step:
        """From a backend's x, if it has one, and its multipliers. The set has moved by `shift`."""
        product, count = self.product, self.product.size
        end = product.admissible(-size * prices[:count] / self.unit)
        cones = product.read(x, size**2 * prices[count:])
        if x is None:
            return Step(end, multipliers, 0.0, True, cones)
        moments = self.moments(x) + shift
        penalty = product.penalty(moments) + float(np.dot(self.cost, x)) + self.fixed_cost
        dual_term = float(end @ moments) + penalty
        return Step(end - multipliers, end, dual_term, False, cones, moments=moments)
