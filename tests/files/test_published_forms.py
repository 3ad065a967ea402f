"""Tables as instruments, agencies and other programs publish them."""

import numpy as np
import pytest

from steadfit.tables.text import MAX_LINE_BYTES

ROWS = [[10.5 + at, round(0.3 * at * at, 1), 7.25 * at] for at in range(8)]
NAMES, POSITIONS = ["depth", "flow", "load"], ["column1", "column2", "column3"]


def body(separator="", width=10, end=""):
    return "".join(separator.join(f"{cell:>{width}}" for cell in row) + end + "\n" for row in ROWS)


ALIGNED, COMMAS = body(), body(",", 0)
HEADED = {
    "names in a comment": ("# Night shift.\n# depth flow load\n" + ALIGNED, NAMES),
    "names above commented units": ("# depth flow load\n# [m] [l/s] [kg]\n#-----\n" + ALIGNED, NAMES),
    "prose with a word for each column": ("# Readings of tanks\n" + ALIGNED, POSITIONS),
    "prose far above": ("# raw meter values\n" + "# and so it goes on\n" * 5 + ALIGNED, POSITIONS),
    "the comment sign is no name": ("# Recalibration pending\n" + ALIGNED, POSITIONS),
    "names over some columns": ("#             mean flow     load\n" + ALIGNED, POSITIONS),
    "prose with commas": ("# Tanks, pipes, and meters.\n" + COMMAS, POSITIONS),
    "logger": ('"TOA5","pond","CR300","1"\ndepth,flow,load\nm,l/s,kg\n,Avg,Max\n' + COMMAS, NAMES),
    "units that repeat": ("depth,flow,load\nfathoms,firkins,firkins\n" + COMMAS, NAMES),
    "units under some names": ("  depth  flow  load\n   furlongs  gills\n" + ALIGNED, NAMES),
    "widths and types": ("depth,flow,load\n5n,14n,10n\n" + COMMAS, NAMES),
    "settings above the names": ("Samples,8,8\nStep,0.1,0.1\ndepth,flow,load\n" + COMMAS, NAMES),
    "other comment signs": ("@ legend box on\n@ legend on\n! Made here\n" + ALIGNED, POSITIONS),
    "a title": ("Readings for March\n" + ALIGNED, POSITIONS),
    "a rule": ("depth flow load\n===== ===== =====\n" + ALIGNED, NAMES),
    "long preamble of pairs": ("Gain;12\nLamp;on\n" * 20 + "\ndepth\tflow\tload\n" + body("\t", 0), NAMES),
    "a remark on most rows": (
        "depth flow load\n" + body(end="  Provisional").replace("  Provisional", "", 2),
        NAMES,
    ),
    "comments among the rows": ("depth,flow,load\n" + COMMAS.replace("\n", "\n#1.5,2,3\n", 1), NAMES),
    "markdown": (
        "Tanks, 2024\n\n| depth | flow | load |\n|:--|--:|:-:|\n|"
        + body("|", 6, "|").replace("\n", "\n|")[:-1],
        NAMES,
    ),
}
HEADED["a short table below a description"] = (
    "Model:   straight line, 2 constants\n\n"
    + "".join(f"  k{at} =   10   5   3.0031E+00  1.1E-02\n" for at in range(3))
    + "\n"
    + "Some sum of squared errors:     0.12\n" * 12
    + "\nData:  depth  flow  load\n"
    + ALIGNED,
    NAMES,
)


@pytest.mark.parametrize("form", HEADED)
def test_names_are_right_or_positional(read, form):
    content, names = HEADED[form]
    table = read(content)
    assert (list(table.columns), table.faults) == (names, [])
    assert np.transpose([*table.columns.values()]).tolist() == ROWS


def test_settings_in_two_columns_are_neither_names_nor_data(read):
    table = read("UNITS,VOLTS\nFIRST,700\nPOINTS,9\nXYDATA\n" + "700,1.5\n" * 9)
    assert (list(table.columns), len(table)) == (["column1", "column2"], 9)


def test_cells_that_look_like_comments(read):
    assert len(read("#ff0000,1,2\n#00ff00,3,4\n#12,5,6\nred,7,8\n")) == 4
    assert list(read("% change,x\n1,2\n3,4\n").columns) == ["% change", "x"]


@pytest.fixture
def column(read):
    def column(*cells, **options):
        table = read("v\tw\n" + "".join(f"{cell}\t7\n" for cell in cells), **options)
        return table.columns["v"].tolist(), table

    return column


@pytest.mark.parametrize("mark", ["---", ":", ": c", "***", "...", "—", "//"])
def test_marks_for_missing_values(column, mark):
    values, table = column(mark, 1.5, mark, 2.5, mark)
    assert (np.isnan(values).tolist(), table.faults) == ([True, False, True, False, True], [])


@pytest.mark.parametrize("flag", ["*", "#", " †", " b", " ep", "(p)", " [e]", "E"])
@pytest.mark.parametrize("flagged", [1, 5, 6])
def test_flags_leave_the_number(column, flag, flagged):
    values, table = column(*(f"{at}.5{flag * (at < flagged)}" for at in range(6)))
    assert values == [at + 0.5 for at in range(6)]
    assert "Flags after numbers" in table.notes[-1]


def test_units_and_stars_are_no_flags(column):
    assert np.isnan(column(*(f"{at} s" for at in range(1, 9)), "2 d")[0][-1])
    assert column("*", "***", "**", "*")[0] == ["*", "***", "**", "*"]


@pytest.mark.parametrize(
    "cells",
    [
        ("06:00:00", "12:00:00"),
        ("6:00", "12:00"),
        ("6:00 AM", "12:00 PM"),
        ("0 days 06:00:00", "0.5 days"),
        ("-1 day, 30:00:00", "720:00.0"),
        ("PT6H", "P0DT11H59M60S"),
    ],
)
def test_durations_and_clock_times_count_days(column, cells):
    assert column(*cells)[0] == [0.25, 0.5]


def test_times_that_are_no_amounts(column):
    assert set(column(*[f"{hour}:00" for hour in range(24)] * 5)[0]) >= {"0:00", "23:00"}
    assert column("55:10", "58:30", "59:59", "57:00", "1:02:10")[1].faults[0].line == 6


@pytest.mark.parametrize("cell", ["20250301:0010", "20250301T001000Z", "2025-03-01T00:10Z"])
def test_compact_times(column, cell):
    assert str(column(cell, cell)[0][0]) == "2025-03-01 00:10:00"


@pytest.mark.parametrize("cells", [("-999.0", "1.5"), ("-999,00", "1,5"), ("-9.99E+02", "1.5")])
def test_a_missing_code_is_known_by_its_value(column, cells):
    np.testing.assert_equal(column(*cells, missing=("-999",))[0], [np.nan, 1.5])


def test_quoted_cells_may_hold_commas_and_line_breaks(read):
    table = read('x,note,y\n1,"pipes 1,2\nand 3,4",5\n2,"a, 1\nb, 2\nc",6\n3,c,7\n')
    assert table.columns["y"].tolist() == [5, 6, 7]
    with pytest.raises(ValueError, match="Line 2 opens a quote"):
        read('x,size,y\n1,"a,5\n2,b,6\n3,c",7\n4,d,8\n')


def test_a_code_page_that_was_assumed_is_named(read):
    text = "глубина,y\n1,2\n3,4\n"
    assert "read as cp1252" in read(text.encode("cp1251")).notes[0]
    for encoding in (None, "utf-8"):
        with pytest.raises(ValueError, match="Line 4 holds a byte that is not UTF-8"):
            read(text.encode() + b"5\xe9,6\n", encoding=encoding)
    for encoding in ("cp1251", "utf-8-sig"):
        table = read(text.encode(encoding), encoding=encoding)
        assert (list(table.columns), table.notes) == (["глубина", "y"], [])


def test_an_endless_line_is_refused(read):
    with pytest.raises(ValueError, match="A line is over 8,000,000 bytes"):
        read("a,b\n1,2\n" + "1," * (MAX_LINE_BYTES // 2 + 1))
