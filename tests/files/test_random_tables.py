"""A known table, written in random ways and then damaged at random."""

import io
import random
import time
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

WORDS = ["tank", "readings", "from", "the", "north", "plant", "raw", "meter", "values", "7", "2024", "v1.2"]
NAMES = ["depth", "Flow_Max", "load", "temp", "x1", "pH", "Größe", "rate"]


def prose(rng):
    return " ".join([rng.choice(WORDS[:9]).title(), *rng.choices(WORDS, k=rng.randint(2, 9)), "noted."])


def written(rng):
    """The bytes of a file, and the columns that it holds."""
    separator = rng.choice([",", ";", "\t", "|", " "])
    decimal = "," if separator in ";\t" and rng.random() < 0.4 else "."
    count, names = rng.choice([6, 12, 60]), rng.sample(NAMES, rng.randint(2, 6))
    mark = rng.choice(["NA", "---", ":", "?", "***", "NaN"])
    flag = rng.choice(["", "*", "#"] + [" b", " ep"] * (separator != " "))
    columns = {name: [round(rng.gauss(0, 50), 2) for _ in range(count)] for name in names}
    cells = {name: [f"{value:.2f}".replace(".", decimal) for value in columns[name]] for name in names}
    for name in names:
        for row in rng.sample(range(count), rng.choice([0, count // 2])):
            cells[name][row] += flag
    gappy = rng.choice(names)
    for row in rng.sample(range(count), rng.choice([0, count // 3])):
        columns[gappy][row], cells[gappy][row] = np.nan, mark
    if rng.random() < 0.3:
        columns["site"] = cells["site"] = [["east", "west"][row % 2] for row in range(count)]
    quote, pad = rng.choice(["", '"']), rng.choice([0, 11] if separator == " " else [0])

    def line(cells):
        return separator.join(f"{cell:>{pad}}" for cell in cells)

    preamble = rng.choice(
        [
            [],
            [prose(rng) for _ in range(rng.randint(1, 30))] + [""] * rng.randint(0, 2),
            [f"# {prose(rng)}" for _ in range(rng.randint(1, 80))],
            [f"{rng.choice(WORDS[:9])}: {rng.randint(0, 99)}" for _ in range(rng.randint(1, 20))] + [""],
        ]
    )
    header = [rng.choice(["", "", "# "]) * (not quote) + line(f"{quote}{name}{quote}" for name in columns)]
    header += [line(rng.choices(["m", "kg", "°C", "l/s", "[V]"], k=len(columns)))] * rng.randint(0, 1)
    header += [line(["Avg"] * len(columns))] * (rng.random() < 0.2)
    header += [line(["-----"] * len(columns))] * (rng.random() < 0.2)
    footer = rng.choice([[], ["", "Source: our own records"], ["# End of file"]])
    lines = [*preamble, *header, *map(line, zip(*cells.values(), strict=True)), *footer, ""]
    text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])), columns


@pytest.mark.parametrize("seed", range(4))
def test_a_table_reads_back_however_it_was_written(read, seed):
    rng = random.Random(seed)
    for _ in range(75):
        content, columns = written(rng)
        table = read(content)
        assert (list(table.columns), table.faults) == (list(columns), []), content
        np.testing.assert_equal({name: cells.tolist() for name, cells in table.columns.items()}, columns)


def samples(rng):
    frame = pd.DataFrame({"x": np.arange(9) / 4, "city": list("abc") * 3, "y": np.arange(9)})
    yield from (written(rng)[0] for _ in range(12))
    yield frame.to_json(orient="records", lines=True).encode()
    yield b"@relation t\n@attribute x real\n@attribute c {a,b}\n@data\n1,a\n2,b\n"
    yield b"1.5 1:2 3:4\n2 2:1 # note\n" * 3
    yield b"| x | y |\n|---|---|\n| 1 | 2024-01-02 10:00 |\n| 1:30:00 | 4 |\n"
    for write in (frame.to_parquet, frame.to_feather, lambda file: frame.to_csv(file, compression="zip")):
        write(file := io.BytesIO())
        yield file.getvalue()
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.save(file := io.BytesIO())
    yield file.getvalue()


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 3, 20])):
        at = rng.randrange(len(content) + 1)
        junk = rng.choice([b'"', b"\n", b"#", b",", b" ", b"\0", b"9" * 400, "²".encode(), rng.randbytes(1)])
        content[at : at + rng.choice([0, len(junk), len(junk), 10**6 * (rng.random() < 0.2)])] = junk
    return bytes(content)


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_file_gives_a_table_or_a_message(read, seed):
    rng = random.Random(seed)
    for content in samples(rng):
        for _ in range(12):
            try:
                table = read(damaged(rng, content))
            except ValueError as error:
                assert type(error) is ValueError
            else:
                assert {len(cells) for cells in table.columns.values()} == {len(table)}


@pytest.mark.parametrize(
    "unit", ['"', ",", " ", "1 ", "1", "#", "\n", '" ', "|-", "1:", " \n", '1,"', "a,1\t;|"]
)
def test_work_and_memory_stay_in_proportion(read, unit):
    """The caps are far above what is needed, and far below what quadratic work would take."""
    content, start = "x,y\n1,2\n" + unit * (100_000 // len(unit)) + "x\n", time.process_time()
    tracemalloc.start()
    try:
        assert len(read(content)) >= 1
    except ValueError as error:
        assert "\n" not in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert time.process_time() - start < 20
    assert peak < 1000 * len(content)
