"""The moment matrix Ξ: the columns of every constraint, on the rows of every sample.

The solvers read the data only through the scores Ξλ, the moments Ξ'w and Gram matrices Pψ''ξξ',
in the notation of solvers/form.py. Ξ is the data less a centre for each column. If it is large it
is never stored, and each product forms it one *run* of consecutive rows at a time.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import fsum
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from cvxgel.checker.tolerances import TARGET_ROUNDING, TARGET_ROUNDING_CAP
from cvxgel.data.numeric.arrays import ROUNDING, Array, constant, dense, glance
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import Matrix, row_range
from cvxgel.data.numeric.samples import Pool
from cvxgel.solvers.linalg.quadratic import cholesky
from cvxgel.solvers.linalg.runs import DenseRun, Run, SparseRun, UncentredRun
from cvxgel.solvers.linalg.sparse_hessian import SparseHessian

# A dense run has about this many entries, to fit the cache, but enough rows to repay a call.
_RUN_ENTRIES = 2**15
_FEWEST_ROWS = 512
_SPARSE_ROWS = 2**16  # The least length of a sparse run.
# Up to this size the centred columns are kept. Above it they are formed again on each pass.
_KEPT_ENTRIES = 2**19
_COSTLY_PRODUCTS = 2**31  # This many multiplications take about a second.
# Up to this many sparse columns, their Hessian is as quick dense.
_MOST_DENSE = 300
# Up to this many entries, sparse data are quicker filled in.
_FILLED_ENTRIES = 2**16
# LAPACK's QR works on this many columns at a time, if it is given the room.
_QR_BLOCK = 64
# A centre within this many mean deviations of 0 loses few digits if subtracted after a product.
_NEAR = 16
# A column counts as a combination of the others if it is one to this share of its length.
DEPENDENT = 1e-10


class MomentMatrix:
    """A column is 0 outside its own sample, and is divided there by the sample's share.

    So under the masses of the pool, its mean is its mean within the sample.
    """

    def __init__(
        self, pool: Pool, columns: Sequence[Columns], width: int, is_separable: bool = False
    ) -> None:
        self.pool, self.columns, self.width = pool, columns, width
        is_small = width <= _MOST_DENSE and width * pool.size <= _FILLED_ENTRIES
        is_dense = all(isinstance(part.data, np.ndarray) for part in columns)
        self.is_sparse = not (is_small or is_dense)
        self.has_sparse_hessian = self.is_sparse and is_separable and width > _MOST_DENSE
        self.is_large = width * pool.size > _KEPT_ENTRIES
        # Whether a QR factor of all the rows would take seconds.
        self.is_costly_to_factor = width <= pool.size and pool.size * width**2 > _COSTLY_PRODUCTS
        self.has_gram = width <= pool.size and not self.has_sparse_hessian
        self._kept: list[tuple[slice, Run, Array]] | None = None

    def runs(self, in_place: bool = False) -> Iterator[tuple[slice, Any, Array]]:
        """The one pass over the rows: their place, their run of Ξ and their masses.

        A run fits the cache, is read-only, and is valid until the next one. Products with vectors
        may be taken `in_place`, where a few lost digits do no harm.
        """
        if in_place and self.is_large and self.is_near_origin:
            return self._uncentred_runs()
        if self._kept is None and (self.is_sparse or not self.is_large):
            self._kept = list(self._form_runs(reuse=False))
        return self._form_runs(reuse=True) if self._kept is None else iter(self._kept)

    def _form_runs(self, reuse: bool) -> Iterator[tuple[slice, Run, Array]]:
        step = max(_FEWEST_ROWS, _RUN_ENTRIES // self.width, self.width)
        step = max(_SPARSE_ROWS, 64 * self.width) if self.is_sparse else step
        for sample in self.pool:
            on_sample = [c for c in self.columns if c.sample is sample]
            table = np.empty((0, 0))
            for first in range(0, sample.size, step):
                last = min(first + step, sample.size)
                place = slice(sample.first + first, sample.first + last)
                if not reuse or table.shape[1] != last - first:
                    table = np.zeros((0 if self.is_sparse else self.width, last - first))
                    masses = np.ascontiguousarray(self.pool.masses[place])
                elif not sample.is_uniform:
                    masses = self.pool.masses[place]
                if self.is_sparse:
                    yield (
                        place,
                        self._sparse_run(on_sample, slice(first, last), sample.share),
                        masses,
                    )
                    continue
                for columns in on_sample:
                    rows = dense(columns.data)[first:last].T
                    if np.count_nonzero(columns.centre):
                        np.subtract(rows, columns.centre[:, None], out=table[columns.place])
                    else:
                        table[columns.place] = rows
                if sample.share != 1:
                    table /= sample.share
                yield place, DenseRun(table), masses

    @cached_property
    def is_near_origin(self) -> bool:
        """Whether reading the data in place is possible, and costs few digits."""
        if self.is_sparse or len(self.pool.samples) > 1:
            return False
        varying = [part for part in self.columns if not part.is_constant]
        return bool(varying) and all(
            (np.abs(centre) <= _NEAR * np.abs(glance(data) - centre).mean(axis=0)).all()
            for _, data, centre, *_ in varying
        )

    def _uncentred_runs(self) -> Iterator[tuple[slice, UncentredRun, Array]]:
        centre = np.zeros(self.width)
        step = max(_FEWEST_ROWS, 4 * _RUN_ENTRIES // self.width)
        for columns in self.columns:
            centre[columns.place] = columns.centre - (columns.data[0] if columns.is_constant else 0)
        parts = [(part.data, part.place) for part in self.columns if not part.is_constant]
        masses = np.empty(0)
        for first in range(0, self.pool.size, step):
            rows = slice(first, min(first + step, self.pool.size))
            if len(masses) != rows.stop - first or not self.pool.samples[0].is_uniform:
                masses = np.ascontiguousarray(self.pool.masses[rows])
            yield rows, UncentredRun([(data[rows], place) for data, place in parts], centre), masses

    def _sparse_run(self, on_sample: list[Columns], rows: slice, share: float) -> Run:
        centre = np.zeros(self.width)
        parts = []
        end = 0
        count = rows.stop - rows.start
        for columns in on_sample:
            data = row_range(columns.data, rows)
            if sparse.issparse(data):
                centre[columns.place] = columns.centre
            elif columns.is_constant:  # Copying one row is quicker than searching them all.
                data = sparse.csr_array(data[:1] - columns.centre)[np.zeros(count, dtype=int)]
            else:
                data = sparse.csr_array(data - columns.centre)
            parts += [sparse.csr_array((count, columns.start - end)), data]
            end = columns.place.stop
        parts.append(sparse.csr_array((count, self.width - end)))
        table = sparse.hstack([part for part in parts if part.shape[1]], "csr")
        table.data /= share
        return SparseRun(table, centre / share)

    def scores(self, multipliers: Array, precise: bool = False) -> Array:
        """x = Ξλ."""
        if self._kept and len(self._kept) == 1:
            return self._kept[0][1].scores(multipliers, precise)
        scores = np.empty(self.pool.size)
        for place, run, _ in self.runs(in_place=not precise):
            scores[place] = run.scores(multipliers, precise)
        return scores

    def moments(self, ratios: Array) -> Array:
        """m = Ξ'(p r), without the error of summing."""
        pieces = [
            p for at, run, masses in self.runs() for p in run.moment_pieces(masses * ratios[at])
        ]
        table = np.array(pieces).T
        if self.is_sparse or not np.isfinite(table).all():
            return table.sum(axis=1)
        return np.array([fsum(column) for column in table])

    def moment_sizes(self, ratios: Array) -> Array:
        """|Ξ|'(p |r|): the total size of each moment's terms, which sets its rounding error."""
        each = (run.absolute().moments(p * np.abs(ratios[at])) for at, run, p in self.runs())
        return sum(each, np.zeros(self.width))

    def gram(self, curvature: Array) -> Array:
        """P curvature ξξ'."""
        each = (run.gram(masses * curvature[at]) for at, run, masses in self.runs())
        return sum(each, np.zeros((self.width, self.width)))

    def sparse_hessian(self, curvature: Array) -> SparseHessian:
        """`gram` as a sparse matrix and a correction of low rank."""
        parts = [run.hessian(masses * curvature[at]) for at, run, masses in self.runs()]
        products, crosses, centres = zip(*parts, strict=True)
        return SparseHessian(
            sparse.csr_array(sum(products[1:], products[0])), np.array(crosses), np.array(centres)
        )

    def hessian_entries(self) -> int:
        """A bound on how many entries the sparse Hessian has."""
        pairs = 0
        for sample in self.pool:
            parts = [part.data for part in self.columns if part.sample is sample]
            lengths = sum(np.diff(x.indptr) if sparse.issparse(x) else x.shape[1] for x in parts)
            pairs += int(np.square(np.broadcast_to(lengths, sample.size), dtype=float).sum())
        return min(pairs, self.width**2)

    def orthogonal_factor(self, curvature: Array) -> Array:
        """R with R'R = P curvature ξξ', by QR, which does not square the conditioning."""
        factor: Array = np.zeros((0, self.width))
        places = np.arange(self.width)
        for place, run, masses in self.runs():
            rows = run.transposed() * np.sqrt(masses * curvature[place])
            stacked = np.concatenate([factor.T, rows], axis=1).T
            factor = stacked
            if len(stacked) > self.width:
                packed = lapack.dgeqrf(stacked, _QR_BLOCK * self.width)[0][: self.width]
                factor = np.where(places[:, None] <= places, packed, 0.0)  # Its upper triangle.
        return factor

    def row_space(self, chosen: Array) -> Array:
        """A few rows that span what the `chosen` rows span, and have about their mean square."""
        if not self.is_costly_to_factor:
            return self.orthogonal_factor(chosen / (self.pool.size * self.pool.masses))
        # Random sums of the rows span the same space, if each row enters several.
        generator = np.random.default_rng(0)
        sums = np.zeros((4 * self.width, self.width))
        for place, run, _ in self.runs():
            count = place.stop - place.start
            signs = (
                generator.normal(size=(count, 3))
                * chosen[place, None]
                / np.sqrt(3 * self.pool.size)
            )
            buckets = generator.integers(len(sums), size=3 * count)
            mix = sparse.csc_array(
                (signs.ravel(), buckets, np.r_[0 : 3 * count + 1 : 3]), (len(sums), count)
            )
            if isinstance(run, SparseRun):
                sums += (mix @ run.data).toarray() - np.outer(mix.sum(axis=1), run.centre)
            else:
                sums += mix @ run.transposed().T
        return sums

    def gram_factor(self, gram: Array) -> Array | None:
        """R with R'R = gram by Cholesky's method, if the independent columns allow it."""
        factor = cholesky(gram)
        if factor is not None or not self.is_large or self.basis is None:
            return factor
        independent, loadings = self.basis
        factor = cholesky(gram[np.ix_(independent, independent)])
        return None if factor is None else factor @ loadings

    def solve_gram(self, gram: Array, moments: Array) -> Array | None:
        """Multipliers λ with gram · λ = moments, wherever `gram_factor` gives a factor."""
        if (factor := self.gram_factor(gram)) is None:
            return None
        used = slice(None) if len(factor) == self.width or not self.basis else self.basis[0]
        found = np.zeros(self.width)
        found[used] = lapack.dpotrs(factor[:, used], moments[used])[0]
        return found

    @cached_property
    def base(self) -> tuple[Array, Array | None]:
        """Pξ, and Pξξ' if it `has_gram`."""
        first = second = None
        for _, run, masses in self.runs(in_place=self.is_large and self.pool.samples[0].is_uniform):
            moments = run.moments(masses)
            first = moments if first is None else first + moments
            if self.has_gram:
                gram = run.base_gram(masses, moments)
                second = gram if second is None else second + gram
        assert first is not None
        return first, second

    @cached_property
    def basis(self) -> tuple[Array, Array] | None:
        """Independent columns I, and B with Ξ = Ξ_I B. None if no dependence is confirmed."""
        if (gram := self.base[1]) is None or not np.isfinite(gram).all():
            return None
        lengths = np.sqrt(gram.diagonal())
        units = np.where(lengths > 0, lengths, 1.0)
        upper, order, rank, _ = lapack.dpstrf(gram / np.outer(units, units), tol=DEPENDENT)
        upper, order = np.triu(upper[:rank]), order - 1
        if not 0 < rank < self.width:
            return None
        loadings = np.empty((rank, self.width))
        loadings[:, order] = solve_triangular(upper[:, :rank], upper)
        loadings *= units / units[order[:rank], None]
        # A Gram matrix shows dependence only to about √EPS. So check on the data themselves that a
        # random vector in the supposed null space has scores of 0.
        mix = np.random.default_rng(0).normal(size=self.width) / units
        null = mix - np.bincount(order[:rank], loadings @ mix, self.width)
        allowed = np.abs(null) @ (DEPENDENT * lengths + self.noise(lengths))
        is_null = self.pool.masses @ np.square(self.scores(null)) <= allowed**2
        return (order[:rank], loadings) if is_null else None

    @cached_property
    def column_sizes(self) -> Array:
        """P|ξ| for each column, or 1 for a column of zeros."""
        sizes = self.moment_sizes(constant(1.0, self.pool.size))
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def _given_rounding(self) -> tuple[Array, Array]:
        """By column, the size of its centre and the rounding error of its data."""
        centres, rounding = np.zeros((2, self.width))
        for columns in self.columns:
            centres[columns.place] += np.abs(columns.centre)
            rounding[columns.place] += columns.rounding
        return centres, rounding

    def noise(self, sizes: Array, centre_share: float = 1.0, mass: float = 1.0) -> Array:
        """The rounding error that the checker allows in moments with Σ|wξ| = `sizes`.

        It has three parts: that of the sum, that of the centre (times `centre_share`), and that
        of the data as given. The last two grow with the total `mass` of the weights.
        """
        centres, rounding = self._given_rounding
        target = np.minimum(
            TARGET_ROUNDING * centre_share * mass * centres, TARGET_ROUNDING_CAP * sizes
        )
        return ROUNDING * sizes + target + mass * rounding

    def rows(self, which: Array) -> Array:
        """Ξ' on some rows of dense data, whose numbers are in increasing order."""
        table = np.zeros((self.width, len(which)))
        for part in self.columns:
            sample = part.sample
            own = slice(*np.searchsorted(which, [sample.first, sample.first + sample.size]))
            centred = part.data[which[own] - sample.first] - part.centre
            table[part.place, own] = centred.T / sample.share
        return table

    def select(self, which: Array) -> Matrix:
        """Some whole columns, which stay sparse if the matrix is."""
        if not self.is_sparse:
            return np.concatenate([run.transposed()[which].T for _, run, _ in self.runs()])
        parts = []
        for _, run, _ in self.runs():
            assert isinstance(run, SparseRun)
            centre = sparse.csr_array(run.centre[None, which])
            parts.append(
                run.data[:, which] - sparse.csr_array(np.ones((run.data.shape[0], 1))) @ centre
            )
        return sparse.vstack(parts, "csr")
