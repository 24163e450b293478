"""Complete someone's weights and multipliers into a witness, for `Problem.certify`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvxgel.checker import DEFAULT_TOL, Certificate, Claim, Witness, check
from cvxgel.checker.directions import scores_and_slack
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.constraints import Instance
from cvxgel.data.arrays import Array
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
def certify(
    instance: Instance,
    ratios: Array | None,
    given: Mapping[Any, Any],
    mass: Sequence[float],
    tol: float,
) -> Certificate:
    """Check a candidate. `mass` has the user's μ for each sample."""
    form, claim = Form.of(instance, by_newton=True), instance.claim
    witness = _carried(instance, given) or Witness(_adopted(instance, given, ratios))
    witness = replace(
        witness, multipliers=_with_mass(instance, witness.multipliers, mass), ratios=ratios
    )
    certificate, _ = best = _checked(form, witness, tol)
    if certificate.status == "optimal":
        return certificate
    for direction in _levelled(claim, witness.multipliers):
        if (
            found := check(claim, replace(witness, direction=direction), tol)
        ).direction is not None:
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


def _carried(instance: Instance, given: Mapping[Any, Any]) -> Witness | None:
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


def _adopted(instance: Instance, given: Mapping[Any, Any], ratios: Array | None) -> tuple[Any, ...]:
    zeros = [np.zeros(1)] * len(instance.masses)
    parts = instance.parts([None] * len(instance.constraints))
    return *zeros, *(
        constraint.adopt(condition, given, ratios) for constraint, condition, _ in parts
    )


def _with_mass(
    instance: Instance, multipliers: Sequence[Any], mass: Sequence[float]
) -> tuple[Any, ...]:
    changed = list(multipliers)
    for k, (sample, mu) in enumerate(zip(instance.pool, mass, strict=True)):
        centring = instance.centring(multipliers, sample)
        # A μ that was exported from this very witness keeps the digits that it lost on the way.
        if instance.masses and (float(changed[k][0]) - centring) / sample.share != mu:
            changed[k] = np.array([sample.share * mu + centring])
    return tuple(changed)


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
