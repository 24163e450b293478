"""Turn what users hold into float arrays, or say what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from cvxgel.data.arrays import Array

# Smaller arrays are copied, so that later edits cannot reach a problem. Larger ones are read in
# place, which is what lets a memory map stay on disk.
COPY_LIMIT = 2**18


@dataclass(frozen=True)
class Sheet:
    """Rows of finite numbers, with the labels that they came with."""

    values: Array
    columns: list[Any] | None
    index: Any
    is_vector: bool

    @property
    def labels(self) -> list[str]:
        """A name for each column."""
        if self.columns is not None:
            return [str(column) for column in self.columns]
        return [f"column {j}" for j in range(self.values.shape[1])]


def read_sheet(data: Any, argument: str) -> Sheet:
    """Read a vector or a matrix with one row per observation."""
    columns = _column_labels(data)
    values = read_array(data, argument, columns)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must be a vector or a matrix with one row per observation, "
            f"but has shape {values.shape}"
        )
    if values.size == 0:
        raise ValueError(f"{argument} is empty: it has shape {values.shape}")
    require_finite(values, argument, columns)
    if values.size <= COPY_LIMIT:
        values = values.copy()
    index = data.index if hasattr(data, "iloc") else None
    return Sheet(values.reshape(len(values), -1), columns, index, values.ndim == 1)


def read_column(data: Any, argument: str) -> Sheet:
    """Read exactly one number per observation."""
    sheet = read_sheet(data, argument)
    if sheet.values.shape[1] != 1:
        raise ValueError(f"{argument} must be one column, but has {sheet.values.shape[1]}")
    return sheet


def read_array(data: Any, argument: str, columns: Sequence[Any] | None = None) -> Array:
    """Convert to floats. Missing values become NaN; text and dates are refused."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        values = np.asarray(data)
    except ValueError:
        raise ValueError(f"{argument} has rows of unequal lengths") from None
    if values.dtype.kind in "biuf":
        return values.astype(float, copy=False)
    if values.dtype.kind in "mM":
        raise ValueError(f"{argument} holds dates or durations; convert them to numbers")
    # One string turns a whole list into strings, so look at the original entries.
    cells = np.asarray(data, dtype=object) if values.dtype.kind in "US" else values
    for position, cell in np.ndenumerate(cells):
        if not isinstance(cell, Real | Decimal | np.bool_):
            shown = repr(cell)[:60]
            raise ValueError(
                f"{argument} must hold real numbers, but has {shown}{_place(position, columns)}"
            )
    return cells.astype(float)


def require_finite(values: Array, argument: str, columns: Sequence[Any] | None = None) -> None:
    """Refuse NaN and infinity, naming the first place that has one."""
    # One sum shows that all is well, and BLAS is the quickest way to one.
    with np.errstate(all="ignore"):
        total = np.vdot(flat := values.ravel("K"), flat) if values.flags.forc else values.sum()
    if isfinite(total):
        return
    faults = np.argwhere(~np.isfinite(values))
    if len(faults):
        position = tuple(faults[0])
        what = "a missing value (NaN)" if np.isnan(values[position]) else "an infinite value"
        raise ValueError(f"{argument} has {what}{_place(position, columns)}")


def read_per_column(value: Any, sheet: Sheet, argument: str, absent: float | None = None) -> Array:
    """Read one number per column of `sheet`, by label where both sides have labels.

    `absent` stands in for a column that a labelled `value` leaves out. It is given for bounds,
    which alone may be infinite.
    """
    count = sheet.values.shape[1]
    labelled = _labelled_entries(value, argument)
    if labelled is not None and sheet.columns is not None:
        _require_known(list(labelled), sheet.columns, argument, complete=absent is None)
        value = [labelled.get(column, absent) for column in sheet.columns]
    elif isinstance(value, Mapping):
        raise ValueError(f"{argument} has labels but the data's columns have none; pass a list")
    if absent is not None and isinstance(value, list | tuple):
        value = [absent if entry is None else entry for entry in value]
    values = read_array(value, argument)
    if values.ndim and (values.size != count or values.size not in values.shape):
        raise ValueError(
            f"{argument} has shape {values.shape}, but the data have {count} column(s)"
        )
    values = np.full(count, values) if values.ndim == 0 else values.flatten()
    faults = ~np.isfinite(values) if absent is None else np.isnan(values) | (values == -absent)
    if faults.any():
        j = int(faults.argmax())
        raise ValueError(f"{argument} is {values[j]} for {sheet.labels[j]}")
    return values


def read_like(data: Any, sheet: Sheet, argument: str) -> Array:
    """Read other rows with the same columns as `sheet`, put in the same order."""
    other = read_sheet(data, argument)
    count = sheet.values.shape[1]
    if other.values.shape[1] != count:
        raise ValueError(
            f"{argument} has {other.values.shape[1]} column(s), but the data have {count}"
        )
    if count == 1 or sheet.columns is None or other.columns in (None, sheet.columns):
        return other.values
    return other.values[:, label_order(other.columns, sheet.columns, argument)]


def label_order(given: Any, columns: list[Any], argument: str) -> list[int]:
    """The position in `given` of each of `columns`."""
    given = list(given)
    _require_known(given, columns, argument, complete=True)
    if len(set(given)) < len(given):
        raise ValueError(f"{argument} has repeated labels, so they cannot be matched")
    return [given.index(column) for column in columns]


def shared_index(indexes: Sequence[tuple[str, Any]]) -> Any:
    """The row labels that some named inputs share, if any has them.

    Rows are matched by position, so pandas objects that were sorted differently are refused.
    """
    known = [(name, index) for name, index in indexes if index is not None]
    for name, index in known[1:]:
        first_name, first = known[0]
        if not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise ValueError(
                f"{name} and {first_name} have the same row labels in different orders; "
                "sort them alike, or pass arrays to match the rows by position"
            )
    return known[0][1] if known else None


def list_some(labels: Sequence[str]) -> str:
    """The first few of many labels."""
    return ", ".join(labels[:8]) + ", ..." * (len(labels) > 8)


def _column_labels(data: Any) -> list[Any] | None:
    if hasattr(data, "columns"):
        return list(data.columns)
    name = getattr(data, "name", None)
    return None if name is None or name == "" else [name]


def _labelled_entries(value: Any, argument: str) -> dict[Any, Any] | None:
    if hasattr(value, "columns") and len(value) == 1:
        pairs = list(zip(value.columns, np.asarray(value)[0], strict=True))
    elif hasattr(value, "items") and not hasattr(value, "columns"):
        pairs = list(value.items())
    else:
        return None
    entries = dict(pairs)
    if any(entries[label] is not entry and entries[label] != entry for label, entry in pairs):
        raise ValueError(f"{argument} gives different values under one label")
    return entries


def _require_known(given: list[Any], columns: list[Any], argument: str, complete: bool) -> None:
    unknown = [label for label in given if label not in columns]
    missing = [column for column in columns if complete and column not in given]
    if unknown or missing:
        faults = [f"the data have no column {unknown}"] * bool(unknown)
        faults += [f"nothing is given for {missing}"] * bool(missing)
        raise ValueError(f"{argument} is matched to the columns by label: {'; '.join(faults)}")


def _place(position: tuple[Any, ...], columns: Sequence[Any] | None) -> str:
    if not position:
        return ""
    if len(position) == 1:
        return f" in row {position[0]}" + (f", column {columns[0]!r}" if columns else "")
    column = repr(columns[position[1]]) if columns else position[1]
    return f" in row {position[0]}, column {column}"
