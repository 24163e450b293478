"""A bound on the maximum mean discrepancy from a reference sample."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from cvxgel.arrays import Array
from cvxgel.constraints.base import Audit, Block, Columns, Constraint, Row, Statement
from cvxgel.constraints.kernel_factor import KernelFactor
from cvxgel.inputs import (
    read_array,
    read_column,
    read_like,
    read_number,
    read_sheet,
    require_finite,
)
from cvxgel.regions import EuclideanBall
from cvxgel.sample import Sample


class KernelBall(Constraint):
    r"""Match a reference sample Y on every function in the unit ball of a kernel's Hilbert space.

    .. math:: \sup_{\|f\|_k \le 1} Q(f - E f(Y)) \le \text{radius}

    The left side is the maximum mean discrepancy. No n × n matrix is formed: the constraint is
    imposed on a subspace, which gives a lower bound, and the certificate accounts for what
    lies outside it. The multiplier is a function f, given by its values
    :math:`f(x_i) - E f(Y)` on the rows.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, d)
    reference : array_like, shape (m,) or (m, d)
        Its points have equal weights.
    radius : float
    bandwidth : float, optional
        h in the default kernel :math:`\exp(-\|x - y\|^2 / 2h^2)`. By default, the median
        distance between distinct points of the two samples.
    kernel : callable, optional
        Any positive semidefinite kernel: ``kernel(A, B)`` gives the matrix of its values between
        the rows of two 2-D arrays.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self,
        data: Any,
        reference: Any,
        *,
        radius: float,
        bandwidth: float | None = None,
        kernel: Callable[[Array, Array], Any] | None = None,
        name: str | None = None,
    ) -> None:
        sheet = read_sheet(data, "data")
        self.data, self.reference = sheet.values, read_like(reference, sheet, "reference")
        self.name, self.rows, self.index = name, len(self.data), sheet.index
        self.radius = read_number(radius, "radius", 0)
        if self.radius == 0:
            raise ValueError(
                "radius 0 is an equality for every function of the space, which is ill-posed; "
                "give a positive radius, or use Moments for finitely many functions"
            )
        if kernel is not None and not callable(kernel):
            raise TypeError("kernel must be callable: kernel(A, B) gives a matrix")
        if kernel is not None and bandwidth is not None:
            raise ValueError("bandwidth belongs to the default kernel; give it or kernel, not both")
        self.kernel = kernel
        self.bandwidth = (
            None if bandwidth is None else read_number(bandwidth, "bandwidth", 0, strict=True)
        )

    def block(self, sample: Sample) -> Block:
        points = np.vstack([sample.select(self.data), self.reference])
        if self.kernel is not None:
            return KernelBlock(self, sample, KernelFactor.pivoted(self._checked_kernel, points))
        scaled = (points - points[0]) / (self.bandwidth or _median_distance(points))
        return KernelBlock(self, sample, KernelFactor.pivoted(_gaussian, scaled))

    def statement(self, normalize: bool) -> Statement:
        return Statement(
            "ξ is the kernel at the row, less its mean over the reference. Like λ it is a function "
            "in the kernel's Hilbert space H, whose inner product is written with ′.",
            (f"‖m_#‖_H ≤ {self.radius:.7g}",),
            f"−{self.radius:.7g} ‖λ_#‖_H",
        )

    def _checked_kernel(self, left: Array, right: Array) -> Array:
        assert self.kernel is not None
        values = read_array(self.kernel(left.copy(), right.copy()), "kernel(A, B)")
        if values.shape != (len(left), len(right)):
            raise ValueError(
                f"kernel(A, B) must have shape (len(A), len(B)) = {(len(left), len(right))}, "
                f"not {values.shape}"
            )
        require_finite(values, "kernel(A, B)")
        return values


class KernelBlock(Block):
    """Coordinates in a subspace of the Hilbert space, with their moments in a ball."""

    term: KernelBall
    region: EuclideanBall
    is_complete = False

    def __init__(self, term: KernelBall, sample: Sample, factor: KernelFactor) -> None:
        self.term, self.sample, self.factor, self.radius = term, sample, factor, term.radius
        features = factor.features
        self.columns = [Columns(features[: sample.size], features[sample.size :].mean(axis=0))]
        self.region = EuclideanBall(features.shape[1], term.radius)

    def resized(self, radius: float) -> Block:
        block = copy(self)
        block.radius, block.region = radius, EuclideanBall(self.region.size, radius)
        return block

    def _signed_measure(self, weights: Array) -> Array:
        count = len(self.term.reference)
        return np.r_[weights, np.full(count, -weights.sum() / count)]

    def audit(self, weights: Array, multipliers: Array, thorough: bool) -> Audit:
        measure, radius = self._signed_measure(weights), self.region.radius
        inside = float(np.linalg.norm(measure @ self.factor.features))

        def judged(outside: float) -> Audit:
            excess = max(0.0, float(np.hypot(inside, outside)) - max(radius, inside))
            return Audit(excess / radius, excess * float(np.linalg.norm(multipliers)))

        audit = judged(self.factor.remainder_bound(measure))
        if audit.residual <= 1e-9:
            return audit
        # The cheap bound is not enough, so measure the remainder, and make it the next column.
        outside, column = self.factor.remainder(measure)

        def refine() -> tuple[Block, Array]:
            block = KernelBlock(self.term, self.sample, self.factor.extended(column))
            return block.resized(radius), np.r_[multipliers, 0]

        return judged(outside)._replace(refine=refine if column.any() else None)

    def export(self, multipliers: Array) -> dict[Any, Any]:
        features, centre = self.columns[0]
        return {self.term: self.sample.restore(features @ multipliers - centre @ multipliers)}

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        if self.term not in given:
            return self, np.zeros(self.region.size)
        values = read_column(given[self.term], "multipliers").values[:, 0]
        if len(values) != self.sample.rows:
            raise ValueError(f"the multiplier of {self.term.title} needs one value per row")
        features, centre = self.columns[0]
        return self, np.linalg.lstsq(features - centre, self.sample.select(values), rcond=1e-10)[0]

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        distance = float(np.linalg.norm(self._signed_measure(weights) @ self.factor.features))
        radius, price = self.term.radius, -float(np.linalg.norm(multipliers))
        return [Row("discrepancy", f"at most {radius:.10g}", distance, radius - distance, price)]


def _gaussian(left: Array, right: Array) -> Array:
    values = cdist(left, right, "sqeuclidean")
    values *= -0.5
    return np.exp(values, out=values)


def _median_distance(points: Array) -> float:
    """Taken on at most 2,000 points, spaced evenly in sorted order so that row order is moot."""
    ordered = points[np.lexsort(points.T)]
    distances = pdist(ordered[:: 1 + (len(points) - 1) // 2000])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
