import numpy as np
import pytest

from steadfit.atomic import replacing
from steadfit.tables.pieces import TableFiles
from steadfit.tables.table import ReadOptions
from steadfit.training_set.roles import assign_roles
from steadfit.training_set.training import held_in_memory


@pytest.fixture
def prepared(tmp_path):
    def prepared(text, fill=False, **roles):
        (tmp_path / "table.csv").write_text(text)
        files = TableFiles(str(tmp_path / "table.csv"), ReadOptions())
        return held_in_memory(files, assign_roles(files, fill=fill, **roles))

    return prepared


def table(**changed):
    rows = {at + 2: f"n{at},{['Oslo', 'Bergen'][at % 2]},{at}.5,,{at % 3},{2 * at}" for at in range(20)}
    rows.update({int(line[4:]): row for line, row in changed.items()})
    return "name,city,x,note,w,y\n" + "\n".join(rows.values())


def test_every_row_and_column_is_used_or_accounted_for(prepared):
    data = prepared(table(line3="n1,Oslo,two,,1,2", line4="n2,Oslo,1,,1,", line5=",OSLO,1,checked,1,2"))
    assert data.X.encoding.names == ["city=Bergen", "city=Oslo", "x", "w"]
    assert set(data.X.encoding.left_out) == {"name", "note"}
    assert data.accounts[0].skipped == {3: "'two' in column 'x' is not a number", 4: "'y' is missing"}
    assert data.accounts[0].lines_of(np.arange(len(data.y.y))).tolist() == [2, *range(5, 22)]
    assert data.X.encoding.matrix(data.X.columns)[1].tolist() == [0, 1, 1, 1]


def test_filling_costs_only_the_rows_without_a_target(prepared):
    data = prepared(table(line3="n1,Oslo,two,,1,2", line4="n2,Oslo,1,,1,"), fill=True)
    assert (data.accounts[0].skipped, data.X.encoding.left_out["note"]) == ({4: "'y' is missing"}, "empty")
    assert data.accounts[0].notes[-1] == "Line 3: 'two' in column 'x' is not a number, and counts as missing."


def test_roles_by_name_number_and_list(prepared):
    data = prepared(table(), target="3", features=["CITY,y"], weights="w", categorical=[])
    assert data.X.encoding.inputs == ["city", "y"]
    assert (data.y.y[1], data.weights[2]) == (1.5, 2)
    assert prepared(table(), features=["w"], categorical=["w"]).X.encoding.names == ["w=0", "w=1", "w=2"]


def test_a_column_that_is_ignored_cannot_fail(prepared):
    text = "day,x,y\n" + "".join(f"01/0{at}/2024,{at},1\n" for at in range(1, 9))
    assert prepared(text, ignore=["day"]).X.encoding.names == ["x"]


@pytest.mark.parametrize("last", ["Total,Oslo,1,,1,1", ",Oslo,200,,19,380"])
def test_a_row_of_totals_is_not_data(prepared, last):
    assert len(prepared(table(line22=last)).y.y) == 20


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "citty"}, "Did you mean 'city'"),
        ({"target": "7"}, "from 1 to 6"),
        ({"target": "city"}, "must be numbers, but on line 2, 'Oslo'"),
        ({"target": "note"}, "'note' is empty"),
        ({"features": ["y"]}, "is the target"),
        ({"features": ["note"]}, "'note' is empty"),
        ({"weights": "x"}, "Line 3: the weight"),
    ],
)
def test_refusals(prepared, roles, message):
    with pytest.raises(ValueError, match=message):
        prepared(table(line3="n1,Oslo,-1,,1,2"), **roles)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
