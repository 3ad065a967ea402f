import csv
import re
import shutil
import sqlite3
import subprocess

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steadfit
from steadfit import RobustKernelRegressor, RobustRegressor
from steadfit.export.spreadsheet import to_formula
from steadfit.losses import Quantile

ODD, TABLE = 'size "m²"; --', "step1"
LEVELS = ["O'Hare'); DROP TABLE t; --", '=1+"2"', "Bodø*", "Oslo"]


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(1, 80, rows), "city": rng.choice(LEVELS, rows)})
    X[ODD], X["code"] = 50 + X["age"] + rng.gamma(5, 9, rows), pd.Categorical(rng.integers(1, 4, rows))
    X["sold"] = pd.Timestamp("1999-12-01") + pd.to_timedelta(rng.integers(0, 10**8, rows), "s")
    X["years"] = rng.uniform(1, 2, rows)
    y = 9 + np.sin(X["age"] / 15) + X[ODD] / 40 * (1 + (X["city"] == "Oslo")) + X["code"].astype(int)
    return X, y + (X["sold"].dt.year - 2000) / 2 + 0.2 * rng.normal(size=rows)


def new_rows():
    """Rows 0 to 4 lack a cell, 5 and 6 lie outside the splines, and 7 and 8 have other levels."""
    X = houses(16, 1)[0].astype({"code": float})
    for row, (name, value) in enumerate(
        [("age", None), (ODD, None), ("sold", None), ("city", None), ("age", -999), ("age", 0.2), ("age", 95)]
    ):
        X.loc[row, name] = value
    X.loc[7:8, "city"] = "Rome", " OSLO"
    return X


def results(query, X):
    with sqlite3.connect(":memory:") as lite, duckdb.connect(config={"threads": 1}) as duck:
        X.to_sql(TABLE, lite, index=False)
        duck.register(TABLE, X)
        return pd.read_sql(query, lite), duck.sql(query).df()


@pytest.fixture(scope="module")
def gappy():
    X, y = houses(300, 0)
    X.loc[:9, "age"], X.loc[10:24, ODD], X.loc[25:29, "city"] = -999, None, None
    y[:25] += 3
    return X, y


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"monotonic_cst": {ODD: 1}}, {}),
        ({"terms": f"curve(age) + log(`{ODD}`)*city + city:code + sold + age^2 + age:years"}, {}),
        ({"terms": "curve(sqrt(age)):code + . - years", "loss": "gamma"}, {"exposure": "years"}),
        ({"loss": Quantile([0.52, 0.48, 0.5])}, {}),
        ({"link": "logit", "loss": "squared"}, {}),
    ],
)
def test_sql_predicts_as_the_model_does(gappy, settings, arguments, tmp_path):
    X, y = gappy
    model = RobustRegressor(**settings).fit(X, y / 30 if settings.get("link") else y, **arguments)
    model.save(tmp_path / "model.json")
    expected = model.predict(new := new_rows())
    for found in results(steadfit.load(tmp_path / "model.json").to_sql(TABLE, keep=["city"]), new):
        assert found["city"][8] == " OSLO"
        names = "prediction" if expected.ndim == 1 else ["quantile_0.52", "quantile_0.48", "prediction"]
        assert_allclose(found[names], expected, rtol=1e-11)


def test_sql_gives_null_where_it_cannot_fill():
    X, y = houses(80, 0)
    new = X[:4].astype({"code": int})
    new.loc[0, ["age", "years"]], new.loc[1, "age"], new.loc[2, "years"] = None, 0, None
    for missing, nulls in (("fill", [1, 1, 0, 0]), ("refuse", [1, 1, 1, 0])):
        query = RobustRegressor(terms=". + log(age)", missing=missing).fit(X, y).to_sql(TABLE)
        assert all(list(found["prediction"].isna()) == nulls for found in results(query, new))


def test_sqlite_reads_numbers_from_imported_text():
    X, y = houses(80, 0)
    model = RobustRegressor().fit(X[["age", "years"]], y)
    with sqlite3.connect(":memory:") as lite:
        pd.DataFrame({"age": ["12.5", "", "twelve"], "years": "1"}).to_sql("t", lite)
        found = pd.read_sql(model.to_sql("t"), lite)["prediction"]
        lite.execute("CREATE TABLE other (age)")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            lite.execute(model.to_sql("other"))
    assert_allclose(found, [*model.predict(pd.DataFrame({"age": [12.5, None], "years": 1})), np.nan])


def test_sql_reads_imported_levels_as_the_reader_of_files_does():
    X, y = houses(80, 0)
    X["city"] = X["city"].map(dict(zip(LEVELS, ["1 - 5", "M", None, "Oslo"], strict=True)))
    model = RobustRegressor().fit(X[["city"]], y)
    expected = model.predict(pd.DataFrame({"city": ["1 - 5", "M", None, None, "None"]}))
    for found in results(model.to_sql(TABLE), pd.DataFrame({"city": ["1  -   5", " M", "NA", " ", "None"]})):
        assert_allclose(found["prediction"], expected, rtol=1e-11)


def test_a_kernel_model_is_refused():
    X, y = houses(30, 0)
    with pytest.raises(ValueError, match="kernel model cannot be exported: each prediction needs"):
        RobustKernelRegressor("squared").fit(X[["age"]], y).to_sql("t")


@pytest.mark.skipif(not shutil.which("ssconvert"), reason="needs Gnumeric")
def test_a_spreadsheet_computes_the_formula(gappy, tmp_path):
    terms = f"curve(age) + log(`{ODD}`)*city + code + sold"
    model, new = RobustRegressor(terms=terms, link="log").fit(*gappy, exposure="years"), new_rows()
    formula, book = to_formula(model.model_, list(new))[0], openpyxl.Workbook()
    book.active.append(list(new))
    for row, cells in enumerate(new.astype(object).where(new.notna(), None).to_numpy().tolist(), 2):
        book.active.append([*cells, re.sub(r"(\$[A-F])2", rf"\g<1>{row}", formula)])
        book.active[f"B{row}"].data_type = "s" if cells[1] else "n"
    book.active["B5"] = "NA"  # As R writes the city that is missing.
    book.save(tmp_path / "in.xlsx")
    subprocess.run(
        ["ssconvert", "--recalc", "in.xlsx", "out.csv"], cwd=tmp_path, check=True, capture_output=True
    )
    found = [row[-1] for row in csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines()[1:])]
    assert [at for at, cell in enumerate(found) if cell == "#N/A"] == [0, 1, 2, 4]
    known = [3, *range(5, 16)]
    assert_allclose([float(found[at]) for at in known], model.predict(new)[known], rtol=1e-9)
