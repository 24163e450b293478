"""The checker's own arithmetic on the rows: the scores Ξλ and the moments Ξ'w."""

from collections.abc import Iterator, Sequence
from math import fsum
from typing import Any

import numpy as np
from scipy import sparse

from cvxgel.checker.condition import Support
from cvxgel.checker.summation import compensated_dot
from cvxgel.checker.tolerances import COMPENSATED
from cvxgel.data.numeric.arrays import EPS, Array
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import scale_rows
from cvxgel.data.numeric.samples import Pool, Sample

_RUN_ENTRIES, _SPARSE_RUN_ENTRIES = 2**16, 2**20
# A residual is measured against the size of its column, which this many rows of a run show.
_SCALE_ROWS = 512
_FEWEST_ROWS = 256


class RowRun:
    """A run of rows of one sample, with each of its columns centred afresh from the raw data."""

    def __init__(self, sample: Sample, span: slice, parts: list[tuple[int, Columns, Any]]) -> None:
        """A part is the position of a support, its columns, and ξ on these rows.

        ξ is None for the identity and one row if they are all alike. Sparse data are left for us
        to centre.
        """
        self.sample, self.span, self.parts = sample, span, parts
        self.masses = np.ascontiguousarray(sample.masses[span])
        self.place = slice(sample.first + span.start, sample.first + span.stop)
        self._absolute = [None if xi is None else abs(xi) for *_, xi in parts]  # |ξ|, by part.

    def scores(self, multipliers: Sequence[Array], compensated: bool = False) -> Array:
        """x = λ'ξ, over the sample's share of the pool."""
        total: Any = 0.0
        tables, factors, count = [], [], len(self.masses)
        for k, columns, xi in self.parts:
            lam = multipliers[k][columns.place]
            if columns.is_identity:
                total = total + lam[self.span]
            elif not isinstance(xi, np.ndarray):
                total = total + (xi @ lam - columns.centre @ lam)
            elif compensated:
                tables.append(xi if len(xi) == count else xi.repeat(count, axis=0))
                factors.append(lam)
            else:
                total = total + xi.dot(lam)
        if tables:
            total = total + compensated_dot(np.concatenate(tables, axis=1), np.concatenate(factors))
        scores = total if getattr(total, "shape", ()) == (count,) else np.zeros(count) + total
        return scores if self.sample.share == 1 else scores / self.sample.share

    def score_sizes(self, sizes: Sequence[Array]) -> Array:
        """Σ sizes |ξ| in each row: how far its score moves if each entry of λ moves by so much."""
        total = np.zeros(len(self.masses))
        for (k, columns, _), absolute in zip(self.parts, self._absolute, strict=True):
            size = sizes[k][columns.place]
            if isinstance(absolute, np.ndarray):
                total += absolute.dot(size)
            elif absolute is None:
                total += size[self.span]
            else:
                total += absolute @ size + abs(columns.centre) @ size
        return total if self.sample.share == 1 else total / self.sample.share

    def sums(self, weights: Array, sizes: Array, compensated: bool) -> Iterator[tuple[Any, ...]]:
        """By part: its position, its moments' place, Σ weights ξ, Σ sizes |ξ|, and about P|ξ|."""
        some = slice(None, None, 1 + len(weights) // _SCALE_ROWS)
        for (k, columns, xi), absolute in zip(self.parts, self._absolute, strict=True):
            if absolute is None:
                place = slice(columns.start + self.span.start, columns.start + self.span.stop)
                yield k, place, weights, sizes, self.masses
            elif not isinstance(xi, np.ndarray):
                # Summing a column at a time is pairwise, where a sparse product would not be.
                terms = sparse.csc_array(scale_rows(xi, weights))
                centre = columns.centre
                moments = terms.sum(axis=0) - weights.sum() * centre
                size = sizes @ absolute + sizes.sum() * np.abs(centre)
                yield k, columns.place, moments, size, self.masses @ absolute
            elif len(xi) < len(weights):
                is_exact = compensated and np.isfinite(np.abs(weights).sum())  # Else fsum raises.
                mass = fsum(weights) if is_exact else np.add.reduce(weights)
                size = (mass if sizes is weights else np.add.reduce(sizes)) * absolute[0]
                yield k, columns.place, mass * xi[0], size, size
            else:
                moments = compensated_dot(xi.T, weights) if compensated else weights.dot(xi)
                scale = some.step * self.masses[some].dot(absolute[some])
                yield k, columns.place, moments, sizes.dot(absolute), scale


def visit(pool: Pool, supports: Sequence[Support]) -> Iterator[RowRun]:
    """Every row of the pool, in runs that fit the cache."""
    for sample in pool:
        parts = [(k, c) for k, s in enumerate(supports) for c in s.columns if c.sample is sample]
        widths = [len(c.centre) for _, c in parts if isinstance(c.data, np.ndarray)]
        entries = _RUN_ENTRIES if len(widths) == len(parts) else _SPARSE_RUN_ENTRIES
        step = max(_FEWEST_ROWS, entries // max(1, sum(widths)))
        # NumPy subtracts a whole table much faster than it repeats a short row.
        repeats = step if sample.size > 2 * step else 1
        centres = [_repeated(columns, repeats) for _, columns in parts]
        for first in range(0, sample.size, step):
            span = slice(first, min(first + step, sample.size))
            pairs = zip(parts, centres, strict=True)
            yield RowRun(
                sample, span, [(k, c, _centred(c, span, centre)) for (k, c), centre in pairs]
            )


def is_dense(support: Support) -> bool:
    """Whether its sums can be compensated."""
    return all(isinstance(columns.data, np.ndarray) for columns in support.columns)


def errors_in_multipliers(support: Support, compensated: bool) -> Array:
    """An error in each entry of λ that would do as much harm as the rounding of the scores."""
    share = EPS * COMPENSATED if compensated and is_dense(support) else EPS
    error = share * np.abs(support.multipliers)
    return error if support.error is None else error + support.error


def _repeated(columns: Columns, repeats: int) -> Array | None:
    if not isinstance(columns.data, np.ndarray) or not np.count_nonzero(columns.centre):
        return None
    return columns.centre[None].repeat(repeats, axis=0)


def _centred(columns: Columns, span: slice, centre: Array | None) -> Any:
    if columns.is_identity:
        return None
    data = columns.data[:1] if columns.is_constant else columns.data[span]
    return data if centre is None else data - centre[: len(data)]
