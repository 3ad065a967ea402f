import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from steadfit.data.frames import columns_by_position, columns_of, is_frame
from steadfit.terms.columns import MOST_DENSE_LEVELS
from steadfit.terms.encoding import Encoding
from steadfit.terms.layout import MAX_COLUMNS


def text(*labels):
    return np.array(labels, object)


def sample(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.normal(size=rows),
        "city": rng.choice(text("Oslo", "Bergen", "Bodø"), rows),
        "name": text(*(f"row {at}" for at in range(rows))),
    }


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_frame_library_gives_the_same_matrix(library):
    frame = library(
        {
            "x": [1, None, 3, 4],
            "city": ["b", "a", None, "b"],
            "day": [datetime.date(1970, 1, 2), None, datetime.date(1971, 1, 1), datetime.date(1970, 1, 1)],
            "at": [datetime.datetime(1970, 1, 1, 12, tzinfo=datetime.UTC)] * 4,
            "flag": [True, False, True, False],
        }
    )
    columns = columns_of(frame)
    encoding = Encoding.learn(columns)
    nan = np.nan
    assert is_frame(frame)
    assert encoding.names == ["x", "city=a", "city=b", "city=(missing)", "day", "at", "flag"]
    np.testing.assert_array_equal(
        encoding.cells(columns),
        [
            [1, 0, 1, 0, 1, 0.5, 1],
            [nan, 1, 0, 0, nan, 0.5, 0],
            [3, 0, 0, 1, 365, 0.5, 1],
            [4, 0, 1, 0, 0, 0.5, 0],
        ],
    )


def test_weights_equal_repeated_and_shuffled_rows():
    columns, rng = sample(), np.random.default_rng(1)
    weights = rng.integers(0, 5, 60)
    order = rng.permutation(np.repeat(np.arange(60), weights))
    weighted = Encoding.learn(columns, weights=weights.astype(float))
    assert weighted == Encoding.learn({name: column[order] for name, column in columns.items()})
    assert list(weighted.left_out) == ["name"]


def test_an_unseen_level_is_the_average_level_and_is_reported():
    encoding = Encoding.learn({"city": text("a", "a", "a", "b")})
    new = {"city": text("b", "c")}
    np.testing.assert_array_equal(encoding.matrix(new), [[0, 1], [0.75, 0.25]])
    assert encoding.unseen(new)["city"].tolist() == [False, True]


def test_contrasts_equal_least_squares_with_the_commonest_level_dropped():
    columns, y = sample(), np.random.default_rng(2).normal(size=60)
    encoding = Encoding.learn(columns)
    design = np.c_[np.ones(60), encoding.matrix(columns)]
    reference = 2 + np.argmax(design[:, 2:].sum(axis=0))
    expected = np.insert(np.linalg.lstsq(np.delete(design, reference, 1), y)[0], reference, 0)
    np.testing.assert_allclose(encoding.contrasts(np.linalg.pinv(design) @ y), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "values", "dropped"),
    [
        ("id", np.arange(30), True),
        ("CustomerID", 7 * np.arange(30) + 1000, True),
        ("Unnamed: 0", np.arange(30), True),
        ("index", np.arange(30), True),
        ("index", np.arange(100, 130), False),
        ("year", np.arange(1990, 2020), False),
        ("x", np.arange(30), False),
        ("acid", np.arange(30), False),
        ("store_id", np.arange(30) % 4, False),
        ("ID", np.arange(30) / 8, False),
    ],
)
def test_numbers_are_identifiers_only_by_name_and_values_together(name, values, dropped):
    columns = {name: values.astype(float), "z": np.linspace(0, 1, 30)}
    assert (name in Encoding.learn(columns).left_out) == dropped
    assert not Encoding.learn(columns, keep=[name]).left_out


def test_text_that_a_frames_reader_left_unparsed():
    numbers = [f"{at / 7:.2f}" for at in range(30)]
    frame = pd.DataFrame({"x": numbers, "day": "2020-01-02", "cylinders": ["4", "6"] * 15})
    assert [c.kind for c in Encoding.learn(columns_of(frame)).columns] == ["number", "date", "category"]
    frame.loc[7, "x"] = "oops"
    with pytest.raises(ValueError, match=r"'x' holds numbers, but row 7 .* 'oops'"):
        Encoding.learn(columns_of(frame))


def test_numbers_that_a_letter_subdivides_are_labels():
    families = pd.DataFrame({"family": [*map(str, range(30)), "17A"] * 3})
    assert len(Encoding.learn(columns_of(families)).columns[0].levels) == 31


def test_a_period_is_the_date_on_which_it_begins():
    months = pd.DataFrame({"month": pd.PeriodIndex(["2024-02", None], freq="M")})
    assert columns_of(months)["month"].astype("M8[D]").astype(str).tolist() == ["2024-02-01", "NaT"]


def test_a_query_must_be_collected():
    with pytest.raises(ValueError, match=r"Pass X\.collect\(\)"):
        is_frame(pl.LazyFrame({"x": [1.0]}))


def test_an_array_of_objects_gives_the_columns_of_its_frame():
    frame = pd.DataFrame({"n": pd.array([1, None]), "city": [None, "Oslo"]})
    frame["day"] = pd.to_datetime(["2024-02-01", None])
    found, expected = columns_by_position(frame.to_numpy(), list(frame)), columns_of(frame)
    assert pd.DataFrame(found).equals(pd.DataFrame(expected))
    with pytest.raises(ValueError, match="the 2 columns of the fit"):
        columns_by_position(frame.to_numpy(), ["n", "city"])


def test_a_categorical_type_is_believed_and_matches_plain_numbers_later():
    encoding = Encoding.learn(columns_of(pd.DataFrame({"dose": pd.Categorical([0.5, 1, 1, 0.5])})))
    assert encoding.names == ["dose=0.5", "dose=1"]
    assert encoding.matrix({"dose": np.array([1.0])}).tolist() == [[0, 1]]


def test_a_missing_or_changed_column_is_named():
    encoding = Encoding.learn({"area": np.arange(3.0)})
    with pytest.raises(ValueError, match="Did you mean 'Area'"):
        encoding.matrix({"Area": np.arange(3.0)})
    with pytest.raises(ValueError, match="'area' does not hold numbers"):
        encoding.matrix({"area": np.array(["2020-01-01"], "datetime64[us]")})


def test_limits():
    table = {"c": text(*(f"l{at % (MOST_DENSE_LEVELS + 1)}" for at in range(5 * MOST_DENSE_LEVELS)))}
    with pytest.raises(ValueError, match="over 1,000 levels"):
        Encoding.learn(table).matrix(table)
    with pytest.raises(ValueError, match="the limit is 50,000"):
        Encoding.learn(dict.fromkeys(map(str, range(MAX_COLUMNS + 1)), np.zeros(2)))
