"""The checker's own arithmetic on the rows: the scores Ξλ and the moments Ξ'w."""

from collections.abc import Iterator, Sequence
from math import fsum
from typing import Any

import numpy as np
from scipy import sparse

from cvxgel.checker.claim import Support
from cvxgel.data.arrays import Array
from cvxgel.data.columns import Columns
from cvxgel.data.samples import Pool, Sample

_BATCH_ENTRIES = 2**16
_FEWEST_ROWS = 256


class Rows:
    """A run of rows of one sample, with each of its columns centred afresh from the raw data."""

    def __init__(self, sample: Sample, own: slice, parts: list[tuple[int, Columns, Any]]) -> None:
        """A part is the position of a support, its columns, and their centred rows if dense."""
        self.sample, self.own, self.parts = sample, own, parts
        self.masses = np.ascontiguousarray(sample.masses[own])
        self.place = slice(sample.first + own.start, sample.first + own.stop)

    def scores(self, multipliers: Sequence[Array], compensated: bool = False) -> Array:
        """x = λ'ξ, over the sample's share of the pool."""
        total, tables, factors = np.zeros(len(self.masses)), [], []
        for k, columns, xi in self.parts:
            own = multipliers[k][columns.place]
            if xi is None:
                total += columns.data[self.own] @ own - columns.centre @ own
            elif compensated:
                tables.append(xi)
                factors.append(own)
            else:
                total += np.dot(xi, own)
        if tables:
            total += compensated_dot(np.hstack(tables), np.concatenate(factors))
        return total if self.sample.share == 1 else total / self.sample.share

    def score_sizes(self, multipliers: Sequence[Array]) -> Array:
        """|λ|'|ξ|, beside which a score can count as 0."""
        total = np.zeros(len(self.masses))
        for k, columns, xi in self.parts:
            own = np.abs(multipliers[k][columns.place])
            if xi is None:
                total += abs(columns.data[self.own]) @ own + np.abs(columns.centre) @ own
            else:
                total += np.abs(xi) @ own
        return total / self.sample.share

    def sums(self, weights: Array, sizes: Array, compensated: bool) -> Iterator[tuple[Any, ...]]:
        """For each part: its position and columns, Σ weights ξ, and Σ s |ξ| for each row s."""
        for k, columns, xi in self.parts:
            if xi is None:
                data, centre = columns.data[self.own], columns.centre
                # Summing a column at a time is pairwise, where a sparse product would not be.
                terms = sparse.csc_array(sparse.diags_array(weights) @ data)
                moments = terms.sum(axis=0) - weights.sum() * centre
                yield (
                    k,
                    columns,
                    moments,
                    sizes @ abs(data) + np.outer(sizes.sum(axis=1), abs(centre)),
                )
            else:
                moments = compensated_dot(xi.T, weights) if compensated else np.dot(weights, xi)
                yield k, columns, moments, np.dot(sizes, np.abs(xi))


def visit(pool: Pool, supports: Sequence[Support], whole: bool = False) -> Iterator[Rows]:
    """Every row of the pool, in runs that fit the cache; or each sample `whole`."""
    for sample in pool:
        parts = [(k, c) for k, s in enumerate(supports) for c in s.columns if c.sample is sample]
        widths = [len(c.centre) for _, c in parts if isinstance(c.data, np.ndarray)]
        step = max(_FEWEST_ROWS, _BATCH_ENTRIES // max(1, sum(widths)))
        if whole or len(widths) < len(parts):
            step = max(step, sample.size if whole else 64 * _BATCH_ENTRIES // max(1, sum(widths)))
        # NumPy subtracts a whole table much faster than it repeats a short row.
        repeats = step if sample.size > 2 * step else 1
        centres = [_repeated(columns, repeats) for _, columns in parts]
        for first in range(0, sample.size, step):
            own = slice(first, min(first + step, sample.size))
            centred = [
                (k, columns, _centred(columns.data, own, centre))
                for (k, columns), centre in zip(parts, centres, strict=True)
            ]
            yield Rows(sample, own, centred)


def _repeated(columns: Columns, repeats: int) -> Array | None:
    if not isinstance(columns.data, np.ndarray) or not columns.centre.any():
        return None
    return columns.centre[None].repeat(repeats, axis=0)


def _centred(data: Any, own: slice, centre: Array | None) -> Array | None:
    if not isinstance(data, np.ndarray):
        return None
    return data[own] if centre is None else data[own] - centre[: own.stop - own.start]


def compensated_dot(table: Array, vector: Array) -> Array:
    """``table @ vector`` as if in twice the precision, so that cancellation costs nothing."""
    products, errors = exact_products(table, vector)
    # Rounding to a coarse grid leaves parts whose sum is exact, and remainders that are tiny.
    grid = 4 * np.abs(products).sum(axis=1, keepdims=True)
    coarse = (products + grid) - grid
    return coarse.sum(axis=1) + ((products - coarse) + errors).sum(axis=1)


def exact_products(left: Array, right: Array) -> tuple[Array, Array]:
    """Dekker's product: the rounded result, and the exact error of that rounding."""
    (a, b), (c, d) = _halves(left), _halves(right)
    products = left * right
    return products, ((a * c - products) + a * d + b * c) + b * d


def _halves(values: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits each, whose products with others are exact."""
    mantissas, exponents = np.frexp(values)
    high = np.ldexp(np.round(mantissas * 2.0**26), exponents - 26)
    return high, values - high


def exact_total(pieces: Sequence[Array]) -> Array:
    """The sum of some vectors, with one rounding."""
    table = np.array(pieces)
    return np.array([fsum(own) for own in table.T]) if np.isfinite(table).all() else table.sum(0)
