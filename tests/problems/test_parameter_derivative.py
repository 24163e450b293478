"""Derivatives in a Parameter, in any units and metric, against differences of the statistic."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from tests.support import solve

Z = np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 2], [0, 0.5]] + [1, 0.5]
Y = Z[:, 0]
UNITS = [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e7)]


@pytest.mark.parametrize("cov", ["sample", "diagonal"])
@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("unit", "shift"), [(1e-6, 0), (1, 1e6)])
def test_the_target_of_a_ball(cov, norm, unit, shift):
    def ball(data, target):
        return solve(gel.EL(), gel.NormBall(data, target, radius=0.6, norm=norm, cov=cov))

    slopes = [(ball(Z, h).statistic - ball(Z, -h).statistic) / 2e-4 for h in 1e-4 * np.eye(2)]
    p = cp.Parameter(2, value=np.full(2, shift))
    found = unit * ball(unit * Z + shift, p).derivative(p)
    assert found == pytest.approx(slopes, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    "build",
    [
        lambda y, p: gel.expect(y) <= p,
        lambda y, p: gel.expect(y) >= p,
        lambda y, p: gel.Moments(y, p),
        lambda y, p: gel.Moments(y, lower=p),
        lambda y, p: gel.Ridge(y, p, delta=0.3, cov="sample"),
        lambda y, p: gel.ForAll(lambda t: y, (0, 1), upper=p),
    ],
)
@pytest.mark.parametrize(("unit", "shift"), UNITS)
def test_no_kink_is_found_in_other_units(build, unit, shift):
    y, p = Y - 0.8, cp.Parameter(value=shift)
    ends = [solve(gel.EL(), build(y, h)).statistic for h in (-1e-4, 1e-4)]
    found = unit * solve(gel.EL(), build(unit * y + shift, p)).derivative(p)
    assert found == pytest.approx((ends[1] - ends[0]) / 2e-4, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(("unit", "shift"), [*UNITS, (1, 1e-14)])
def test_a_kink_is_found_in_any_units(unit, shift):
    m, p = gel.expect(unit * (Y - 0.8) + shift), cp.Parameter(value=shift)
    for constraints in ([m <= p, m <= shift], [m <= shift - cp.abs(p - shift)]):
        with pytest.raises(ValueError, match="kink"):
            solve(gel.EL(), *constraints).derivative(p)
