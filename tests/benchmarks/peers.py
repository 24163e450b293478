"""The same statistics from other packages, and from CVXPY models written by hand."""

import warnings

import cvxpy as cp
import empirical_calibration
import numpy as np
from scipy.special import xlogy
from statsmodels.emplike.descriptive import DescStatMV


def statsmodels_el(xi):
    return DescStatMV(xi).mv_test_mean(np.zeros(xi.shape[1]), result_object=False)[0]


def entropy_balancing(xi):
    weights, _ = empirical_calibration.calibrate(
        xi, np.zeros((1, xi.shape[1])), objective=empirical_calibration.Objective.ENTROPY
    )
    return 2 * len(xi) * xlogy(weights, len(xi) * weights).sum()


def textbook(xi, constrain):
    """EL in the weights, at CVXPY's default settings. NaN if the backend gives up."""
    w, n = cp.Variable(len(xi)), len(xi)
    problem = cp.Problem(cp.Maximize(cp.sum(cp.log(w))), [cp.sum(w) == 1, *constrain(xi.T @ w)])
    try:
        with warnings.catch_warnings(action="ignore"):
            return -2 * (problem.solve(solver="CLARABEL") + n * np.log(n))
    except cp.SolverError:
        return np.nan


def well_scaled(xi, constrain):
    """EL in the ratios, as a sum, with settings that suit the exponential cone."""
    r, n = cp.Variable(len(xi)), len(xi)
    constraints = [cp.sum(r) / np.sqrt(n) == np.sqrt(n), *constrain(xi.T @ r / np.sqrt(n))]
    problem = cp.Problem(cp.Minimize(2 * cp.sum(r - 1 - cp.log(r))), constraints)
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
    with warnings.catch_warnings(action="ignore"):
        return problem.solve(
            "CLARABEL", equilibrate_enable=False, max_step_fraction=0.8, **tolerances
        )
