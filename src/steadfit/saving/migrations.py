"""From each older version of the model file to the next, as JSON. A step never changes once released."""

from collections.abc import Callable
from typing import Any

from steadfit.settings import snake_case

# Version 1 left these to the code.
_CONSTANTS_1: dict[str, dict[str, Any]] = {
    "Axes": {
        "knots": [-2.25, -1.35, -0.44999999999999996, 0.4500000000000002, 1.35, 2.25],
        "bump_width": 0.9,
        "fading": 2.0,
        "furthest": 1e8,
    },
    "Spread": {"largest_log": 4.0},
    "LowRank": {"jitters": [1e-15, 1e-13, 1e-10, 1e-6, 1e-2]},
}
_KINDS_1 = {
    "LinearModel": "linear",
    "KernelModel": "kernel",
    "Band": "band",
    "Uncertainty": "uncertainty",
    "Unavailable": "unavailable",
}


def _from_version_1(value: Any, key: str = "") -> Any:
    """Version 1 named a Python type in every object."""
    if isinstance(value, list):
        return [_from_version_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key in ("loss", "penalty", "link"):
        return _argument_1(value)["setting"]
    match kind := value["type"]:
        case "array":
            stored = {name: value[name] for name in ("shape", "order", "cells")}
            return stored if value["shape"] else value["cells"][0]
        case "sparse":
            cells, columns, starts = (part["cells"] for part in value["csr"])
            return {"shape": value["shape"], "cells": cells, "columns": columns, "starts": starts}
        case "float" | "Status":
            return value["value"]
        case "dict":
            return {name: _argument_1(item) for name, item in value["items"]}
    dropped = ("type", "duals", "training", "kept_rows")
    fields = {name: _from_version_1(item, name) for name, item in value.items() if name not in dropped}
    if kind == "Encoding":
        fields.update(columns=fields.pop("terms"), given=[])
    return fields | _CONSTANTS_1.get(kind, {}) | ({"kind": _KINDS_1[kind]} if kind in _KINDS_1 else {})


def _argument_1(value: Any) -> Any:
    if isinstance(value, list):
        return {"tuple": [_argument_1(item) for item in value]}
    if not isinstance(value, dict):
        return value
    match value["type"]:
        case "array":
            return {"array": value["cells"]} if value["shape"] else value["cells"][0]
        case "list":
            return [_argument_1(item) for item in value["items"]]
        case "float":
            return {"number": value["value"]}
    parameters = {name: _argument_1(item) for name, item in value.items() if name != "type"}
    return {"setting": {"name": snake_case(value["type"]), "parameters": parameters}}


def _from_version_2(model: Any) -> Any:
    """Version 3 renamed one key. Those that it added have defaults in the schema."""
    findings = dict(model["findings"])
    findings["badly_filled"] = findings.pop("excused", None)
    return model | {"findings": findings}


STEPS: dict[int, Callable[[Any], Any]] = {1: _from_version_1, 2: _from_version_2}
"""For each older version, what makes its `model` that of the next."""
