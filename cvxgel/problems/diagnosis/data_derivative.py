"""dW/d(data). By the envelope theorem it is the slope of the Lagrangian at its saddle point."""

from typing import Any

import numpy as np
from scipy.linalg import null_space

from cvxgel.checker.claim import Claim
from cvxgel.checker.witness import Witness
from cvxgel.solvers.blocks.base import Setting
from cvxgel.solvers.blocks.table import block_for
from cvxgel.solvers.form import Form

# A bound binds if its slack is below this share of the spread of its column.
_TIGHT = 1e-9
# Columns of length 1 that cancel to within this are dependent, and count if they enter by more.
_DEPENDENT, _INVOLVED = 1e-10, 1e-6


@np.errstate(all="ignore")
def derivative_in_data(claim: Claim, witness: Witness, key: object) -> Any:
    """In the shape of the data behind a named constraint or an `expect` variable."""
    identity = getattr(key, "identity", None)
    found = zip(claim.numbered(), claim.solved(witness), strict=True)
    for (k, *_), (term, condition, multiplier, solved) in found:
        for known in (known for known in term.terms() if known.identity == identity):
            sheet, slopes = term.data_slopes(known, condition, multiplier, solved)
            _require_unique(claim, witness, k, term.title)
            return sheet.like_data(2 * claim.pool.n * slopes)
    raise ValueError(
        "this is not a term of the problem; pass a Parameter, one of its named constraints, or a "
        "variable from expect"
    )


def _require_unique(claim: Claim, witness: Witness, k: int, title: str) -> None:
    """Where the k-th multiplier is not unique, each choice gives another slope."""
    refusal = f"W has no derivative in the data of {title}, as its multipliers are not unique"
    if witness.faces:
        raise ValueError(f"{refusal}: the constraints lie on the edge of what the data allow")
    assert witness.ratios is not None
    setting = Setting(claim.divergence, claim.pool, by_newton=True)
    blocks = {j: block_for(condition, setting) for j, condition in enumerate(claim.conditions)}
    boxes: dict[int, Any] = {
        j: block for j, block in blocks.items() if block.is_box and block.is_complete
    }
    if k not in boxes:
        return
    form = Form(claim, list(boxes.values()))
    [box], matrix = form.product.factors, form.matrix
    moments = matrix.moments(witness.ratios)
    slack = np.minimum(moments - box.lower, box.upper - moments)
    binds = box.fixed | (slack <= _TIGHT * matrix.spread)
    is_ours = np.repeat([j == k for j in boxes], [block.size for block in boxes.values()])
    rows = matrix.row_space(np.ones(form.size, dtype=bool))[:, binds] / matrix.spread[binds]
    null = null_space(rows, _DEPENDENT)
    if (np.abs(null[is_ours[binds]]) > _INVOLVED).any():
        raise ValueError(f"{refusal}: some of the columns that bind depend on each other")
