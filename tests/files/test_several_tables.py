"""Tables in one file are merged only if they continue one another."""

import openpyxl
import pytest
from reading import read_table


def rows(keys, width=2, separator=","):
    cells = (
        [key, *(f"{(7 * at + column) % 11}.5" for column in range(width))] for at, key in enumerate(keys)
    )
    return "".join(separator.join(map(str, row)) + "\n" for row in cells)


MONTHS, YEARS = range(202401, 202413), range(2019, 2024)
FIRST = "t,a,b\n" + rows(range(12))
APART = {
    "months, then years": ",a,b\n" + rows(MONTHS) + "\n Annual\n,a,b\n" + rows(YEARS),
    "the same months again": "t,a,b\n" + rows(MONTHS) + "\nWeighted\nt,a,b\n" + rows(MONTHS[:5]),
    "other names": FIRST + "\nu,c,d\n" + rows(range(5)),
    "swapped names": FIRST + "t,b,a\n" + rows(range(5)),
    "no blank line": FIRST + "u,c,d\n" + rows(range(5)),
    "a section": FIRST + "[Fit]\nwell,slope\n" + rows(range(5), 1),
    "another separator": FIRST + "\nTable 2\nu\tc\td\n" + rows(range(5), 2, "\t"),
    "no header": FIRST + "\n" + rows(range(5), 4),
    "other years": "land,2019,2020,2021\n"
    + rows("abcdefghijkl", 3)
    + "\nland,2022,2023,2024\n"
    + rows("abcde", 3),
    "aligned": "t a b\n" + rows(range(12), 2, " ") + "\nu c\n" + rows(range(5), 1, " "),
    "unused rows": FIRST + "0:00:00\n" * 200 + "\nResults\nu,c\n" + rows(range(5), 1),
}


@pytest.mark.parametrize("way", APART)
def test_the_largest_is_read_and_the_other_named(read, way):
    table, other, last = read(APART[way]), read(APART[way], table=2), APART[way].count("\n")
    assert (table.lines.tolist(), table.faults) == ([*range(2, 14)], [])
    assert (other.lines.tolist(), other.faults) == ([*range(last - 4, last + 1)], [])
    assert "Table 1 (lines" in table.notes[0]
    assert f"–{last})" in table.notes[0].partition("--table 2")[2]


@pytest.mark.parametrize(
    ("between", "more"),
    [
        ("\n", 0),
        ("\nPage 2\nt,a,b\n", 0),
        ("# paused\n", 0),
        ("\nx,NA,NA\n", 1),
        ("\nx,lost,lost\n", 1),
        ("\n5,oops,2\n", 1),
        ('"two\n\nu,c,d\nlines",1,2\n', 1),
    ],
)
def test_rows_that_continue_are_one_table(read, between, more):
    table = read("t,a,b\n" + rows(range(1990, 2020)) + between + rows(range(2020, 2040)))
    assert len(table) == 50 + more
    assert not any("--table" in note for note in table.notes)


def test_failed_readings_begin_no_table(read):
    table = read("well,ct\n" + "A,1.5\nB,\nC,failed\nD,2\nE,3\nF,4\n" * 9, kinds={"ct": "number"})
    assert (len(table), table.notes) == (54, [])


def test_names_and_the_header_choose_a_table(read):
    assert list(read(APART["other names"], wanted=("a", "C", "d")).columns) == ["u", "c", "d"]
    assert len(read(APART["other names"], header=15)) == 5
    assert len(read(APART["other names"], header=1)) == 12
    with pytest.raises(ValueError, match="no table 3; the file holds 2"):
        read(APART["other names"], table=3)


def test_readings_that_were_never_taken_are_passed_over(read):
    table = read(FIRST + "0:00:00\n" * 200)
    assert (len(table), table.notes) == (12, ["Not read, being below the data: lines 14–213."])


def test_sheets_are_chosen_by_their_columns_and_size(tmp_path):
    book = openpyxl.Workbook()
    contents = {
        "Index": [["page", "rows", "title"], *([at, 9, f"Part {at}"] for at in range(4))],
        "Data": [["x", "z", "y"], *([at, at % 3, 2 * at] for at in range(20)), [], ["Means"], ["of", "mean"]],
    }
    contents["Data"] += [["x", 9.5], ["z", 1], ["y", 19]]
    for name, cells in contents.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row or [None])
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path)
    assert (list(table.columns), len(table)) == (["x", "z", "y"], 20)
    assert "1 (sheet 'Index', lines 2–5), 3 (sheet 'Data', lines 25–27)" in table.notes[0]
    assert len(read_table(path, wanted=("rows",))) == 4
    assert list(read_table(path, sheet="Data", table=2).columns) == ["of", "mean"]
