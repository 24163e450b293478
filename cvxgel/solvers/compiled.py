"""Warm starts: what a problem keeps from one solve to the next.

When only the numbers change, Newton's method starts from the last multipliers, and the blocks keep
their layout. Re-solves, the levels of an interval and the steps along a profile all use this.

`form.py` defines a claim, its form, its blocks and their scores. `witnesses/proving.py` defines a
witness and the judge.
"""

from functools import cache, partial

import numpy as np

from cvxgel.checker.judge import Judge
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.exchange import exchange
from cvxgel.solvers.form import Form
from cvxgel.solvers.newton.light_rows import newton_with_floors
from cvxgel.solvers.objectives.unbounded import endless_descent
from cvxgel.solvers.outcome import Answer, Outcome
from cvxgel.solvers.routes import NEWTON, refusal, solve_afresh


class Compiled:
    """The last form of a problem, with the multipliers that solved it.

    Each solve may bring another claim, as long as it has the same kinds of condition. What is kept
    is only a start: if it leads to no optimum, the claim is solved as if it were new.
    """

    def __init__(self) -> None:
        self._last: Outcome | None = None

    def propose(self, judge: Judge, solver: str | None = None, warm_start: bool = True) -> Answer:
        """A witness for the judge's claim."""
        last, self._last = self._last, None
        outcome, name = None, NEWTON
        if last and warm_start and solver in (None, NEWTON):
            outcome = _unchanged(last, judge) or _from_earlier(
                last.form, last.candidate.multipliers, judge
            )
        descent = cache(partial(endless_descent, judge, solver))

        def ray_for(outcome: Outcome) -> Witness | None:
            return descent() if outcome.certificate.lower == -np.inf else None

        if outcome is None or not outcome.certificate.has_weights:
            # If W has no lower bound, every other route would fail too, and slowly.
            name, outcome = solve_afresh(judge, solver, lambda first: bool(ray_for(first)))
        if ray := ray_for(outcome):
            return Answer(ray, name)
        # On a face of the hull the dual has no maximum, so its multipliers are a poor start.
        if name == NEWTON and outcome.certificate.has_weights and not outcome.form.faces:
            self._last = outcome
        return outcome.answer(name)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Compiled, ()  # A conic solver's state cannot be pickled, so a copy starts empty.


def _unchanged(last: Outcome, judge: Judge) -> Outcome | None:
    """The last answer itself, if no number has changed and the checker still accepts it."""
    before, now = last.form.claim, judge.claim
    is_same = before.pool is now.pool and [*map(id, before.given)] == [*map(id, now.given)]
    values = zip(before.parameters, now.parameters, strict=False)
    if not (is_same and all(np.array_equal(old, new) for (_, old), (_, new) in values)):
        return None
    if not (certificate := judge(last.witness)).has_weights:
        return None
    return last._replace(
        certificate=certificate, rounds=last.rounds[-1:], iterations=last.iterations[-1:]
    )


@np.errstate(all="ignore")
def _from_earlier(earlier: Form, multipliers: Array, judge: Judge) -> Outcome | None:
    """Newton's method from the earlier answer, unless the new claim has another shape."""
    claim = judge.claim
    if [*map(type, claim.conditions)] != [*map(type, earlier.claim.conditions)]:
        return None
    form, start = earlier.carried_over(multipliers, claim, by_newton=True)
    return None if refusal(form, NEWTON) else exchange(form, newton_with_floors, judge, start)
