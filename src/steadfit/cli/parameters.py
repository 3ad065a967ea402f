"""From options as typed to the estimators' parameters."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from steadfit.data.kinds import is_number, suggestion
from steadfit.losses import LOSSES
from steadfit.penalties import PENALTIES
from steadfit.settings import Setting, snake_case

_DEFAULTS = {"penalty": "l2", "link": "identity", "fit_intercept": True, "standardize": True, "gamma": "auto"}
_ONLY_KERNEL = {"gamma": "--gamma", "rank": "--rank", "degree": "--degree"}
_ONLY_LINEAR = {
    "penalty": "--penalty",
    "terms": "--terms",
    "fit_intercept": "--no-intercept",
    "standardize": "--no-standardize",
}


def number_or_word(text: str) -> float | str:
    return float(text) if is_number(text) else text.strip().lower().replace("-", "_")


def loss_of(text: str, quantiles: Sequence[str]) -> str | Setting:
    if quantiles:
        if text.lower() not in ("auto", "quantile", "expectile"):
            raise ValueError(f"--quantiles cannot be combined with --loss {text}.")
        text = f"{'expectile' if text.lower() == 'expectile' else 'quantile'}:{','.join(quantiles)}"
    return "auto" if text.lower() == "auto" else _setting("--loss", text, LOSSES)


def penalty_of(text: str) -> str | Setting:
    return _setting("--penalty", text, PENALTIES)


def for_estimator(given: dict[str, Any]) -> dict[str, Any]:
    """The parameters that were set. One that the kind of model lacks is an error, never ignored."""
    chosen = {name: value for name, value in given.items() if value not in (None, _DEFAULTS.get(name))}
    if chosen.get("kernel") == "linear":
        del chosen["kernel"]
    for name, flag in (_ONLY_LINEAR if "kernel" in chosen else _ONLY_KERNEL).items():
        if name in chosen:
            raise ValueError(
                f"{flag} {'cannot be combined with' if 'kernel' in chosen else 'needs'} --kernel."
            )
    return chosen


def _setting(flag: str, text: str, kinds: Sequence[type[Setting]]) -> str | Setting:
    """From NAME, NAME:VALUE, NAME:VALUE,VALUE (a list) or NAME:KEY=VALUE,KEY=VALUE."""
    name, _, details = text.strip().lower().partition(":")
    known = {snake_case(kind.__name__): kind for kind in kinds}
    if (name := name.replace("-", "_")) not in known:
        raise ValueError(f"{flag}: {name!r} is not known. {suggestion(name, known)}")
    if not details:
        return name
    keys = [field.name for field in fields(known[name])]
    key = keys[0] if keys else ""
    values: dict[str, list[float | str]] = {}
    for part in details.split(","):
        key, value = (side.strip() for side in part.split("=", 1)) if "=" in part else (key, part)
        if key not in keys:
            raise ValueError(f"{flag}: {name} takes {' and '.join(keys) or 'no value'}; got {details!r}.")
        values[key] = [*values.get(key, []), number_or_word(value)]
    setting = known[name](**{key: items[0] if len(items) == 1 else items for key, items in values.items()})
    setting.check()
    return setting
