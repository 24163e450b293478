"""Custom sets of affine and second-order constraints, read from their expressions in rationals."""

from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from flint import arb, fmpq, fmpq_mat

from cvxgel.checker.cvxpy_internals import DivExpression, MulExpression, Pnorm, Power
from cvxgel.checker.exact.blocks import ExactCondition, ExactRow, table_of
from cvxgel.checker.exact.numbers import (
    Vector,
    above,
    dot,
    exact,
    exact_matrix,
    exact_vector,
    require_small,
    rounded,
)
from cvxgel.checker.witness import Solved
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.constraints.custom.custom_set import CustomSet, point_of
from cvxgel.data.arrays import Array, dense
from cvxgel.duals.derivation.linear import as_matrices
from cvxgel.solvers.cones.frame import frame_of

# With variables of the user's, a cone also gives tangents that are turned this little, so that
# their mix can cancel those variables exactly.
_NUDGE = 1e-7
# A slope this short stands for the tip of a cone. A longer one is meant to have length 1.
_AT_TIP = fmpq(999, 1000)


class ExactSet:
    """An expression is a matrix on (means, other variables, 1). Entries go in column order."""

    def __init__(self, custom: CustomSet, condition: AsWritten) -> None:
        self.custom, self.condition, lifted = custom, condition, condition.lifted
        self.coordinates = np.r_[np.arange(lifted.known), lifted.free]
        self.width = len(self.coordinates) + 1

    def block(self, combination: Combination | None, solved: Solved | None) -> ExactCondition:
        """A direction has no `solved`."""
        custom, condition, lifted = self.custom, self.condition, self.condition.lifted
        for variable in custom.variables:
            if variable.is_complex() or (
                variable.domain and not (variable.is_nonneg() or variable.is_nonpos())
            ):
                raise ValueError(
                    f"prove() does not cover the attributes of {custom.printer(variable)}"
                )
        combination = combination or Combination(np.zeros(len(lifted.rows.offset)))
        rows, cones = [], []
        z = np.zeros(lifted.size) if solved is None else point_of(condition, solved)
        reached = np.r_[(z + lifted.origin)[self.coordinates], 1]
        for constraint, where in zip(custom.constraints, lifted.locations, strict=False):
            if (cone := self._as_cone(constraint)) is None:
                rows += self._linear_rows(constraint, combination.rows[where.rows])
                continue
            slopes = sum(
                own @ (lifted.nodes[k].slopes(at) or [0])[0]
                for k, at, own in combination.cuts
                if k == where.nodes.stop - 1
            )
            rows += self._tangents(*cone, combination.rows[where.rows][0], slopes)
            cones.append(cone)
            if (
                solved is not None
                and (x := np.array([rounded(own) @ reached for own in cone[1]])).any()
            ):
                # The weights aim at the tangent where they are, which the multiplier only nears.
                aim = self._tangents(*cone, 1.0, 2 * x if cone[2] else x / np.linalg.norm(x))[0]
                rows.append(aim._replace(multiplier=0.0, is_aimed_at=True))
        rows += self._signs(rows)

        def holds(point: Vector, weights: Any) -> bool:
            values = [
                (dot(top, point), [dot(own, point) for own in rest], is_squared)
                for top, rest, is_squared in cones
            ]
            return all(
                t >= 0 and dot(x, x) <= (t if is_squared else t * t) for t, x, is_squared in values
            )

        tables = [table_of(part.sample, part.data) for part in condition.columns]
        return ExactCondition(
            tables,
            rows,
            exact_vector(z[lifted.free]),
            holds,
            None,
            frame_of(condition).unit[lifted.free].tolist(),
        )

    def _refuse(self, constraint: cp.Constraint) -> NoReturn:
        raise ValueError(
            f"prove() does not cover {self.custom.label_of(constraint)}; it takes affine "
            "constraints, SOC, and a bound on a 2-norm or on sum_squares"
        )

    def _linear_rows(self, constraint: cp.Constraint, prices: Array) -> list[ExactRow]:
        is_equality = isinstance(constraint, cp.constraints.Equality | cp.Zero)
        is_plain = is_equality or isinstance(
            constraint, cp.constraints.Inequality | cp.NonPos | cp.NonNeg
        )
        if not is_plain or not constraint.expr.is_affine() or constraint.expr.is_complex():
            self._refuse(constraint)
        # An infinite bound is no constraint.
        is_there = np.isfinite(
            np.broadcast_to(
                sum(dense(s.value) for s in constraint.args if s.is_constant()), constraint.shape
            )
        ).flatten("F")
        matrix = self._map(constraint.expr) * (1 if isinstance(constraint, cp.NonNeg) else -1)
        lines = zip(matrix.tolist(), exact_vector(prices), is_there, strict=True)
        return [
            ExactRow(entries, price, is_equality) for entries, price, is_used in lines if is_used
        ]

    def _signs(self, rows: list[ExactRow]) -> list[ExactRow]:
        """A variable that is declared nonnegative takes up whatever is left of its coefficient."""
        found = []
        for variable in (variable for variable in self.custom.variables if variable.domain):
            for entries in (self._map(variable) * (1 if variable.is_nonneg() else -1)).tolist():
                left = -sum(exact(row.multiplier) * dot(entries, row.entries) for row in rows)
                found.append(ExactRow(entries, max(left, fmpq(0))))
        return found

    def _as_cone(self, constraint: Any) -> tuple[Vector, list[Vector], bool] | None:
        """t and x of ‖x‖ ≤ t, or of ‖x‖² ≤ t."""
        top, atom = constraint.args[-1], constraint.args[0]
        if isinstance(constraint, cp.SOC):
            (top, inside), is_squared = constraint.args, False
        elif isinstance(constraint, cp.constraints.Inequality) and not atom.is_affine():
            is_squared = (
                isinstance(atom, cp.quad_over_lin)
                and atom.args[1].is_constant()
                and atom.args[1].value == 1
            )
            is_squared |= isinstance(atom, Power) and atom.p.value == 2 and atom.size == 1
            if not is_squared and not (isinstance(atom, Pnorm) and atom.p == 2):
                return None
            inside = atom.args[0]
        else:
            return None
        if (
            constraint.args[0].size > 1
            or top.size > 1
            or not (top.is_affine() and inside.is_affine())
        ):
            self._refuse(constraint)
        return self._map(top).tolist()[0], self._map(inside).tolist(), bool(is_squared)

    def _tangents(
        self, top: Vector, rest: list[Vector], is_squared: bool, price: float, slopes: Any
    ) -> list[ExactRow]:
        """t ≥ d'x for any d of length at most 1; or for squares, t ≥ d'x - |d|²/4 for any d."""
        if not price > 0:
            return []
        direction = np.broadcast_to(np.ravel(slopes) / price, len(rest))
        turns = np.zeros((1, len(rest)))
        if len(self.condition.lifted.free):
            turns = (
                _NUDGE
                * np.abs(direction).max()
                * np.r_[turns, np.eye(len(rest)), -np.eye(len(rest))]
            )
        rows = []
        for turn in turns:
            d = exact_vector(direction + turn)
            length = above(arb(dot(d, d)).sqrt())
            length = fmpq(1) if is_squared or length < _AT_TIP else length
            entries = [
                t - dot(d, column) / length
                for t, column in zip(top, zip(*rest, strict=True), strict=True)
            ]
            entries[-1] += dot(d, d) / 4 if is_squared else 0
            rows.append(ExactRow(entries, exact(price) / len(turns), False, True, False))
        return rows

    def _map(self, expression: Any) -> fmpq_mat:
        require_small(expression.size, self.width)
        lifted = self.condition.lifted
        if isinstance(expression, cp.Variable):
            matrix = lifted.variables[expression.id].wide(lifted.size)[:, self.coordinates]
            return exact_matrix(np.c_[dense(matrix), np.zeros(expression.size)])
        if expression.is_constant():
            values = np.nan_to_num(np.ravel(dense(expression.value), "F"), posinf=0, neginf=0)
            return exact_matrix(np.c_[np.zeros((expression.size, self.width - 1)), values])
        if isinstance(expression, DivExpression):
            below = exact_vector(
                np.broadcast_to(expression.args[1].value, expression.shape).flatten("F")
            )
            above_line = self._map(
                cp.broadcast_to(expression.args[0], expression.shape)
                if expression.shape
                else expression.args[0]
            )
            return fmpq_mat(
                [
                    [entry / b for entry in row]
                    for row, b in zip(above_line.tolist(), below, strict=True)
                ]
            )
        # The matrix of one atom alone holds only ones and copies of its constants, so it is exact.
        is_product = isinstance(expression, MulExpression | cp.kron | cp.convolve)
        stand_ins = [
            argument if is_product and argument.is_constant() else cp.Variable(argument.shape)
            for argument in expression.args
        ]
        matrices = {
            v.id: own for v, own in as_matrices(expression.copy(stand_ins), expression.shape)[0]
        }
        pairs = zip(stand_ins, expression.args, strict=True)
        terms = [exact_matrix(matrices[v.id]) * self._map(own) for v, own in pairs if v is not own]
        return sum(terms[1:], terms[0])
