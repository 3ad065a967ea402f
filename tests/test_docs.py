"""Runs the manual: each page's examples, top to bottom, in a folder that holds a copy of examples/.

Every Python block runs, and every `steadfit` line of a shell block unless it ends in a `# needs ...` comment.
Each line of a text block must have been printed above it, with its numbers within `TOLERANCE`.
"""

import inspect
import math
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import steadfit
from steadfit.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^steadfit (?!.*# needs )(.*)$", re.MULTILINE)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
TOLERANCE = 0.01


def examples(page):
    """(language, code) pairs. Python is padded so that a traceback gives the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            yield language, "\n" * text.count("\n", 0, block.start(2)) + code
        elif language == "sh":
            yield from ((language, line) for line in COMMAND.findall(code))
        else:
            assert not COMMAND.search(code), f"{page.name}: commands belong in a block marked sh"
            if language == "text":
                yield from ((language, line) for line in code.splitlines() if line)


def was_printed(line, printed):
    words = [re.escape(words) for words in NUMBER.split(" ".join(line.split()))]
    shown = [float(number) for number in NUMBER.findall(line)]
    return any(
        all(math.isclose(a, float(b), rel_tol=TOLERANCE) for a, b in zip(shown, found.groups(), strict=True))
        for found in re.finditer(f"(?={f'({NUMBER.pattern})'.join(words)})", " ".join(printed.split()))
    )


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, printed, stale = {"__name__": "__main__"}, "", []
    for language, code in examples(page):
        if language == "text":
            printed += capsys.readouterr().out
            stale += [code] * (not was_printed(code, printed))
            continue
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        assert "://" not in code, "a command that names a host needs a '# needs ...' comment"
        with pytest.raises(SystemExit) as end:
            main(shlex.split(code, comments=True))
        assert (end.value.code or 0) == (3 if code.startswith("check") else 0), f"steadfit {code}"
    assert not stale, "\n".join(["The page shows:", *stale, "The examples print:", printed])


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_every_option_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(app).commands.values()
    options = {
        name for command in commands for each in command.params for name in each.opts if name[0] == "-"
    }
    assert not {name for name in options if not re.search(rf"{name}(?![\w-])", manual)}


def test_every_public_name_is_on_the_api_page():
    names = set(steadfit.__all__)
    for kind in (steadfit.RobustRegressor, steadfit.RobustKernelRegressor, steadfit.RobustCurveRegressor):
        names |= {*inspect.signature(kind).parameters, *(name for name in dir(kind) if name[0] != "_")}
    others = {name for name in names if name.startswith(("get_", "set_"))} | {"from_model"}
    assert not names - others - set(re.findall(r"\w+", prose(ROOT / "docs/api.md")))
