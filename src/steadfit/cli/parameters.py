"""From the options of `steadfit fit` to the estimators' parameters."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from steadfit.cli.options import Fit
from steadfit.cli.terminal import Progress
from steadfit.data.kinds import is_number, suggestion
from steadfit.fitting.settings import Settings
from steadfit.losses import NAMED
from steadfit.model import linear
from steadfit.model.fitted import FittedModel
from steadfit.penalties import PENALTIES
from steadfit.settings import Setting, snake_case
from steadfit.training_set.roles import find_columns

_AS_TYPED = ("kernel", "degree", "rank", "link", "reject", "sigma", "tol", "max_iter", "terms", "cov_type")
_DEFAULTS = {"penalty": "l2", "link": "identity", "fit_intercept": True, "standardize": True, "gamma": "auto"}
_FOR_CURVES = ("loss", "cov_type", "reject", "tol", "max_iter", "random_state")
_ONLY_KERNEL = {"gamma": "--gamma", "rank": "--rank", "degree": "--degree"}
_ONLY_LINEAR = {
    "penalty": "--penalty",
    "terms": "--terms",
    "cov_type": "--cov-type",
    "fit_intercept": "--no-intercept",
    "standardize": "--no-standardize",
}


def parameters_of(options: Fit) -> dict[str, Any]:
    """The parameters that were set. One that the kind of model lacks is an error, never ignored."""
    given = {name: getattr(options, name) for name in _AS_TYPED} | {
        "loss": _loss(options.loss, options.quantiles),
        "penalty": _setting("--penalty", options.penalty, PENALTIES),
        "alpha": _number_or_word(options.alpha),
        "gamma": _number_or_word(options.gamma),
        "fit_intercept": not options.no_intercept,
        "standardize": not options.no_standardize,
        "random_state": options.seed,
        "missing": "refuse" if options.missing_cells == "skip" else None,
        "weights": options.weights_are,
    }
    if options.weights_are and not options.weights:
        raise ValueError("--weights-are needs --weights.")
    chosen = {name: value for name, value in given.items() if value not in (None, _DEFAULTS.get(name))}
    if chosen.get("kernel") == "linear":
        del chosen["kernel"]
    if options.curve is not None:
        return _curve_parameters(options, chosen)
    for flag in ("start", "fix", "shared"):
        if getattr(options, flag):
            raise ValueError(f"--{flag} needs --curve.")
    curved = "kernel" in chosen
    for name, flag in (_ONLY_LINEAR if curved else _ONLY_KERNEL).items():
        if name in chosen:
            raise ValueError(f"{flag} {'cannot be combined with' if curved else 'needs'} --kernel.")
    return chosen


def _curve_parameters(options: Fit, chosen: dict[str, Any]) -> dict[str, Any]:
    chosen.pop("missing", None)  # A row without its x is always skipped.
    flags = _ONLY_KERNEL | _ONLY_LINEAR | {"weights": "--weights-are"}
    others = [name for name in chosen if name not in _FOR_CURVES and chosen[name] != "auto"]
    others += [
        name for name in ("exposure", "group", "time", "increasing", "decreasing") if getattr(options, name)
    ]
    if others:
        raise ValueError(f"{flags.get(others[0], f'--{others[0]}')} cannot be combined with --curve.")
    own: dict[str, Any] = {"start": _values("--start", options.start), "fixed": _values("--fix", options.fix)}
    own["shared"] = [name.strip() for text in options.shared for name in text.split(",")]
    common = {name: value for name, value in chosen.items() if name in _FOR_CURVES}
    return {"curve": options.curve} | {name: value for name, value in own.items() if value} | common


def _values(flag: str, lists: Sequence[str]) -> dict[str, float]:
    pairs = [part.rpartition("=") for text in lists for part in text.split(",")]
    if not all(name and is_number(value) for name, _, value in pairs):
        raise ValueError(f"{flag} takes names and numbers, as in top=100,hill=1; got {','.join(lists)!r}.")
    return {name.strip(): float(value) for name, _, value in pairs}


def limits_of(options: Fit) -> tuple[float, float]:
    low = -math.inf if options.censored_below is None else options.censored_below
    high = math.inf if options.censored_above is None else options.censored_above
    if not low < high:
        raise ValueError("--censored-below must be less than --censored-above.")
    return low, high


def signs_of(options: Fit, names: Sequence[str]) -> dict[str, Any]:
    """The parameter for `--increasing` and `--decreasing`, with columns as the table spells them."""
    up = find_columns(options.increasing, names, "--increasing")
    down = find_columns(options.decreasing, names, "--decreasing")
    if both := [name for name in up if name in down]:
        raise ValueError(f"{both[0]!r} cannot be in both --increasing and --decreasing.")
    return {"monotonic_cst": dict.fromkeys(up, 1) | dict.fromkeys(down, -1)} if up or down else {}


def fitter(parameters: dict[str, Any], options: Fit, progress: Progress) -> Callable[..., FittedModel]:
    """A function of X, y and weights."""
    asked = {**parameters, "exposed": options.exposure is not None, "progress": progress}
    if "curve" in asked:
        from steadfit.curves import fitting, settings

        return partial(fitting.fit, settings=settings.CurveSettings.of(**asked))
    if "kernel" in asked:
        from steadfit.kernel_model import model as kernel

        return partial(kernel.fit, settings=kernel.KernelSettings.of(**asked))
    return partial(linear.fit, settings=Settings.of(**asked))


def _number_or_word(text: str) -> float | str:
    return float(text) if is_number(text) else text.strip().lower().replace("-", "_")


def _loss(text: str, quantiles: Sequence[str]) -> str | Setting:
    if quantiles:
        if text.lower() not in ("auto", "quantile", "expectile"):
            raise ValueError(f"--quantiles cannot be combined with --loss {text}.")
        text = f"{'expectile' if text.lower() == 'expectile' else 'quantile'}:{','.join(quantiles)}"
    return "auto" if text.lower() == "auto" else _setting("--loss", text, NAMED)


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
        values[key] = [*values.get(key, []), _number_or_word(value)]
    setting = known[name](**{key: items[0] if len(items) == 1 else items for key, items in values.items()})
    setting.check()
    return setting
