"""From formulas and a data frame to matrices, through the optional pandas and formulaic."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from cvxgel.data.conversion import as_frame, read_array
from cvxgel.data.labels import shared_index
from cvxgel.data.tables import Sheet, read_sheet
from cvxgel.inference.estimation.fitting import require_few_parameters

INSTRUMENTS_HINT = "Any instruments go in instruments="


def read_frame(data: Any) -> Any:
    """A pandas frame of our own, from any library's or from a dict of columns."""
    import pandas as pd

    frame = as_frame(data, "data")
    if isinstance(data, Mapping):
        shared_index(
            [(f"column {k!r}", v.index) for k, v in data.items() if isinstance(v, pd.Series)]
        )
    elif not isinstance(frame, nw.DataFrame):
        raise TypeError("data must be a data frame, or a dict from names to columns")
    elif not isinstance(data, pd.DataFrame):
        data = {
            column.name: pd.Categorical(column.to_list(), column.dtype.categories)
            if isinstance(column.dtype, nw.Enum)
            else column.to_numpy()
            for column in frame.iter_columns()
        }
    return pd.DataFrame(data).infer_objects()


def join_terms(instruments: Any, frame: Any) -> str:
    """A list of terms as one side of a formula."""
    if not all(isinstance(term, str) for term in instruments) or hasattr(instruments, "columns"):
        raise TypeError("instruments must be a formula or a list of names from data")
    return " + ".join(f"`{term}`" if term in frame else term for term in instruments)


def read_formula(text: str, frame: Any, scope: Mapping[str, Any], sides: int = 2) -> list[Sheet]:
    """The matrix on each side of a formula. Names that are not columns are sought in `scope`."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        formula = Formula.from_spec(
            text, context={"__formulaic_variables_available__": list(frame)}
        )
        parts = [formula] if isinstance(formula, SimpleFormula) else list(formula)
        if len(parts) != sides or not all(isinstance(part, SimpleFormula) for part in parts):
            raise ValueError(f"the formula {text!r} has too many parts. {INSTRUMENTS_HINT}")
        factors = [factor for part in parts for term in part for factor in term.factors]
        outside = {str(name) for name in formula.required_variables if name not in frame}
        scope = {**scope, **{k: _aligned(scope[k], k, frame) for k in outside if k in scope}}
        with np.errstate(all="ignore"):
            built = formula.get_model_matrix(_in_safe_types(frame, factors), context=scope)
    except FormulaicError as error:
        raise ValueError(f"cannot read the formula {text!r}: {error}") from None
    except TypeError as error:
        raise ValueError(
            f"the terms of {text!r} must be numbers or categories, not dates"
        ) from error
    matrices = [built] if sides == 1 else list(built)
    # Formulaic drops the rows that have missing values, which we will not do in silence.
    if len(lost := np.setdiff1d(np.arange(len(frame)), matrices[0].index)):
        used = [name for name in frame if name in formula.required_variables]
        gaps = [name for name in used if frame[name].isna().iloc[lost[0]]]
        cause = f"column {gaps[0]!r}" if gaps else f"a term of {text!r}"
        raise ValueError(
            f"{cause} has a missing value (NaN) in row {lost[0]}, and {len(lost)} row(s) have "
            "one in all; drop or fill in those rows first"
        )
    return [read_sheet(matrix.set_axis(frame.index), "the formula") for matrix in matrices]


def _aligned(value: Any, name: str, frame: Any) -> Any:
    """An object from the caller's scope, whose row labels must be the frame's if it has any."""
    import pandas as pd

    if isinstance(value, dict):
        return {key: _aligned(entry, f"{name}[{key!r}]", frame) for key, entry in value.items()}
    if isinstance(value, pd.Series | pd.DataFrame) and len(value) == len(frame):
        shared_index([("data", frame.index), (name, value.index)])
        value = value.reset_index(drop=True)
    is_column = (
        isinstance(value, pd.Series | np.ndarray) and len(value.shape) and len(value) == len(frame)
    )
    if is_column and np.ma.is_masked(value):
        return read_array(value, name)
    return value


def _in_safe_types(frame: Any, factors: list[Any]) -> Any:
    """The frame with the columns that are used in types that formulaic reads rightly."""
    import pandas as pd

    used = {name for factor in factors for name in factor.required_variables}
    as_levels = {n for f in factors if f.expr.startswith("C(") for n in f.required_variables}
    alone = {factor.expr for factor in factors}
    frame = frame.reset_index(drop=True)
    for name in [name for name in frame if name in used]:
        column = frame[name]
        kind = pd.api.types.infer_dtype(frame[name])
        if kind == "categorical":
            frame[name] = column.cat.remove_unused_categories()
        elif kind == "string":  # Formulaic would take pandas' own string type for numbers.
            frame[name] = column.astype(object)
        elif kind == "integer" and name in as_levels and not column.hasnans:
            frame[name] = column.astype(np.int64)
        elif kind in ("decimal", "floating", "integer"):  # A product of integers can overflow.
            if kind == "integer" and not column.hasnans:
                read_sheet(column, f"column {name!r}")  # This refuses those that are too long.
            frame[name] = column.to_numpy(float, na_value=np.nan)
        if name in as_levels or (kind in ("categorical", "string") and name in alone):
            # Refused here, before a column is built for each of its levels.
            require_few_parameters(frame[name].nunique(), f"the levels of {name!r}")
    return frame
