"""Model files: versioned JSON that holds data only."""

import dataclasses
import hashlib
import json
import math
import os
from dataclasses import dataclass
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from steadfit import __version__
from steadfit.atomic import replacing
from steadfit.data.checks import is_sparse
from steadfit.links import LINKS, Custom
from steadfit.losses import LOSSES
from steadfit.model.fitted import FittedModel
from steadfit.penalties import PENALTIES

FORMAT = "steadfit-model"
VERSION = 1
MAX_BYTES = 1_000_000_000

# The only types that a file can ask for. Their names and fields are the format: a change to either
# needs a new VERSION and a step in `load_model` that brings older files up to it.
_HOMES = {
    "terms.encoding": ("Encoding", "Term"),
    "terms.blend": ("Axes", "Blend"),
    "terms.low_rank": ("LowRank",),
    "inference.band": ("Band",),
    "inference.results": ("Counts", "Noise", "Ranges", "Unavailable", "Uncertainty"),
    "inference.spread": ("Spread", "Trend"),
    "kernels": ("Kernel",),
    "links": tuple(kind.__name__ for kind in LINKS if kind is not Custom),
    "losses": tuple(kind.__name__ for kind in LOSSES),
    "model.fitted": ("Findings", "LinearModel"),
    "model.inputs": ("Origin",),
    "model.kernel": ("KernelModel",),
    "penalties": tuple(kind.__name__ for kind in PENALTIES),
    "solvers.solution": ("Solution", "Status"),
    "tuning.selection": ("Compared",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_ARRAY_TYPES = ("bool", "int32", "int64", "float32", "float64")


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
        model.parameters = model.parameters | {"random_state": None}
    content = {"target": target, "columns": list(columns), "model": _plain(model)}
    envelope = {"format": FORMAT, "version": VERSION, "written_by": __version__, "sha256": _digest(content)}
    with replacing(path) as file:
        file.write(json.dumps(envelope | content, allow_nan=False) + "\n")


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    return load_saved(path).model


def load_saved(path: str | os.PathLike[str]) -> Saved:
    name = repr(os.fspath(path))
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{name} is over {MAX_BYTES:,} bytes, the limit for a model file.")
    data = Path(path).read_bytes()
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
        if version != VERSION or document["sha256"] != _digest(content):
            raise ValueError("its version or checksum does not match its content")
        if not isinstance(model := _restored(content["model"]), FittedModel):
            raise ValueError("it holds no model")
        return Saved(model, str(content["target"]), tuple(map(str, content["columns"])))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged: {cause}.") from error


def _digest(content: dict[str, Any]) -> str:
    """Of the values, not the text, so that reformatting a file does not damage it."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _plain(value: Any) -> Any:
    kind = type(value).__name__
    if isinstance(value, Enum):
        return {"type": kind, "value": value.value}
    if isinstance(value, np.ndarray):
        # The order in memory decides how products round, and predictions must stay identical.
        order = "F" if value.flags.f_contiguous and not value.flags.c_contiguous else "C"
        cells = value.ravel(order).tolist()  # type: ignore[arg-type]
        cells = cells if np.isfinite(value).all() else [c if math.isfinite(c) else str(c) for c in cells]
        return {
            "type": "array",
            "dtype": value.dtype.name,
            "shape": value.shape,
            "order": order,
            "cells": cells,
        }
    if is_sparse(value):
        rows = value.tocsr()
        return {"type": "sparse", "shape": rows.shape, "csr": _plain((rows.data, rows.indices, rows.indptr))}
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, list):
        return {"type": "list", "items": [_plain(item) for item in value]}
    if isinstance(value, dict):
        return {"type": "dict", "items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if kind in _HOME_OF and type(value) is _type_named(kind):
        fields = (field.name for field in dataclasses.fields(value) if field.init)
        return {"type": kind} | {name: _plain(getattr(value, name)) for name in fields}
    raise ValueError(f"This model cannot be saved: a model file holds no code, so it cannot hold a {kind}.")


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_restored, value))
    if not isinstance(value, dict):
        return value
    match value["type"]:
        case "array" if value["dtype"] in _ARRAY_TYPES:
            return np.array(value["cells"], value["dtype"]).reshape(value["shape"], order=value["order"])
        case "sparse":
            from scipy.sparse import csr_array

            rows = csr_array(_restored(value["csr"]), shape=tuple(value["shape"]))
            # Products do not check indices, so one out of range would read stray memory.
            rows.check_format(full_check=True)
            return rows
        case "float":
            return float(value["value"])
        case "list":
            return list(_restored(value["items"]))
        case "dict":
            return dict(_restored(value["items"]))
    kind = _type_named(value["type"])
    if issubclass(kind, Enum):
        return kind(value["value"])
    return kind(**{name: _restored(item) for name, item in value.items() if name != "type"})


def _type_named(name: str) -> Any:
    return getattr(import_module(f"steadfit.{_HOME_OF[name]}"), name)
