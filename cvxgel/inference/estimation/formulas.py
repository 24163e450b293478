"""From a formula and a data frame to matrices, through the optional pandas and formulaic."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgel.data.tables import Sheet, read_sheet
from cvxgel.inference.estimation.fitting import require_few_parameters

INSTRUMENTS_HINT = "Any instruments go in instruments="


def read_frame(data: Any, formulas: str) -> Any:
    """A pandas frame of our own, with the columns that `formulas` use in safe types."""
    import pandas as pd

    if not isinstance(data, pd.DataFrame | Mapping):
        if not hasattr(data, "columns"):
            raise TypeError("data must be a data frame, or a dict from names to columns")
        data = {
            name: pd.Categorical(data[name].to_numpy(), data[name].dtype.categories.to_list())
            if type(data[name].dtype).__name__ == "Enum"
            else data[name].to_numpy()
            for name in data.columns
        }
    frame = pd.DataFrame(data).infer_objects()
    for name in [name for name in frame if str(name) in formulas]:
        kind = pd.api.types.infer_dtype(frame[name])
        if kind == "categorical":
            frame[name] = frame[name].cat.remove_unused_categories()
        elif kind == "string":  # Formulaic would take pandas' own string type for numbers.
            frame[name] = frame[name].astype(object)
        # A product of integers can overflow. Only those that name categories are left whole.
        elif kind in ("decimal", "floating") or (
            kind == "integer" and not _is_factor(name, formulas)
        ):
            frame[name] = frame[name].to_numpy(float, na_value=np.nan)
        elif kind == "integer" and not frame[name].hasnans:
            frame[name] = frame[name].astype(np.int64)
        if _is_factor(name, formulas) or (
            kind in ("categorical", "string") and _is_term(name, formulas)
        ):
            # Refused here, before a column is built for each of its levels.
            require_few_parameters(frame[name].nunique(), f"the levels of {name!r}")
    return frame


def _is_term(name: Any, formulas: str) -> bool:
    """Whether the column stands alone or in an interaction, and not in a call or a comparison."""
    pattern = rf"(^|[~+*:`\s]){re.escape(str(name))}`?\s*($|[+*:\s])(?!\s*[=!<>])"
    return bool(re.search(pattern, formulas))


def _is_factor(name: Any, formulas: str) -> bool:
    return bool(re.search(rf"\bC\(\s*`?{re.escape(str(name))}`?\s*[,)]", formulas))


def join_terms(instruments: Any, data: Any) -> str:
    """A list of terms as one side of a formula."""
    if not all(isinstance(term, str) for term in instruments) or hasattr(instruments, "columns"):
        raise TypeError("instruments must be a formula or a list of names from data")
    return " + ".join(f"`{term}`" if term in data else term for term in instruments)


def read_formula(formula: str, frame: Any, context: Any, sides: int = 2) -> list[Sheet]:
    """The matrix on each side of a formula."""
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            built = model_matrix(formula, frame.reset_index(drop=True), context=context)
    except FormulaicError as error:
        raise ValueError(f"cannot read the formula {formula!r}: {error}") from None
    except TypeError as error:
        raise ValueError(
            f"the terms of {formula!r} must be numbers or categories, not dates"
        ) from error
    matrices = [built] if hasattr(built, "columns") else list(built)
    if len(matrices) != sides or not all(hasattr(matrix, "columns") for matrix in matrices):
        raise ValueError(f"the formula {formula!r} has too many parts. {INSTRUMENTS_HINT}")
    # Formulaic drops the rows that have missing values, which we will not do in silence.
    if len(lost := np.setdiff1d(np.arange(len(frame)), matrices[0].index)):
        used = {str(name) for matrix in matrices for name in matrix.model_spec.variables}
        gaps = [name for name in frame if name in used and frame[name].isna().iloc[lost[0]]]
        cause = f"column {gaps[0]!r}" if gaps else f"a term of {formula!r}"
        raise ValueError(
            f"{cause} has a missing value (NaN) in row {lost[0]}, and {len(lost)} row(s) have "
            "one in all; drop or fill in those rows first"
        )
    return [read_sheet(matrix.set_axis(frame.index), "the formula") for matrix in matrices]
