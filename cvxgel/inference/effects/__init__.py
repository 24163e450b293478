"""The effect of a treatment, after weights have balanced the covariates."""

from cvxgel.inference.effects.effect import TreatmentEffect, treatment_effect

__all__ = ["TreatmentEffect", "treatment_effect"]
