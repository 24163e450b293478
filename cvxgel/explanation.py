"""The derivation of the dual of the user's own problem, with a solution's numbers in it."""

from collections.abc import Sequence

import numpy as np

from cvxgel.checker.directions import pinned_by, scores_and_slack
from cvxgel.checker.indexed.function import show_index
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.constraints import Constraint, Statement
from cvxgel.data.labels import list_some
from cvxgel.divergences import Divergence
from cvxgel.reports.summary import constraint_table
from cvxgel.reports.text import Heading, Part, Report, Rounded, Table
from cvxgel.reports.typeset import Equations, as_latex
from cvxgel.solution import Solution


class Explanation(Report):
    """What `Problem.explain` returns: plain text, which a notebook typesets.

    Attributes
    ----------
    kkt : dict
        By how much the solution misses each KKT condition. Empty unless it is optimal.
    qualified : bool or None
        Whether the constraint qualification holds. None if that could not be decided.
    """

    kkt: dict[str, float]
    qualified: bool | None

    @property
    def latex(self) -> str:
        """The body of a LaTeX document. It needs the package amsmath."""
        return "\n\n".join(as_latex(p) if isinstance(p, str) else p.latex() for p in self._parts)

    def _repr_latex_(self) -> str:
        return self.latex


def explain(solution: Solution, qualification: tuple[bool | None, str]) -> Explanation:
    """The derivation, and then what `solution` makes of it."""
    instance, pool, terms = solution.instance, solution.instance.pool, solution.instance.terms
    statements = [term.statement(pool.normalize).numbered(k) for k, term in enumerate(terms, 1)]
    legend = [
        f"Term {k}, {term.title}: {statement.legend}"
        for k, (term, statement) in enumerate(zip(terms, statements, strict=True), 1)
    ]
    setting = (
        f"{instance.divergence!r} on n = {pool.size:,} rows. Row i has the base mass p, the "
        "ratio r and the weight w = p r."
    )
    kkt = _kkt(solution) if solution.status == "optimal" else []
    qualified, verdict = qualification
    explanation = Explanation.of(
        "\n".join([setting, *legend]),
        *_derivation(instance.divergence, statements, pool.normalize),
        Heading("KKT conditions"),
        solution.message,
        *(_numbers(solution, kkt) if kkt else _without_numbers(solution)),
        Heading("Constraint qualification"),
        verdict,
    )
    explanation.kkt, explanation.qualified = {name: miss for name, _, miss in kkt}, qualified
    return explanation


def _sum(terms: Sequence[str]) -> str:
    return " + ".join(filter(None, terms)).replace("+ −", "− ")


def _within(symbol: str, ends: tuple[float, float], sign: str) -> str:
    low, high = f"{ends[0]:.7g} {sign} ", f" {sign} {ends[1]:.7g}"
    limits = low * (ends[0] > -np.inf) + symbol + high * (ends[1] < np.inf)
    return f' "for" {limits}' * (limits != symbol)


def _derivation(divergence: Divergence, statements: list[Statement], normalize: bool) -> list[Part]:
    ends = float(np.min(divergence.ratio_range[0])), float(np.max(divergence.ratio_range[1]))
    formulas, least = divergence.formulas, np.array(ends[:1])
    with np.errstate(all="ignore"):
        sign = "<" if least[0] > -np.inf and divergence.cost(least)[0] == np.inf else "≤"
    cost, mu = "Σ_i p_i φ^*(r_i − 1)", "μ" * normalize
    constraints = ["Σ_i w_i = 1"] * normalize + [line for s in statements for line in s.primal]
    signs = [line for s in statements for line in s.signs]
    constant = [mu, *(s.dual for s in statements)]
    return [
        Heading("Primal"),
        Equations(
            [
                f"W = 2n min_r [{_sum([cost, *(s.penalty for s in statements)])}]",
                *(f'"where" {line}' for s in statements for line in s.moments),
                *(f'"subject to" {line}' for line in constraints),
            ]
        ),
        Heading("Lagrangian"),
        "Each constraint gets a multiplier, and together they give each row a score x. For "
        "feasible weights, L is at most the primal objective.",
        Equations(
            [
                f"L = {_sum([cost, '−Σ_i p_i r_i x_i', *constant])}",
                f"x_i = {_sum([mu, *(s.score for s in statements)])}",
            ]
        ),
        Heading("Conjugate"),
        "L splits by row, and minimizing one row over its ratio leaves the conjugate.",
        Equations(
            [
                'min_r [φ^*(r − 1) − r x] = −ψ(x) "with" ψ(x) = x + φ(x)',
                f"φ^*(r − 1) = {formulas.conjugate}{_within('r', ends, sign)}",
                f"φ(x) = {formulas.phi}{_within('x', divergence.domain, '<')}",
            ]
        ),
        Heading("Dual"),
        Equations(
            [
                f"W = 2n max_{{{'μ, ' * normalize}λ}} [{_sum([*constant, '−Σ_i p_i ψ(x_i)'])}]",
                *(f'"subject to" {line}' for line in signs),
            ]
        ),
        Heading("From multipliers to weights"),
        Equations([f'w_i = p_i ψ′(x_i) "with" ψ′(x) = {formulas.ratio}']),
    ]


def _kkt(solution: Solution) -> list[tuple[str, str, float]]:
    """Complementary slackness is what is left of the gap after the rows' Fenchel-Young gaps."""
    claim, witness = solution.instance.claim, solution.witness
    assert witness.ratios is not None
    masses, scale, found = claim.pool.masses, 2 * claim.pool.n, witness.ratios
    scores = scores_and_slack(claim.pool, claim.supports(witness.multipliers))[0]
    pinned = pinned_by(claim, witness.faces)
    free = np.ones(len(scores), dtype=bool) if pinned is None else np.isnan(pinned)
    with np.errstate(all="ignore"):
        psi, ratios, _ = claim.divergence.psi(scores)
        young = float(masses[free] @ (claim.divergence.cost(found) + psi - found * scores)[free])
    outside = float(np.count_nonzero(~np.isfinite(psi[free])))
    drift = float(
        np.max(np.abs(found - ratios)[free] / np.maximum(1, np.abs(ratios[free])), initial=0)
    )
    gap, residual = solution.certificate.gap, solution.certificate.residual
    return [
        ("primal feasibility", "the largest relative violation of a constraint", residual),
        ("dual feasibility", "the rows whose score is outside the domain of ψ", outside),
        ("stationarity", "the largest relative difference of r from ψ′(x)", drift),
        (
            "complementary slackness",
            "multiplier times slack, summed, times 2n",
            gap - scale * young,
        ),
        ("duality gap", "primal minus dual", gap),
    ]


def _numbers(solution: Solution, kkt: list[tuple[str, str, float]]) -> list[Part]:
    rows = [(name, meaning, Rounded(miss)) for name, meaning, miss in kkt]
    mass = f"The multiplier of the mass is μ = {solution.mass_multiplier}."
    return [
        Table(("condition", "measured by", "miss"), rows),
        *constraint_table(solution.instance, solution.witness),
        mass * solution.instance.pool.normalize,
    ]


def _without_numbers(solution: Solution) -> list[Part]:
    if solution.status != "infeasible":
        return []
    direction = solution.witness.direction or ()
    by_term, mass = solution.instance.export(direction), solution.instance.export_mass(direction)
    rows = [("μ", f"{mass:.7g}")] * solution.instance.pool.normalize
    for term, own in by_term.items():
        name = term.title if isinstance(term, Constraint) else term.name()
        if isinstance(own, DualMeasure):
            parts = [
                f"{m:.7g} at {show_index(tuple(np.ravel(t)))}" for t, m in zip(*own, strict=True)
            ]
        else:
            parts = [f"{entry:.7g}" for entry in np.ravel(own)]
        rows.append((f"λ of {name}", list_some(parts) or "0"))
    return [
        "There is no KKT point. The dual rises without bound along this direction.",
        Table(("multiplier", "direction"), rows),
    ]
