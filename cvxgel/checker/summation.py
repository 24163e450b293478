"""Sums of products in which cancellation costs nothing."""

from collections.abc import Sequence
from math import fsum

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, entries


def compensated_dot(table: Array, vector: Array) -> Array:
    """``table @ vector`` as if in twice the precision."""
    products, errors = exact_products(table, vector)
    # Rounding to a coarse grid leaves parts whose sum is exact, and remainders that are tiny.
    grid = 4 * np.abs(products).sum(axis=1, keepdims=True)
    coarse = (products + grid) - grid
    return coarse.sum(axis=1) + ((products - coarse) + errors).sum(axis=1)


def exact_rows(matrix: Matrix, vectors: Sequence[Array], offset: Array) -> Array:
    """``matrix @ sum(vectors) + offset``, right to its last digits however much cancels."""
    rows, columns, slopes = entries(matrix)
    products = [part for vector in vectors for part in exact_products(slopes, vector[columns])]
    terms = np.concatenate([*products, offset])
    rows = np.concatenate([*[rows] * len(products), np.arange(len(offset))])
    grid = 4 * np.bincount(rows, np.abs(terms))  # As in `compensated_dot`.
    coarse = (terms + grid[rows]) - grid[rows]
    sums = np.bincount(rows, coarse) + np.bincount(rows, terms - coarse)
    # Where nearly all has cancelled, even the remainders may have lost a term.
    remainders = np.bincount(rows, np.abs(terms - coarse))
    if len(doubtful := np.flatnonzero(remainders > np.abs(sums))):
        order = np.argsort(rows, kind="stable")
        by_row = np.split(terms[order], np.cumsum(np.bincount(rows)))
        sums[doubtful] = [fsum(by_row[row]) for row in doubtful]
    return sums


def exact_products(left: Array, right: Array) -> tuple[Array, Array]:
    """Dekker's product: the rounded result, and the exact error of that rounding."""
    (a, b), (c, d) = _halves(left), _halves(right)
    products = left * right
    return products, ((a * c - products) + a * d + b * c) + b * d


def _halves(values: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits each, whose products with others are exact."""
    mantissas, exponents = np.frexp(values)
    high = np.ldexp(np.rint(mantissas * 2.0**26), exponents - 26)
    return high, values - high


def exact_total(pieces: Sequence[tuple[slice, Array]], place: slice) -> Array:
    """The sum, with one rounding, of the vectors whose places lie within `place`."""
    inside = [(at, piece) for at, piece in pieces if place.start <= at.start < place.stop]
    table = np.zeros((len(inside), place.stop - place.start))
    for row, (at, piece) in zip(table, inside, strict=True):
        row[at.start - place.start : at.stop - place.start] = piece
    is_finite = np.isfinite(np.abs(table).sum())  # Else fsum would raise.
    return np.array([*map(fsum, table.T)]) if is_finite else table.sum(axis=0)
