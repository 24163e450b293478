"""The KKT conditions, each as a formula beside what the solution makes of it."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.directions import pinned_by, scores_and_slack
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.constraints.base import Solved
from cvxgel.constraints.custom.custom_set import point_of
from cvxgel.constraints.custom.dual_values import dual_values
from cvxgel.constraints.custom.printing import show_constant
from cvxgel.derivation.dual import Dual
from cvxgel.reports.typeset import as_plain
from cvxgel.solution import Solution

_MOST_SHOWN = 9


class KktCondition(NamedTuple):
    """One condition, and by how much the solution misses it."""

    name: str
    formula: str
    miss: float


def kkt_conditions(solution: Solution, dual: Dual) -> list[KktCondition]:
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
    drift = np.abs(found - ratios)[free] / np.maximum(1, np.abs(ratios[free]))
    gap, residual = solution.certificate.gap, solution.certificate.residual
    count = sum(len(part.unknowns) or 1 for part in dual.parts)
    primal = "Σ w = 1, " * claim.pool.normalize + ("(1)" if count == 1 else f"(1) to ({count})")
    signs = [as_plain(own.text) for own in dual.requirements if own.text]
    return [
        KktCondition("primal feasibility", primal, residual),
        KktCondition(
            "dual feasibility",
            ", ".join(["ψ(x_i) < ∞", *signs[:2], *["..."] * (len(signs) > 2)]),
            outside,
        ),
        KktCondition("stationarity", "r_i = ψ′(x_i)", float(drift.max(initial=0))),
        KktCondition("complementary slackness", "2n Σ multiplier × slack = 0", gap - scale * young),
        KktCondition("duality gap", "primal − dual = 0", gap),
    ]


def slackness(solution: Solution, dual: Dual) -> list[KktCondition]:
    """Complementary slackness for each of the user's inequalities, on the scale of W."""
    instance, witness, found = solution.instance, solution.witness, []
    assert witness.ratios is not None
    pairs = zip(instance.parts(witness.multipliers), dual.parts, strict=True)
    for k, ((_, condition, own), part) in enumerate(pairs, len(instance.masses)):
        if not part.unknowns or own is None or len(part.products) < len(condition.lifted.locations):
            continue
        lifted = condition.lifted
        z = point_of(condition, Solved(witness.ratios, witness.auxiliary.get(k)))
        products = np.where(own.rows != 0, own.rows * lifted.rows(z), 0.0)
        for where, (number, text) in zip(lifted.locations, part.products.items(), strict=False):
            matrices = [
                cut
                for cut in own.cuts
                if where.matrices.start <= cut.part - len(lifted.nodes) < where.matrices.stop
            ]
            miss = sum(
                c.multipliers @ np.vecdot(c.point @ lifted.curved[c.part].matrix(z), c.point)
                for c in matrices
            )
            if (
                not lifted.is_equality[where.rows].all()
                or where.matrices.stop > where.matrices.start
            ):
                miss = 2 * instance.pool.n * (miss - products[where.rows].sum())
                found.append(
                    KktCondition(f"   for ({number})", f"{as_plain(text)} = 0", float(miss))
                )
    return found


def multiplier_rows(solution: Solution, dual: Dual) -> list[tuple[str, str, str, str]]:
    """Each multiplier's symbol, what it belongs to, its value, and any slack beside it."""
    instance, witness, rows = solution.instance, solution.witness, []
    assert witness.ratios is not None
    pairs = zip(instance.parts(witness.multipliers), dual.parts, strict=True)
    for k, ((term, condition, own), part) in enumerate(pairs, len(instance.masses)):
        if (custom := term.written(instance.pool)) is None:
            [value] = term.export(condition, own).values()
            symbol = as_plain(part.slopes[term].text).replace("η", "λ")
            rows.append((symbol, term.title, _shown(value), ""))
            continue
        solved = Solved(witness.ratios, witness.auxiliary.get(k))
        values = condition.lifted.rows(point_of(condition, solved))
        prices = dual_values(custom.constraints, condition, own)
        # A named constraint is written afresh each time, so its multipliers go by position.
        found = zip(
            custom.constraints,
            condition.lifted.locations,
            prices,
            part.unknowns.values(),
            strict=False,
        )
        for constraint, where, price, (_, unknowns) in found:
            is_inequality = isinstance(constraint, cp.constraints.Inequality)
            slack = _shown(-values[where.rows].squeeze(), 3) * is_inequality
            for (symbol, *_), value in zip(unknowns, price or (), strict=False):
                shown = _shown(value / (2 * instance.pool.n))
                rows.append((as_plain(symbol.text), custom.label_of(constraint), shown, slack))
        for variable, value in term.export(condition, own).items() if custom is term else ():
            formula = as_plain(part.slopes[variable].text)
            rows.append((f"λ_{custom.printer(variable)}", f"= {formula}", _shown(value), ""))
    return rows


def _shown(value: Any, digits: int = 5) -> str:
    values = np.asarray(value.masses if isinstance(value, DualMeasure) else value, dtype=float)
    if values.size > _MOST_SHOWN:
        return (
            f"{values.size:,} numbers, from {values.min():.{digits}g} to {values.max():.{digits}g}"
        )
    return show_constant(
        np.vectorize(lambda own: float(f"{own:.{digits}g}"), [float])(values), _MOST_SHOWN
    )
