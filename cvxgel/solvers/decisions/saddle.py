"""From a backend's saddle point of w'loss(x) to a witness for each bound on a decision's value.

At a saddle point x is the best decision against w, and w is the worst case at x. So the multipliers
of the constraints on x give the floor, and those of the constraints on w give the ceiling. Neither
takes another solve.

`cone_form.py` finds the saddle point, and `decision.py` defines the words.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxgel.checker.directions import scores_and_slack
from cvxgel.checker.judge import Judge
from cvxgel.checker.tolerances import EVALUATION
from cvxgel.checker.values import AtLevel
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.condition import Combination
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.solvers.cones.balancing import Tied
from cvxgel.solvers.cones.combinations import from_solution
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.cones.frame import Frame
from cvxgel.solvers.decisions.decision import Decision, Worst
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.witnesses.proving import REPAIRABLE
from cvxgel.solvers.witnesses.repair import check_repaired, mixed, witness_of

# The weights aim this share of the budget inside it.
INSIDE = 2e-8
# A ratio within this share of an end of its range is at that end, and so is W of its budget.
_AT_END = 1e-4
# A multiplier below this share of the largest is that of an idle constraint.
_IDLE = 1e-7
# With a slack budget few weights reach the worst case, and a later solve for those of least W would
# fail. So the level that they are said to reach is lower by this share of the allowed gap.
_ROOM = 0.01


class Saddle(NamedTuple):
    """A backend's answer. A row's score is that of `weights`, plus `price` · (loss - `centre`)."""

    decision: Decision
    form: Form  # Of the ball.
    frame: Frame
    solution: ConeSolution  # The decision, with the multipliers of its set.
    weights: Candidate
    price: float
    centre: float

    def offer(self) -> bool:
        """Offer the floor, and then the decision. Gives whether they settle it."""
        decision, form = self.decision, self.form
        budget, judge = decision.judge.budget, Judge(form.claim)
        proof, witness = check_repaired(form, judge, witness_of(form, self.weights), REPAIRABLE)
        binds = proof.upper > budget * (1 - _AT_END)
        if proof.upper < np.inf:
            if budget and (excess := proof.upper / budget - 1 + INSIDE / 2) > 0:
                # They are over the budget, so mix them with the centre of the ball.
                room = 1 - judge(decision.centre).upper / budget
                witness = mixed([witness, decision.centre], np.array([room, excess]))
            # Moving the weights is the quicker way to a floor, but can take them out of the ball.
            for may_move in (True, False) if budget else (False,):
                if decision.offer_floor(self._floor(witness, binds, may_move), witness.auxiliary):
                    break
        known = partial(self._worst_case, binds) if budget and decision.best.floor else None
        return decision.offer_point(self.solution.point, self.frame.unit, known)

    def _floor(self, witness: Witness, binds: bool, may_move: bool) -> Combination:
        """Move the tangents, and perhaps the weights, as little as lets every variable cancel."""
        ratios = witness.ratios
        assert ratios is not None
        decision, form, frame, solution, *_ = self
        lifted, rows = decision.lifted, decision.sample.select(decision.rows)
        # Newton's form reads bounds on single weights into the range of the ratios.
        low, high = Form.of(form.claim, by_newton=True).divergence.ratio_range
        is_free = may_move & (np.minimum(ratios - low, high - ratios) > _AT_END * np.abs(ratios))

        values, held = lifted.rows(solution.point), _held_means(form, self.weights.multipliers)
        if binds:  # At the optimum, holding the mean loss also holds W, to first order.
            held = np.c_[held, values[rows] - form.masses @ values[rows]]

        # By complementary slackness a row's slack or its multiplier is 0. So where the slack is
        # much the larger, the multiplier is only the backend's error.
        sizes = lifted.rows.propagate(frame.unit)
        contributions = np.abs(solution.rows) * sizes
        is_slack = -values / sizes > contributions / contributions[rows].sum() / _AT_END
        multipliers = np.where(is_slack & ~lifted.is_equality, 0.0, solution.rows)
        multipliers[decision.rows] = decision.weights(ratios)
        tied = Tied(np.setdiff1d(decision.rows, rows[is_free], assume_unique=True), rows, held)
        return from_solution(lifted, frame, solution._replace(rows=multipliers), 0, tied)

    def _worst_case(self, binds: bool, losses: Array) -> Worst:
        """The floor's weights, and the multipliers that hold the mean loss to their level."""
        decision, form = self.decision, self.form
        best, judge = decision.best, decision.judge
        assert best.floor is not None
        weights = decision.sample.select(best.floor.rows[decision.rows])
        level = float(np.average(decision.sample.select(losses), weights=weights))
        room = 0 if binds else _ROOM * judge.tol * judge.standard_deviation(losses)
        level -= room + EVALUATION * abs(level)
        claim = judge.of_worst_case(losses).at(level).claim
        mu, *others = form.express(self.weights._replace(is_ray=not binds), form.claim)
        others.append(np.array([self.price]))
        # The claim centres the losses elsewhere, and μ makes up the difference.
        mu = mu + self.price * (claim.conditions[-1].support(None).columns[0].centre - self.centre)
        witness = Witness((mu, *others), weights / form.masses, best.auxiliary)
        if binds:
            return Worst(witness, AtLevel(level, witness))
        # With a slack budget they are a direction, in which no score may favour an infinite ratio.
        scores = scores_and_slack(claim.pool, claim.supports(witness.multipliers))[0]
        mu = mu - scores.max(where=np.isinf(form.divergence.ratio_range[1]), initial=0)
        ceiling = AtLevel(level, Witness((mu, *others), direction=(mu, *others)))
        return Worst(replace(witness, multipliers=(None,) * len(claim.conditions)), ceiling)


def _held_means(form: Form, multipliers: Array) -> Array:
    """Columns whose means must stay while the weights move: equalities, and active constraints."""
    effects = np.abs(multipliers) * form.matrix.column_sizes
    is_active, held = effects > _IDLE * effects.max(initial=0), []
    for block, stretch in zip(form.blocks, form.product.stretches, strict=True):
        is_held = block.fixed | (is_active[stretch] & block.is_box)
        held.append(dense(form.matrix.select(stretch.start + np.flatnonzero(is_held))))
        if not block.is_box and is_active[stretch].any():  # A curved set needs only its normal.
            normal = np.zeros(len(multipliers))
            normal[stretch] = (multipliers * is_active)[stretch]
            held.append(form.matrix.scores(normal)[:, None])
    return np.hstack(held)
