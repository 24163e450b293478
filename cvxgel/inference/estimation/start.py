"""From any start to a first estimate, by iterated least squares on the mean of the moments."""

import numpy as np
from scipy.optimize import least_squares

from cvxgel.arrays import Array
from cvxgel.inference.estimation.identification import find_frame
from cvxgel.inference.estimation.model import MomentModel

_ROUNDS = 20


def first_estimate(model: MomentModel, theta: Array) -> Array:
    """Iterated GMM. Unlike W, its criterion is finite everywhere and does not level off far away."""
    for _ in range(_ROUNDS):
        theta, distance = _least_squares(model, theta)
        if distance < 0.1 / np.sqrt(model.sample.size):
            break
    return theta


def _least_squares(model: MomentModel, origin: Array) -> tuple[Array, float]:
    """Minimize |T'Pξ| with T held at its value at `origin`. Also gives the length of the move."""
    if not (xi := model.values_at(origin)).any():
        return origin, 0.0
    white = model.whitening(xi)
    basis = find_frame(model, origin, xi, white).basis

    def residuals(move: Array) -> Array:
        xi = model.values(origin + basis @ move)
        return np.full(white.shape[1], np.inf) if xi is None else model.masses @ xi @ white

    def slopes(move: Array) -> Array:
        theta = origin + basis @ move
        return white.T @ model.mean_slopes(theta, model.values_at(theta), basis)

    move = least_squares(residuals, np.zeros(len(origin)), slopes, gtol=1e-13, max_nfev=100).x
    return origin + basis @ move, float(np.linalg.norm(move))
