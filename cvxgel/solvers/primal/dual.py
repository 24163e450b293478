"""The dual as a CVXPY problem."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.solvers.form import Form
from cvxgel.solvers.primal.program import Equalities


class Dual:
    """Maximize 2n (h(λ) - Pψ(Ξλ)), in coordinates that make the columns comparable."""

    def __init__(self, form: Form) -> None:
        matrix, masses = form.matrix, np.array(form.masses)
        columns, unit = matrix.select(np.arange(matrix.width)), matrix.spread
        equalities = Equalities.whiten(form, columns, masses, np.zeros(len(unit)))
        others, rank = np.flatnonzero(~form.sets.fixed), len(equalities.target)
        self.coordinates = cp.Variable(rank + len(others) + 1, name="coordinates")
        whitened, rest, spare = (
            self.coordinates[:rank],
            self.coordinates[rank:-1],
            self.coordinates[-1],
        )
        unit = unit.copy()
        for own in (c for c in matrix.columns if c.is_identity):
            unit[own.place] = 1
        place = sparse.eye_array(len(unit), format="csc")[:, others] / unit[others]
        free_part = place @ rest if len(others) else cp.Constant(np.zeros(len(unit)))
        self.scores = columns @ free_part + (equalities.basis @ whitened if rank else 0)
        self.multipliers = free_part + (equalities.loading @ whitened if rank else 0)
        dual_term, constraints = form.sets.dual_dcp(free_part, unit)
        dual_term += equalities.target @ whitened if rank else 0
        # Contradictory equalities leave a direction that costs nothing and gains for ever.
        constraints += [spare == 0] if equalities.conflict is None else []
        self._form, self.gain, self.constraints = form, 2 * form.n * dual_term + spare, constraints

    def problem(self, scores: cp.Variable) -> cp.Problem:
        """The dual, with the scores Ξλ held in the given variable."""
        form = self._form
        total_psi, needed = form.divergence.psi_dcp(scores, 2 * form.n * np.array(form.masses))
        constraints = [scores == self.scores, *self.constraints, *needed]
        return cp.Problem(cp.Maximize(self.gain - total_psi), constraints)
