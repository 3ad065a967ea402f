"""The command line gives the same answers piece by piece as on a table read whole."""

import csv
import gzip
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit.cli import main
from steadfit.tables import pieces

COUNT = 6000


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("steadfit.tables.text.PIECE_BYTES", 30_000)
    monkeypatch.setattr("steadfit.tables.typed.PIECE_CELLS", 3000)
    Path("parts").mkdir()

    def steadfit(command, code=0):
        with pytest.raises(SystemExit) as end:
            main(command.split())
        out, err = capsys.readouterr()
        assert bool(end.value.code) == bool(code), err
        return (
            err
            if code
            else json.loads(out)
            if "--json" in command
            else list(csv.DictReader(io.StringIO(out)))
        )

    return steadfit


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    size, city = rng.normal(80, 10, COUNT).round(2), rng.choice(["Oslo", "Malmö", "Bergen"], COUNT)
    city[[1700, 1701, 1702]] = "Bodø"
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(COUNT) // 10, "D")
    price = 3 * size + 20 * (city == "Oslo") + np.arange(COUNT) / 100 + rng.normal(0, 2, COUNT)
    price[[5, 2500, 5999]] += 100
    size[[7, 3100]] = np.nan
    return pd.DataFrame({"size": size, "city": city, "sold": sold, "price": price.round(2)})


def assert_same(parted, whole):
    # Missing cells are filled from a sample, which differs. That is a hundredth of a standard error.
    assert parted["coefficients"] == pytest.approx(whole["coefficients"], rel=1e-4, abs=1e-7)
    assert (parted["rows"], parted["skipped_count"]) == (whole["rows"], whole["skipped_count"])


def places(listed):
    return {(entry.get("file"), entry["line"]) for entry in listed}


def test_parquet_parts(run, frame):
    frame.to_parquet("whole.parquet")
    for number, (first, last) in enumerate([(0, 2000), (2000, 2000), (2000, 5000), (5000, 6000)]):
        frame[first:last].to_parquet(f"parts/{number * 5}.parquet", row_group_size=500, index=False)
    Path("parts/_SUCCESS").write_text("done")
    whole = run("fit whole.parquet --json")
    parted = run("fit parts/*.parquet --json --save model.json")
    assert_same(parted, whole)
    assert_same(run("fit parts --json"), whole)
    assert places(parted["suspects"]) >= {("0.parquet", 6), ("10.parquet", 501), ("15.parquet", 1000)}
    assert parted["filled"] == whole["filled"] != {}
    skipping = run("fit parts --json --missing-cells skip")
    assert places(skipping["skipped"]) == {("0.parquet", 8), ("10.parquet", 1101)}

    expected, found = (
        run(f"predict model.json {name} --interval 0.9") for name in ("whole.parquet", "parts")
    )
    assert [row["note"] for row in found] == [row["note"] for row in expected]
    assert [float(row["low"]) for row in found] == pytest.approx(
        [float(row["low"]) for row in expected], 1e-12
    )
    assert (found[2000]["file"], found[2000]["line"]) == ("10.parquet", "1")


def test_a_large_csv_as_people_save_it(run, frame, monkeypatch, tmp_path):
    frame.loc[4000:4100, "city"] = frame["city"].str.upper()
    frame.insert(0, "remark", [f"line one\nof no. {row}" for row in range(COUNT)])
    text = frame.to_csv(
        sep=";", decimal=",", date_format="%d.%m.%Y", lineterminator="\r\n", index_label="index"
    )
    Path("sales.csv").write_bytes(f"Sales report\r\n\r\n{text};;;;;\r\n".encode("cp1252"))
    whole = run("fit sales.csv --json --save model.json")
    expected = run("predict model.json sales.csv")

    monkeypatch.setattr(pieces, "STREAM_ABOVE_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "parts"))
    parted = run("fit sales.csv --json")
    assert_same(parted, whole)
    assert places(parted["suspects"]) == places(whole["suspects"])
    assert parted["skipped"] == whole["skipped"]
    assert not list(Path("parts").iterdir())
    assert run("predict model.json sales.csv") == expected


def test_text_parts_that_are_written_differently(run, frame):
    frame["count"] = np.arange(COUNT) % 3
    frame.to_csv("whole.csv", index=False)
    frame[:2000].to_csv("parts/a.csv", index=False)
    frame[:0].to_csv("parts/b.csv", index=False)
    frame[2000:4000].iloc[:, ::-1].to_csv("parts/c.tsv", sep="\t", index=False)
    Path("parts/d.csv.gz").write_bytes(gzip.compress(frame[4000:].to_csv(index=False).encode()))
    given = "--json --weights count --loss huber --missing-cells skip"
    assert_same(run(f"fit parts {given}"), run(f"fit whole.csv {given}"))


def test_faults_name_their_file(run, frame, monkeypatch):
    assert "No file with data matches" in run("fit parts/*.csv", 1)
    frame.to_parquet("parts/a.parquet")
    frame.drop(columns="city").to_parquet("parts/b.parquet")
    assert "b.parquet has no column 'city'" in run("fit parts", 1)
    Path("parts/b.parquet").write_bytes(Path("parts/a.parquet").read_bytes()[:-100])
    assert "b.parquet: " in run("fit parts --save model.json", 1)
    assert not Path("model.json").exists()
    monkeypatch.setitem(sys.modules, "dask", None)
    assert "'.[dask]'" in run("fit parts", 1)


def test_predict_and_score_read_pieces_as_they_read_a_whole_file(run, frame, capsys):
    frame.to_csv("whole.csv", index=False)
    run("fit whole.csv --json --save model.json")
    text = "Sales report\n" + frame.to_csv(index=False) + "80,Total,2021-01-01,1500000\n"
    Path("parts/sales.csv").write_text(text, "utf-8")
    whole, parted = (run(f"score model.json {name} --json") for name in ("parts/sales.csv", "parts"))
    assert (parted["rows"], parted["rmse"]) == (COUNT, pytest.approx(whole["rmse"]))
    assert parted["notes"] == whole["notes"] != []
    with pytest.raises(SystemExit):
        main(["predict", "model.json", "parts"])
    assert "above the data: line 1" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_table_of_rows_lines_up_with_the_pieces_that_were_fitted(run, frame, suffix):
    frame.loc[[9, 4000], "price"] = np.nan
    options = {"row_group_size": 250} if suffix == "parquet" else {}
    getattr(frame.assign(a=1, b=2, c=3), f"to_{suffix}")(f"parts/sales.{suffix}", index=False, **options)
    for name, file in (("whole", f"parts/sales.{suffix}"), ("parted", "parts")):
        run(f"fit {file} --ignore a,b,c --missing-cells skip --json --rows {name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("parted.csv"), pd.read_csv("whole.csv"), rtol=1e-4)


@pytest.mark.parametrize(("suffix", "count"), [("csv", COUNT), ("parquet", COUNT), ("parquet", 3000)])
@pytest.mark.parametrize("share", [1.0, 0.9])
def test_a_row_of_sums_is_told_across_the_pieces_of_a_file(run, frame, suffix, count, share):
    frame = frame[["size", "price"]][:count]
    frame = pd.concat([frame, (share * frame.sum()).to_frame().T.round(2)], ignore_index=True)
    name = f"parts/sales.{suffix}"
    frame.to_csv(name, index=False) if suffix == "csv" else frame.to_parquet(name, row_group_size=1500)
    whole, parted = (run(f"fit {each} --loss squared --alpha 0 --json") for each in (name, "parts"))
    assert parted["rows"] == count + (share != 1)
    assert_same(parted, whole)
    assert any("row of totals" in note for note in parted["notes"]) == (share == 1)
