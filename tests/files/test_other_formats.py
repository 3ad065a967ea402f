import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from steadfit.tables import ReadOptions, open_table, read_table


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
        read_table(tmp_path / "book.xlsx", ReadOptions(sheet="dta"))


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
        open_table(tmp_path / "table").read(["day"], {"day": "number"})


def test_libsvm_fills_in_zeros_and_puts_the_target_first(tmp_path):
    (tmp_path / "data").write_text("24 1:-1 3:0.5 # first\n\n-2.5 qid:7 2:1e2\n7\n")
    source = open_table(tmp_path / "data")
    table = source.read(source.names, {})
    assert source.default_target == "y"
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
        (b"PK\x03\x04 cut short", "not a readable workbook"),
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
