"""Newton's model of the dual, and the step that maximizes it (notation: solvers/form.py).

At the multipliers λ, the smooth part Pψ(Ξλ) of the dual has the gradient m, the current moments,
and the Hessian H = Pψ''ξξ' = R'R. The dual term h may have kinks, so it is kept as it is:

    maximize  h(λ + Δ) - m'Δ - Δ'HΔ/2   over the move Δ.

`gram_model`, `sparse_model` and `precise_model` compute m and R, with estimates of their rounding
errors. `maximize_model` finds Δ. Under equalities h is linear, and one linear solve does it.
Otherwise each block gives a *local model* of its h: a quadratic that holds between bounds on the
move, up to the nearest kinks. We solve that quadratic program, shorten the move until the true h
confirms the gain, and repeat. None of this reads the data again.

If the model has no maximum, the result is a *ray*: a direction with HΔ = 0 along which it grows.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cvxgel.data.numeric.arrays import EPS, ROUNDING, Array
from cvxgel.solvers.blocks.base import Block
from cvxgel.solvers.blocks.product import Product
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.linalg.line_search import ARMIJO
from cvxgel.solvers.linalg.matrix import DEPENDENT, MomentMatrix
from cvxgel.solvers.linalg.quadratic import TYPICAL, Quadratic, minimize_between, minimize_freely

# The active bounds of a box seldom change from step to step, so a few guesses mostly find them.
_GUESSES = 3
# The rounds on local models number at most this, plus one for each multiplier.
_BASE_ROUNDS = 100
# A round that adds less than this share to the gain so far has left the value as it was.
_NEGLIGIBLE_GAIN = 1e-10
# Such rounds go on until the moments miss their set by only this share of their rounding error,
# or until more than `_MOST_STALLS` of them have failed to halve the miss.
_SMALL_MISS, _MOST_STALLS = 0.25, 2
# A ray has no natural length, so it may need far more halvings than a Newton move.
_MOST_HALVINGS, _MOST_HALVINGS_OF_RAY = 40, 200
# A ray is shortened for as long as it keeps this share of its best gain.
_KEPT_GAIN = 0.9
# The rounding error of a gain, as a share of the sizes of its terms.
_GAIN_ROUNDING = 8 * EPS


class Step(NamedTuple):
    """The maximizer of the model; or, if `is_ray`, a `move` along which it grows without bound."""

    move: Array  # Δ.
    end: Array  # λ + Δ.
    dual_term: float  # h(λ + Δ).
    is_ray: bool = False
    cones: Mapping[Block, ConeSolution] = {}  # For blocks that needed a conic solve.
    # Under a constraint objective ≥ t: how far t was raised for this step, and its multiplier.
    increase: float = 0.0
    price: float = 0.0
    # The moments at which a backend's step ends. `move` leads there only to its tolerance.
    moments: Array | None = None


def gram_model(matrix: MomentMatrix, moments: Array, gram: Array | None) -> Quadratic | None:
    """The model from Cholesky's factor of H = `gram`, unless H is too ill conditioned."""
    if gram is None or (factor := matrix.gram_factor(gram)) is None:
        return None
    lengths = np.sqrt(gram.diagonal())
    if len(factor) == len(gram):
        noise = ROUNDING * lengths
        return Quadratic(factor, moments, noise, TYPICAL * noise, is_cholesky=True)
    # Dependent columns were left out of the factor, and are reproduced only to `DEPENDENT`.
    noise = matrix.noise(lengths)
    return Quadratic(factor, moments, DEPENDENT * lengths + noise, noise)


def sparse_model(matrix: MomentMatrix, moments: Array, curvature: Array, sizes: Array) -> Quadratic:
    """The model for a sparse H. `sizes` are Σ|wξ|, which set the rounding error of m."""
    noise = matrix.noise(sizes)
    return Quadratic(matrix.sparse_hessian(curvature), moments, noise, noise)


def precise_model(
    matrix: MomentMatrix, ratios: Array, curvature: Array, is_signed: bool, try_gram: bool = True
) -> Quadratic:
    """The model with m summed in extra precision, and R from a QR factorization of the rows.

    `curvature` is ψ'' by row, and `is_signed` says whether ratios may be negative. With `try_gram`,
    large data take the cheaper Cholesky factor where that is accurate enough.
    """
    if matrix.has_sparse_hessian:
        return sparse_model(
            matrix,
            matrix.moments(ratios),
            curvature,
            matrix.moment_sizes(np.abs(ratios) + is_signed),
        )
    factor = None
    if try_gram and matrix.is_large and matrix.width <= matrix.pool.size:
        factor = matrix.gram_factor(matrix.gram(curvature))
    dependence = 0.0 if factor is None else DEPENDENT * (len(factor) < matrix.width)
    factor = matrix.orthogonal_factor(curvature) if factor is None else factor
    lengths = np.hypot.reduce(factor, axis=0, initial=0)
    mass = float(np.sqrt(matrix.pool.masses @ curvature))
    # A signed ratio is computed as 1 + φ', so one near 0 still has a rounding error of about EPS.
    sizes = matrix.moment_sizes(np.abs(ratios) + 1 if is_signed else ratios)
    factor_noise = dependence * lengths + matrix.noise(lengths, TYPICAL, mass)
    return Quadratic(
        factor, matrix.moments(ratios), factor_noise, matrix.noise(sizes), is_precise=True
    )


def maximize_model(product: Product, model: Quadratic, multipliers: Array) -> Step:
    """Maximize h(λ + Δ) - m'Δ - |RΔ|²/2, where R is the model's factor and m its gradient."""
    if product.is_point and not model.is_sparse:  # Equalities only: h(λ) = λ'target.
        target = product.fixed_values
        move, is_ray = minimize_freely(model, model.gradient - target)
        end = multipliers + move
        return Step(move, end, float(end.dot(target)), is_ray)
    if (
        product.is_separable
        and not model.is_sparse
        and (step := _on_bounds(product, model, multipliers))
    ):
        return step
    total_move = np.zeros(product.size)
    moments = model.gradient
    dual_term = product.dual_term(multipliers)
    total_gain, violation, stalls = 0.0, np.inf, 0
    for _ in range(_BASE_ROUNDS + product.size):
        recentred = model._replace(gradient=moments)
        move, is_ray = _move_in_models(product, recentred, multipliers)
        if is_ray:  # For the local models. Keep it if the true h gains more than rounding.
            ray = product.recessive(move)
            if product.dual_term(ray) > moments @ ray + model.gradient_noise @ np.abs(ray):
                return Step(ray, multipliers, dual_term, True)
        share, gain = _shorten(product, recentred, multipliers, move, is_ray)
        if share == 0:
            break
        multipliers = product.admissible(multipliers + share * move)
        dual_term = product.dual_term(multipliers)
        total_move = total_move + share * move
        total_gain += max(gain, 0)
        moments = model.gradient + model.times(total_move)  # As the model predicts them here.
        before = violation
        violation = product.residual(moments, model.gradient_noise)
        if product.is_point:
            break
        if gain <= _NEGLIGIBLE_GAIN * total_gain:
            stalls += violation > before / 2
            if violation <= _SMALL_MISS or stalls > _MOST_STALLS:
                break
    return Step(total_move, multipliers, dual_term)


def _on_bounds(product: Product, model: Quadratic, multipliers: Array) -> Step | None:
    """The step for bounds and ridges, by guessing which bounds are active. None if guesses fail.

    Hold those bounds as equalities, and set the other multipliers to 0. That is the maximum if each
    multiplier has the sign of its bound, and the other moments end inside theirs.
    """
    (lower, upper, ridges), gradient = product.bounds_and_ridges(), model.gradient
    fixed = lower == upper

    def violated(moments: Array) -> Array:
        """1 below the lower bound and -1 above the upper, like the sign of the multiplier."""
        return 1.0 * (moments < lower) - (moments > upper)

    sides = np.where(multipliers == 0, violated(gradient), np.sign(multipliers))
    for _ in range(_GUESSES):
        held = fixed | (sides != 0)
        target = np.where(held, np.where(sides > 0, lower, upper), 0.0)
        move = np.where(held, 0.0, -multipliers)
        if held.any():
            slope = gradient + model.times(move) - target + ridges * multipliers
            if (found := _held_move(model, held, slope[held], ridges[held])) is None:
                return None
            move[held] = found
        end, moments = multipliers + move, gradient + model.times(move)
        found = np.where(held, sides * (sides * end > 0), violated(moments))
        if (fixed | (found == sides)).all() and np.isfinite(end).all():
            # An ill-conditioned solve can miss, and then needs the rounds that refine it.
            if model.is_cholesky or product.residual(moments, model.gradient_noise) <= _SMALL_MISS:
                return Step(move, end, float(end.dot(target - ridges * end / 2)))
            return None
        sides = found
    return None


def _held_move(model: Quadratic, held: Array, slope: Array, ridges: Array) -> Array | None:
    """The move of the `held` multipliers that cancels their `slope`, if it is easily found."""
    columns = model.factor[:, held]
    if model.is_cholesky:
        if held.all() and not ridges.any():
            return -lapack.dpotrs(model.factor, slope)[0]
        return -lapack.dposv(columns.T @ columns + np.diag(ridges), slope)[1]
    if np.count_nonzero(ridges == 0) > len(columns):  # More bounds than the data can meet.
        return None
    if ridges.any():
        columns = np.concatenate([columns, np.diag(np.sqrt(ridges))[ridges > 0]])
    part = Quadratic(columns, slope, model.factor_noise[held], model.gradient_noise[held])
    move, is_ray = minimize_freely(part, slope)
    return None if is_ray else move


def _shorten(
    product: Product, model: Quadratic, multipliers: Array, move: Array, is_ray: bool
) -> tuple[float, float]:
    """Halve a move until the true h confirms its gain. Gives the share to take, and that gain.

    The share is 0 if none gains. Along a ray the gain may level off, so the halving goes on to
    the shortest move that gains about as much as any.
    """
    dual_term = product.dual_term(multipliers)
    slope, second_order = model.gradient @ move, model.curvature(move) / 2
    value_error = _GAIN_ROUNDING * (abs(dual_term) + np.abs(model.gradient) @ np.abs(multipliers))
    slope_error = is_ray * model.gradient_noise @ np.abs(move)
    best_share, best_gain = 0.0, 0.0
    for share in 0.5 ** np.arange(_MOST_HALVINGS_OF_RAY if is_ray else _MOST_HALVINGS):
        increase = product.dual_term(product.admissible(multipliers + share * move)) - dual_term
        gain = increase - share * slope - share**2 * second_order
        if best_share and gain < _KEPT_GAIN * best_gain:
            break
        if gain >= ARMIJO * share**2 * second_order + share * slope_error - value_error:
            best_share, best_gain = share, max(gain, best_gain)
            if not is_ray:
                break
    return best_share, best_gain


def _move_in_models(product: Product, model: Quadratic, multipliers: Array) -> tuple[Array, bool]:
    """Maximize the model with each block's h replaced by its local model.

    A block's move is basis @ u with low ≤ u ≤ high, so this is a quadratic program in u.
    Gives the move, and whether it is a ray.
    """
    models = [
        block.local_model(*state) for block, *state in product.parts(multipliers, model.gradient)
    ]
    low, high = np.concatenate([c.low for c in models]), np.concatenate([c.high for c in models])
    slopes = np.concatenate([local.slope for local in models])
    if model.is_sparse:
        squares = [np.zeros(len(c.low)) if c.curvature is None else c.curvature**2 for c in models]
        hessian = model.factor if product.is_box else model.factor.plus(np.concatenate(squares))
        return hessian.minimize(model.gradient - slopes, TYPICAL * model.gradient_noise, low, high)

    def in_bases(values: Array, absolute: bool = False) -> Array:
        """Change the last axis from λ to u. Error bounds take the `absolute` basis."""
        pieces = [
            values[..., stretch] if local.basis is None
            else values[..., stretch] @ (np.abs(local.basis) if absolute else local.basis)
            for local, stretch in zip(models, product.factor_stretches, strict=True)
        ]  # fmt: skip
        return np.concatenate(pieces, axis=-1)

    # Stacking the local models' factors under R adds their Hessians to H.
    places = [*pairwise(accumulate([len(local.low) for local in models], initial=0))]
    factors = [in_bases(model.factor)]
    for local, (start, stop) in zip(models, places, strict=True):
        if (own := local.curvature) is not None:
            factors.append(np.zeros((len(own), len(low))))
            factors[-1][:, start:stop] = np.diag(own) if own.ndim == 1 else own
    quadratic = Quadratic(
        np.concatenate(factors),
        in_bases(model.gradient) - slopes,
        in_bases(model.factor_noise, absolute=True),
        in_bases(model.gradient_noise, absolute=True),
    )
    point, is_ray = minimize_between(quadratic, low, high)
    pieces = [point[start:stop] for start, stop in places]
    moves = [u if c.basis is None else c.basis @ u for c, u in zip(models, pieces, strict=True)]
    return np.concatenate(moves), is_ray
