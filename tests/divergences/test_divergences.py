import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxgel as gel
from tests.support import DIVERGENCES, SOLVERS, solve, solve_tightly

MORE = [
    *(gel.CressieRead(gamma) for gamma in (-5, -0.9999, -1e-3, 1e-3, 1, 2, np.pi)),
    *(gel.QuasiEL(eps) for eps in (1e-9, 0.999, 1)),
    gel.Bounded(gel.ChiSquare(), lower=0),
    gel.Bounded(gel.QuasiEL(0.3), upper=2),
    gel.Bounded(gel.Bounded(gel.ET(), upper=3), lower=0.2),
]


class Cosh(gel.Divergence):
    """A user's divergence with signed ratios, and a DCP form that brings its own variables."""

    def phi(self, x):
        return np.cosh(x) - 1

    def dphi(self, x):
        return np.sinh(x)

    def d2phi(self, x):
        return np.cosh(x)

    def conjugate(self, y):
        return y * np.arcsinh(y) - np.hypot(1, y) + 1

    def conjugate_dcp(self, y):
        up, down = cp.Variable(y.shape), cp.Variable(y.shape)
        return cp.kl_div(up, 0.5) + cp.kl_div(down, 0.5), [y == up - down]


@pytest.mark.parametrize("divergence", [*DIVERGENCES, *MORE, Cosh()], ids=repr)
def test_is_a_fenchel_pair(divergence):
    report = gel.check_divergence(divergence)
    assert report.ok, report


@pytest.mark.parametrize(
    ("method", "wrong", "named"),
    [
        ("dphi", lambda self, x: np.sinh(x) + 1e-3 * x**3, "dphi is the derivative"),
        ("d2phi", lambda self, x: 1 + x * x / 2, "d2phi is the derivative"),
        ("conjugate", lambda self, y: y * y / 2, "conjugate is the conjugate"),
        ("conjugate_dcp", lambda self, y: cp.square(y) / 2, "conjugate_dcp"),
        ("conjugate_dcp", lambda self, y: -cp.square(y), "conjugate_dcp"),
        ("ratio_range", (0, np.inf), "ratio_range"),
    ],
)
def test_check_names_the_wrong_part(method, wrong, named):
    report = gel.check_divergence(type("Wrong", (Cosh,), {method: wrong})())
    assert any(failure.startswith(named) for failure in report.failures)
    assert "FAIL" in str(report)


@pytest.mark.parametrize("divergence", [Cosh(), gel.Bounded(Cosh(), 0.5, 2)], ids=repr)
def test_a_subclass_works_on_every_route(divergence, data):
    problem = gel.Problem(divergence, [gel.Moments(data)])
    expected = 2 * divergence.conjugate(problem.solve().ratios - 1).sum()
    assert [problem.solve(s).statistic for s in SOLVERS] == pytest.approx([expected] * 4, rel=1e-6)
    assert solve_tightly(problem.dual()) == pytest.approx(expected, rel=1e-6)


@given(st.sampled_from(DIVERGENCES + MORE), st.floats(-0.3, 0.19), st.floats(-0.45, 0.75))
def test_fenchel_young(divergence, x, other):
    y = divergence.dphi(x)
    assert divergence.phi(x) + divergence.conjugate(y) == pytest.approx(
        x * y, rel=1e-11, abs=1e-300
    )
    assert divergence.phi(x) + divergence.conjugate(other) >= x * other - 1e-15


@pytest.mark.parametrize("gamma", [-3, -1 - 1e-12, -1 + 1e-9, -0.5, -1e-13, 1e-9, 2 / 3, 4])
@pytest.mark.parametrize("y", [-0.999999, -0.4, -1e-9, 1e-5, 0.3, 1e6])
def test_cressie_read_keeps_its_digits(gamma, y):
    with mp.workdps(80):
        g, r = mp.mpf(gamma), 1 + mp.mpf(y)
        expected = float((r ** (g + 1) - (g + 1) * r + g) / (g * (g + 1)))
    assert gel.CressieRead(gamma).conjugate(y) == pytest.approx(expected, rel=1e-13, abs=0)


@pytest.mark.parametrize("eps", [1e-9, 1e-3, 0.1, 0.5])
@pytest.mark.parametrize("y", [-50, -2, -1, -0.5, -1e-7, 1e-4, 3, 1e5])
def test_quasi_el_keeps_its_digits(eps, y):
    with mp.workdps(80):
        e, v = mp.mpf(eps), mp.mpf(y)
        x = (1 + v - mp.sqrt((1 + v) ** 2 - 4 * e * v)) / (2 * e)
        expected = float(x * v - e * x * x / 2 + (1 - e) * (x + mp.log(1 - x)))
    assert gel.QuasiEL(eps).conjugate(y) == pytest.approx(expected, rel=1e-12, abs=0)


def test_quasi_el_at_one_has_no_barrier():
    far = gel.Moments([1, 2, 3, 4, 5], 9)
    assert solve(gel.QuasiEL(1), far).statistic == pytest.approx(5 * 36 / 2)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_expression_has_the_value_of_the_numpy_form(divergence):
    base, w = np.array([1, 2, 3, 0, 4]), cp.Variable(5)
    w.value = np.array([0.12, 0.15, 0.33, 0, 0.4])
    expression, p = divergence.expression(w, base), base[base > 0] / 10
    assert expression.is_convex()
    assert expression.value == pytest.approx(
        p @ divergence.conjugate(w.value[base > 0] / p - 1), abs=1e-9
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gel.QuasiEL(0), "above 0"),
        (lambda: gel.QuasiEL(1.5), "at most 1"),
        (lambda: gel.CressieRead(np.nan), "finite"),
        (lambda: gel.Bounded(gel.EL(), lower=1.2), "lower <= 1 <= upper"),
    ],
)
def test_bad_parameters(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_new_divergence_can_name_its_bounds_as_the_cause():
    class Positive(gel.ET):
        def relaxations(self):
            return [("the floor of Positive", gel.ChiSquare())]

    solution = gel.Problem(Positive(), [gel.Moments([1, 2, 3], 4)]).solve()
    assert "The cause is the floor of Positive" in solution.message


@pytest.mark.parametrize("radius", [0, 0.1])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_smallest_radius_reaches_the_end_of_the_ratios_range(radius, unit):
    ball = gel.NormBall(unit * np.array([1, 2, 3]), 4.25 * unit, radius=radius * unit)
    assert f"is about {1.25 * unit:.4g}," in gel.Problem(gel.EL(), [ball]).solve().message
