"""Walk out from a point until a statistic reaches its critical value, with no bracket given."""

from collections.abc import Callable

import numpy as np

from cvxgel.solvers.outcome import InconclusiveError

# A region that goes on for this many first steps is reported as unbounded.
_FAR = 1e8


def crossing(
    evaluate: Callable[[float], tuple[float, float]],
    critical: float,
    step: float,
    edge: float = np.inf,
) -> float:
    """The distance at which the statistic reaches `critical`, or inf if it never does.

    `evaluate` gives the statistic at a distance, which may be inf, and its slope, which may be
    NaN. The statistic is below `critical` at 0, and infinite past `edge`. Its square root is
    nearly linear, so Newton's method runs on that, inside a bracket.
    """
    goal = np.sqrt(critical)
    inside, outside, distance = 0.0, np.inf, min(step, edge)
    last, last_miss, moves = 0.0, -goal, [np.inf, np.inf]
    for _ in range(400):
        statistic, slope = evaluate(distance)
        miss = np.sqrt(statistic) - goal
        if abs(miss) <= 1e-10 * goal or (miss < 0 and distance == edge):
            return distance
        inside, outside = (distance, outside) if miss < 0 else (inside, distance)
        if outside - inside <= 1e-13 * inside:
            return inside
        if inside > _FAR * step:
            return np.inf
        with np.errstate(all="ignore"):
            secant = np.float64(miss - last_miss) / (distance - last)
            rate = secant if np.isnan(slope) else slope / (2 * np.sqrt(statistic))
            guess = distance - miss / rate
        last, last_miss = distance, miss
        if outside == np.inf:
            distance = min(guess if inside < guess < 8 * inside else 8 * inside, edge)
        else:
            trusted = inside < guess < outside and abs(guess - last) < moves[-2] / 2
            distance = guess if trusted else (inside + outside) / 2
            moves.append(abs(distance - last))
    raise InconclusiveError("the search for the end of the region did not converge")
