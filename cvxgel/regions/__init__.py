"""Where the moments m may lie: each region has a DCP form, a dual term and a violation."""

from cvxgel.regions.balls import EuclideanBall, TaxicabBall
from cvxgel.regions.base import Chart, Limits, Region
from cvxgel.regions.box import Box
from cvxgel.regions.cone_set import ConeSet
from cvxgel.regions.penalty import QuadraticPenalty
from cvxgel.regions.product import Product

__all__ = [
    "Box",
    "Chart",
    "ConeSet",
    "EuclideanBall",
    "Limits",
    "Product",
    "QuadraticPenalty",
    "Region",
    "TaxicabBall",
]
