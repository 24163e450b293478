"""The weights of a sample sum to 1."""

import numpy as np

from cvxgel.checker.finite import Between
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.component import Component, Setting
from cvxgel.data.arrays import constant, frozen
from cvxgel.data.columns import Columns
from cvxgel.data.samples import Pool, Sample
from cvxgel.sets import Box

_ONE, _ZERO = frozen(np.ones(1)), frozen(np.zeros(1))
_POINT = Box.point(_ONE)


class Mass(Constraint):
    """The mean of a column of ones is 1. Its multiplier is μ."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.rows = sample.label, sample.rows

    def condition(self, pool: Pool) -> Between:
        sample = pool[self.sample]
        return Between([Columns(sample, constant(1.0, sample.size)[:, None], _ZERO)], _ONE, _ONE)

    def component(self, condition: Between, setting: Setting) -> Component:
        return Component(condition, condition.columns, _POINT)
