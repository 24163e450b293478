"""A set of DCP constraints in conic standard form, which can be rescaled and dualized."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.arrays import Array

# An expression, and the constraints under which it is to be optimized.
Dcp = tuple[cp.Expression, list[cp.Constraint]]


class Dims(NamedTuple):
    """The counts of linear rows and exponential cones, and the parameter of each other cone."""

    zero: int
    nonneg: int
    soc: list[int]
    psd: list[int]
    exp: int
    p3d: list[float]


class Cone(NamedTuple):
    """One cone: the name of its field in `Dims`, and its rows."""

    kind: str
    rows: slice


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
    # Writes a point [x, y] and the cones' multipliers into the original CVXPY objects.
    publish: Callable[[Array, Array], None]

    @classmethod
    def compile(
        cls, variables: Sequence[cp.Variable], constraints: Sequence[cp.Constraint]
    ) -> "ConeProgram":
        """Canonicalize `constraints`, with x the concatenation of `variables`."""
        stacked = cp.hstack([cp.vec(variable, order="F") for variable in variables])
        # Numbering x in the objective shows where CVXPY puts each entry among its columns.
        problem = cp.Problem(cp.Minimize(np.arange(1, stacked.size + 1) @ stacked), constraints)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Advice on how to write powers.
            data, steps, inverse = problem.get_problem_data(cp.SCS, ignore_dpp=True)
        order = np.argsort(np.where(data["c"] > 0, data["c"], np.inf), kind="stable")

        def publish(point: Array, multipliers: Array) -> None:
            info = {"status_val": 1, "pobj": 0.0, "solve_time": 0, "setup_time": 0, "iter": 0}
            result = {"x": point[np.argsort(order)], "y": multipliers, "info": info}
            problem.unpack_results(result, steps, inverse)

        matrix = sparse.csr_array(sparse.csc_array(data["A"])[:, order])
        dims = Dims(*(getattr(data["dims"], kind) for kind in Dims._fields))
        return cls(matrix, data["b"], dims, stacked.size, publish)

    @property
    def is_polyhedron(self) -> bool:
        """Whether the set is given by linear equalities and inequalities in x alone."""
        return self.matrix.shape == (self.dims.zero + self.dims.nonneg, self.size)

    def contain(self, x: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The point [x, y], and constraints that put `x` in the set."""
        hidden = self.matrix.shape[1] - self.size
        point = cp.hstack([x, cp.Variable(hidden)]) if hidden else x
        return point, self.in_cones(self.offset - self.matrix @ point, dual=False)

    def support(self, slope: cp.Expression, multipliers: cp.Expression | None = None) -> Dcp:
        """The maximum of ``slope @ x`` over the set, written by conic duality as a minimum."""
        if multipliers is None:
            multipliers = cp.Variable(len(self.offset))
        stationary = [self.matrix[:, : self.size].T @ multipliers == slope]
        if self.matrix.shape[1] > self.size:
            stationary.append(self.matrix[:, self.size :].T @ multipliers == 0)
        return self.offset @ multipliers, stationary + self.in_cones(multipliers, dual=True)

    def standardized(self, centre: Array, unit: Array) -> "ConeProgram":
        """The same set in terms of (x - centre) / unit, with rows and hidden columns balanced.

        Backends balance a problem only by bounded factors, which is too little for data in
        arbitrary units.
        """
        hidden = self.matrix.shape[1] - self.size
        shift, columns = np.r_[centre, np.zeros(hidden)], np.r_[unit, np.ones(hidden)]
        rows = self._balance(columns)
        matrix = sparse.csr_array(
            sparse.diags_array(rows) @ self.matrix @ sparse.diags_array(columns)
        )

        def publish(point: Array, multipliers: Array) -> None:
            self.publish(shift + columns * point, rows * multipliers)

        offset = rows * (self.offset - self.matrix @ shift)
        return replace(self, matrix=matrix, offset=offset, publish=publish)

    def _balance(self, columns: Array) -> Array:
        """Row scales, one per cone. The scales of the hidden `columns` are set in place.

        Scale spreads outward from x: a cone is scaled by its largest entry among the columns
        whose scale is known, and those cones then set the scale of the columns they touch.
        """
        entries = abs(self.matrix).tocoo()
        sizes = [rows.stop - rows.start for _, rows in self.cones]
        cone = np.repeat(np.arange(len(sizes)), sizes)
        cone_of_entry, column = cone[entries.row], entries.col
        cones, known = np.zeros(len(sizes)), np.arange(len(columns)) < self.size
        while True:
            largest = np.zeros(len(sizes))
            np.maximum.at(largest, cone_of_entry, entries.data * (columns * known)[column])
            fresh = (cones == 0) & (largest > 0)
            if not fresh.any():
                return np.where(cones > 0, cones, 1.0)[cone]
            cones[fresh] = 1 / largest[fresh]
            largest = np.zeros(len(columns))
            np.maximum.at(largest, column, entries.data * cones[cone_of_entry])
            fresh = ~known & (largest > 0)
            columns[fresh], known[fresh] = 1 / largest[fresh], True

    @property
    def cones(self) -> list[Cone]:
        """Every cone, in order. Each linear row is one."""
        dims = self.dims
        triangles = [order * (order + 1) // 2 for order in dims.psd]
        sizes = (
            [1] * dims.zero,
            [1] * dims.nonneg,
            dims.soc,
            triangles,
            [3] * dims.exp,
            [3] * len(dims.p3d),
        )
        kinds = [kind for kind, own in zip(Dims._fields, sizes, strict=True) for _ in own]
        ends = pairwise(accumulate(chain(*sizes), initial=0))
        return [Cone(kind, slice(*pair)) for kind, pair in zip(kinds, ends, strict=True)]

    def in_cones(self, vector: cp.Expression, dual: bool) -> list[cp.Constraint]:
        """Put `vector` in the product of cones, or in its dual."""
        dims, constraints, start = self.dims, [], 0

        def take(count: int, width: int = 1) -> cp.Expression:
            nonlocal start
            start += count * width
            return cp.reshape(vector[start - count * width : start], (width, count), order="F")

        if dims.zero:
            zero = take(dims.zero)
            constraints += [] if dual else [zero == 0]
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
            constraints.append(cp.ExpCone(u - v, -u, w) if dual else cp.ExpCone(u, v, w))
        if len(dims.p3d):
            alpha = np.asarray(dims.p3d)
            u, v, w = (cones := take(len(alpha), 3))[0], cones[1], cones[2]
            if dual:
                u, v = u / alpha, v / (1 - alpha)
            constraints.append(cp.PowCone3D(u, v, w, alpha))
        return constraints


def unfold(order: int) -> sparse.csr_array:
    """From SCS's lower triangle, with off-diagonal entries times √2, to the whole matrix."""
    position = np.zeros((order, order), dtype=int)
    position[np.triu_indices(order)] = np.arange(order * (order + 1) // 2)
    mirrored = np.maximum(position, position.T).ravel()
    factors = np.where(np.eye(order), 1, np.sqrt(0.5)).ravel()
    return sparse.csr_array((factors, (np.arange(order * order), mirrored)))
