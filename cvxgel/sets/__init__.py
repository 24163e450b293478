"""Where the moments m may lie: each set has a DCP form, a dual term and a violation."""

from cvxgel.sets.balls import EuclideanBall, TaxicabBall
from cvxgel.sets.base import ConvexSet, LocalModel
from cvxgel.sets.box import Box
from cvxgel.sets.cone_set import ConeSet
from cvxgel.sets.penalty import QuadraticPenalty
from cvxgel.sets.product import Product

__all__ = [
    "Box",
    "LocalModel",
    "ConeSet",
    "EuclideanBall",
    "Product",
    "QuadraticPenalty",
    "ConvexSet",
    "TaxicabBall",
]
