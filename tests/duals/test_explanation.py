import re
from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from tests.support import DIVERGENCES, ONE_TO_FIVE, standardized_nile

SECTIONS = ("Primal", "Lagrangian", "Conjugate", "Dual", "to weights", "KKT", "qualification")


def every_kind(data, name=None):
    z = data[:, 3]
    return [
        gel.Moments(data[:, 0], 0.2, name=name),
        gel.Moments(data[:, 1], lower=0.15, upper=0.4),
        gel.NormBall(data[:, 2:], radius=0.1, norm=1, cov="sample"),
        gel.Ridge(data, delta=1),
        gel.ForAll(lambda t: np.cos(t * z), (1, 2), lower=0, upper=0.6),
        gel.Dominates(z, z - 0.1),
        gel.KernelBall(z, z, radius=0.1),
        cp.sum(gel.expect(data)) <= 0.4,
    ]


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_every_kind_of_term_is_explained(divergence, normalize, data):
    explanation = gel.Problem(divergence, every_kind(data), normalize=normalize).explain()
    assert all(section in explanation for section in SECTIONS)
    assert all(f"λ_{k}" in explanation for k in [*range(1, 8), "m"])
    assert ("μ" in explanation) == normalize
    assert explanation.qualified
    assert max(map(abs, explanation.kkt.values())) < 1e-4
    # Well-formed markup, and LaTeX that needs no Unicode.
    html = explanation._repr_html_().replace("<br>", "").replace("&ensp;", " ")
    assert len(ElementTree.fromstring(html).findall(".//math")) > 15
    assert explanation.latex.isascii()
    assert explanation.latex.count("{") == explanation.latex.count("}")


@pytest.mark.parametrize("divergence", DIVERGENCES[:7], ids=repr)
def test_the_printed_formulas_are_true(divergence):
    def value(formula, **names):
        code = formula.split('"')[0].translate(str.maketrans("−{}", "-()")).replace("^", "**")
        code = re.sub(r"log r", "log(r)", code)
        code = re.sub(r"(?<=[\d)γεr]) ?(?=[(xrl])(?<!max)", "*", code)
        constants = {"γ": getattr(divergence, "gamma", 0), "ε": getattr(divergence, "eps", 0)}
        return eval(code, {"log": np.log, "e": np.e} | constants | names)

    phi, conjugate, ratio = divergence.formulas
    assert value(phi, x=0.3) == pytest.approx(divergence.phi(0.3))
    assert value(ratio, x=0.3) == pytest.approx(1 + divergence.dphi(0.3))
    if conjugate.startswith("min_"):
        inner = conjugate[conjugate.index("[") + 1 : conjugate.index("]")]
        inner = inner.replace("log v", "log(v)").replace(") v", ")*v").replace("2ε", "2*ε")
        least = value(inner, r=1.7, v=np.linspace(1, 3, 20_001)).min()
        assert least == pytest.approx(divergence.conjugate(0.7))
    else:
        assert value(conjugate, r=1.7) == pytest.approx(divergence.conjugate(0.7))


def tail(over):
    z = standardized_nile()
    return gel.ForAll(lambda t: np.exp(t * z), over, upper=lambda t: np.exp(0.32 * t**2))


@pytest.mark.parametrize(
    ("divergence", "term", "qualified"),
    [
        (gel.EL(), gel.Moments(ONE_TO_FIVE, 5 - 1e-8), True),
        (gel.ET(), gel.Moments(ONE_TO_FIVE, 5), False),
        (gel.ET(), gel.Moments(ONE_TO_FIVE, 6), False),
        (gel.ChiSquare(), gel.Moments(ONE_TO_FIVE, 6), True),
        (gel.Bounded(gel.ChiSquare(), lower=0), gel.Moments(ONE_TO_FIVE, 4.5), True),
        (gel.Bounded(gel.ET(), upper=2.5), gel.Moments(ONE_TO_FIVE, 4.5), False),
        (gel.EL(), tail((0.5, 3)), True),
        (gel.EL(), tail((-3, 3)), False),
    ],
)
def test_the_constraint_qualification(divergence, term, qualified):
    explanation = gel.Problem(divergence, [term]).explain()
    assert explanation.qualified is qualified
    assert ("It holds" in explanation) == qualified


@pytest.mark.parametrize("kind", ["named", "custom"])
@pytest.mark.parametrize(("radius", "qualified"), [(1, False), (1.01, True)])
def test_balls_that_only_touch_have_no_multipliers(kind, radius, qualified):
    rows, centres = [[0, 0], [4, 0], [0, 4], [4, 4], [1, 2]], np.array([[1, 2.5], [3, 2.5]])
    balls = [gel.NormBall(rows, centre, radius=radius) for centre in centres]
    if kind == "custom":
        balls[0] = cp.norm(gel.expect(rows) - centres[0]) <= radius
    assert gel.Problem(gel.EL(), balls).explain().qualified is qualified


def test_the_printed_direction_raises_the_dual():
    problem = gel.Problem(gel.ET(), [term := gel.Moments(ONE_TO_FIVE, lower=6)])
    mu, lam = map(float, re.search(r"\nμ +(\S+)\nλ of Moments +(\S+)", problem.explain()).groups())
    assert problem.certify(None, {term: 1e3 * lam}, 1e3 * mu).lower > 1e3


def test_users_text_stays_text(data):
    explanation = gel.Problem(gel.EL(), every_kind(data, r"<b>$\input{x}_1 50%")[:1]).explain()
    assert r"<b>$\input{x}_1 50%" in explanation
    assert "<b>" not in explanation._repr_html_()
    assert r"\$\textbackslash{}input\{x\}\_1 50\%" in explanation.latex
