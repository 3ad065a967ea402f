"""Model files: versioned JSON that holds data only."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from steadfit import __version__
from steadfit.atomic import read_at_most, replacing
from steadfit.diagnostics.effects import Effects
from steadfit.model.fitted import FittedModel
from steadfit.saving.migrations import STEPS
from steadfit.saving.schema import MODELS, TEXT, TEXTS

FORMAT = "steadfit-model"
VERSION = 3
MAX_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Saved:
    model: FittedModel
    target: str = "y"
    columns: tuple[str, ...] = ()
    """All the columns of the file that was fitted, by which a later file without a header is understood."""


def save_model(
    model: FittedModel, path: str | os.PathLike[str], target: str = "y", columns: tuple[str, ...] = ()
) -> None:
    model = model.for_saving()
    if isinstance(model.parameters.get("random_state"), np.random.Generator | np.random.RandomState):
        model = replace(model, parameters=model.parameters | {"random_state": None})
    stored = {"kind": model.kind} | MODELS[model.kind]().write(model)
    content = {"target": target, "columns": list(columns), "model": stored}
    envelope = {"format": FORMAT, "version": VERSION, "written_by": __version__, "sha256": _digest(content)}
    with replacing(path) as file:
        file.write(json.dumps(envelope | content, allow_nan=False) + "\n")


def load_saved(path: str | os.PathLike[str]) -> Saved:
    name = repr(os.fspath(path))
    with Path(path).open("rb") as file:
        if b"{" not in file.peek():
            raise ValueError(f"{name} is not a steadfit model file.")
        data = read_at_most(file, MAX_BYTES, name, Path(path).stat().st_size)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        ours = FORMAT.encode() in data[:100]
        problem = "is damaged: it is cut short or is not JSON" if ours else "is not a steadfit model file"
        raise ValueError(f"{name} {problem}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{name} is not a steadfit model file.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, from a newer steadfit; this one reads up to version "
            f"{VERSION}. Upgrade steadfit to open it."
        )
    try:
        content = {key: document[key] for key in ("target", "columns", "model")}
        if version not in (*STEPS, VERSION) or document["sha256"] != _digest(content):
            raise ValueError("its version or checksum does not match its content")
        return _restored(version, **content)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged: {cause}.") from error


def _digest(content: dict[str, Any]) -> str:
    """Of the values, not the text, so that reformatting a file does not damage it."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _restored(version: Any, target: Any, columns: Any, model: Any) -> Saved:
    for older in range(version, VERSION):
        model = STEPS[older](model)
    found = MODELS[model.pop("kind")]().read(model, {})
    if not found.encoding and len(found.given_columns) not in (0, len(found.origin.x)):
        raise ValueError("its columns have no encoding")
    if found.encoding and found.given_columns and not found.encoding.places.keys() <= {*found.given_columns}:
        raise ValueError("a column is not among those that were given")
    if isinstance(found.findings.effects, Effects):
        found.findings.effects.check(found.encoding, len(found.origin.x))
    found = replace(found, target=TEXT.read(target, {}))
    return Saved(found, found.target, TEXTS.read(columns, {}))
