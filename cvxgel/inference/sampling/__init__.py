"""How the rows were drawn, where they are not independent. Each scheme is one file."""

from cvxgel.inference.sampling.base import Sampling
from cvxgel.inference.sampling.clusters import Clusters
from cvxgel.inference.sampling.time_series import TimeSeries

__all__ = ["Clusters", "Sampling", "TimeSeries"]
