"""The options that an error recommends, typed as they stand, lead to a fit."""

import re
import shlex
from pathlib import Path

import pytest


def table(header, cell, count=24):
    return header + "\n" + "".join(f"{cell(at)}\t{at * at % 7}\t{at % 5 + at}\n" for at in range(count))


FILES = {
    "words": table("v\tw\ty", lambda at: ["lost", "n.d.", "--x"][at % 3] if at % 4 == 0 else at + 0.5),
    "two units": table("v\tw\ty", lambda at: f"{at + 1} kg" if at % 4 else f"{at + 1} g"),
    "decimal mark": table("v\tw\ty", lambda at: f"{at + 1},250"),
    "order of dates": table("v\tw\ty", lambda at: f"0{at % 9 + 1}/0{at % 7 + 1}/2024"),
    "utf-16 without a mark": table("v\tw\ty", str).encode("utf-16-le").decode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_recommended_option_works(steadfit, name):
    Path("table").write_text(FILES[name])
    refused = steadfit("fit table")
    assert (refused.code, refused.err.count("\n")) == (1, 1)
    remedies = re.findall(r"(?<= )(?:--[a-z]+ (?:'[^']*'|[\w-]+) ?)+", refused.err)
    assert remedies
    for remedy in remedies:
        assert steadfit("fit table --loss squared", *shlex.split(remedy)).code == 0, remedy


def test_a_name_that_is_garbled_leads_to_the_encoding(steadfit):
    Path("table").write_bytes(table("поток\tw\ty", str).encode("cp1251"))
    assert "--encoding, such as cp1251" in steadfit("fit table --target поток").err
    assert steadfit("fit table --target поток --encoding cp1251").code == 0
