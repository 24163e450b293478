"""The φ*-discrepancies: each has a NumPy form and a DCP form, side by side."""

from cvxgel.divergences.base import Divergence, Formulas, require_divergence
from cvxgel.divergences.bounded import Bounded
from cvxgel.divergences.chi_square import ChiSquare
from cvxgel.divergences.cressie_read import EL, ET, CressieRead, Hellinger
from cvxgel.divergences.logit import Logit
from cvxgel.divergences.quasi_el import QuasiEL

__all__ = [
    "EL",
    "ET",
    "Bounded",
    "ChiSquare",
    "CressieRead",
    "Divergence",
    "Formulas",
    "Hellinger",
    "Logit",
    "QuasiEL",
    "require_divergence",
]
