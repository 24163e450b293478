"""Minimize Σ squares · x²/2 + linear'x over offset - Ax in a cone, by Clarabel without CVXPY.

Newton's method solves one such problem at each step, and only the numbers change. So the solver is
set up once for the sparsity pattern of A, and is then updated in place.
"""

from collections.abc import Callable
from contextlib import suppress
from math import isqrt
from typing import NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, entries
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.cones.backends import (
    SETTINGS,
    SMALL_ATTEMPTS,
    BackendError,
    Options,
    guarded,
    run,
    unsolved,
)
from cvxgel.solvers.cones.projections import by_projections, suits
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left

_VERDICTS = {
    "Solved": "optimal",
    "AlmostSolved": "optimal",
    "PrimalInfeasible": "infeasible",
    "DualInfeasible": "unbounded",
}
# Clarabel takes new numbers only if it has not reshaped the problem.
_UPDATABLE = {"verbose": False, "presolve_enable": False, "chordal_decomposition_enable": False}
_ATTEMPTS = [
    SETTINGS[name] | options | _UPDATABLE for name, options in SMALL_ATTEMPTS if name == "CLARABEL"
]
# On a second-order cone, Clarabel's primal residual grows again once the gap is near 1e-11, so it
# may pass its best point and stall at a poor one. These stop it just before.
_SOONER = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-9}
# The first try takes longer steps, which saves a third of the iterations.
_BOLDER = {"max_step_fraction": 0.95}


class Pattern(NamedTuple):
    """Where the entries of a program's matrix are, column by column, and its cones."""

    rows: Array
    starts: Array  # Of each column, and then the end.
    cones: tuple[Cones, ...]

    def matches(self, other: "Pattern") -> bool:
        """Whether a solver that was set up for one can take the other."""
        return self is other or (
            self.cones == other.cones and all(map(np.array_equal, self[:2], other[:2]))
        )

    @classmethod
    def of(cls, matrix: Matrix, cones: tuple[Cones, ...]) -> tuple["Pattern", Array]:
        """That of a matrix, and the entries that go with it."""
        columns, rows, values = entries(
            matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
        )
        return cls(rows, np.searchsorted(columns, np.arange(matrix.shape[1] + 1)), cones), values


class Backend:
    """A solver that keeps its set-up, and its last multipliers, from one call to the next."""

    def __init__(self) -> None:
        self._kept: tuple[Pattern, clarabel.DefaultSolver] | None = None
        self._duals = np.zeros(0)  # The last that projections found.

    def solve(
        self, pattern: Pattern, values: Array, offset: Array, squares: Array, linear: Array
    ) -> tuple[str, Array, Array]:
        """The status, x, and the multiplier of each row. `values` are the entries of A.

        The status is "optimal", "infeasible" or "unbounded". Other settings are tried if need be.
        Over a large semidefinite cone, projections are tried before Clarabel.
        """
        if suits(pattern.cones, len(linear)):
            shape = len(offset), len(linear)
            matrix = sparse.csc_array((values, pattern.rows, pattern.starts), shape).tocsr()
            guess = self._duals if len(self._duals) == len(offset) else np.zeros(len(offset))
            program = ConeProgram(matrix, offset, pattern.cones)
            if projected := by_projections(program, squares, linear, guess):
                self._duals = projected[1]
                return "optimal", *projected
        sooner = _SOONER if any(run.kind == "soc" for run in pattern.cones) else {}
        numbers = {"P": squares, "q": linear, "A": values, "b": offset}
        for attempt, settings in enumerate(_ATTEMPTS):
            if not (seconds := time_left()):
                raise BackendError(OUT_OF_TIME)
            with suppress(BackendError), guarded("CLARABEL"):
                kept, self._kept = self._kept, None
                options = settings | {"time_limit": seconds}
                first = options if attempt else options | _BOLDER | sooner
                if kept and not attempt and kept[0].matches(pattern):
                    solver = kept[1]
                    solver.update(**{name: each.tolist() for name, each in numbers.items()})
                    if seconds != solver.get_settings().time_limit:
                        solver.update(settings=_settings(first))
                else:
                    solver = _set_up(pattern, squares, linear, values, offset, first)
                found = solver.solve()
                if not attempt and str(found.status) not in _VERDICTS:
                    found = _solve_under(solver, options | _SOONER | {"time_limit": time_left()})
                self._kept = kept if attempt else (pattern, solver)
                if status := _VERDICTS.get(str(found.status)):
                    return status, np.array(found.x), np.array(found.z)
        raise unsolved()


def least_cost(program: ConeProgram, cost: Array, solver: str) -> tuple[str, Array, Array]:
    """As `Backend.solve`, by any solver. Only Clarabel is called directly, and gives its rays."""
    if solver != "CLARABEL":
        x = cp.Variable(len(cost))
        constraints, multipliers = program.in_cvxpy(x)
        status = run(cp.Problem(cp.Minimize(cost @ x), constraints), solver)
        if x.value is not None and (found := multipliers()) is not None:
            return "optimal", x.value, found
        if "unbounded" not in status:
            raise BackendError(f"{solver} said {status}")
    pattern, values = Pattern.of(program.matrix, program.cones)
    return Backend().solve(pattern, values, program.offset, 0 * cost, cost)


def solve_once(program: ConeProgram, cost: Array, options: Options) -> tuple[Array, Array]:
    """The x of least cost, and the multiplier of each row, even if Clarabel stalls near them."""
    if not (seconds := time_left()):
        raise BackendError(OUT_OF_TIME)
    options = SETTINGS["CLARABEL"] | options | _UPDATABLE | {"time_limit": seconds}
    pattern, values = Pattern.of(program.matrix, program.cones)
    with guarded("CLARABEL"):
        found = _set_up(pattern, 0 * cost, cost, values, program.offset, options).solve()
    if str(found.status) not in ("Solved", "AlmostSolved", "InsufficientProgress"):
        raise BackendError(f"CLARABEL said {found.status}")
    return np.array(found.x), np.array(found.z)


def _settings(options: Options) -> clarabel.DefaultSettings:
    settings = clarabel.DefaultSettings()
    for name, value in options.items():
        setattr(settings, name, value)
    return settings


def _solve_under(solver: clarabel.DefaultSolver, options: Options) -> clarabel.DefaultSolution:
    """One solve under other settings. The solver keeps its own for the next."""
    own = solver.get_settings()
    solver.update(settings=_settings(options))
    found = solver.solve()
    solver.update(settings=own)
    return found


def _set_up(
    pattern: Pattern,
    squares: Array,
    linear: Array,
    values: Array,
    offset: Array,
    options: Options,
) -> clarabel.DefaultSolver:
    width = len(linear)
    steps = np.arange(width + 1)
    curvature = sparse.csc_array((squares, steps[:-1], steps), (width, width))
    matrix = sparse.csc_array((values, pattern.rows, pattern.starts), (len(offset), width))
    cones = [cone for run in pattern.cones for cone in _CONES[run.kind](run)]
    # Clarabel reads a list much sooner than an array.
    q, b = linear.tolist(), offset.tolist()
    return clarabel.DefaultSolver(curvature, q, matrix, b, cones, _settings(options))


_CONES: dict[str, Callable[[Cones], list[object]]] = {
    "zero": lambda run: [clarabel.ZeroConeT(run.count)],
    "nonneg": lambda run: [clarabel.NonnegativeConeT(run.count)],
    "soc": lambda run: [clarabel.SecondOrderConeT(run.width)] * run.count,
    "psd": lambda run: [clarabel.PSDTriangleConeT(isqrt(2 * run.width))],
    "exp": lambda run: [clarabel.ExponentialConeT()] * run.count,
    "power": lambda run: [clarabel.PowerConeT(power) for power in run.powers],
}
