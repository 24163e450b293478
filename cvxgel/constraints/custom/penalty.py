"""A convex expression of the user's that is added to the statistic."""

from __future__ import annotations

from typing import NoReturn

import cvxpy as cp

from cvxgel.constraints.custom.convexity import NotDcpError, require_known_curvature
from cvxgel.constraints.custom.printing import Printer


class Penalty(cp.Constraint):
    r"""Add a convex expression to the statistic. It goes in a problem's list, as a constraint does.

    .. math:: W = \min_Q \; 2n \, I(Q) + g(Q\xi)

    The dual gains the term :math:`\inf_m \lambda' m + g(m)/2n`. With a reward, such as a linear g,
    W can be negative. If it has no lower bound, the status is "unbounded".

    Parameters
    ----------
    expression : cvxpy.Expression
        g, on the scale of W: a convex scalar in `expect` and `weights` variables, and any of your
        own, which are minimized over too. Its domain is a constraint.
    name : str, optional
        Used in tables and messages.

    See Also
    --------
    Ridge : The quadratic case, which is quicker and takes far more columns.

    Examples
    --------
    The mean of 1, ..., 5 is 3, and a penalty draws it towards 4. It stops halfway, and W is the
    cost of that move plus the penalty that is left.

    >>> import cvxpy as cp
    >>> import cvxgel as gel
    >>> view = gel.Penalty(2.5 * cp.square(gel.expect([1, 2, 3, 4, 5]) - 4))
    >>> round(gel.Problem(gel.ChiSquare(), [view]).solve().statistic, 6)
    1.25
    """

    def __init__(self, expression: cp.Expression, name: str | None = None) -> None:
        if not isinstance(expression, cp.Expression):
            raise TypeError(
                "a Penalty takes a CVXPY expression, such as cp.abs(expect(data) - 1), and not a "
                f"{type(expression).__name__}"
            )
        if expression.size != 1:
            raise ValueError(
                f"a Penalty must be a scalar, but {expression} has shape {expression.shape}; "
                "add up its entries with cp.sum"
            )
        if expression.is_complex():
            raise ValueError(f"a Penalty must be real, but {expression} is complex")
        if not expression.is_convex():
            show = Printer(expression.variables())
            require_known_curvature(expression, "the Penalty", show)
            raise NotDcpError(
                f"a Penalty must be convex, but {show(expression)} is concave. It is added to "
                f"what is minimized, so a reward needs a minus sign{show.legend}"
            )
        super().__init__([cp.sum(expression) if expression.ndim else expression])
        self.label = None if name is None else str(name)

    def name(self) -> str:
        """As CVXPY prints it.

        :meta private:
        """
        return f"Penalty({self.args[0]})"

    def is_dcp(self, dpp: bool = False) -> bool:
        """Whether it is convex, which a Penalty always is.

        :meta private:
        """
        return True

    def is_dgp(self, dpp: bool = False) -> bool:
        """Whether it is part of a geometric program, which a Penalty never is.

        :meta private:
        """
        return False

    @property
    def residual(self) -> float:
        """How far it is violated, which a Penalty never is.

        :meta private:
        """
        return 0.0

    def copy(self, args: object = None, id_objects: object = None) -> NoReturn:
        """Refuse, since CVXPY copies each constraint as it compiles a problem of its own.

        :meta private:
        """
        raise ValueError(
            "a Penalty belongs in the list of a cvxgel.Problem; in a CVXPY problem, add its "
            "expression to the objective"
        )
