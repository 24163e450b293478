"""The named constraints in exact arithmetic. Each takes its multiplier as users are given it."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import acb_mat, arb, arb_mat, fmpq, fmpq_mat

from cvxgel.checker.finite import DUAL_ORDER
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.effective_size import EffectiveSize
from cvxgel.constraints.indexed.dominates import Dominates
from cvxgel.constraints.margins import Margins
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.norm_ball import NormBall
from cvxgel.constraints.ridge import Ridge
from cvxgel.data.arrays import Array
from cvxgel.data.samples import Pool, Sample
from cvxgel.exact.blocks import Block, ExactRow, exact_masses, share_of_pool, table_of, unit_row
from cvxgel.exact.numbers import (
    Vector,
    above,
    dot,
    exact,
    exact_matrix,
    exact_vector,
    require_small,
    rounded,
)

# A facet or a threshold is aimed at if the weights come this near it, beside its size.
_NEAR = 1e-7
_MOST_THRESHOLDS = 300


class Given(NamedTuple):
    """What a solution says of one term. A direction has no weights."""

    pool: Pool
    multiplier: Any
    weights: Mapping[Sample, Array] | None


def mass_block(sample: Sample, pool: Pool, mu: float) -> Block:
    """The weights sum to 1."""
    row = ExactRow([fmpq(1), fmpq(-1)], exact(mu) * share_of_pool(sample, pool), is_equality=True)
    return Block([table_of(sample, np.ones((sample.size, 1)))], [row])


def _moments(term: Moments, given: Given) -> Block:
    sample, count = given.pool[term.sample], len(term.lower)
    lam = [own * share_of_pool(sample, given.pool) for own in exact_vector(given.multiplier)]
    # With mass 1 a bound is a constant. Otherwise it counts once for each unit of mass.
    place, rows = count + (term.has_bounds and sample.normalize), []
    lower, upper = (term.lower, term.upper) if term.has_bounds else (term.given_target,) * 2
    if isinstance(term, Margins):
        amounts = exact_vector(term.amounts)
        lower = upper = [own / sum(amounts) for own in amounts]
    for j, (low, high) in enumerate(zip(lower, upper, strict=True)):
        if low == high:
            rows.append(
                ExactRow(unit_row(count + 2, {j: 1, place: -exact(low)}), lam[j], is_equality=True)
            )
            continue
        for sign, bound in ((1, low), (-1, high)):
            if np.isfinite(bound):
                entries = unit_row(count + 2, {j: sign, place: -sign * exact(bound)})
                rows.append(ExactRow(entries, max(sign * lam[j], fmpq(0))))
    return Block([table_of(sample, sample.select(term.sheet.values), with_ones=True)], rows)


class _Metric:
    """y = Q(data - target), and z = R^(-1/2) y. For a 2-norm, z is only needed through y'R⁻¹y."""

    def __init__(self, term: NormBall | Ridge, sample: Sample, masses: Vector) -> None:
        self.term, self.target = term, exact_vector(term.given_target)
        self.table = table_of(sample, sample.select(term.sheet.values), with_ones=True)
        count = len(self.target)
        self.matrix = (
            None if term.cov is None or isinstance(term.cov, str) else exact_matrix(term.cov)
        )
        if isinstance(term.cov, str):
            xi = self.table[1] * fmpq_mat(
                [*(unit_row(count, {j: 1}) for j in range(count)), [-t for t in self.target]]
            )
            weighted = fmpq_mat(
                [[p * x for x in row] for p, row in zip(masses, xi.tolist(), strict=True)]
            )
            self.matrix = second = weighted.transpose() * xi
            if term.cov == "diagonal":
                self.matrix = fmpq_mat([unit_row(count, {j: second[j, j]}) for j in range(count)])
        if self.matrix is not None and not _is_definite(self.matrix):
            raise ValueError(f"prove() does not cover {term.title}, as its cov is singular")

    def row(self, lam: Vector, constant: Any) -> Vector:
        """λ'y + constant."""
        return [*lam, -dot(lam, self.target), constant]

    def y(self, point: Vector) -> Vector:
        return [mean - point[-2] * t for mean, t in zip(point, self.target, strict=False)]

    def square(self, vector: Vector, is_dual: bool) -> fmpq:
        """λ'Rλ, or y'R⁻¹y."""
        if self.matrix is None:
            return dot(vector, vector)
        column = fmpq_mat(len(vector), 1, vector)
        return dot(
            vector, (self.matrix * column if is_dual else self.matrix.solve(column)).entries()
        )

    def root(self, power: float) -> arb_mat:
        """The symmetric R^power, where power is ±1/2."""
        count = len(self.target)
        matrix = arb_mat(self.matrix or fmpq_mat([unit_row(count, {j: 1}) for j in range(count)]))
        if self.term.cov is None or not any(
            matrix[j, k] != 0 for j in range(count) for k in range(j)
        ):
            return arb_mat(
                [
                    [matrix[j, j] ** arb(power) * (j == k) for k in range(count)]
                    for j in range(count)
                ]
            )
        try:
            values, left, right = acb_mat(matrix).eig(left=True, right=True)
        except ValueError:
            raise ValueError(
                f"prove() does not cover {self.term.title}, as its cov has a repeated eigenvalue"
            ) from None
        middle = acb_mat(
            [
                [own.real ** arb(power) * (j == k) for k in range(count)]
                for j, own in enumerate(values)
            ]
        )
        return (right * middle * left).real

    def norm(self, vector: Vector, order: float, is_dual: bool) -> arb:
        """‖R^(1/2) λ‖, or ‖R^(-1/2) y‖."""
        if order == 2:
            return arb(self.square(vector, is_dual)).sqrt()
        z = self.root(0.5 if is_dual else -0.5) * arb_mat(len(vector), 1, vector)
        sizes = [abs(own).upper() for own in z.entries()]
        return sum(sizes, arb(0)) if order == 1 else max(sizes)

    def equalities(self, lam: Vector) -> Block:
        """y = 0."""
        rows = [
            ExactRow(self.row(unit_row(len(lam), {j: 1}), fmpq(0)), own, True)
            for j, own in enumerate(lam)
        ]
        return Block([self.table], rows)


def _is_definite(matrix: fmpq_mat) -> bool:
    """A symmetric matrix is, if the coefficients of its characteristic polynomial alternate."""
    coefficients = matrix.charpoly().coeffs()
    return all(a * b < 0 for a, b in pairwise(coefficients))


def _norm_ball(term: NormBall, given: Given) -> Block:
    sample, radius = given.pool[term.sample], exact(term.radius)
    metric = _Metric(term, sample, exact_masses(sample))
    lam = [own * share_of_pool(sample, given.pool) for own in exact_vector(given.multiplier)]
    if not radius:
        return metric.equalities(lam)
    # Hölder's inequality: λ'y + radius ‖λ‖ ≥ 0, with the dual norm.
    reach = above(radius * metric.norm(lam, DUAL_ORDER[term.norm], True))
    rows = [
        ExactRow(
            metric.row(lam, reach),
            fmpq(any(lam)),
            is_tangent=True,
            is_aimed_at=term.norm == 2 and any(lam),
        )
    ]
    if given.weights and term.norm != 2:
        root = rounded(metric.root(-0.5).entries()).reshape(len(lam), -1)
        z = root @ (given.weights[sample] @ (metric.table[2][:, :-1] - term.given_target))
        facets = np.diag(np.sign(z))[np.abs(z) > (1 - _NEAR) * term.radius]
        if term.norm == 1 and np.abs(z).sum() > (1 - _NEAR) * term.radius:
            is_zero = np.abs(z) < _NEAR * term.radius
            facets = (np.sign(z) * ~is_zero)[None]
            rows += [
                ExactRow(metric.row(exact_vector(own), fmpq(0)), is_equality=True, is_tangent=True)
                for own in root[is_zero]
            ]
        rows += [
            ExactRow(metric.row(exact_vector(-own @ root), radius), is_tangent=True)
            for own in facets
        ]
    return Block(
        [metric.table],
        rows,
        holds=lambda point, _: metric.norm(metric.y(point), term.norm, False) <= radius,
    )


def _ridge(term: Ridge, given: Given) -> Block:
    sample, delta = given.pool[term.sample], exact(term.delta)
    metric, share = _Metric(term, sample, exact_masses(sample)), share_of_pool(sample, given.pool)
    lam = exact_vector(given.multiplier)
    if not delta:
        return metric.equalities([share * own for own in lam])
    # The penalty is at least minus this row: y'R⁻¹y / 2δ ≥ -λ'y - δ λ'Rλ / 2.
    row = ExactRow(metric.row(lam, delta * metric.square(lam, True) / 2), share, False, True, False)
    rows = [] if given.weights is None else [row]
    return Block(
        [metric.table],
        rows,
        penalty=lambda point: share * metric.square(metric.y(point), False) / (2 * delta),
    )


def _effective_size(term: EffectiveSize, given: Given, slopes: Array) -> Block:
    """For any a, Σw²/c ≥ 2 Σ a w - Σ a² c. The tangent takes a = w / c."""
    sample, cap = given.pool[term.sample], 1 / exact(term.lower)
    counts = exact_vector(np.ones(sample.size) if sample.counts is None else sample.counts)
    price = exact(given.multiplier) * share_of_pool(sample, given.pool) / cap**2
    a = -slopes / (2 * float(price) or np.inf)
    entries = [fmpq(-2), cap + dot([own * own for own in exact_vector(a)], counts)]

    def holds(point: Vector, weights: Mapping[Sample, Vector]) -> bool:
        return sum(w * w / c for w, c in zip(weights[sample], counts, strict=True)) <= cap

    return Block(
        [table_of(sample, a[:, None])],
        [ExactRow(entries, price, False, True, bool(price))],
        holds=holds,
    )


def _dominates(term: Dominates, given: Given) -> Block:
    """The rows are E f_t(Y) - Q f_t(X), at the atoms of the multiplier and wherever else it is tight."""
    pool, condition = given.pool, term.condition(given.pool)
    sample, other = condition.sample, condition.other
    masses = dict(zip(given.multiplier.points.tolist(), given.multiplier.masses, strict=True))
    thresholds = set(masses)
    if given.weights:
        means, bounds = condition.curves(
            np.concatenate([given.weights[s] / s.masses for s in pool])
        )
        thresholds |= set(
            condition.thresholds[(bounds - means < _NEAR * np.abs(bounds))][
                :_MOST_THRESHOLDS
            ].tolist()
        )
    ordered, x, y = (
        sorted(thresholds) or [condition.thresholds[-1]],
        exact_vector(condition.x),
        exact_vector(condition.y),
    )
    require_small(len(x) + len(y), count := len(ordered))

    def table(values: Vector) -> list[Vector]:
        points = exact_vector(ordered)
        return [
            [fmpq(v <= t) if term.order == 1 else max(t - v, fmpq(0)) for t in points]
            for v in values
        ]

    def columns(own: Sample, entries: list[Vector]) -> tuple[Sample, fmpq_mat, Array]:
        return own, fmpq_mat(entries), np.array(entries, dtype=float)

    if other is None:
        bounds = [sum(own) / len(y) for own in zip(*table(y), strict=True)]
        tables = [
            columns(sample, [[b - f for b, f in zip(bounds, row, strict=True)] for row in table(x)])
        ]
    else:
        tables = [
            columns(sample, [[-f for f in row] for row in table(x)]),
            columns(other, table(y)),
        ]
    size, share = count * len(tables) + 1, share_of_pool(sample, pool)
    rows = [
        ExactRow(
            unit_row(size, dict.fromkeys(range(j, size - 1, count), 1)),
            -share * exact(masses.get(t, 0.0)),
        )
        for j, t in enumerate(ordered)
    ]

    def holds(point: Vector, weights: Mapping[Sample, Vector]) -> bool:
        reference = [sum(weights[sample]) / len(y)] * len(y) if other is None else weights[other]
        signed = [*(-w for w in weights[sample]), *reference]
        return _is_nonnegative_everywhere(
            np.r_[condition.x, condition.y], signed, term.order, term.over
        )

    return Block(tables, rows, holds=holds)


def _is_nonnegative_everywhere(points: Array, masses: Vector, order: int, over: Array) -> bool:
    """Whether Σ mass · f_t(point) ≥ 0 for each t in `over`. It is linear or constant between the points."""
    jumps = dict.fromkeys(np.r_[points, over[np.isfinite(over)]].tolist(), fmpq(0))
    for point, mass in zip(points.tolist(), masses, strict=True):
        jumps[point] += mass
    level = area = fmpq(0)
    previous = exact(min(jumps))
    for t in sorted(jumps):
        area, previous = area + level * (exact(t) - previous), exact(t)
        level += jumps[t]
        if over[0] <= t <= over[1] and (level if order == 1 else area) < 0:
            return False
    return order == 1 or over[1] < np.inf or level >= 0


def named_block(term: Constraint, given: Given, slopes: Array) -> Block:
    """`slopes` is the term's λ in the checker's own columns."""
    if isinstance(term, EffectiveSize):
        return _effective_size(term, given, slopes)
    readers: dict[type, Any] = {
        Moments: _moments,
        Margins: _moments,
        NormBall: _norm_ball,
        Ridge: _ridge,
        Dominates: _dominates,
    }
    if type(term) not in readers:
        raise ValueError(f"prove() does not cover {type(term).__name__}")
    return readers[type(term)](term, given)
