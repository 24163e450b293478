"""The split of a sparse system into a core and a dense border."""

import numpy as np
import pytest
from scipy import sparse

from cvxgel.solvers.linalg.bordered import Bordered, shortest_solution


def test_rows_that_are_long_only_through_the_border_stay_in_the_core():
    """As in a portfolio's loss, where each of many rows has an entry for every asset."""
    rng = np.random.default_rng(0)
    returns = sparse.csr_array(rng.normal(size=(400, 40)))
    matrix = sparse.block_array(
        [[sparse.eye_array(400), returns], [returns.T, -sparse.eye_array(40)]], format="csr"
    )
    system, target = Bordered(matrix), rng.normal(size=440)
    assert system.border.tolist() == list(range(400, 440))
    assert matrix @ system.factor(matrix, np.zeros((0, 0)))(target) == pytest.approx(target)


@pytest.mark.parametrize("nearness", [1, 1e-9, 0])
def test_the_shortest_solution_of_equations_in_any_units_that_are_nearly_dependent(nearness):
    first, second = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 2)))[0].T
    matrix = np.array([1e-8 * first, 1e8 * (first + nearness * second)])
    x = second if nearness else first  # It lies in the span of the rows, so it is the shortest.
    assert shortest_solution(matrix, matrix @ x) == pytest.approx(x, abs=1e-5)
