"""What the command line does with the libraries and the disk around it."""

import os
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    x = np.random.default_rng(0).normal(size=(2, 60))
    return pd.DataFrame({"x": x[0], "depth": x[1], "y": 2 * x[0] + 3 * x[1]})


def slopes(ran):
    return {name: round(slope, 6) for name, slope in ran.json["coefficients"].items()}


def test_a_dask_folder_is_read_without_its_index(steadfit, frame):
    dd.from_pandas(frame, npartitions=2).to_parquet("parts")
    assert slopes(steadfit("fit parts --json")) == {"x": 2, "depth": 3}


@pytest.mark.parametrize("file", ["parts", "parts/one.parquet"])
def test_a_named_index_is_used_only_when_asked_for(steadfit, frame, file):
    Path("parts").mkdir()
    frame.set_index("depth").to_parquet("parts/one.parquet")
    assert list(slopes(steadfit(f"fit {file} --json"))) == ["x"]
    assert "'depth' is the table's index" in steadfit(f"fit {file}").out
    assert slopes(steadfit(f"fit {file} --json --features x,depth")) == {"x": 2, "depth": 3}


@pytest.mark.parametrize(
    ("broken", "lost", "kept"),
    [
        ("report.page.page", "page.html", "model.json"),
        ("saving.model_file.save_model", "model.json", "page.html"),
    ],
)
def test_an_output_that_fails_leaves_the_others(steadfit, frame, monkeypatch, broken, lost, kept):
    def fail(*_):
        raise OSError(28, "No space left on device", lost)

    monkeypatch.setattr(f"steadfit.{broken}", fail)
    frame.to_csv("table.csv", index=False)
    ran = steadfit("fit table.csv --save model.json --report page.html")
    assert (ran.code, Path(kept).exists(), Path(lost).exists()) == (1, True, False)
    assert "depth" in ran.out
    assert f"is in {kept}" in ran.out
    assert ran.err.endswith(f"was not written. '{lost}': No space left on device.\n")


def test_the_report_ignores_the_users_matplotlib_settings(steadfit, frame):
    frame.to_csv("table.csv", index=False)
    steadfit("fit table.csv --report page.html")
    Path("page.html").rename("plain.html")
    Path("matplotlibrc").write_text("text.usetex: True\naxes.facecolor: black\n")
    command = [sys.executable, "-m", "steadfit", "fit", "table.csv", "--report", "page.html"]
    subprocess.run(command, env={**os.environ, "MPLBACKEND": "absent"}, check=True, capture_output=True)
    assert Path("page.html").read_text("utf-8") == Path("plain.html").read_text("utf-8")
