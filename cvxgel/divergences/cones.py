"""A set of DCP constraints in conic standard form, which can be dualized."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.data.arrays import EPS, Array

# An expression, and the constraints under which it is to be optimized.
Dcp = tuple[cp.Expression, list[cp.Constraint]]


# Clarabel's settings for an answer that is close enough to certify.
TIGHT_CLARABEL = {
    "tol_gap_abs": 1e-11,
    "tol_gap_rel": 1e-11,
    "tol_feas": 1e-11,
    # Our models arrive scaled, and shorter steps keep exponential cones from stalling.
    "equilibrate_enable": False,
    "max_step_fraction": 0.8,
}


class Dims(NamedTuple):
    """The counts of linear rows and exponential cones, and the parameter of each other cone."""

    zero: int
    nonneg: int
    soc: list[int]
    psd: list[int]
    exp: int
    p3d: list[float]


@dataclass(frozen=True)
class ConeProgram:
    """The set of x for which some y puts ``offset - matrix @ [x, y]`` in a product of cones.

    The cones come in the order that SCS documents: zero, nonnegative, second-order,
    semidefinite, exponential, power.
    """

    matrix: sparse.csr_array
    offset: Array
    dims: Dims
    size: int  # The length of x.

    @classmethod
    def compile(
        cls, variables: Sequence[cp.Variable], constraints: Sequence[cp.Constraint]
    ) -> "ConeProgram":
        """Canonicalize `constraints`, with x the concatenation of `variables`."""
        stacked = cp.hstack([cp.vec(variable, order="F") for variable in variables])
        # Numbering x in the objective shows where CVXPY puts each entry among its columns.
        problem = cp.Problem(cp.Minimize(np.arange(1, stacked.size + 1) @ stacked), constraints)
        data = problem.get_problem_data(cp.SCS, ignore_dpp=True)[0]
        order = np.argsort(np.where(data["c"] > 0, data["c"], np.inf), kind="stable")
        matrix = sparse.csr_array(sparse.csc_array(data["A"])[:, order])
        dims = Dims(*(getattr(data["dims"], kind) for kind in Dims._fields))
        return cls(matrix, data["b"], dims, stacked.size)

    def support(self, slope: cp.Expression, multipliers: cp.Expression | None = None) -> Dcp:
        """The maximum of ``slope @ x`` over the set, written by conic duality as a minimum."""
        if multipliers is None:
            multipliers = cp.Variable(len(self.offset))
        stationary = [self.matrix[:, : self.size].T @ multipliers == slope]
        if self.matrix.shape[1] > self.size:
            stationary.append(self.matrix[:, self.size :].T @ multipliers == 0)
        return self.offset @ multipliers, stationary + self._in_dual_cones(multipliers)

    def _in_dual_cones(self, vector: cp.Expression) -> list[cp.Constraint]:
        """Put `vector` in the dual of the product of cones."""
        dims, constraints, start = self.dims, [], 0

        def take(count: int, width: int = 1) -> cp.Expression:
            nonlocal start
            start += count * width
            return cp.reshape(vector[start - count * width : start], (width, count), order="F")

        if dims.zero:
            take(dims.zero)  # The multipliers of equalities are free.
        if dims.nonneg:
            constraints.append(take(dims.nonneg) >= 0)
        for run in np.split(dims.soc, np.flatnonzero(np.diff(dims.soc)) + 1) if dims.soc else []:
            cones = take(len(run), int(run[0]))
            constraints.append(cp.SOC(cones[0], cones[1:]))
        for order in dims.psd:
            triangle = take(order * (order + 1) // 2)[0]
            constraints.append(cp.reshape(unfold(order) @ triangle, (order, order), order="F") >> 0)
        if dims.exp:
            u, v, w = (cones := take(dims.exp, 3))[0], cones[1], cones[2]
            constraints.append(cp.ExpCone(u - v, -u, w))
        if len(dims.p3d):
            alpha = np.asarray(dims.p3d)
            u, v, w = (cones := take(len(alpha), 3))[0], cones[1], cones[2]
            constraints.append(cp.PowCone3D(u / alpha, v / (1 - alpha), w, alpha))
        return constraints


def unfold(order: int) -> sparse.csr_array:
    """From SCS's lower triangle, with off-diagonal entries times √2, to the whole matrix."""
    position = np.zeros((order, order), dtype=int)
    position[np.triu_indices(order)] = np.arange(order * (order + 1) // 2)
    mirrored = np.maximum(position, position.T).ravel()
    factors = np.where(np.eye(order), 1, np.sqrt(0.5)).ravel()
    return sparse.csr_array((factors, (np.arange(order * order), mirrored)))


def exact_power(base: cp.Expression, exponent: float) -> cp.Expression:
    """An exact power. CVXPY's default would round the exponent to a fraction."""
    simple = Fraction(exponent).limit_denominator(4)
    # A simple fraction is exact in second-order cones, which ECOS also has.
    if abs(float(simple) - exponent) <= 4 * EPS * abs(exponent) and abs(simple.numerator) <= 8:
        return cp.power(base, simple)
    return cp.power(base, exponent, approx=False)
