import csv
import io
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from steadfit.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def steadfit(tmp_path, monkeypatch, capsys):
    """Runs the command line in a fresh folder that holds the example files."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STEADFIT_TRACEBACK", raising=False)

    def run(command, *more):
        with pytest.raises(SystemExit) as end:
            main([*shlex.split(command), *more])
        return Ran(end.value.code or 0, *capsys.readouterr())

    return run
