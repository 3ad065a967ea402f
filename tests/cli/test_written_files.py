"""What the command line writes costs no input, changes no cell, and is never left half done."""

import csv
import os
import signal
from pathlib import Path

import pytest

TABLE = "x,y\n" + "".join(f"{at},{2 * at + at % 3}\n" for at in range(12))


@pytest.fixture
def parts(steadfit):
    Path("parts/deep").mkdir(parents=True)
    for name in ("parts/a.csv", "parts/b.csv", "t.csv"):
        Path(name).write_text(TABLE)
    assert steadfit("fit t.csv --loss squared --save m.json").code == 0


@pytest.mark.usefixtures("parts")
def test_an_output_among_the_inputs_is_refused(steadfit):
    Path("alias").symlink_to("parts")
    Path("parts/linked.csv").symlink_to("../t.csv")
    for command in (
        "predict m.json 'parts/*.csv' -o parts/a.csv",
        "predict m.json 'parts/*.csv' -o alias/new.csv",
        "predict m.json 'parts/**/*.csv' -o parts/deep/new.csv",
        "predict m.json alias -o parts/b.csv",
        "predict m.json parts -o t.csv",
        "fit parts --rows parts/rows.csv",
        "fit parts/../parts --save parts/deep/m.json",
    ):
        ran = steadfit(command)
        assert (ran.code, "is within the input" in ran.err) == (1, True), command
    assert [path.read_text() for path in Path("parts").rglob("*.*")] == [TABLE] * 3
    for output in ("parts/new.txt", "parts/deep/new.csv", "parts/_new.csv"):
        assert steadfit(f"predict m.json 'parts/*.csv' -o {output}").code == 0


@pytest.mark.usefixtures("parts")
def test_standard_input_is_not_written_over(steadfit, monkeypatch):
    with open("t.csv") as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert "which is an input" in steadfit("predict m.json - -o t.csv").err
        assert steadfit("predict m.json - -o parts/a.csv").code == 0
    assert Path("t.csv").read_text() == TABLE


@pytest.mark.parametrize("command", ["predict m.json t.csv -o p.XLSX", "fit t.csv --rows p.parquet"])
def test_csv_is_not_written_under_another_formats_name(steadfit, command):
    assert "Name the file 'p.csv'" in steadfit(command).err


def test_copied_cells_are_unchanged_unless_they_would_run(steadfit):
    kept = ["-1.3e-05", "+4", "-1.234,5", "-12 %", "--", "NA", "#DIV/0!", "نامه\u200cها", "a\xa0b", "a  b\nc"]
    formulas = ["=1+1", "-1+2", "+A1", "@SUM(A1)", "-2+cmd|' /C x'!A0", "\t=A1", "-e5", "+47 22 33"]
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        rows = ([at, 2 * at + at % 3, cell] for at, cell in enumerate([*kept, *formulas, "\x1b[2J"]))
        csv.writer(file).writerows([["x", "y", "memo"], *rows])
    steadfit("fit t.csv -t y --features x --loss squared --rows rows.csv --save m.json")
    steadfit("predict m.json t.csv --keep memo -o predicted.csv")
    for name in ("rows.csv", "predicted.csv"):
        with open(name, encoding="utf-8", newline="") as file:
            copied = [row["memo"] for row in csv.DictReader(file)]
        assert copied == [*kept, *(f"'{cell}" for cell in formulas), r"\x1b[2J"]


@pytest.mark.usefixtures("parts")
def test_being_terminated_while_writing_leaves_nothing(steadfit, monkeypatch):
    before = set(os.listdir())
    monkeypatch.setattr("os.fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert steadfit("predict m.json t.csv -o p.csv").code == 128 + signal.SIGTERM
    assert set(os.listdir()) == before


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="needs an endless file")
def test_an_endless_model_file_is_refused_at_once(steadfit):
    assert "is not a steadfit model file" in steadfit("predict /dev/zero houses.csv").err
