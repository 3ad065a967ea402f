"""`fit --rows`, `score`, `predict --solve-for`, and advice pasted into a command."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def sales(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 9, rows).round(2)
    return pd.DataFrame({"zip": "007", "memo": "=1+1", "x": x, "y": (3 * x + rng.normal(size=rows)).round(3)})


@pytest.mark.parametrize("source", ["all.csv", "parts/*.csv", "parts/*.parquet"])
def test_rows_gives_every_row_its_own_cells_and_a_verdict(steadfit, source):
    table = sales()
    table.loc[[5, 150, 151], "y"] = [np.nan, 500, np.nan]
    table.to_csv("all.csv", index=False, float_format="%.3f")
    Path("parts").mkdir()
    for at, part in enumerate((table[:120], table[120:])):
        part.to_csv(f"parts/{at}.csv", index=False, float_format="%.3f")
        part.to_parquet(f"parts/{at}.parquet", index=False)
    fit = steadfit(f"fit '{source}' --features x --rows rows.csv --json").json
    rows = read("rows.csv")
    assert list(rows[0])[-9:] == ["line", "zip", "memo", "x", "y", "expected", "status", "reason", "used"]
    assert [at for at, row in enumerate(rows) if row["used"] != "true"] == [5, 150, 151]
    verdicts = {at: row["status"] for at, row in enumerate(rows) if row["status"] != "ok"}
    assert (len(rows), verdicts) == (200, {5: "skipped", 150: "suspect", 151: "skipped"})
    assert (rows[0]["zip"], rows[0]["memo"], rows[5]["reason"]) == ("007", "'=1+1", "'y' is missing")
    assert source.endswith("parquet") or rows[150]["y"] == "500.000"
    expected = fit["intercept"] + fit["coefficients"]["x"] * table["x"][199]
    assert float(rows[199]["expected"]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("source", ["new.csv", "ne?.csv"])
def test_score_gives_the_error_the_band_and_the_wrong_rows(steadfit, source):
    sales().to_csv("old.csv", index=False)
    new = sales(500, seed=1)
    new.loc[[10, 20], "y"] = [90, np.nan]
    new.to_csv("new.csv", index=False)
    steadfit("fit old.csv --features x --save model.json")
    predicted = (
        pd.DataFrame(steadfit("predict model.json new.csv --interval 0.8").rows).iloc[:, 1:4].astype(float)
    )
    errors = (new["y"] - predicted["prediction"]).dropna()
    found = steadfit(f"score model.json '{source}' --interval 0.8 --json").json
    assert (found["rows"], found["skipped_count"], [row["line"] for row in found["suspects"]]) == (
        499,
        1,
        [12],
    )
    assert found["rmse"] == pytest.approx((errors**2).mean() ** 0.5, rel=1e-5)
    assert found["r2"] == pytest.approx(1 - (errors**2).mean() / new["y"].var(ddof=0), rel=1e-5)
    assert found["sound"]["mae"] == pytest.approx(errors.drop(10).abs().mean(), rel=1e-5)
    assert found["inside_band"] == new["y"].between(predicted["low"], predicted["high"]).sum() / 499
    assert "without suspects" in steadfit(f"score model.json '{source}'").out


def test_score_asks_for_a_target_that_it_cannot_find(steadfit):
    sales().to_csv("old.csv", index=False)
    sales().rename(columns={"y": "sold"}).to_csv("new.csv", index=False)
    steadfit("fit old.csv --features x --save model.json")
    assert "--target" in steadfit("score model.json new.csv").err
    assert steadfit("score model.json new.csv --target sold --json").json["r2"] > 0.95


def test_solve_for_reads_values_back_and_marks_those_it_cannot(steadfit):
    sales().to_csv("old.csv", index=False)
    Path("new.csv").write_text("sample,y\na,15\nb,99\nc,\n")
    steadfit("fit old.csv --features x --save model.json")
    rows = steadfit("predict model.json new.csv --solve-for x --keep sample").rows
    assert list(rows[0]) == ["line", "sample", "x", "low", "high", "note"]
    assert [float(rows[0][key]) for key in ("x", "low", "high")] == pytest.approx([5, 4.35, 5.65], abs=0.15)
    assert [(row["x"], row["note"]) for row in rows[1:]] == [
        ("", f"not solved: beyond the curve, above the highest standard ({sales()['x'].max():.6g})"),
        ("", "not predicted: 'y' is missing"),
    ]


def test_a_prediction_is_short_and_one_beyond_all_targets_is_noted(steadfit):
    sales().to_csv("old.csv", index=False)
    Path("new.csv").write_text("x\n5\n-4\n")
    steadfit("fit old.csv --features x --save model.json")
    usual, negative = steadfit("predict model.json new.csv").rows
    assert len(usual["prediction"]) <= 8 and not usual["note"]
    assert "beyond the targets: y was between" in negative["note"]


@pytest.mark.parametrize("name", ["heat", "heat in °C", "it's $HOME", "2020"])
def test_advice_works_as_pasted(steadfit, name):
    table = sales().assign(y=lambda rows: rows["y"] + (rows["x"] - 5) ** 2)[["x", "y"]]
    table.rename(columns={"x": name}).to_csv("bent.csv", index=False)
    setting = next(line for line in steadfit("fit bent.csv --header 1").out.splitlines() if "--terms" in line)
    assert "$" not in setting or setting.strip().startswith("--terms '")
    followed = steadfit(f"fit bent.csv --header 1 --json {setting}").json
    assert followed["quality"]["rmse"] < 1.1 and not followed["advice"]


def test_limits_and_a_reading_just_outside_the_standards(steadfit):
    Path("old.csv").write_text("x,y\n1,10.1\n2,19.8\n3,30.3\n4,39.9\n5,49.8\n6,60.1\n")
    Path("new.csv").write_text("y\n9\n")
    found = steadfit("fit old.csv --limits X --cov-type classical --save model.json --json").json["limits"]
    assert found["detection"] == pytest.approx(2 * found["decision"]) and "quantification" in found
    assert "quantification" in steadfit("fit old.csv --limits x").out
    (row,) = steadfit("predict model.json new.csv --solve-for x").rows
    assert row["note"] == "extrapolation: below the lowest standard (1)"
