import gc

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def data():
    """Ordinary data whose mean is a few standard errors from 0."""
    return np.random.default_rng(0).normal(size=(120, 4)) + np.array([0.3, 0.1, -0.1, 0.0])


def pytest_collection_finish():
    # CVXPY makes many small objects, and each full collection would walk every imported module.
    gc.freeze()
