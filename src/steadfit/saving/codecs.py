"""The parts from which `schema` is built. Each writes one kind of value as JSON, and checks it on reading.

Arrays name their dimensions. The first array to use a name fixes its size, and all later ones must agree.
"""

import base64
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Protocol

import msgspec
import numpy as np

from steadfit.data.checks import is_sparse
from steadfit.settings import Setting, snake_case

Sizes = dict[str, int | None]
"""The size of each named dimension; None for one that this model lacks."""
_NotFinite = Literal["nan", "inf", "-inf"]
# A matrix with more cells than the first is written as bytes. None that a fit makes has the second.
MOST_LISTED, MOST_PACKED = 2_500, 50_000_000


class Codec(Protocol):
    def write(self, value: Any) -> Any: ...

    def read(self, stored: Any, sizes: Sizes) -> Any: ...


@dataclass(frozen=True)
class Plain:
    """Text, whole numbers, flags, and tuples or dictionaries of them."""

    kind: Any

    def write(self, value: Any) -> Any:
        return msgspec.to_builtins(value, enc_hook=lambda scalar: scalar.item())

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return msgspec.convert(stored, self.kind)


@dataclass(frozen=True)
class Array:
    """With no dimension, a bare number. Numbers that are not finite are written as text."""

    dimensions: str = ""
    """Names, separated by spaces. `_` is any size."""
    below: str | None = None
    """Makes the cells positions along this dimension."""
    or_number: bool = False
    """Whether one number may stand for all cells."""

    def write(self, value: Any) -> Any:
        value = np.asarray(value, np.intp if self.below else np.float64)
        # The order in memory decides how products round, and predictions must stay identical.
        order: Any = "F" if value.flags.f_contiguous and not value.flags.c_contiguous else "C"
        if value.ndim > 1 and value.size > MOST_LISTED and not self.below:
            return {"shape": value.shape, "order": order} | _packed(value, order)
        cells = value.ravel(order).tolist()
        cells = cells if np.isfinite(value).all() else [c if math.isfinite(c) else str(c) for c in cells]
        return {"shape": value.shape, "order": order, "cells": cells} if value.ndim else cells[0]

    def read(self, stored: Any, sizes: Sizes) -> Any:
        if not isinstance(stored, dict):
            stored = {"shape": [], "order": "C", "cells": [stored]}
        if "packed" in stored and not self.below:
            value = _unpacked(stored)
        else:
            cells = msgspec.convert(stored["cells"], list[int] if self.below else list[float | _NotFinite])
            value = np.array(cells, np.intp if self.below else np.float64)
            value = value.reshape(stored["shape"], order=stored["order"])
        if value.ndim or not self.or_number:
            self.check_shape(value.shape, sizes)
        if self.below and not ((value >= 0) & (value < (sizes[self.below] or 0))).all():
            raise ValueError(f"a position lies outside the {self.below}")
        return value if value.ndim else value.item()

    def check_shape(self, shape: Sequence[int], sizes: Sizes) -> None:
        names = [name for name in self.dimensions.split() if sizes.get(name, 0) is not None]
        if len(names) != len(shape) or any(
            name != "_" and sizes.setdefault(name, size) != size
            for name, size in zip(names, shape, strict=True)
        ):
            raise ValueError(f"the shape {tuple(shape)} does not fit the rest of the model")


def _packed(value: np.ndarray, order: Any) -> dict[str, Any]:
    """Every bit is kept. Like bytes of all the numbers stand together, which compresses the exponents."""
    symmetric = np.array_equal(value, value.swapaxes(-1, -2), equal_nan=True)
    cells = (np.tril(value) if symmetric else value).ravel(order).astype("<f8")
    packed = zlib.compress(cells.view(np.uint8).reshape(-1, 8).T.tobytes(), 3)
    return {"symmetric": symmetric, "packed": base64.b64encode(packed).decode()}


def _unpacked(stored: dict[str, Any]) -> np.ndarray:
    shape = msgspec.convert(stored["shape"], list[int])
    if len(shape) < 2 or not 0 < (size := math.prod(shape)) <= MOST_PACKED:
        raise ValueError("a packed array has an impossible shape")
    try:
        raw = zlib.decompressobj().decompress(base64.b64decode(stored["packed"], validate=True), 8 * size)
    except zlib.error as error:
        raise ValueError(error) from None
    cells = np.frombuffer(raw, np.uint8).reshape(8, size).T.copy().view("<f8")
    value = cells.ravel().astype(np.float64).reshape(shape, order=stored["order"])
    if stored["symmetric"]:
        np.copyto(value, value.swapaxes(-1, -2), where=~np.tri(shape[-1], dtype=bool))
    return value


class Matrix(Array):
    """Dense, or sparse by rows."""

    def write(self, value: Any) -> Any:
        if not is_sparse(value):
            return super().write(value)
        rows = value.tocsr()
        parts = {"cells": rows.data, "columns": rows.indices, "starts": rows.indptr}
        return {"shape": rows.shape} | {key: part.tolist() for key, part in parts.items()}

    def read(self, stored: Any, sizes: Sizes) -> Any:
        if "starts" not in stored:
            return super().read(stored, sizes)
        from scipy.sparse import csr_array

        self.check_shape(stored["shape"], sizes)
        cells = np.array(msgspec.convert(stored["cells"], list[float]))
        columns, starts = (msgspec.convert(stored[key], list[int]) for key in ("columns", "starts"))
        rows = csr_array((cells, columns, starts), shape=tuple(stored["shape"]))
        # Products do not check indices, so one out of range would read stray memory.
        rows.check_format(full_check=True)
        return rows


@dataclass(frozen=True)
class Many:
    """A tuple. Each item has its own sizes for the dimensions that it is first to name."""

    item: Codec

    def write(self, value: Any) -> Any:
        return [self.item.write(item) for item in value]

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return tuple(self.item.read(item, dict(sizes)) for item in msgspec.convert(stored, list))


@dataclass(frozen=True)
class Maybe:
    """A value that may be null, or absent from the file. Either is read as `default`."""

    codec: Codec
    default: Any = None

    def write(self, value: Any) -> Any:
        return None if value is None else self.codec.write(value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return self.default if stored is None else self.codec.read(stored, sizes)


class Record:
    """An object with these keys, read in this order.

    A key is also the attribute's name, unless it is given as `key=("attribute", codec)`.
    `implies` gives the sizes that follow from the object.
    """

    def __init__(
        self,
        build: Any,
        implies: Callable[[Any], Sizes] = lambda value: {},
        /,
        **keys: Codec | tuple[str, Codec],
    ) -> None:
        self.build, self.implies = build, implies
        self.keys = {key: entry if isinstance(entry, tuple) else (key, entry) for key, entry in keys.items()}

    def write(self, value: Any) -> Any:
        return {key: codec.write(getattr(value, name)) for key, (name, codec) in self.keys.items()}

    def read(self, stored: Any, sizes: Sizes) -> Any:
        if unknown := msgspec.convert(stored, dict).keys() - self.keys.keys():
            raise ValueError(f"{min(unknown)!r} is unknown")
        found = {}
        for key, (name, codec) in self.keys.items():
            try:
                found[name] = codec.read(stored.get(key) if isinstance(codec, Maybe) else stored[key], sizes)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from error
        value = self.build(**found)
        settle(sizes, self.implies(value))
        return value


def settle(sizes: Sizes, implied: Sizes) -> None:
    for name, size in implied.items():
        if sizes.setdefault(name, size) != size:
            raise ValueError(f"the number of {name} does not fit the rest of the model")


class OneOf:
    """One of several records, told apart by the key `kind`."""

    def __init__(self, **records: Record) -> None:
        self.records = records

    def write(self, value: Any) -> Any:
        kind = next(kind for kind, record in self.records.items() if type(value) is record.build)
        return {"kind": kind} | self.records[kind].write(value)

    def read(self, stored: Any, sizes: Sizes) -> Any:
        rest = dict(stored)
        return self.records[rest.pop("kind")].read(rest, sizes)


@dataclass(frozen=True)
class Named:
    """A loss, penalty or link, under its public name and with its public parameters."""

    kinds: tuple[type[Setting], ...]
    implies: Callable[[Any], Sizes] = lambda setting: {}

    def write(self, value: Any) -> Any:
        if type(value) not in self.kinds:
            kind = type(value).__name__
            raise ValueError(f"This model cannot be saved: a model file holds no code, such as a {kind}.")
        return {"name": value.name, "parameters": Arguments(()).write(value.get_params())}

    def read(self, stored: Any, sizes: Sizes) -> Any:
        kind = {snake_case(kind.__name__): kind for kind in self.kinds}[stored["name"]]
        setting = kind(**Arguments(()).read(stored["parameters"], sizes))
        for field in fields(setting):
            msgspec.convert(np.asarray(getattr(setting, field.name)).tolist(), field.type)
        settle(sizes, self.implies(setting))
        return setting


@dataclass(frozen=True)
class Arguments:
    """A user's keyword arguments, which keep their types so that `get_params` gives them back."""

    settings: tuple[type[Setting], ...]

    def write(self, value: Any) -> Any:
        return {name: self._written(item) for name, item in value.items()}

    def read(self, stored: Any, sizes: Sizes) -> Any:
        return {name: self._read(item) for name, item in stored.items()}

    def _written(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self._written(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"number": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self._written(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self._written(list(value))}
        if isinstance(value, dict):
            return {"pairs": self._written(list(value.items()))}
        if np.ndim(value):
            return {"array": self._written(np.asarray(value).tolist())}
        return {"setting": Named(self.settings).write(value)}

    def _read(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self._read(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "setting":
            return Named(self.settings).read(content, {})
        build: Any = {"number": float, "tuple": tuple, "pairs": dict, "array": np.array}[kind]
        return build(self._read(content))
