"""The answer to a problem, with its certificate."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cvxgel.arrays import Array, frozen
from cvxgel.constraints.base import Row, shaped_like
from cvxgel.duality.certificate import Certificate, Iteration, Outcome, Round
from cvxgel.duality.recession import unfold_multipliers
from cvxgel.inputs import read_sheet
from cvxgel.reports.diagnosis import why_infeasible
from cvxgel.reports.text import Printable, Report, Rounded, Table

_ROWS_SHOWN = 200


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Printable):
    r"""What `Problem.solve` returns. Its arrays are read-only, and no later solve changes it.

    .. math:: r_i = 1 + \varphi'(\mu + \lambda' \xi_i), \qquad w_i = p_i r_i

    Attributes
    ----------
    solver : str
        The route that gave this answer.
    certificate : Certificate
        The proof, which decides `status`.
    """

    solver: str
    certificate: Certificate
    _outcome: Outcome = field(repr=False)

    @property
    def status(self) -> str:
        """One of "optimal", "infeasible" and "inconclusive"."""
        return self.certificate.status

    @property
    def statistic(self) -> float:
        """W = 2n (I + penalties): inf if infeasible, and NaN if inconclusive."""
        # The dual value is the sharper end: its error is second order in the multipliers.
        return np.nan if self.status == "inconclusive" else max(self.certificate.lower, 0.0)

    @cached_property
    def ratios(self) -> Array | None:
        """dQ/dP by row, and 0 where the base weight is 0. None unless optimal."""
        ratios = self._outcome.ratios
        if self.status != "optimal" or ratios is None:
            return None
        return frozen(self._outcome.form.sample.restore(ratios))

    @cached_property
    def weights(self) -> Array | None:
        """The weights w by row. None unless optimal."""
        sample = self._outcome.form.sample
        return None if self.ratios is None else frozen(self.ratios * sample.restore(sample.masses))

    @cached_property
    def _multipliers(self) -> Array:
        with np.errstate(all="ignore"):
            return unfold_multipliers(self._outcome.form, self._outcome.multipliers)

    @property
    def mass_multiplier(self) -> float | None:
        """μ, which is 0 when the mass is free. None unless optimal."""
        return self._outcome.form.export(self._multipliers)[1] if self.status == "optimal" else None

    @property
    def multipliers(self) -> dict[Any, Any]:
        """`multiplier` of every term, in the form that `Problem.certify` takes."""
        self._require("optimal", "multipliers")
        return self._outcome.form.export(self._multipliers)[0]

    def multiplier(self, term: Any) -> Any:
        """The multiplier λ of one term, in the units of its data.

        With mass 1, and any `cov` held fixed, the statistic changes by 2nλ per unit of the target.
        On a face of the hull no finite λ may be optimal, and this one is only far out.

        Parameters
        ----------
        term : Constraint, or a variable from `expect` or `weights`

        Returns
        -------
        float, ndarray or DualMeasure
            One number per column of the data; for `ForAll` and `Dominates`, the touching points
            and their masses.
        """
        return _look_up(self.multipliers, term)

    def direction(self, term: Any) -> Any:
        """One term's part of the direction that proves infeasibility, shaped like `multiplier`."""
        self._require("infeasible", "separating direction")
        return _look_up(self._outcome.form.export(self._outcome.multipliers)[0], term)

    def expectation(self, data: Any) -> Any:
        r"""The weighted sum :math:`\sum_i w_i \, \text{data}_i` of any data on the same rows."""
        self._require("optimal", "weights")
        assert self.weights is not None
        sheet = read_sheet(data, "data")
        self._outcome.form.sample.require_rows(sheet, "data")
        return shaped_like(sheet, self.weights @ sheet.values)

    @property
    def rounds(self) -> tuple[Round, ...]:
        """The points, violation and statistic of each round of the exchange method, if any."""
        return self._outcome.rounds

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """The dual value and the predicted rise at each Newton iterate of the last round."""
        return tuple(self._outcome.iterations)

    @property
    def _collapsed(self) -> bool:
        return self.ratios is not None and bool(np.abs(self.ratios).max() <= self.certificate.tol)

    @cached_property
    def message(self) -> str:
        """The result in words, with the cause if the problem is infeasible."""
        certificate, form = self.certificate, self._outcome.form
        if self.status == "infeasible":
            return f"Infeasible. {why_infeasible(self._outcome)}"
        if self.status == "inconclusive":
            note = f" ({self._outcome.note})" * bool(self._outcome.note)
            return (
                f"Inconclusive{note}. The statistic is only known to lie between "
                f"{max(certificate.lower, 0):.7g} and {certificate.upper:.7g}. Try another solver "
                "or a larger tol; a target very near the edge of the hull is easier under QuasiEL."
            )
        sentences = [f"Optimal. The statistic is {self.statistic:.10g}."]
        if self._collapsed:
            sentences.append(
                "The solution collapsed to the zero measure: every weight is 0, so the statistic "
                "is at its ceiling and says nothing more about the data. Use normalize=True, or "
                "fewer constraints."
            )
        elif form.pinned is not None:
            sentences.append(
                "The constraints lie on the edge of what the data allow, which forces the ratios "
                f"of {np.count_nonzero(~np.isnan(form.pinned))} row(s) to a bound."
            )
        if certificate.checked_by == "search":
            sentences.append(
                "An index set could only be searched, so the statistic is proved only as a lower "
                "bound. True knots or curvature in ForAll would prove it for every t."
            )
        return " ".join(sentences)

    def summary(self) -> Report:
        """Each constraint's target, achieved value, slack and multiplier; then the weights.

        Returns
        -------
        str
            Plain text, which a notebook shows as tables.
        """
        form, certificate = self._outcome.form, self.certificate
        title = (
            f"{form.divergence!r} on {form.size:,} rows, solved by {self.solver}\n{self.message}"
        )
        if self.ratios is None:
            return Report.of(title)
        ratios = form.sample.select(self.ratios)
        weights = form.masses * ratios
        mass = weights.sum()
        totals = [
            ("total mass", mass),
            ("negative mass", -weights[weights < 0].sum()),
            ("smallest ratio", ratios.min()),
            ("largest ratio", ratios.max()),
            ("effective sample size", mass**2 / (weights @ weights) if weights.any() else 0.0),
        ]
        proof = (
            f"Certificate: {certificate.lower:.10g} <= W <= {certificate.upper:.10g}, residual "
            f"{certificate.residual:.1e}, checked by {certificate.checked_by}."
        )
        return Report.of(title, *self._constraint_lines(), Table(("", ""), totals), proof)

    def _constraint_lines(self) -> tuple[Table, str]:
        form, lines = self._outcome.form, []
        for block, own in form.split(self._multipliers):
            rows = block.summary(form.sample.select(self.weights), own)
            if len(rows) > _ROWS_SHOWN:
                rows = [*rows[:_ROWS_SHOWN], Row(f"and {len(rows) - _ROWS_SHOWN:,} more")]
            for *cells, slack, multiplier in rows:
                rounded = None if slack is None else Rounded(slack, 4)
                lines.append([block.term.title, *cells, rounded, multiplier])
        header = ("constraint", "label", "target", "achieved", "slack", "multiplier")
        note = "The mass is free, so a named constraint aims at its target times the total mass."
        return Table(header, lines), note * (not form.sample.normalize)

    def _require(self, status: str, what: str) -> None:
        if self.status != status:
            raise ValueError(f"this solution is {self.status}, so it has no {what}")

    def __repr__(self) -> str:
        return f"<Solution by {self.solver}: {self.message}>"


def _look_up(by_term: dict[Any, Any], term: Any) -> Any:
    for known, value in by_term.items():
        if known is term:
            return value
    raise ValueError(
        "this is not a term of the problem; pass one of its named constraints, or a variable "
        "from expect. A CVXPY constraint has its own dual_value"
    )
