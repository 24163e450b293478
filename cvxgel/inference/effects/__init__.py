"""The effect of a treatment, after weights have balanced the covariates."""

from cvxgel.inference.effects.effect import treatment_effect
from cvxgel.inference.effects.result import TreatmentEffect

__all__ = ["TreatmentEffect", "treatment_effect"]
