"""The stacked columns Ξ of every constraint, visited in blocks of rows that fit the cache."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import fsum
from typing import Any

import numpy as np

from cvxgel.arrays import EPS, ROUNDING, Array
from cvxgel.constraints import Columns
from cvxgel.duality.precise import split_product
from cvxgel.duality.quadratic import cholesky
from cvxgel.duality.uncentred import Uncentred
from cvxgel.sample import Sample

_CHUNK_ENTRIES = 2**16
_MIN_CHUNK_ROWS = 512
# Up to this size the centred columns are kept. Above it they are formed again on each pass.
_KEPT_ENTRIES = 2**19


def gram_of(chunk: Array, weights: Array) -> Array:
    """Σ weights ξξ' over a block of rows."""
    if len(chunk) <= 12:  # BLAS's symmetric product does half the work, but is slower if narrow.
        return (chunk * weights) @ chunk.T
    weighted = chunk * np.sqrt(weights)
    return weighted @ weighted.T


class Design:
    """Ξ: a column of ones if the mass is fixed, the constraints' columns, and then the n × n
    identity if some constraint is on the weights `direct`ly."""

    def __init__(self, columns: Sequence[Columns], sample: Sample, direct: bool = False) -> None:
        self.columns, self.sample, self.direct = columns, sample, direct
        start = int(sample.normalize)
        self.centre = np.concatenate([np.zeros(start), *(c.centre for c in columns)])
        self.placed = [(c, slice(start, start := start + len(c.centre))) for c in columns]
        self.width = len(self.centre)
        # Too large to keep centred, so that every pass over the rows counts.
        self.is_streamed = self.width * sample.size > _KEPT_ENTRIES
        self._step = max(_MIN_CHUNK_ROWS, _CHUNK_ENTRIES // max(self.width, 1), self.width)
        self._kept: list[tuple[slice, Array]] | None = None

    def chunks(self) -> Iterator[tuple[slice, Array]]:
        """Each block of rows, transposed. It is read-only, and valid until the next one."""
        if self._kept is None and not self.is_streamed:
            self._kept = list(self._form_chunks(reuse=False))
        return self._form_chunks(reuse=True) if self._kept is None else iter(self._kept)

    def _form_chunks(self, reuse: bool) -> Iterator[tuple[slice, Array]]:
        size, chunk = self.sample.size, np.empty((0, 0))
        for first in range(0, size, self._step):
            rows = slice(first, min(first + self._step, size))
            if not reuse or chunk.shape[1] != rows.stop - first:
                chunk = np.empty((self.width, rows.stop - first))
                chunk[: int(self.sample.normalize)] = 1
            for (data, centre), own in self.placed:
                np.subtract(data[rows].T, centre[:, None], out=chunk[own])
            yield rows, chunk

    def uncentred_chunks(self) -> Iterator[tuple[slice, Any]]:
        """Like `chunks`, for products with vectors alone. No data are copied."""
        offset = -self.centre
        offset[: int(self.sample.normalize)] = 1
        for first in range(0, self.sample.size, step := 2 * self._step):
            rows = slice(first, first + step)
            yield rows, Uncentred([(data[rows], own) for (data, _), own in self.placed], offset)

    @cached_property
    def is_near_origin(self) -> bool:
        """Whether `uncentred_chunks` pays, and loses few digits while the ratios are moderate."""
        stride = 1 + self.sample.size // 256
        return self.is_streamed and bool(self.columns) and all(
            (np.abs(centre) <= 16 * np.abs(data[::stride] - centre).mean(axis=0)).all()
            for data, centre in self.columns
        )  # fmt: skip

    @cached_property
    def base_moments(self) -> tuple[Array, Array]:
        """Pξ and Pξξ'."""
        sample, first, second = self.sample, np.zeros(self.width), np.zeros((self.width,) * 2)
        if self.is_near_origin and sample.is_uniform:
            for _, block in self.uncentred_chunks():
                total, gram = block.sums()
                first, second = first + total, second + gram
            return first / sample.size, second / sample.size
        for rows, chunk in self.chunks():
            masses = sample.masses_of(rows)
            first += chunk @ masses
            second += gram_of(chunk, masses)
        return first, second

    @cached_property
    def base_cholesky(self) -> Array | None:
        """R with R'R = Pξξ', if that is well conditioned."""
        return cholesky(self.base_moments[1]) if self.width <= self.sample.size else None

    def dense(self) -> Array:
        """All the columns at once, without the identity."""
        return np.concatenate([chunk.T.copy() for _, chunk in self.chunks()])

    def chunk_scores(self, rows: slice, chunk: Array, multipliers: Array, precise: bool) -> Array:
        """The scores x = Ξλ of one block of rows."""
        own = multipliers[: self.width]
        scores = np.add(*split_product(chunk.T, own)) if precise and self.width else own @ chunk
        return scores + multipliers[self.width :][rows] if self.direct else scores

    def scores(self, multipliers: Array, precise: bool = False) -> Array:
        """x = Ξλ."""
        scores = np.empty(self.sample.size)
        for rows, chunk in self.chunks():
            scores[rows] = self.chunk_scores(rows, chunk, multipliers, precise)
        return scores

    def score_sizes(self, multipliers: Array) -> Array:
        """|Ξ||λ|, against which a score counts as zero."""
        sizes = np.abs(multipliers)
        return np.concatenate(
            [self.chunk_scores(r, np.abs(c), sizes, False) for r, c in self.chunks()]
        )

    def moments(self, weights: Array, precise: bool = False) -> Array:
        """m = Ξ'w."""
        if precise:
            pieces = [
                p for rows, chunk in self.chunks() for p in split_product(chunk, weights[rows])
            ]
            table = np.array(pieces).T
            dense = (
                np.array([fsum(own) for own in table])
                if np.isfinite(table).all()
                else table.sum(axis=1)
            )
        else:
            dense = sum(
                (chunk @ weights[rows] for rows, chunk in self.chunks()), np.zeros(self.width)
            )
        return self.with_direct(dense, weights)

    def moment_sizes(self, weights: Array) -> Array:
        """|Ξ|'|w|, against which a moment counts as zero."""
        each = (np.abs(chunk) @ np.abs(weights[rows]) for rows, chunk in self.chunks())
        return self.with_direct(sum(each, np.zeros(self.width)), np.abs(weights))

    def with_direct(self, dense: Array, per_row: Array) -> Array:
        """Append the entries that belong to the identity, if there is one."""
        return np.concatenate([dense, per_row]) if self.direct else dense

    @cached_property
    def spread(self) -> Array:
        """P|ξ| for each column, or 1 for a column of zeros."""
        sizes = self.moment_sizes(self.sample.masses)
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def largest(self) -> Array:
        """max |ξ| for each column."""
        dense = np.max([np.abs(chunk).max(axis=1) for _, chunk in self.chunks()], axis=0)
        return self.with_direct(dense, np.ones(self.sample.size))

    @cached_property
    def column_moments(self) -> tuple[Array, Array]:
        """Pξ and Pξ² for each column."""
        masses = self.sample.masses
        if self.width <= len(masses):
            first, second = self.base_moments[0], self.base_moments[1].diagonal()
        else:
            columns = self.dense()
            first, second = masses @ columns, masses @ np.square(columns)
        return self.with_direct(first, masses), self.with_direct(second, masses)

    @cached_property
    def base_factor(self) -> Array:
        """R with R'R = Pξξ'."""
        return self.factor(self.sample.masses)

    def noise(self, sizes: Array, mass: float = 1.0) -> Array:
        """The rounding error in sums of these `sizes`.

        A target far from 0 was rounded before we centred on it, which is the second term. It is
        capped, so that it can hide a repeated column but never the data themselves.
        """
        shifted = np.zeros(len(sizes))
        shifted[: self.width] = 64 * EPS * mass * np.abs(self.centre)
        return ROUNDING * sizes + np.minimum(shifted, 1e-7 * sizes)

    def factor(self, curvature: Array) -> Array:
        """R with R'R = Ξ' diag(curvature) Ξ, by QR, which does not square the conditioning."""
        factor: Any = np.zeros((0, self.width))
        for rows, chunk in self.chunks():
            stacked = np.concatenate([factor.T, chunk * np.sqrt(curvature[rows])], axis=1).T
            factor = np.linalg.qr(stacked, mode="r") if len(stacked) > self.width else stacked
        return factor
