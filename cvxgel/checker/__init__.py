"""The trusted part: a claim and a witness go in, and a certificate comes out.

Read `claim`, `tolerances`, `rows`, `bounds`, `directions` and `finite`, in that order. Nothing
here runs a solver, and nothing that proposes a witness is believed.
"""

from cvxgel.checker.bounds import check
from cvxgel.checker.certificate import Certificate
from cvxgel.checker.claim import Claim, Condition, Finding, Witness
from cvxgel.checker.tolerances import DEFAULT_TOL

__all__ = ["DEFAULT_TOL", "Certificate", "Claim", "Condition", "Finding", "Witness", "check"]
