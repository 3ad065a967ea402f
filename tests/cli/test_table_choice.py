"""Every command finds its table in a file, and its columns in the names of folders."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("file", ["run.csv", "ru?.csv"])
def test_commands_read_the_table_that_has_their_columns(steadfit, file):
    log = "".join(f"{at},{at % 7},{at % 5}\n" for at in range(40))
    wells = "".join(f"{at},{3 * at + 1}\n" for at in range(12))
    Path("run.csv").write_text(f"[Log]\ntick,volts,amps\n{log}[Results]\ndose,signal\n{wells}")
    fit = steadfit(f"fit {file} -t signal --save m.json --json").json
    assert fit["coefficients"] == {"dose": pytest.approx(3)}
    assert steadfit(f"fit {file} --table 2 --loss squared --json").json["target"] == "signal"
    assert [row["line"] for row in steadfit(f"predict m.json {file}").rows] == [*map(str, range(45, 57))]
    assert steadfit(f"score m.json {file} --json").json["rows"] == 12
    assert "no column 'dose'" in steadfit(f"predict m.json {file} --table 1").err


def test_hive_partitions_are_predictors(steadfit):
    frame = pd.DataFrame({"x": np.arange(48.0) % 11, "year": [2023, 2024, 2025] * 16})
    frame["city"] = ["New York", "New York", "a/b", None] * 12
    frame["y"] = frame["x"] + 2 * (frame["year"] - 2023) + 5 * (frame["city"] == "a/b")
    frame.to_parquet("parts", partition_cols=["year", "city"])
    fit = steadfit("fit parts --loss squared --alpha 0 --save m.json --json").json
    assert (fit["target"], fit["rows"]) == ("y", 48)
    assert [fit["coefficients"][name] for name in ("x", "year", "city=a/b")] == pytest.approx([1, 2, 5])
    assert steadfit("score m.json parts/year=2024 --json").json["rmse"] < 1e-6
