"""Complete someone's weights and multipliers into a witness, for `Problem.certify`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from cvxgel.checker import DEFAULT_TOL, Certificate, Claim, Witness, check
from cvxgel.checker.directions import scores_and_slack
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.constraints import Instance
from cvxgel.data.arrays import EPS, Array
from cvxgel.divergences.base import Divergence
from cvxgel.solvers.form import Form
from cvxgel.solvers.repair import check_repaired
from cvxgel.solvers.routes import NEWTON, refusal, solve_by


class Multipliers(dict[Any, Any]):
    """λ by term, with the rest of the witness that they came from.

    `Problem.certify` takes the faces of the hull and the cuts of a custom set from there, if the
    entries are unchanged. From a plain dict it has to find them again.
    """

    def __init__(self, instance: Instance, witness: Witness) -> None:
        super().__init__(instance.export(witness.multipliers))
        self.terms, self.witness = instance.terms, witness

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


@np.errstate(all="ignore")
def certify_witness(instance: Instance, witness: Witness, tol: float) -> Certificate:
    """Check someone's witness, after trying it as a direction and looking for its faces."""
    form = Form.of(instance, by_newton=True)
    claim = instance.claim
    ratios = witness.ratios
    certificate, _ = best = _checked(form, witness, tol)
    if certificate.status != "inconclusive":
        return certificate
    for direction in _levelled(claim, witness.multipliers):
        found = check(claim, replace(witness, direction=direction), tol)
        if found.direction is not None:
            return found
    if ratios is not None and certificate.upper < np.inf and (faces := _faces(form, ratios)):
        on_face = _checked(form, replace(witness, faces=faces), tol)
        best = max(best, on_face, key=lambda own: own[0].lower)
    return best[0]


def _checked(form: Form, witness: Witness, tol: float) -> tuple[Certificate, Witness]:
    """The residual stays that of the weights as they were given."""
    claim = form.instance.claim
    certificate, repaired = check_repaired(form, claim, witness, tol, tol)
    if repaired.ratios is not witness.ratios:
        given = check(claim, replace(repaired, ratios=witness.ratios), tol)
        certificate = replace(
            certificate, residual=min(max(certificate.residual, given.residual), tol)
        )
    return certificate, repaired


def carried(instance: Instance, given: Mapping[Any, Any]) -> Witness | None:
    """The witness behind a solution's own multipliers, unless they have been changed."""
    if not isinstance(given, Multipliers) or given.terms != instance.terms:
        return None
    exported = instance.export(given.witness.multipliers)
    if len(exported) == len(given) and all(
        _same(own, given.get(term)) for term, own in exported.items()
    ):
        return given.witness
    return None


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, DualMeasure):
        return isinstance(theirs, DualMeasure) and all(map(np.array_equal, ours, theirs))
    return np.array_equal(ours, theirs)


def with_mass(
    instance: Instance, multipliers: Sequence[Any], mass: Sequence[float | None]
) -> tuple[Any, ...]:
    """The multipliers with the user's μ for each sample, or else with the best one."""
    changed = list(multipliers)
    for k, (sample, mu) in enumerate(zip(instance.pool, mass, strict=True)):
        if not instance.masses:
            break
        centring = instance.centring(multipliers, sample)
        if mu is None:
            changed[k] = np.zeros(1)
            scores = scores_and_slack(instance.pool, instance.claim.supports(changed))[0]
            own = instance.divergence.on_rows(sample.place)
            changed[k] = np.array(
                [sample.share * _best_shift(own, scores[sample.place], sample.masses)]
            )
        # A μ that was exported from this very witness keeps the digits that it lost on the way.
        elif (float(changed[k][0]) - centring) / sample.share != mu:
            changed[k] = np.array([sample.share * mu + centring])
    return tuple(changed)


def _best_shift(divergence: Divergence, scores: Array, masses: Array) -> float:
    """The μ that maximizes μ - Pψ(μ + x): the ratios then have mean 1."""

    def excess(mu: float) -> float:
        value, ratios, _ = divergence.psi(scores + mu)
        is_inside = np.isfinite(value).all()
        outside = 1.0 if mu + scores.max() > 0 else -1.0
        return float(np.tanh(masses @ ratios - 1)) if is_inside else outside

    # ψ'(0) = 1, so the root lies between the shifts that put all the scores on one side of 0.
    low, high = -scores.max(), -scores.min()
    if not np.isfinite([low, high]).all() or excess(low) * excess(high) >= 0:
        return float(np.nan_to_num(low))
    best = brentq(excess, low, high, xtol=EPS * max(abs(low), abs(high), EPS), disp=False)
    return float(best if np.isfinite(divergence.psi(scores + best)[0]).all() else low)


def _levelled(claim: Claim, multipliers: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The multipliers as a direction: as they are, and with each μ at its best."""
    yield multipliers
    if claim.pool.normalize:
        scores = scores_and_slack(claim.pool, claim.supports(multipliers))[0]
        for extreme in (np.max, np.min):
            shifts = [sample.share * extreme(scores[sample.place]) for sample in claim.pool]
            yield *map(np.subtract, multipliers, shifts), *multipliers[len(shifts) :]


def _faces(form: Form, ratios: Array) -> tuple[tuple[Any, ...], ...]:
    """Weights at the end of their range may lie on a face. Only a solve can find its direction."""
    low, high = form.divergence.ratio_range
    if not ((ratios <= low) | (ratios >= high)).any() or refusal(form, NEWTON):
        return ()
    return solve_by(form, NEWTON, DEFAULT_TOL).witness.faces
