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


def test_the_target_is_the_last_column_that_can_be(steadfit):
    rows = [f"{9 * dose / (2 + dose) + at / 99},{dose},x" for at, dose in enumerate([0, 1, 2, 4, 8] * 3)]
    Path("d.csv").write_text("\n".join(["rate,dose,note", *rows]))
    assert steadfit("fit d.csv --json --curve v*dose/(k+dose)").json["target"] == "rate"
    assert "as a dose would" in steadfit("fit d.csv --curve michaelis_menten").err


def test_signs_in_the_target_are_limits(steadfit):
    levels = [100 * 0.7**at * (1 + (-1) ** at / 50) for at in range(16)]
    rows = [f"{at},{each if each > 4 else '<4'}" for at, each in enumerate(levels)]
    Path("d.csv").write_text("\n".join(["hours,level", *rows]))
    found = steadfit("fit d.csv --json --save m.json --report r.html --curve a*r^hours").json
    assert found["censored"]["below"] == 7 and found["coefficients"]["r"] == pytest.approx(0.7, abs=0.01)
    assert steadfit("predict m.json d.csv --interval 0.9").code == 0


def test_one_curve_for_each_level_and_a_comparison(steadfit):
    rows = steadfit(f"{FIT} --by compound --censored-above 99 --json").json["coefficients"]
    assert [row["estimate"] for row in rows if row["term"] == "ec50"] == pytest.approx([12, 40], rel=0.2)
    Path("b.csv").write_text(
        "".join(line for line in Path("plate.csv").read_text().splitlines(True) if "A," not in line)
    )
    alone = steadfit("fit b.csv --curve logistic4 --ignore compound --censored-above 99 --json").json
    assert [row["estimate"] for row in rows[4:]] == pytest.approx(list(alone["coefficients"].values()))
    ((pair,),) = steadfit(f"{FIT} --compare ec50 --reference compound=A --json").json["compared"]
    assert pair["first"] == "B" and pair["low"] < 40 / 12 < pair["high"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("fit plate.csv --fix top=1", "--fix needs --curve"),
        (f"{FIT} --kernel rbf", "--kernel cannot be combined with --curve"),
        (f"{FIT} --fix top", "names and numbers"),
        ("fit plate.csv --curve a*conc", "names no column"),
        ("fit plate.csv --curve signal=a*dose", "right side"),
        ("fit absent.csv --curve a*(b", "expected ')'"),
    ],
)
def test_errors_name_the_cause(steadfit, command, complaint):
    ran = steadfit(command)
    assert ran.code and complaint in ran.err


def test_columns_that_describe_the_whole_plate_are_passed_over(steadfit):
    head, *rows = Path("plate.csv").read_text().splitlines()
    Path("d.csv").write_text("\n".join([f"{head},operator,celsius", *(f"{row},AB,25" for row in rows)]))
    wide, plain = (steadfit(f"fit {name}.csv --json --curve v*k/(k+dose)").json for name in ("d", "plate"))
    assert wide["coefficients"] == plain["coefficients"] and wide["left_out"]["operator"] == "constant"


@pytest.mark.parametrize("curve", ["logistic4", "v*dose/(k+dose)"])
def test_a_word_among_the_doses_is_named(steadfit, curve):
    Path("d.csv").write_text(Path("plate.csv").read_text().replace(",0,", ",Vehicle,"))
    assert "'dose' is a category, with levels such as 'Vehicle'" in steadfit("fit d.csv --curve", curve).err


def test_an_open_interval_is_shown_for_each_group(steadfit):
    rows = [f"{lot},{dose},{3 * dose + (-1) ** dose / 9}" for lot in "ab" for dose in range(9)]
    Path("d.csv").write_text("\n".join(["lot,dose,rate", *rows]))
    lines = steadfit("fit d.csv --curve michaelis_menten --by lot").out.splitlines()
    assert ["∞" in line for line in lines if line.split()[:1] == ["km"]] == [True, True]
