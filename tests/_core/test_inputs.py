import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxdr import FitWarning
from jaxdr._core.checks.inputs import as_matrix
from jaxdr._core.checks.labels import as_labels


@pytest.mark.parametrize(
    "x",
    [
        np.array([[True, False]]),
        np.array([[1, 0]], ">f8"),
        np.array([[1, 0]], object),
        np.float16([[1, 0]]),
        np.ma.array([[1, 0]]),
        pd.DataFrame({"a": pd.array([1], "Int64"), "b": [False]}),
        pl.DataFrame({"a": [True], "b": [0.0]}),
    ],
)
def test_numbers_of_any_kind_become_float32(x):
    matrix = as_matrix(x)
    assert matrix.dtype == np.float32 and matrix.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": ["3", "?"]}), r"'b' \(for example '\?'\)"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "'day'"),
        (pl.DataFrame({"a": [1, None]}), "NaN.*'a', first in row 1"),
        (np.ma.array([[1, 2]], mask=[[0, 1]]), "NaN"),
        ([[1, np.inf]], "infinite"),
        ([[1, 2], [3]], "differ in length"),
        ([[1j]], "complex"),
        ([[1e300]], "overflow float32"),
        ("table.csv", "array of numbers"),
    ],
)
def test_anything_else_names_its_cause(x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_matrix(x)


def test_large_whole_labels_stay_distinct():
    codes, classes = as_labels(np.array([2**40, 2**41, 2**40]), "labels")
    assert codes.tolist() == [0, 1, 0] and classes.tolist() == [2**40, 2**41]


@pytest.mark.parametrize("other", ["Caf\xe9", "caf\xe9 ", "cafe\u0301"])
def test_labels_that_look_alike_stay_apart_with_a_warning(other):
    with pytest.warns(FitWarning, match="count as two"):
        assert len(as_labels(["caf\xe9", other], "labels")[1]) == 2
