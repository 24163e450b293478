"""Divergences with a quadratic term in each row, which solvers build for themselves."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.data.arrays import Array
from cvxgel.divergences.base import Divergence

_MAX_STEPS = 200
_LARGEST_START = 10.0
# Newton's method has converged once its step is this small: what is left is its square.
_LAST_STEP = 1e-8


class RowWise(Divergence):
    """A divergence that only Newton's method and the checker see: they need `psi` and `cost`."""

    is_standard = False

    def phi(self, x: Array) -> Array:
        return self.psi(x)[0] - x

    def dphi(self, x: Array) -> Array:
        return self.psi(x)[1] - 1

    def d2phi(self, x: Array) -> Array:
        return self.psi(x)[2]

    def conjugate(self, y: Array) -> Array:
        return self.cost(1 + y)

    def conjugate_dcp(self, y: cp.Expression) -> cp.Expression:
        raise NotImplementedError


class Squares(RowWise):
    """The cost a (r - centre)² / 2 in each row."""

    def __init__(self, stiffness: Array, centre: Array) -> None:
        self.stiffness, self.centre = stiffness, centre

    def on_rows(self, rows: slice | Array) -> "Squares":
        return Squares(self.stiffness[rows], self.centre[rows])

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        move = x / self.stiffness
        return x * (self.centre + move / 2), self.centre + move, 1 / self.stiffness

    def cost(self, ratios: Array) -> Array:
        return self.stiffness * np.square(ratios - self.centre) / 2

    def conjugate_dcp(self, y: cp.Expression) -> cp.Expression:
        return cp.multiply(self.stiffness / 2, cp.square(1 + y - self.centre))


class Proximal(RowWise):
    """A divergence plus `Squares`: the curvature of a cap on Σw², about the last weights."""

    def __init__(self, divergence: Divergence, squares: Squares) -> None:
        self.divergence = divergence
        self.squares = squares
        self.ratio_range = divergence.ratio_range

    def on_rows(self, rows: slice | Array) -> "Proximal":
        return Proximal(self.divergence.on_rows(rows), self.squares.on_rows(rows))

    def cost(self, ratios: Array) -> Array:
        return self.divergence.cost(ratios) + self.squares.cost(ratios)

    def psi(self, x: Array) -> tuple[Array, Array, Array]:
        """The score splits as y + a (ψ'(y) - centre), of which y is the divergence's part."""
        a, centre = self.squares.stiffness, self.squares.centre
        y, (value, ratios, curvature) = _root(self.divergence, 1.0, a, x + a * centre, x)
        # The last step of the root is taken on the ratios, and the value is flat in it.
        step = (x - y - a * (ratios - centre)) / (1 + a * curvature)
        value = value + (x - y) * ratios - self.squares.cost(ratios)
        ratios = np.clip(ratios + curvature * step, *self.ratio_range)
        return value, ratios, curvature / (1 + a * curvature)


def score_at(divergence: Divergence, ratios: Array) -> Array:
    """The x at which ψ'(x) is each of some ratios, which lie inside their range."""
    return _root(divergence, 0.0, 1.0, ratios, (ratios - 1).clip(-1, 0.5))[0]


def _root(
    divergence: Divergence, slope: float, a: Any, target: Array, y: Array
) -> tuple[Array, tuple[Array, Array, Array]]:
    """Solve slope · y + a ψ'(y) = target in each row, by Newton's method within a bracket."""
    low, high = np.full(len(target), -np.inf), np.full(len(target), np.inf)
    y = np.where(y < min(divergence.domain[1], _LARGEST_START), y, 0.0)
    for _ in range(_MAX_STEPS):
        value, ratios, curvature = found = divergence.psi(y)
        miss = np.where(np.isfinite(value), slope * y + a * ratios - target, np.copysign(np.inf, y))
        step = np.where(miss == 0, 0.0, -miss / (slope + a * curvature))
        is_done = np.abs(step) * (1 + curvature / (1 + np.abs(ratios))) <= _LAST_STEP * (
            1 + np.abs(y)
        )
        if is_done.all():
            break
        low, high = np.where(miss < 0, y, low), np.where(miss > 0, y, high)
        reach = 1 + 3 * np.abs(y)
        guess = y + np.where(np.abs(step) < reach, step, -np.sign(miss) * reach)
        y = np.where(is_done, y, np.where((low < guess) & (guess < high), guess, (low + high) / 2))
    return y, found
