from pathlib import Path

import pytest

FIT = "fit plate.csv --curve logistic4"


def test_a_plate_from_fit_to_reading_back(steadfit):
    found = steadfit(f"{FIT} --shared top,hill --fix bottom=5 --save m.json --rows r.csv --json").json
    assert found["model"] == "curve" and sorted(each["line"] for each in found["suspects"]) == [15, 51]
    low, high = found["intervals"]["ec50:compound=B"]
    assert low < 40 < high and found["curve"]["comparisons"][0]["p_value"] < 0.001
    assert Path("r.csv").read_text().count("suspect") == 2
    Path("new.csv").write_text("compound,signal\nA,52.5\nB,150\n")
    solved, beyond = steadfit("predict m.json new.csv --solve-for dose").rows
    assert float(solved["low"]) < 12 < float(solved["high"]) and "not solved" in beyond["note"]
    assert steadfit("score m.json plate.csv").code == 0


def test_the_report_keeps_names_as_text(steadfit):
    Path("p.csv").write_text(Path("plate.csv").read_text().replace("A,", "<b>$_$,").replace("dose", "<i>"))
    assert steadfit("fit p.csv --curve logistic4 --report p.html").code == 0
    page = Path("p.html").read_text()
    assert "ec50:compound=&lt;b&gt;" in page and "<b>$" not in page and "<i>" not in page


def test_only_a_gap_in_the_formula_s_columns_costs_a_row(steadfit):
    rows = [f"{'' if at == 3 else at},{'' if at % 4 else at % 7},{9 * 0.8**at}" for at in range(12)]
    Path("d.csv").write_text("\n".join(["hours,room,level", *rows]))
    found = steadfit("fit d.csv --json --start r=0.5 --curve", "a*r^hours").json
    assert found["coefficients"] == pytest.approx({"a": 9, "r": 0.8})
    assert [each["line"] for each in found["skipped"]] == [5]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("fit plate.csv --fix top=1", "--fix needs --curve"),
        (f"{FIT} --kernel rbf", "--kernel cannot be combined with --curve"),
        (f"{FIT} --fix top", "names and numbers"),
        ("fit plate.csv --curve a*conc", "names no column"),
        ("fit absent.csv --curve a*(b", "expected ')'"),
    ],
)
def test_errors_name_the_cause(steadfit, command, complaint):
    ran = steadfit(command)
    assert ran.code and complaint in ran.err
