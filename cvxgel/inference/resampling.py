"""The statistic on resamples, on sign flips and on single columns, solved in batches."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgel.checker.batch import BatchClaim
from cvxgel.constraints import Moments, Ridge
from cvxgel.data.arguments import read_count
from cvxgel.data.arrays import Array
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.parallel import run_all
from cvxgel.solvers.batch import solve_batch

RESAMPLES = 1999
MAX_RESAMPLES = 10_000_000
# The draws of one task have about this many entries between them.
_TASK_ENTRIES = 2**19

Draw = Callable[[int, np.random.Generator], Array]


def draw_all(draw: Draw, entries: int, resamples: int, rng: Any, n_jobs: int | None) -> Array:
    """Call ``draw(count, generator)`` in blocks, where one draw works on so many `entries`.

    The blocks and their seeds are fixed first, so the result is the same for any `n_jobs`.
    """
    if read_count(resamples, "resamples") > MAX_RESAMPLES:
        raise ValueError(f"resamples must be at most {MAX_RESAMPLES:,}, not {resamples:,}")
    size = max(1, _TASK_ENTRIES // entries)
    counts = [min(size, resamples - first) for first in range(0, resamples, size)]
    entropy = np.random.default_rng(rng).integers(2**63, size=2).tolist()
    seeds = np.random.SeedSequence(entropy).spawn(len(counts))
    tasks = list(zip(counts, seeds, strict=True))
    return np.concatenate(run_all(partial(_draw_block, draw), tasks, n_jobs, "resamples"))


def _draw_block(draw: Draw, task: tuple[int, np.random.SeedSequence]) -> Array:
    return draw(task[0], np.random.default_rng(task[1]))


def random_signs(count: int, n: int, generator: np.random.Generator) -> Array:
    """`count` rows of n independent signs."""
    return generator.choice([-1.0, 1.0], (count, n))


def bootstrap(
    likelihood: Likelihood, xi: Array, white: Array, count: int, generator: np.random.Generator
) -> Array:
    """W on resamples of the centred rows `xi`, which `white` whitens. Each is a set of masses."""
    n, sample = len(xi), likelihood.sample
    picks = generator.integers(n, size=(count, n))
    picks += n * np.arange(count)[:, None]
    masses = np.bincount(picks.ravel(), minlength=count * n).reshape(count, n) * sample.masses
    masses = masses / masses.sum(axis=1, keepdims=True)

    def alone(b: int) -> float:
        rows = picks[b] - n * b
        resampled = replace(likelihood, divergence=likelihood.divergence.on_rows(rows))
        return resampled.solve(Moments(xi[rows]), sample.masses[rows]).statistic

    return _statistics(likelihood, xi, white, masses, None, None, alone)


def flipped_ridge(
    likelihood: Likelihood,
    features: Array,
    delta: float,
    count: int,
    generator: np.random.Generator,
) -> Array:
    """The penalized W under random signs. The columns of `features` are orthogonal under P."""
    sample, signs = likelihood.sample, random_signs(count, len(features), generator)
    variances = sample.masses @ np.square(features) + delta
    masses = np.array(sample.masses)[None]

    def alone(b: int) -> float:
        return likelihood.solve(Ridge(signs[b, :, None] * features, delta=delta)).statistic

    return _statistics(likelihood, features, np.diag(variances**-0.5), masses, signs, delta, alone)


def column_statistics(likelihood: Likelihood, columns: Array) -> Array:
    """W for the mean of each row of `columns` being 0, one at a time. None may be all 0."""
    sample, n = likelihood.sample, columns.shape[1]
    masses, parts = np.array(sample.masses), []
    for block in np.array_split(columns, min(len(columns), 1 + columns.size // _TASK_ENTRIES)):
        scaled = block / np.abs(block).max(axis=1, keepdims=True)
        scaled /= np.sqrt(np.square(scaled) @ masses)[:, None]
        ones, alone = np.ones((n, 1)), partial(_column_alone, likelihood, block)
        parts.append(_statistics(likelihood, ones, np.eye(1), masses[None], scaled, None, alone))
    return np.concatenate(parts)


def _column_alone(likelihood: Likelihood, columns: Array, b: int) -> float:
    return likelihood.solve(Moments(columns[b])).statistic


def _statistics(
    likelihood: Likelihood,
    xi: Array,
    white: Array,
    masses: Array,
    factors: Array | None,
    delta: float | None,
    alone: Callable[[int], float],
) -> Array:
    """What the batch cannot certify, such as an infeasible member, is solved `alone`."""
    divergence, sample = likelihood.divergence, likelihood.sample
    claim = BatchClaim(divergence, xi, masses, factors, sample.n, sample.normalize, delta)
    statistics = solve_batch(claim, white)
    for b in np.flatnonzero(np.isnan(statistics)).tolist():
        statistics[b] = alone(b)
    return statistics
