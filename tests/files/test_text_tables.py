"""One table, saved in many ways, must read as the same table."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadfit.tables import blocks
from steadfit.tables.table import ReadOptions
from steadfit.tables.text import TextTable, decode

NAMES = ["Größe", "city", "price"]
ROWS = [[round(1.37 * at - 4, 2), ["Oslo", "Tromsø"][at % 2], 1000.5 + 211 * at] for at in range(12)]


def written(separator=",", cell=str, names=NAMES):
    return "".join(separator.join(row) + "\n" for row in [names, *([*map(cell, row)] for row in ROWS)] if row)


def comma(cell):
    return str(cell).replace(".", ",")


CLEAN = written()
SAVED = {
    "clean": (CLEAN, 2),
    "windows": (written(";", comma).replace("\n", "\r\n").encode("cp1252"), 2),
    "old mac": (CLEAN.replace("\n", "\r"), 2),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), 2),
    "utf-16": (written("\t").encode("utf-16"), 2),
    "pipes": (written("|"), 2),
    "padded": (written(" , "), 2),
    "quoted decimal commas": (written(cell=lambda cell: f'"{comma(cell)}"'), 2),
    "grouped": (written(cell=lambda cell: f'"{cell:,}"' if isinstance(cell, float) else cell), 2),
    "aligned": (written("", lambda cell: f"{cell:>10}", [f"{name:>10}" for name in NAMES]), 2),
    "commented names": ("# " + written(" "), 2),
    "labelled names": ("Study 4\nR-squared  0.99\n\nData:  " + written("   "), 5),
    "title": ("Sales, 2024\n\n" + CLEAN, 4),
    "title in a sheet": ("Sales,,\n,,\n" + CLEAN + ",,\n,,\n", 4),
    "details": ("Made by,Ann,\nRows,12,\n,,\n" + CLEAN, 5),
    "separator line": ("sep=;\n" + written(";"), 3),
    "groups": ("House,House,Sale\n" + CLEAN, 3),
    "units": (CLEAN.replace("price\n", "price\n(m2),(name),(EUR)\n"), 3),
    "trailing separators": (CLEAN.replace("\n", ",\n"), 2),
    "title with two commas": ("Sales, north, spring\n" + CLEAN, 3),
    "bare units": (CLEAN.replace("price\n", "price\nm2,,EUR\n"), 3),
    "long preamble": ("note 1: some words\n" * 20 + CLEAN, 22),
    "footnote": (CLEAN + "\nSource: our own records\n", 2),
    "decomposed accents": (CLEAN.replace("ö", "o\u0308"), 2),
}


@pytest.mark.parametrize("way", SAVED)
def test_same_table_however_it_was_saved(read, way):
    content, first_line = SAVED[way]
    table = read(content)
    assert list(table.columns) == NAMES
    assert [list(row) for row in zip(*table.columns.values(), strict=True)] == ROWS
    assert table.lines.tolist() == list(range(first_line, first_line + 12))
    assert not table.faults


@pytest.mark.parametrize("separator", [";", "\t", " "])
def test_decimal_commas_without_a_header(read, separator):
    table = read("".join(f"{at},5{separator}{at},25\n" for at in range(9)))
    assert list(table.columns) == ["column1", "column2"]
    assert table.columns["column2"].tolist() == [at + 0.25 for at in range(9)]


def test_blanks_and_a_tab_with_quoted_names(read):
    table = read("".join(f'{at}.0   8   {"?" if at == 3 else "307."}\t"ford no {at}"\n' for at in range(9)))
    assert np.isnan(table.columns["column3"]).tolist() == [at == 3 for at in range(9)]
    assert table.columns["column4"][2] == "ford no 2"


def test_aligned_cells_may_hold_single_spaces(read):
    table = read("home town   net pay\n" + "New York    1.5\nOslo        2.5\n" * 4)
    assert table.columns["home town"][0] == "New York"
    assert table.columns["net pay"].sum() == 16


def test_two_blocks_under_the_same_header_are_one_table(read):
    table = read(f"North\n{CLEAN}\nSouth\n{CLEAN}")
    assert table.lines.tolist() == [*range(3, 15), *range(18, 30)]
    assert "lines 16–17" in table.notes[-1]


def test_a_line_of_words_among_the_rows_is_refused(read):
    with pytest.raises(ValueError, match="Line 5 looks like the header of another table"):
        read("a,b\n" + "1,2\n" * 3 + "lost,broken\n" + "2,1\n" * 3)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("0,1,2", ["0", "1", "2"]),
        ("name,2019,2020", ["name", "2019", "2020"]),
        ("5yr,10yr,rate", ["5yr", "10yr", "rate"]),
        (",x,x", ["unnamed 1", "x", "x (3)"]),
        ('"x","y"', ["unnamed 1", "x", "y"]),
    ],
)
def test_unusual_headers(read, header, names):
    table = read(header + "\n" + "".join(f"{at},{at}.5,7.25\n" for at in range(3, 9)))
    assert (list(table.columns), len(table)) == (names, 6)


def test_first_rows_with_gaps_or_a_stray_word_are_data(read):
    for start in ("1,,\n", "oops,9,3\n", ",,3\n?,?,?\n"):
        for header in ("a,b,c\n", ""):
            table = read(header + start + "4,5,6\n" * 30)
            assert len(table) == 30 + start.count("\n"), (header, start)
            assert next(iter(table.columns)) == ("a" if header else "column1")


def test_header_option(read):
    assert list(read("7,9\n1,2\n3,4\n", header=1).columns) == ["7", "9"]
    assert len(read("0,1,2\n" + "1.5,2,3\n" * 5, header=0)) == 6


def test_lines_count_blank_rows_and_line_breaks_in_cells(read):
    table = read('x,note\n1,"two\nlines"\n\n2,b\n3,b\n')
    assert table.lines.tolist() == [2, 5, 6]


def test_a_row_that_lost_or_gained_a_cell_is_not_trusted(read):
    table = read("a,b,c\n" + "1,2,3\n" * 4 + "1,2 3\n1,2,5,3\n" + "1,2,3\n" * 4)
    assert [(fault.line, fault.column) for fault in table.faults] == [(6, None), (7, None)]
    assert np.isnan(table.columns["a"][4:6]).all()


def test_empty_last_cells_may_be_left_out(read):
    table = read("a,b,note\n" + "1,2\n" * 8 + "3,4,checked\n")
    assert (table.columns["b"].sum(), table.faults) == (20, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (bytes(range(256)) * 4, "not text"),
        ('a,b,c\n1,2,x\n3,4,"x\n' + "5,6,x\n" * 5, "Line 3 opens a quote"),
        ("a,b\n" + "1,2\n" * 9 + "1,2,3\n" * 5, "on line 11, the row has 3 cells"),
        ("," * 60_000 + "1\n", "limit is 50,000"),
        ("a,y\n" + "1,5,2,25\n" * 5, "Line 1 has 2 names, but the rows below have 4 cells"),
    ],
    ids=["empty", "binary", "open quote", "ragged", "wide", "unquoted decimal commas"],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_other_code_pages_and_packed_files(read):
    assert "цена" in read("x,цена\n1,2\n3,4\n".encode("cp1251"), encoding="cp1251").columns
    assert len(read(gzip.compress(CLEAN.encode()), name="table.csv.gz")) == 12


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(-1e30, 1e30), st.integers(-999, 10**6), st.floats(-9, 9)), min_size=3),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]),
)
def test_what_pandas_writes_reads_back_exactly(rows, style):
    frame = pd.DataFrame([*rows, (0.5, 1, 0.25)], columns=["a", "b", "c"])
    source = TextTable(frame.to_csv(sep=style[0], decimal=style[1], index=False), ReadOptions())
    assert pd.DataFrame(source.read(source.names, {}).columns).equals(frame.astype(float))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_large_files_read_the_same_by_the_quick_path(read, monkeypatch, separator, decimal):
    rng, text = np.random.default_rng(0), io.StringIO()
    frame = pd.DataFrame({"x": rng.normal(size=900), "day": pd.date_range("2020", periods=900)})
    frame["city"] = rng.choice(["Oslo", "a, b; c", "NA"], 900)
    frame.loc[500, "city"], frame.loc[40, "x"] = "two\nlines", np.nan
    frame.to_csv(text, sep=separator, decimal=decimal, index=False)
    lines = text.getvalue().split("\n")
    lines[200:200], lines[700:700] = ["", separator * 2], [separator.join(["oops", "2020-01-01", "Oslo"])]
    slow = read("\n".join(lines))
    monkeypatch.setattr(blocks, "_WORTH_ARROW", 0)
    monkeypatch.setattr("steadfit.tables.text.PIECE_BYTES", 3000)
    quick = read("\n".join(lines))
    assert pd.DataFrame(quick.columns).equals(pd.DataFrame(slow.columns))
    assert (quick.lines.tolist(), quick.faults) == (slow.lines.tolist(), slow.faults)
    assert [fault.line for fault in quick.faults] == [701]


@pytest.mark.parametrize(("way", "assumed"), [("utf-16", False), ("windows", True)])
def test_only_a_code_page_that_was_assumed_is_named(way, assumed):
    assert bool(decode(SAVED[way][0], None)[1]) == assumed
