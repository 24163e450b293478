"""A start for Newton's method on many rows and a far target, from a problem with few rows.

Far from the target a step is short because of the rows of the highest scores, whose ratios are
large and change quickly. They are the *tail*, and the other rows are the *bulk*. The *condensed*
problem keeps the whole tail, and a random sample of the bulk. The masses of the sample are
calibrated so that it has the bulk's exact moments at the present multipliers. So only its Hessian
has a sampling error, and each pass over the data cuts the decrement by about columns / rows kept.

A cap on Σ r² is one more moment to calibrate, and the passes then give only a start.

The notation is that of solvers/form.py. A poor start can cost time, but cannot change the answer.
"""

from copy import copy
from itertools import islice
from typing import NamedTuple

import numpy as np

from cvxgel.data.numeric.arrays import Array, constant
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.samples import Pool, Sample
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Form
from cvxgel.solvers.newton.expansion import Expansion
from cvxgel.solvers.newton.iteration import Iterate, Point, iterate

# With fewer rows, in all or for each column, a pass costs too little beside the small solves.
_FEWEST_ROWS, _ROWS_PER_COLUMN = 2**17, 5000
_SAMPLED, _TAIL = 1 / 50, 1 / 200  # The shares of the rows that are kept.
# The first decrement is the mean square of the scores. Below this, the first Hessian serves.
_FAR = 2e-3
# So it does if the first step changes ψ'' by less than this, in mean square.
_NONLINEAR = 0.05
# A row keeps its curvature at λ = 0, which is 1, unless the true one is this many times off.
_CHANGED = 8
_MOST_CHANGED = 0.1  # Past this share of such rows, a new Hessian is as quick.
# The passes end when one moves λ by less than this, as a squared length in the Hessian's metric.
_SETTLED = 2e-10
_MOST_PASSES, _MOST_STEPS = 6, 40
# The decrement at which a condensed problem counts as solved. Under caps it only gives a start.
_SOLVED, _SOLVED_UNDER_CAPS = 1e-14, 1e-7
_LEAST_FACTOR = 0.1  # Calibration leaves a row at least this share of its mass.


def condensed_start(form: Form) -> Point | Array | None:
    """A point near the optimum, or None where Newton's method does as well from 0."""
    if form.size < max(_FEWEST_ROWS, _ROWS_PER_COLUMN * form.matrix.width) or not _is_plain(form):
        return None
    if form.caps:
        return _start_under_caps(form)
    first = next(iterate(form, None), None)
    if first is None or first.step.is_ray or first.decrement < _FAR:
        return None
    drawn = _Drawn.of(form)
    multipliers, ranking = first.multipliers, first.step.end  # At 0 all the scores are equal.
    curvature = form.divergence.on_rows(drawn.rows).psi(ranking @ drawn.columns)[2]
    if np.square(curvature - 1).mean() < _NONLINEAR:
        return None
    for _ in range(_MOST_PASSES):
        if (found := _solve_condensed(form, drawn, multipliers, ranking)) is None:
            return None
        distance = found.model.curvature(found.step.end - multipliers)
        multipliers = ranking = found.step.end
        if distance < _SETTLED:
            return _point(form, multipliers, found.model.factor.T @ found.model.factor)
    return multipliers


def _start_under_caps(form: Form) -> Array | None:
    """One pass without the caps, and one with them.

    Between where a cap binds and where it cannot be met there is little room, and a sample's error
    in Σ r² would exceed it. So that sum too is calibrated, at the ratios of the first pass.
    """
    capped = [block for block, _ in form.caps]
    loose = Form(form.claim, [block for block in form.blocks if block not in capped])
    first = next(iterate(loose, None), None) if loose.blocks else None
    if first is None or first.step.is_ray:
        return None
    found = _solve_condensed(loose, _Drawn.of(loose), first.multipliers, first.step.end)
    if found is None:
        return None
    start = np.zeros(form.matrix.width)
    is_loose = [block not in capped for block in form.blocks for _ in range(block.size)]
    start[is_loose] = found.step.end
    flat = form.touching(constant(0.0, form.size))  # Its columns have no tangents in them.
    found = _solve_condensed(flat, _Drawn.of(flat), start, start)
    return found.step.end if found else None


class _Drawn(NamedTuple):
    """A random sample of the rows, and Ξ' on them."""

    rows: Array
    columns: Array

    @classmethod
    def of(cls, form: Form) -> "_Drawn":
        rows = np.random.default_rng(0).choice(form.size, int(_SAMPLED * form.size), replace=False)
        rows.sort()
        return cls(rows, form.matrix.rows(rows))


def _solve_condensed(
    form: Form, drawn: _Drawn, multipliers: Array, ranking: Array
) -> Iterate | None:
    """One pass: calibrate at the `multipliers`, with the tail of the `ranking` ones, and solve."""
    scores = ranking @ drawn.columns
    cut = np.quantile(scores, 1 - _TAIL)
    tail, moments = _split(form, ranking, cut, bool(multipliers.any() or form.caps))
    rows, bulk = drawn.rows[scores <= cut], drawn.columns.compress(scores <= cut, axis=1)
    ratios = form.divergence.on_rows(rows).psi(multipliers @ bulk)[1]
    terms = bulk * ratios
    for block, place in form.caps:
        terms[place] += block.stiffness[:, rows] * ratios**2
    masses = _calibrated(form.masses[rows] / _SAMPLED, terms, moments)
    if masses is None or not time_left():
        return None
    small = _on_rows(
        form,
        np.r_[rows, tail],
        np.c_[bulk, form.matrix.rows(tail)],
        np.r_[masses, form.masses[tail]],
    )
    for found in islice(iterate(small, multipliers), _MOST_STEPS):
        if found.step.is_ray:
            break
        if found.decrement < (_SOLVED_UNDER_CAPS if form.caps else _SOLVED):
            return found
    return None


def _point(form: Form, multipliers: Array, hessian: Array) -> Point | Array:
    """The point with the condensed Hessian, which saves forming that of all the rows.

    The last step predicts the ratios from a curvature by row and its Gram matrix. Those of λ = 0
    serve, once they are corrected in the few rows that have changed most.
    """
    scores, ratios, curvature = np.empty(form.size), np.empty(form.size), np.ones(form.size)
    mean_psi, moments, changed = 0.0, np.zeros(form.matrix.width), []
    for rows, run, masses in form.matrix.runs(in_place=True):
        scores[rows] = run.scores(multipliers)
        value, ratios[rows], exact = form.psi(scores[rows], rows)
        mean_psi += masses @ value
        moments += run.moments(masses * ratios[rows])
        own = np.flatnonzero((exact > _CHANGED) | (exact < 1 / _CHANGED))
        curvature[rows][own] = exact[own]
        changed.append(rows.start + own)
    which = np.concatenate(changed)
    if not np.isfinite(mean_psi) or len(which) > _MOST_CHANGED * form.size:
        return multipliers
    columns = form.matrix.rows(which)
    gram = form.matrix.base[1] + (columns * form.masses[which] * (curvature[which] - 1)) @ columns.T
    here = Expansion(scores, ratios, curvature, mean_psi, moments, gram, hessian)
    return Point(form, multipliers, form.product.dual_term(multipliers), here)


def _is_plain(form: Form) -> bool:
    """Whether the rows enter only through dense columns, and the point λ = 0 costs no pass."""
    has_kinks = any(block.kinks for block, _ in form.caps)
    is_special = has_kinks or form.charges.any() or form.pinned is not None or form.matrix.is_sparse
    return form.product.closed_form and form.divergence.is_standard and not is_special


def _split(form: Form, multipliers: Array, cut: float, is_tilted: bool) -> tuple[Array, Array]:
    """The rows whose scores are above `cut`, and the moments of the others.

    Those are under the ratios ψ'(x) if `is_tilted`, and otherwise under ratios of 1.
    """
    tails, moments = [], np.zeros(form.matrix.width)
    for rows, run, masses in form.matrix.runs(in_place=True):
        scores = run.scores(multipliers)
        tails.append(rows.start + (tail := np.flatnonzero(scores > cut)))
        if is_tilted:
            ratios = form.psi(scores, rows)[1]
            ratios[tail] = 0
            moments += run.moments(weights := masses * ratios)
            for block, place in form.caps:
                moments[place] += block.stiffness[:, rows] @ (weights * ratios)
    tail = np.concatenate(tails)
    if not is_tilted:
        moments = form.matrix.base[0] - form.matrix.rows(tail) @ form.masses[tail]
    return tail, moments


def _calibrated(masses: Array, columns: Array, totals: Array) -> Array | None:
    """Masses p(1 + a'z) under which the `columns` z have these totals: linear calibration."""
    gram = (columns * masses) @ columns.T
    if not (np.isfinite(gram).all() and np.isfinite(totals).all()):
        return None
    units = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    slopes = np.linalg.lstsq(gram / np.outer(units, units), (totals - columns @ masses) / units)[0]
    return masses * np.maximum(1 + (slopes / units) @ columns, _LEAST_FACTOR)


def _on_rows(form: Form, rows: Array, columns: Array, masses: Array) -> Form:
    """The same blocks on some of the rows, which have these `columns` and new masses."""
    claim, sample = copy(form.claim), Sample(masses, form.n)
    claim.pool, claim.divergence = Pool([sample]), claim.divergence.on_rows(rows)
    blocks = [
        block.on_rows(rows, Columns(sample, own.T, np.zeros(len(own))))
        for block, own in form.split(columns)
    ]
    return Form(claim, blocks)
