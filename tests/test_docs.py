"""Runs the manual: each page's examples, top to bottom, in a folder that holds a copy of examples/.

Every Python block runs, and every `steadfit` line of a shell block unless it ends in a `# needs ...` comment.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from steadfit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^steadfit (?!.*# needs )(.*)$", re.MULTILINE)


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


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        assert "://" not in code, "a command that names a host needs a '# needs ...' comment"
        with pytest.raises(SystemExit) as end:
            main(shlex.split(code, comments=True))
        assert (end.value.code or 0) == (3 if code.startswith("check") else 0), f"steadfit {code}"


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(
            r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text(encoding="utf-8"))
        )
        if not (page.parent / target).exists()
    ]
    assert not broken
