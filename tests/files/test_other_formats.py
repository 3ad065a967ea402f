import datetime
import io
import zipfile
from functools import partial, reduce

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
CSV = FRAME.to_csv(index=False)
WRITERS = {
    "t.parquet": FRAME.to_parquet,
    "t.feather": FRAME.to_feather,
    "t.orc": FRAME.to_orc,
    "t.csv.zst": lambda path: path.write_bytes(pa.compress(CSV.encode(), "zstd", asbytes=True)),
    "t.csv.tar.gz": partial(FRAME.to_csv, index=False),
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
        assert table.lines[0] == (7 if "arff" in name else 2 if "csv" in name else 1)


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
    assert len(read_table(tmp_path / "t.zip", table=2)) == 1


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        {"license_fees.csv": CSV, "LICENSE": "MIT"},
        {"./d.csv": CSV, "Metadata_Country.csv": "a,b"},
        {"_only.csv": CSV},
        {"inner.zip": zipped({"d.csv": CSV})},
    ],
)
def test_the_table_in_a_zip_is_found(read, files):
    assert list(read(zipped(files)).columns) == list(FRAME)


def test_endless_packing_is_refused(read):
    with pytest.raises(ValueError, match="packed over 4 times"):
        read(reduce(lambda data, _: zipped({"again": data}), range(9), CSV))


def test_nested_json_objects_become_columns(read):
    table = read('{"size": {"area": 5, "lot": {"width": 2}}, "y": 1}\n{"size": {"area": 6}, "y": 2}\n')
    np.testing.assert_equal(table.columns, {"size.area": [5, 6], "size.lot.width": [2, np.nan], "y": [1, 2]})
    with pytest.raises(ValueError, match="keys, which the lines do not share"):
        read("".join(f'{{"k{at}": 1}}\n' for at in range(9000)))


def test_arff_as_weka_writes_it(read):
    table = read(
        "@RELATION r\n@ATTRIBUTE 'home town' {Zürich,'New York','O\\'Hare, IL'}\n@attribute grade{1,2}\n"
        "@attribute day date\n@attribute y NUMERIC\n\n@DATA\n% note\nZürich, 1, 2024-01-31T06:00:00, 1.500\n"
        "'New York',2,?,2\n'O\\'Hare, IL',?,\"2024-02-01T00:00:00\",?\n"
    )
    assert table.columns["home town"].tolist() == ["Zürich", "New York", "O'Hare, IL"]
    assert (table.columns["grade"].tolist(), table.lines.tolist()) == (["1", "2", None], [9, 10, 11])
    assert (table.columns["day"][0], table.columns["y"][0]) == (np.datetime64("2024-01-31T06"), 1.5)
    with pytest.raises(ValueError, match="dense rows only"):
        read(ARFF + "{0 1.5, 2 3}\n")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (partial(FRAME.to_stata, version=114), "Stata"),
        (partial(FRAME.to_stata, version=118), "Stata"),
        (partial(FRAME.to_json, orient="records"), "JSON that is not"),
        (FRAME.to_json, "JSON that is not"),
        (partial(FRAME.to_json, orient="split"), "JSON that is not"),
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
