"""What NormBall and Ridge share: moments measured in the metric of a matrix R."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import polar

from cvxgel.arrays import EPS, ROUNDING, Array
from cvxgel.constraints.base import (
    Block,
    Columns,
    Constraint,
    Row,
    read_multiplier,
    shaped_like,
    snap_to_constants,
)
from cvxgel.inputs import (
    Sheet,
    label_order,
    list_some,
    read_array,
    read_per_column,
    read_sheet,
    require_choice,
    require_finite,
)
from cvxgel.sample import Sample


class MetricConstraint(Constraint):
    """A constraint on R^(-1/2) Q(data - target)."""

    def __init__(self, data: Any, target: Any, cov: Any, name: str | None) -> None:
        self.sheet = sheet = read_sheet(data, "data")
        self.name, self.rows, self.index = name, len(sheet.values), sheet.index
        self.target = snap_to_constants(sheet.values, read_per_column(target, sheet, "target"))
        self.cov = read_cov(cov, sheet)

    @property
    def _legend(self) -> str:
        named = {None: "the identity", "sample": "Pξξ′", "diagonal": "the diagonal of Pξξ′"}
        metric = "the matrix cov" if isinstance(self.cov, np.ndarray) else named[self.cov]
        return f"ξ is the data less the target, for {list_some(self.sheet.labels)}; R is {metric}."


class MetricBlock(Block):
    """The columns (data - target) T, where T T' = R⁻¹. The user's multiplier is T times ours."""

    term: MetricConstraint

    def __init__(self, term: MetricConstraint, sample: Sample, rotatable: bool) -> None:
        """A `rotatable` region sees only lengths, so that any square root of R will do."""
        self.term, self.sample = term, sample
        data = sample.select(term.sheet.values)
        self.loadings: list[Array] = []  # T as a product of matrices and diagonals.
        self.columns = [Columns(data, term.target)]
        if term.cov is None and not (rotatable and data.shape[1] > len(data)):
            return
        xi = data - term.target
        if term.cov is not None:
            loading = inverse_root(term.cov, xi, sample.masses, term.target, not rotatable)
            self.loadings.append(loading)
            xi = xi * loading if loading.ndim == 1 else xi @ loading
        if rotatable and xi.shape[1] > len(xi):
            # The moments lie in the span of the n rows, so n coordinates are enough.
            basis, triangle = np.linalg.qr(xi.T)
            self.loadings.append(basis)
            xi = triangle.T
        self.columns = [Columns(xi, np.zeros(xi.shape[1]))]

    @property
    def width(self) -> int:
        """The number of our columns."""
        return len(self.columns[0].centre)

    def _to_user(self, multipliers: Array) -> Array:
        for loading in reversed(self.loadings):
            multipliers = loading * multipliers if loading.ndim == 1 else loading @ multipliers
        return multipliers

    def export(self, multipliers: Array) -> dict[Any, Any]:
        return {self.term: shaped_like(self.term.sheet, self._to_user(multipliers))}

    def adopt(self, given: Mapping[Any, Any]) -> tuple[Block, Array]:
        own = read_multiplier(given, self.term, self.term.sheet)
        for loading in self.loadings:
            if loading.ndim == 1:
                own = own / loading
            else:
                size = np.abs(loading).max(axis=1) + np.finfo(float).tiny
                own = np.linalg.lstsq(loading / size[:, None], own / size)[0]
        return self, own

    def moments(self, weights: Array) -> Array:
        """R^(-1/2) Q(data - target), up to a rotation if the block is rotatable."""
        data, centre = self.columns[0]
        return weights @ (data - centre)

    def column_rows(self, weights: Array, multipliers: Array) -> list[Row]:
        """A line of the summary for each of the user's columns."""
        term = self.term
        achieved = weights @ self.sample.select(term.sheet.values)
        lines = zip(
            term.sheet.labels, term.target, achieved, self._to_user(multipliers), strict=True
        )
        return [Row(label, target, mean, None, own) for label, target, mean, own in lines]


def read_cov(cov: Any, sheet: Sheet) -> str | Array | None:
    """Check `cov`: None, a name, or a symmetric matrix matched to the columns."""
    if cov is None or isinstance(cov, str):
        require_choice(cov, "cov", (None, "identity", "sample", "diagonal"))
        return None if cov == "identity" else cov
    count, matrix = sheet.values.shape[1], np.atleast_2d(read_array(cov, "cov"))
    if matrix.shape != (count, count):
        raise ValueError(f"cov must have shape ({count}, {count}), not {np.shape(cov)}")
    require_finite(matrix, "cov")
    if sheet.columns is not None and list(getattr(cov, "columns", sheet.columns)) != sheet.columns:
        across = label_order(cov.columns, sheet.columns, "cov")
        labelled = set(getattr(cov, "index", ())) == set(sheet.columns)
        matrix = matrix[
            np.ix_(label_order(cov.index, sheet.columns, "cov") if labelled else across, across)
        ]
    size = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(size, size)).any():
        raise ValueError("cov must be symmetric")
    return (matrix + matrix.T) / 2


def inverse_root(
    cov: str | Array, xi: Array, masses: Array, target: Array, symmetric: bool = False
) -> Array:
    """A matrix T with T T' = R⁻¹ on the span of the rows `xi`, or the diagonal of one.

    Columns are brought to one scale first, so that their units cannot decide the rank.
    """
    if isinstance(cov, str):
        size = _positive(np.abs(xi).max(axis=0))
        size *= _positive(np.sqrt(masses @ (xi / size) ** 2))
        if cov == "diagonal":
            return 1 / size
        _, roots, axes = np.linalg.svd(np.sqrt(masses)[:, None] * xi / size, full_matrices=False)
        noise = ROUNDING + np.minimum(4 * EPS * np.abs(target) / size, 1e-7)
        keep = roots > np.abs(axes) @ noise
        keep[0] = True
        root = axes[keep].T / _positive(roots[keep]) / size[:, None]
    else:
        size = _positive(np.sqrt(np.abs(np.diag(cov))))
        values, vectors = np.linalg.eigh(cov / np.outer(size, size))
        if values[0] < -1e-8:
            raise ValueError("cov must be positive semidefinite, but has a negative eigenvalue")
        keep = values > ROUNDING * len(values)
        null = vectors[:, ~keep] / size[:, None]
        if (
            not keep.any()
            or (np.abs(xi @ null) > 1e-6 * np.abs(xi).max(axis=0) @ np.abs(null)).any()
        ):
            raise ValueError(
                "cov is singular along a direction in which data - target is not 0; add a "
                "small multiple of the identity to it, or state that direction with Moments"
            )
        root = vectors[:, keep] / np.sqrt(values[keep]) / size[:, None]
    if not symmetric:
        return root
    if not keep.all() or root.shape[1] < len(size):
        # Keep T within the range of R, where its symmetric root is defined.
        span = np.linalg.qr(root * size[:, None] ** 2)[0]
        root = span @ (span.T @ root)
    return root @ polar(root)[0].T


def _positive(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)
