import numpy as np
import pandas as pd
import polars as pl
import pytest

import cvxgel as gel
from tests.support import ONE_TO_FIVE, frame_of, solve

COLUMNS = {"age": [30, 41, 52, 38, 67, 45], "smokes": [True, False, False, True, False, True]}
FRAME = pd.DataFrame(COLUMNS)
CLEAN = FRAME.to_numpy(float)


@pytest.mark.parametrize(
    ("data", "target"),
    [
        (CLEAN.tolist(), (44, 0.4)),
        (CLEAN.astype(np.uint8), [44, 0.4]),
        (np.asfortranarray(CLEAN, dtype=np.float32), np.array([[44, 0.4]])),
        (FRAME, pd.Series({"smokes": 0.4, "age": 44})),
        (FRAME.convert_dtypes(), {"smokes": 0.4, "age": 44}),
        (pl.DataFrame(COLUMNS), pl.DataFrame({"smokes": [0.4], "age": [44]})),
    ],
)
def test_any_container_gives_the_same_answer(data, target):
    expected = solve(gel.EL(), gel.Moments(CLEAN, [44, 0.4])).statistic
    assert solve(gel.EL(), gel.Moments(data, target)).statistic == pytest.approx(
        expected, rel=1e-12
    )


def test_matrices_and_references_are_matched_by_label():
    flipped = FRAME[["smokes", "age"]]
    for build in (
        lambda other: gel.Ridge(FRAME, [44, 0.4], delta=1, cov=other.cov()),
        lambda other: gel.KernelBall(FRAME, other[:4], radius=0.1),
    ):
        assert solve(gel.ET(), build(flipped)).statistic == pytest.approx(
            solve(gel.ET(), build(FRAME)).statistic
        )


def test_inputs_are_neither_changed_nor_watched():
    data, base = CLEAN.copy(), np.arange(1.0, 7)
    problem = gel.Problem(gel.EL(), [gel.Moments(data, [44, 0.4])], base_weights=base)
    before = problem.solve().statistic
    assert (data == CLEAN).all()
    assert (base == np.arange(1, 7)).all()
    data[0], base[0] = 0, 9
    assert problem.solve().statistic == before


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gel.Moments([1, np.nan]), "data has a missing value .* row 1"),
        (lambda: gel.Moments(FRAME.assign(age=np.inf)), "infinite value in row 0, column 'age'"),
        (lambda: gel.Moments(FRAME.assign(city="x")), "'x' in row 0, column 'city'"),
        (lambda: gel.Moments([1, "2"]), "'2' in row 1"),
        (lambda: gel.Moments(pd.Series([1, None], dtype="Int64")), "row 1"),
        (lambda: gel.Moments(np.ma.masked_equal([1, 2], 2)), "missing value"),
        (lambda: gel.Moments([[1, 2], [3]]), "unequal lengths"),
        (lambda: gel.Moments([1j, 2]), "real numbers"),
        (lambda: gel.Moments([]), "empty"),
        (lambda: gel.Moments(FRAME, [1, 2, 3]), "target has shape"),
        (lambda: gel.Moments(FRAME, {"age": 1, "smoker": 0}), "no column .'smoker'"),
        (lambda: gel.Moments(FRAME, [np.nan, 0]), "target is nan for age"),
        (lambda: gel.Moments(FRAME, 0, lower=0), "not both"),
        (lambda: gel.Moments(FRAME, lower=2, upper=1), "above upper"),
        (lambda: gel.NormBall(FRAME, radius=-1), "radius must be at least 0"),
        (lambda: gel.NormBall(FRAME, radius=1, norm=3), "norm must be one of"),
        (lambda: gel.Ridge(FRAME, delta=1, cov=[[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: gel.Ridge(FRAME, delta=1, cov=np.ones((2, 2))), "singular"),
    ],
)
def test_bad_data_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        solve(gel.EL(), build())


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ([1, 2], "has 2 rows"),
        ([1, 1, -1, 1, 1, 1], "row 2"),
        ([0] * 6, "all 0"),
        (FRAME["age"].sort_values(), "different orders"),
    ],
)
def test_bad_base_weights(base, message):
    with pytest.raises(ValueError, match=message):
        solve(gel.EL(), gel.Moments(FRAME), base_weights=base)


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"write EL\(\)"):
        gel.Problem(gel.EL, [gel.Moments(ONE_TO_FIVE)])
    with pytest.raises(TypeError, match="not a constraint"):
        gel.Problem(gel.EL(), [ONE_TO_FIVE])
    with pytest.raises(ValueError, match="solver must be one of"):
        solve(gel.EL(), gel.Moments(ONE_TO_FIVE), solver="BFGS")


@pytest.mark.parametrize("name", ["nile", "engel", "stackloss"])
def test_datasets_are_those_of_statsmodels(name):
    original = frame_of({"dataset": f"statsmodels:{name}", "model": {}}).rename(columns=str.lower)
    for column, values in getattr(gel.datasets, name)().items():
        assert (values == original[column]).all()
