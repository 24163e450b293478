"""The best bounds so far on the value of an objective. `checker/values.py` says what proves each.

Weights that *reach* a level within the budget bound the value from below. A *ceiling* is
multipliers, or a direction, at some level, and bounds it from above.
"""

import numpy as np

from cvxgel.checker.values import AtLevel, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.solvers.outcome import Answer


class Bracket:
    """`best` is the best witness so far, and `answer` the route's own account of its weights."""

    def __init__(self, judge: ValueJudge) -> None:
        self.judge, self.best = judge, ValueWitness()
        self.answer: Answer | None = None
        # The last method's weights, before any repair. They give a scale until some are feasible.
        self.rough = AtLevel(-np.inf, Witness(()))

    @property
    def upper(self) -> float:
        """The bound that the ceiling gives."""
        return self.judge.upper(self.best.ceiling) if self.best.ceiling else np.inf

    @property
    def is_settled(self) -> bool:
        """Whether the checker is satisfied."""
        return self.judge(self.best).status != "inconclusive"

    def has_reached(self, level: float) -> bool:
        """Whether some weights are known to reach this level."""
        return self.best.reached is not None and self.best.reached.level >= level

    def allowed(self, ceiling: AtLevel | None = None) -> float:
        """The gap that the checker would allow under a ceiling, before it widens the bounds."""
        weights = self.best.reached or self.rough
        proof = self.judge(ValueWitness(weights, ceiling or self.best.ceiling))
        return proof.allowed - 2 * proof.widening

    def offer(self, level: float, answer: Answer) -> bool:
        """Offer both bounds of a solve at a level. Gives whether the best two now meet."""
        self.offer_weights(level, answer)
        return self.offer_ceiling(AtLevel(level, answer.witness))

    def offer_weights(self, level: float, answer: Answer) -> None:
        """Keep them if they reach the highest level so far."""
        judge, witness = self.judge, answer.witness
        if not self.has_reached(level) and judge.is_within(judge.at(level), witness):
            self.best, self.answer = self.best._replace(reached=AtLevel(level, witness)), answer

    def offer_ceiling(self, ceiling: AtLevel) -> bool:
        """Keep it if a lower level would meet it than any so far. Gives whether the bounds meet.

        That need not be the tightest: where the data play no part, a backend's noise in the scores
        would pass for a tiny scale.
        """
        upper = self.judge.upper(ceiling)
        if not self.upper < np.inf or (
            upper < np.inf and upper - self.allowed(ceiling) <= self.upper - self.allowed()
        ):
            self.best = self.best._replace(ceiling=ceiling)
        return self.is_settled
