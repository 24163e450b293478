"""Regressions written as formulas."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxgel.divergences import EL, Divergence
from cvxgel.inference.estimation.estimate import Fit
from cvxgel.inference.estimation.fitting import estimate, require_few_parameters
from cvxgel.inference.estimation.index_model import FAMILIES, IndexModel
from cvxgel.inputs import Sheet, read_sheet, require_choice
from cvxgel.likelihood import Likelihood

_IV = "Any instruments go in instruments="


def regress(
    formula: str,
    data: Any,
    divergence: Divergence = EL(),
    *,
    family: str = "linear",
    instruments: Any = None,
    base_weights: Any = None,
    normalize: bool = True,
) -> Fit:
    r"""Fit a regression by its moment conditions, with no assumption on the law of the errors.

    .. math:: E \, Z \big(y - h(X'\theta)\big) = 0

    Z is X unless there are instruments. This needs the extra ``formula``.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + np.log(w) + C(group)"``, in formulaic's grammar.
    data : DataFrame or mapping
        From pandas or polars, or a dict of columns. A row with a missing value is refused.
    divergence : Divergence, default EL()
    family : {"linear", "logit", "poisson"}, default "linear"
        h is the identity, the logistic function or the exponential.
    instruments : str or list of str, optional
        All the columns of Z, as the right side of a formula or a list of its terms. Repeat each
        exogenous regressor here. An intercept is included unless the formula removes it.
    base_weights : array_like, optional
    normalize : bool, default True
        As in `Problem`.

    Returns
    -------
    Fit

    Raises
    ------
    ValueError
        For missing values, collinear regressors, separation, or too few instruments.

    Examples
    --------
    >>> import cvxgel as gel
    >>> engel = regress("foodexp ~ income", gel.datasets.engel())
    >>> [round(end, 4) for end in engel.interval("income")]
    [0.3956, 0.5737]
    """
    from formulaic.utils.context import capture_context

    require_choice(family, "family", list(FAMILIES))
    if not isinstance(formula, str) or formula.count("~") != 1:
        raise ValueError(f'formula must be a string such as "y ~ x1 + x2", not {formula!r}. {_IV}')
    terms = instruments if isinstance(instruments, str | None) else _join(instruments, data)
    frame, context = _read_frame(data, f"{formula} {terms}"), capture_context(1)
    y, x = _read_formula(formula, frame, context)
    z, title = x, f"{family.capitalize()} regression: {formula}"
    if terms is not None:
        [z] = _read_formula(terms.strip().removeprefix("~"), frame, context, sides=1)
        endogenous = [label for label in x.labels if label not in z.labels]
        title += f"\nInstruments: {', '.join(z.labels)}\nInstrumented: {', '.join(endogenous)}"
    _require_shapes(y, x, z, family)

    likelihood = Likelihood.read(y, divergence, base_weights, normalize)
    parts = y.values[:, 0], x.values, z.values
    model = IndexModel(*parts, FAMILIES[family], x.labels, likelihood.sample)
    model.require_full_rank()
    if family != "linear":
        model.require_overlap()
    return estimate(model, likelihood, model.start(), title)


def _read_frame(data: Any, formulas: str) -> Any:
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
    return frame


def _is_factor(name: Any, formulas: str) -> bool:
    return bool(re.search(rf"\bC\(\s*`?{re.escape(str(name))}`?\s*[,)]", formulas))


def _join(instruments: Any, data: Any) -> str:
    if not all(isinstance(term, str) for term in instruments) or hasattr(instruments, "columns"):
        raise TypeError("instruments must be a formula or a list of names from data")
    return " + ".join(f"`{term}`" if term in data else term for term in instruments)


def _read_formula(formula: str, frame: Any, context: Any, sides: int = 2) -> list[Sheet]:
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
        raise ValueError(
            f"the formula {formula!r} must have {sides} side(s), each of one part. {_IV}"
        )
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


def _require_shapes(y: Sheet, x: Sheet, z: Sheet, family: str) -> None:
    require_few_parameters(len(x.labels))
    if len(y.labels) != 1:
        raise ValueError(f"the response must be one column of numbers, not {y.labels[:5]}")
    _, _, low, high = FAMILIES[family]
    if len(outside := np.flatnonzero((y.values < low) | (y.values > high))):
        raise ValueError(
            f"a {family} response must lie between {low:g} and {high:g}, but {y.labels[0]} is "
            f"{y.values[outside[0], 0]:g} in row {outside[0]}"
        )
    if len(z.labels) < len(x.labels):
        raise ValueError(
            f"not identified: {len(x.labels)} coefficients need as many instruments, but there "
            f"are {len(z.labels)}; repeat the exogenous regressors among the instruments"
        )
    if 2 * len(x.labels) > len(x.values):
        raise ValueError(f"{len(x.labels)} coefficients are too many for {len(x.values)} rows")
