from pathlib import Path

import pandas as pd
import pytest

from steadfit import agreement


def test_the_command_gives_the_table_the_wrong_pair_and_both_plots(steadfit):
    found, frame = (
        steadfit("agree glucose.csv lab meter --json --report page.html").json,
        pd.read_csv("glucose.csv"),
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found["table"]), agreement(frame.lab, frame.meter).table)
    assert [pair["line"] for pair in found["suspects"]] == [19]
    assert found["noise"] == "proportional" and found["bias"]["proportional"]
    assert Path("page.html").read_text().count("<img") == 2


def test_an_unreadable_cell_costs_its_pair_and_is_named(steadfit):
    Path("a.csv").write_text(Path("glucose.csv").read_text() + "S99,5.5,clotted\n")
    ran = steadfit("agree a.csv 2 3")
    assert ran.code == 0 and "Skipped 1 incomplete pair" in ran.out and "Line 62: 'clotted'" in ran.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lab metre", "Did you mean 'meter'"),
        ("lab 2", "both 'lab'"),
        ("lab meter --error-ratio 0", "--error-ratio"),
        ("lab sample", "'S1'"),
    ],
)
def test_refusals_write_nothing(steadfit, arguments, message):
    ran = steadfit(f"agree glucose.csv {arguments} --report page.html")
    assert ran.code == 1 and message in ran.err and "fault in steadfit" not in ran.err
    assert not Path("page.html").exists()
