"""The benchmarks are too slow for the tests, but the names of ours that they use must exist."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

FILES = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


def names_in(path):
    text = path.read_text("utf-8")
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("steadfit"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
    if path.stem == "ablation":
        yield from (f"steadfit.{name}" for name in re.findall(r'"(\w+(?:\.\w+){2,})"', text))


@pytest.mark.parametrize("name", sorted({name for path in FILES for name in names_in(path)}))
def test_name_exists(name):
    assert pkgutil.resolve_name(name) is not None
