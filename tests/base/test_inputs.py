"""Rows and labels keep their values, or are refused by name."""

import datetime

import numpy as np
import pandas as pd
import pytest

from somlearn.base.checks import check_labels, numeric

BIG = [10**17, 10**17 + 1]
DAYS = [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]


@pytest.mark.parametrize(
    ("y", "values"),
    [
        *[(pd.Series(BIG, dtype=kind), BIG) for kind in ("Int64", "UInt64", "category", object)],
        (pd.Series(BIG, dtype="Int64").astype("category"), BIG),
        (np.array([1, 2], ">i4"), [1, 2]),
        (pd.Series([True, False], dtype="boolean"), [True, False]),
        (pd.Series(["nan", "b"], dtype="string"), ["nan", "b"]),
        (("a", "b"), ["a", "b"]),
        (range(2), [0, 1]),
        ([np.array(0.0), np.array(1.0)], [0, 1]),
        ([1, 2.0], [1, 2]),
        (np.ma.array([1, 2]), [1, 2]),
        (DAYS, DAYS),
        (pd.Series(pd.to_datetime(DAYS)), np.array(DAYS, "M8[D]")),
        (list(pd.to_datetime(DAYS)), np.array(DAYS, "M8[D]")),
    ],
)
def test_labels_keep_their_exact_values(y, values):
    labels = check_labels(y)
    assert type(labels) is np.ndarray and labels.dtype.isnative and labels[0] != labels[1]
    assert (labels == np.asarray(values)).all()


@pytest.mark.parametrize(
    "y",
    [
        *[["a", gap, "b"] for gap in (np.nan, None, pd.NA, pd.NaT)],
        [1, np.nan, 2],
        *[pd.Series([1, None, 2], dtype=kind) for kind in ("Int64", "category", "string", "M8[s]")],
        np.ma.masked_equal([1, -1, 2], -1),
        np.ma.masked_equal(["a", "?", "b"], "?"),
    ],
)
def test_a_missing_label_is_refused_with_its_row(y):
    with pytest.raises(ValueError, match=r"classes contains NaN.* in row 1\."):
        check_labels(y, "classes")


@pytest.mark.parametrize(
    "y", [["a", 1], [2**63 + 1, -1], [0.5, 1], pd.cut([1, 2], 2), pd.to_datetime(DAYS, utc=True)]
)
def test_what_is_no_class_is_refused(y):
    with pytest.raises(ValueError, match="Unknown label type"):
        check_labels(y)


@pytest.mark.parametrize(
    "column", [["a", "b"], DAYS, pd.to_datetime(DAYS), pd.Categorical(["a", "b"])]
)
def test_a_column_that_is_no_number_is_named(column):
    with pytest.raises(ValueError, match=r"\['odd'\] of X are not numbers"):
        numeric(pd.DataFrame({"fine": [1, 2], "odd": column}))


@pytest.mark.parametrize(
    "X",
    [
        [[1.5, DAYS[0]]],
        [[1.5, np.datetime64("2020")]],
        [[1, np.timedelta64(1, "s")]],
        np.array([[1.5, pd.Timestamp("2020")]]),
        np.array([DAYS], "M8[ns]"),
    ],
)
def test_dates_in_a_list_or_an_array_are_refused(X):
    with pytest.raises(ValueError, match="dates or times"):
        numeric(X)


def test_columns_of_numbers_written_as_text_are_read():
    frame = pd.DataFrame({"a": ["1.5", None], "b": pd.Categorical([2, 3]), "c": [True, False]})
    read = numeric(frame).to_numpy(float, na_value=np.nan)
    assert np.array_equal(read, [[1.5, 2, 1], [np.nan, 3, 0]], equal_nan=True)
