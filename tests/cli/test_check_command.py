import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

PLANTED = [(52, "rooms"), (18, "price_k"), (131, "area_m2"), (77, "price_k"), (204, "price_k")]


def test_every_output_has_the_planted_cells_and_the_input_is_unchanged(steadfit):
    before = Path("houses.csv").read_bytes()
    ran = steadfit("check houses.csv --json --output cells.csv --report cells.html")
    assert ran.code == 3 and Path("houses.csv").read_bytes() == before
    cells = json.loads(ran.out)["cells"]
    assert {(cell["line"], cell["column"]) for cell in cells[:5]} == set(PLANTED)
    rows = list(csv.DictReader(Path("cells.csv").read_text().splitlines()))
    assert [(int(row["line"]), row["reason"]) for row in rows] == [(c["line"], c["reason"]) for c in cells]
    page = Path("cells.html").read_text()
    assert "decimal point: 648.8?" in page and "<img" in page


def test_a_repeated_code_does_not_crowd_other_cells_off_the_terminal(steadfit):
    g = np.random.default_rng(0)
    a = g.normal(100, 5, 400)
    frame = pd.DataFrame({"a": a, "b": a + g.normal(0, 1, 400), "c": a + g.normal(0, 1, 400)})
    frame.loc[:29, "a"] = -999
    frame.loc[50, "b"] += 9
    frame.to_csv("a.csv", index=False)
    out = steadfit("check a.csv").out
    assert out.count("a code") == 1 and "in 30 rows" in out and "52   b" in out and "29 more" in out


def test_a_clean_table_has_status_0_and_an_error_1(steadfit):
    pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"]).to_csv(
        "a.csv", index=False
    )
    ran = steadfit("check a.csv -o cells.csv")
    assert ran.code == 0 and "No cell looks wrong" in ran.out
    assert Path("cells.csv").read_text() == "line,column,value,expected,score,reason\n"
    for options, message in [
        ("-o a.csv", "an input"),
        ("--ignore c", "no column named"),
        ("--ignore a,b", "no column"),
    ]:
        ran = steadfit(f"check a.csv {options}")
        assert ran.code == 1 and message in ran.err


def test_spellings_of_one_level_change_nothing(steadfit):
    Path("a.csv").write_text(Path("houses.csv").read_text().replace("Riverside", "RIVERSIDE", 9))
    plain, varied = (json.loads(steadfit(f"check {name}.csv --json").out) for name in ("houses", "a"))
    assert varied["cells"] == plain["cells"] and "'RIVERSIDE' was read as" in varied["notes"][0]


def test_names_stay_text_and_parts_keep_their_lines(steadfit):
    frame = pd.DataFrame({"=<b>x": np.random.default_rng(0).normal(50, 2, 80).round(2)})
    frame.iloc[45] *= 10
    Path("parts").mkdir()
    for part in range(2):
        frame.assign(k="a")[40 * part : 40 * part + 40].to_csv(f"parts/{part}.csv", index=False)
    assert steadfit("check parts -o cells.csv --report cells.html").code == 3
    assert Path("cells.csv").read_text().splitlines()[1].startswith("1.csv,7,'=<b>x,")
    assert "<b>" not in Path("cells.html").read_text()


def test_the_command_loads_no_heavy_library(steadfit):
    code = (
        "import sys, atexit; from steadfit.cli import main;"
        "atexit.register(lambda: print({'pandas', 'sklearn', 'numba', 'matplotlib'} & set(sys.modules)));"
        "main(['check', 'houses.csv'])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith(
        "set()\n"
    )
