import datetime
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from reading import read_table

from steadfit.tables.pieces import TableFiles, matching_files
from steadfit.tables.table import ReadOptions


def test_workbook_keeps_the_sheets_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("Data")
    sheet["B2"] = "Sales"
    for row in [[], [None, "day", "net\nprice", "city"]] + [
        [None, datetime.date(2024, 2, 1 + at), 25.461 + at, "Oslo"] for at in range(4)
    ]:
        sheet.append(row or [None])
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table.lines.tolist() == [5, 6, 7, 8]
    assert table.columns["net price"][0] == 25.461
    assert table.columns["day"][1] == np.datetime64("2024-02-02")
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        read_table(tmp_path / "book.xlsx", sheet="dta")


def test_parquet(tmp_path):
    frame = pd.DataFrame({"city": ["a", None, "b"], "y": [1, np.inf, 3]}, index=[5, 9, 2])
    frame.to_parquet(tmp_path / "table")
    table = read_table(tmp_path / "table")
    assert list(table.columns) == ["city", "y"]
    assert table.columns["city"].tolist() == ["a", None, "b"]
    assert [(fault.line, fault.column) for fault in table.faults] == [(2, "y")]


def test_parquet_dates_are_no_target(tmp_path):
    pd.DataFrame({"day": pd.date_range("2020", periods=3)}).to_parquet(tmp_path / "table")
    with pytest.raises(ValueError, match="holds dates"):
        read_table(tmp_path / "table", ["day"], {"day": "number"})


def test_libsvm_fills_in_zeros_and_puts_the_target_first(tmp_path):
    (tmp_path / "data").write_text("24 1:-1 3:0.5 # first\n\n-2.5 qid:7 2:1e2\n7\n")
    table = read_table(tmp_path / "data")
    assert TableFiles(str(tmp_path / "data"), ReadOptions()).default_target == "y"
    assert table.lines.tolist() == [1, 3, 4]
    assert np.transpose([*table.columns.values()]).tolist() == [
        [24, -1, 0, 0.5],
        [-2.5, 0, 100, 0],
        [7, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 1:2\n" * 5 + "2 1:x\n", "Line 6"),
        ("1 1:2\n2 99999999999:1\n", "limit is 50,000"),
        (b"PK\x03\x04 cut short", "cannot be unpacked"),
        (b"PAR1\0 cut short", "damaged"),
    ],
)
def test_damaged_files(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_mistyped_file_name_suggests_the_nearest(tmp_path):
    (tmp_path / "houses.csv").touch()
    with pytest.raises(ValueError, match=r"Did you mean 'houses\.csv'"):
        read_table(tmp_path / "house.csv")


FRAME = pd.DataFrame({"x": [1.5, -999.0, 3.5, 4.0], "city": ["a", "b", "lost", "a"], "y": [1, 2, 3, 4]})
ARFF = "% A comment\n@relation t\n@attribute x real\n@attribute city {a,b,lost}\n@attribute y real\n@data\n"
WRITERS = {
    "t.parquet": FRAME.to_parquet,
    "t.feather": FRAME.to_feather,
    "t.jsonl": partial(FRAME.to_json, orient="records", lines=True),
    "t.jsonl.gz": partial(FRAME.to_json, orient="records", lines=True),
    "t.csv.zip": partial(FRAME.to_csv, index=False),
    "t.arff": lambda path: path.write_text(ARFF + FRAME.to_csv(index=False, header=False)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_agree_whole_and_in_parts(tmp_path, name):
    WRITERS[name](tmp_path / name)
    options = ReadOptions(missing=("-999", "lost"))
    (piece,) = TableFiles(str(tmp_path), options, streamed=True).pieces(list(FRAME), {})
    for table in (read_table(tmp_path / name, missing=options.missing), piece.read()):
        assert list(table.columns) == list(FRAME)
        np.testing.assert_equal(table.columns["x"], [1.5, np.nan, 3.5, 4])
        assert table.columns["city"].tolist() == ["a", "b", None, "a"]
        assert table.lines[0] == {"t.arff": 7, "t.csv.zip": 2}.get(name, 1)


def test_times_in_json_lines(read):
    table = read('{"at": "2024-03-01T06:00:00.5Z", "took": "06:00:00", "y": 1}\n' * 2)
    assert (str(table.columns["at"][0]), table.columns["took"][0]) == ("2024-03-01T06:00:00.500000", 0.25)


def test_json_lines_as_programs_write_them(read):
    table = read('{"x": "1.5", "y": NaN}\n\n{"y": 2, "day": "31/01/2024", "x": 3}\n{"x": null, "y": 4}\n')
    np.testing.assert_equal([table.columns["x"], table.columns["y"]], [[1.5, 3, np.nan], [np.nan, 2, 4]])
    assert (table.lines.tolist(), table.columns["day"][1]) == ([1, 3, 4], np.datetime64("2024-01-31"))
    with pytest.raises(ValueError, match="Line 3 is not one JSON object"):
        read('{"x": 1}\n{"x": 2}\n{"x": 3},\n')


def test_times_and_lists_in_parquet(tmp_path):
    cells = {"at": ["2024-03-01T06:00:00Z"], "clock": [datetime.time(6)], "tags": [[1, 2]]}
    parquet.write_table(pa.table(cells), tmp_path / "t")
    read = partial(read_table, tmp_path / "t")
    columns = read(["at", "clock"], {}).columns
    assert (columns["at"][0], columns["clock"][0]) == (np.datetime64("2024-03-01T06"), 0.25)
    with pytest.raises(ValueError, match="--ignore 'tags'"):
        read(["tags"], {})


def test_a_zip_needs_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("README.txt", "__MACOSX/._a.csv", "data/a.csv"):
            archive.writestr(name, "x,y\n1,2\n3,4\n")
    assert len(read_table(tmp_path / "t.zip")) == 2
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("b.csv", "x,y\n1,2\n")
    with pytest.raises(ValueError, match=r"2 tables, such as 'data/a\.csv' and 'b\.csv'"):
        read_table(tmp_path / "t.zip")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (partial(FRAME.to_stata, version=114), "Stata"),
        (partial(FRAME.to_stata, version=118), "Stata"),
        (partial(FRAME.to_json, orient="records"), "JSON that is not"),
        (FRAME.to_html, "HTML"),
        (lambda path: path.write_bytes(b"$FL2@(#) SPSS DATA FILE"), "SPSS"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, write, name):
    write(tmp_path / "table")
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / "table")


def test_parquet_with_long_integers_and_far_dates(tmp_path):
    cells = pa.table({"id": [2**53 + 1, 2**62], "until": [datetime.datetime(9999, 12, 31)] * 2})
    parquet.write_table(cells, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    read = partial(read_table, tmp_path / "t")
    assert read(["id"], {}).columns["id"][1] == 2.0**62
    assert read(["id"], {"id": "category"}).columns["id"][0] == str(2**53 + 1)
    assert read(["until"], {}).columns["until"][0] == np.datetime64("9999-12-31")


@pytest.mark.parametrize("pattern", ["_out", "_out/**/*.parquet"])
def test_sparks_unfinished_parts_are_passed_over(tmp_path, pattern):
    (tmp_path / "_out/_temporary/0").mkdir(parents=True)
    for name in ("part-0.parquet", "_temporary/0/part-0.parquet"):
        FRAME.to_parquet(tmp_path / "_out" / name)
    assert matching_files(str(tmp_path / pattern)) == [tmp_path / "_out/part-0.parquet"]


def test_libsvm_below_comments_and_numbered_otherwise_than_the_model(tmp_path):
    for first, other in ((0, 1), (1, 0)):
        (tmp_path / "t").write_text("# A comment\n" * 20 + f"5 {first}:2 {first + 1}:3\n" * 3)
        read = partial(read_table, tmp_path / "t")
        assert read([f"x{first + 1}"], {}).columns[f"x{first + 1}"].tolist() == [3, 3, 3]
        with pytest.raises(ValueError, match=f"from {first}, .*zero_based={other == 0}"):
            read([f"x{other}", f"x{other + 1}"], {})


def test_hidden_sheets_merged_cells_and_errors(tmp_path):
    book = openpyxl.Workbook()
    for row in [["lookup", "rate"], [1, 2], [3, 4], [5, 6]]:
        book.active.append(row)
    sheet = book.create_sheet("Data")
    book["Sheet"].sheet_state = "hidden"
    for row in [
        ["Yields"],
        ["plot", "y"],
        ["north", 1],
        [None, 2],
        ["south", "#DIV/0!"],
        [None, 4],
        ["#REF!", 5],
    ]:
        sheet.append(row)
    for cells in ("A1:B1", "A3:A4", "A5:A6"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table.columns["plot"].tolist() == ["north", "north", "south", "south", None]
    assert [(fault.line, fault.problem.split()[0]) for fault in table.faults] == [
        (7, "'#REF!'"),
        (5, "'#DIV/0!'"),
    ]
    assert list(read_table(tmp_path / "book.xlsx", sheet="1").columns) == ["lookup", "rate"]
