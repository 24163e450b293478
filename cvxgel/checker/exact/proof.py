"""The result of a proof in exact arithmetic."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Proof:
    """What `Solution.prove` returns. No rounding can make it false.

    Attributes
    ----------
    status : {"optimal", "infeasible", "inconclusive"}
        "inconclusive" says that the bounds, which still hold, are further apart than `tol`.
    lower, upper : float
        Bounds on W, rounded outward.
    message : str
    """

    status: str
    lower: float
    upper: float
    message: str
