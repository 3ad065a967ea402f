from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import RobustRegressor


@pytest.fixture(params=["table.csv", "parts"])
def source(request, steadfit):
    """One file, or a folder, which is streamed."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"floor area": rng.uniform(40, 200, 120), "age": rng.uniform(0, 60, 120)})
    frame["city"] = rng.choice(["Oslo", "Bergen", None], 120)
    frame["y"] = 3 * np.log(frame["floor area"]) + np.sin(frame.age / 8) + 0.1 * rng.normal(size=120)
    frame.loc[:3, "floor area"], frame.loc[10:14, "age"], frame.loc[20, "y"] = -999, np.nan, np.nan
    Path("parts").mkdir()
    for path in ("table.csv", "parts/0.csv"):
        frame.to_csv(path, index=False)
    return request.param


TERMS = "log(`floor area`) + curve(age) + city"


def test_the_command_line_fills_and_expands_as_the_estimator_does(steadfit, source):
    found = steadfit(f"fit {source} --terms '{TERMS}' --loss squared --save model.json --json").json
    frame = pd.read_csv("table.csv")
    used = frame.dropna(subset="y")
    assert found["filled"] == {"city": used.city.isna().sum(), "age": 5, "floor area": 4}
    assert found["codes"] == [{"column": "floor area", "value": -999, "rows": 4}]
    assert [row["line"] for row in found["skipped"]] == [22]
    rows = steadfit(f"predict model.json {source} --interval 0.9").rows
    model = RobustRegressor("squared", terms=TERMS).fit(used.drop(columns="y"), used.y)
    expected = np.c_[model.predict(X := frame.drop(columns="y")), model.predict_interval(X)]
    values = [[float(row[name]) for name in ("prediction", "low", "high")] for row in rows]
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert rows[0]["note"].startswith("filled: floor area (-999 counts as missing)")
    assert rows[10]["note"].startswith("filled: age")


def test_a_value_outside_the_domain_is_named_by_its_line(steadfit, source):
    steadfit(f"fit {source} --terms '{TERMS}' --save model.json")
    for path in ("table.csv", "parts/0.csv"):
        Path(path).write_text(Path(path).read_text() + "0,5,Oslo,3\n")
    ran = steadfit(f"fit {source} --terms '{TERMS}'")
    assert ran.code == 1 and "122: log(floor area) cannot be computed: column 'floor area' is 0" in ran.err
    last = steadfit(f"predict model.json {source}").rows[-1]
    assert (last["prediction"], last["note"][:30]) == ("", "not predicted: log(floor area)")


def test_a_model_of_an_array_fills_a_files_gaps(steadfit):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = RobustRegressor().fit(X, X @ [1, 2])
    model.save("model.json")
    Path("new.csv").write_text("a,b\n1,2\n,2\n")
    rows = steadfit("predict model.json new.csv").rows
    assert [row["note"] for row in rows] == ["", "filled: x1"]
    assert float(rows[1]["prediction"]) == pytest.approx(model.predict([[np.nan, 2]])[0])
