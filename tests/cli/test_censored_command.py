"""Limits in a file's target."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from steadfit import RobustRegressor


def test_signs_a_column_and_stated_limits_give_the_fit_of_python(steadfit):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 150)
    true = x + rng.normal(size=150)
    y, sides = true.clip(3, 8), 1 * (true > 8) - (true < 3)
    written = np.choose(sides + 1, ["<3", y.astype(str), "≥ 8"])
    pd.DataFrame({"x": x, "side": sides, "y": y, "written": written, "true": true}).to_csv("t.csv")
    expected = RobustRegressor().fit(x[:, None], y, censored=sides).coef_table()["estimate"]
    for options in ("-t written", "-t y --censored side", "-t true --censored-below 3 --censored-above 8"):
        found = steadfit(f"fit t.csv --features x {options} --json").json
        assert found["censored"] == {"below": (sides < 0).sum(), "above": (sides > 0).sum()}
        assert_allclose([found["intercept_unpenalised"], found["unpenalised"]["x"]], expected, rtol=1e-6)


def test_a_saved_model_predicts_under_the_limit_and_says_what_it_did_not_score(steadfit):
    assert "noise in ln nitrate" in steadfit("fit nitrate.csv --save m.json --report r.html").out
    rows = steadfit("predict m.json nitrate.csv").rows
    assert min(float(row["prediction"]) for row in rows) < 0.5 and not any(row["note"] for row in rows)
    assert "censored target" in " ".join(steadfit("score m.json nitrate.csv").out.split())


def test_a_file_of_limits_alone_is_refused(steadfit):
    Path("t.csv").write_text("x,y\n" + "".join(f"{x},<{1 + x % 2}\n" for x in range(20)), "utf-8")
    assert "Every target is censored" in steadfit("fit t.csv").err
