"""Find out whether a cone program is empty, and restate one that has no interior.

Where curved cones only just touch, as in ``sum_squares(m - t) <= 0``, no multipliers exist and a
backend's error of 1e-10 becomes one of 1e-5. The same set written with equalities is easy.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.arrays import Array
from cvxgel.backends import run_small
from cvxgel.cones.program import Cone, ConeProgram, unfold

_EMPTY, _THIN, _IDLE, _RELAXATION = 1e-8, 1e-11, 1e-5, 1e-6
_MAX_COLUMNS = 2000


def with_interior(program: ConeProgram) -> ConeProgram | None:
    """The same set with a strictly feasible point if we can give it one; None if it is empty."""
    cones, offset = program.cones, program.offset
    inward = np.concatenate([_inward(cone) for cone in cones])
    point, slack, margin = (
        cp.Variable(program.matrix.shape[1]),
        cp.Variable(len(offset)),
        cp.Variable(),
    )
    link = slack + margin * inward == offset - program.matrix @ point
    constraints = [link, margin <= 1, *program.in_cones(slack, dual=False)]
    if run_small(cp.Problem(cp.Maximize(margin), constraints)) != "optimal":
        return None
    prices, size = link.dual_value, 1 + np.abs(link.dual_value) @ np.abs(offset)
    if margin.value < -_EMPTY * size:
        return None
    if margin.value > _THIN * size or point.size > _MAX_COLUMNS:
        return program
    # Every feasible slack is orthogonal to these prices, which confines it to a face of its cone.
    tight = [c for c in cones if c.kind != "zero" and np.abs(prices[c.rows]).max() > _IDLE]
    normals = [
        _face_normals(cone, slack.value[cone.rows], prices[cone.rows], size) for cone in tight
    ]
    if all(len(own) == own.shape[1] for own in normals):
        return program  # Only tips of cones, which behave like equalities as they are.
    rows = [own @ program.matrix[cone.rows] for cone, own in zip(tight, normals, strict=True)]
    _, values, axes = np.linalg.svd(np.vstack(rows), full_matrices=False)
    axes, relaxed = axes[values > _IDLE * values[0]], offset.copy()
    for cone in tight:
        relaxed[cone.rows] += _RELAXATION * size * inward[cone.rows]
    return replace(
        program,
        matrix=sparse.csr_array(sparse.vstack([sparse.csr_array(axes), program.matrix])),
        offset=np.r_[axes @ point.value, relaxed],
        dims=program.dims._replace(zero=program.dims.zero + len(axes)),
        publish=lambda values, multipliers: program.publish(values, multipliers[len(axes) :]),
    )


def shrunk(program: ConeProgram, margin: float) -> ConeProgram | None:
    """The set with its curved cones moved inwards; None if it has none, or is then empty."""
    curved = np.concatenate([_inward(cone) * (cone.kind != "nonneg") for cone in program.cones])
    smaller = replace(program, offset=program.offset - margin * curved)
    return with_interior(smaller) if curved.any() else None


def _inward(cone: Cone) -> Array:
    """A point inside the cone."""
    count = cone.rows.stop - cone.rows.start
    if cone.kind == "psd":
        return np.eye(_order(count))[np.triu_indices(_order(count))]
    known = {"zero": [0.0], "exp": [-1.0, 1.0, 1.0], "p3d": [1.0, 1.0, 0.0]}
    return np.array(known.get(cone.kind, np.eye(1, count)[0]))


def _face_normals(cone: Cone, slack: Array, prices: Array, size: float) -> Array:
    """Rows N such that the face that holds `slack` lies in N s = 0."""
    if np.abs(slack).max() <= _IDLE * size or len(slack) == 1:
        return np.eye(len(slack))
    if cone.kind != "psd":
        return np.linalg.svd(slack[None])[2][1:]  # The other faces of these cones are rays.
    order = _order(len(slack))
    values, vectors = np.linalg.eigh((unfold(order) @ prices).reshape(order, order))
    normals = np.kron(vectors[:, values > _IDLE].T, np.eye(order)) @ unfold(order)
    _, values, axes = np.linalg.svd(normals, full_matrices=False)
    return axes[values > _IDLE]


def _order(count: int) -> int:
    return int(np.sqrt(2 * count))
