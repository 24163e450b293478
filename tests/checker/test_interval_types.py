"""Enclosures against the function itself, on expressions that mix Python, NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest

import cvxgel as gel
from cvxgel.checker.intervals.enclosure import enclose, index_jet
from cvxgel.checker.intervals.jets import NotEnclosedError
from tests.support import solve

X = np.array([0.2, 0.5, 0.9])
NAMES = {"np": np, "x": X, "s": pd.Series(X, index=[2, 0, 1]), "k": np.uint8([0, 1, 200])}
LEAVES = ["t", "(t > 0.3)", "(t < 0.7)", "(x < t)", "(s > t)", "True", "np.True_", "2", "x", "k"]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in "+++-*&|^<"),
    *(f"np.{name}({{}}, {{}})" for name in ("add", "maximum", "minimum", "dot", "multiply")),
    *(f"np.{name}({{}})" for name in ("abs", "floor", "sum", "max", "square", "exp", "ones_like")),
    "(-{})", "abs({})", "({} ** 2)", "max({}, {})", "sum([{}, {}])", "np.where({}, {}, {})",
    "np.array([{}, {}]).sum(axis=0)", "np.array([{}, {}])[0]", "np.stack([{}, {}])[1]",
    "(s * {}).clip(lower=0.3)", "(s - t).where(s > {}, {})", "({}).astype(int)",
]  # fmt: skip


def generated(rng, depth):
    if not depth:
        return rng.choice(LEAVES)
    form = rng.choice(FORMS)
    return form.format(*(generated(rng, rng.integers(depth)) for _ in range(form.count("{}"))))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_box", [False, True])
def test_generated_expressions_are_enclosed(is_box):
    rng, followed = np.random.default_rng(0), 0
    low = np.array([[0.0], [0.25], [0.4], [0.6], [0.8]])
    cells = index_jet(low, low + 0.09, True)
    for _ in range(1000):
        text = generated(rng, 3)
        function = eval(f"lambda t: (lambda t: {text})(t{'[0]' * is_box})", NAMES)
        try:
            points = low + rng.uniform(0, 0.09, low.shape)
            true = np.stack([function(t if is_box else t.item()) for t in points], -1).astype(float)
        except (TypeError, ValueError, AttributeError, OverflowError):
            continue  # It means nothing on numbers.
        try:
            span = enclose(function, cells if is_box else cells.map(lambda ends: ends[0])).value
        except NotEnclosedError:
            continue
        followed += 1
        assert ((span.low <= true) & (true <= span.high)).all(), text
    assert followed > 600


def test_a_narrow_dip_made_of_python_booleans():
    u = np.random.default_rng(0).uniform(size=60)
    term = gel.ForAll(
        lambda t: u, (0, 1), upper=lambda t: 0.6 - 0.15 * ((t > 0.8001) + (t < 0.8003))
    )
    solution = solve(gel.EL(), term)
    assert (solution.status, solution.statistic) == ("optimal", pytest.approx(28.974829))


@pytest.mark.parametrize(
    "function",
    [
        lambda t: np.array([np.True_, t > 0.3]).sum(),
        lambda t: (X < 1) + np.array([t > 0.3, 2])[0],
        lambda t: NAMES["k"] - (t > 0.3),
        lambda t: NAMES["s"] * t + pd.Series(X),
    ],
)
def test_what_is_not_followed_is_refused(function):
    with pytest.raises(NotEnclosedError):
        enclose(function, index_jet(np.array([[0.4]]), np.array([[0.5]]), True).map(lambda e: e[0]))


@pytest.mark.parametrize(
    "excess",
    [
        lambda s, t: (s - t).clip(lower=0),
        lambda s, t: (s - t).where(s > t, 0),
        lambda s, t: (s - t).mask(s <= t, 0).to_numpy(),
    ],
)
def test_methods_of_a_series(excess):
    s = pd.Series(np.random.default_rng(0).normal(size=40), index=np.arange(40)[::-1])
    solution = solve(gel.EL(), gel.ForAll(lambda t: excess(s, t), (0, 1), upper=0.2))
    expected = solve(gel.EL(), gel.Moments(np.maximum(s, 0), upper=0.2)).statistic
    assert (solution.status, solution.statistic) == ("optimal", pytest.approx(expected))
    assert expected > 0.1
