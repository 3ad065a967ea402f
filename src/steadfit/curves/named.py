"""The curves that have a name. Each is a formula in one column, x."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Named:
    formula: str
    parameters: tuple[str, ...]
    """In the order of the table."""
    positive: tuple[str, ...] = ()
    """These are fitted as logarithms, and compared as ratios."""
    mirror: dict[str, str] = field(default_factory=dict)
    """A change of parameters that gives the same curve. It is made if the first is above the second."""
    dose: bool = False
    """Whether x cannot be negative."""


CURVES = {
    "logistic4": Named(
        # Unlike bottom + (top − bottom)/(1 + …), this loses no digits where a plateau is far out of reach.
        "top/(1 + (ec50/x)^hill) + bottom/(1 + (x/ec50)^hill)",
        ("bottom", "top", "ec50", "hill"),
        ("ec50",),
        {"bottom": "top", "top": "bottom", "hill": "-hill"},
        dose=True,
    ),
    "logistic5": Named(
        "bottom + (top - bottom)/(1 + (2^(1/asymmetry) - 1)*(ec50/x)^hill)^asymmetry",
        ("bottom", "top", "ec50", "hill", "asymmetry"),
        ("ec50", "asymmetry"),
        dose=True,
    ),
    "michaelis_menten": Named("vmax*x/(km + x)", ("vmax", "km"), ("km",), dose=True),
    "decay": Named("plateau + (initial - plateau)*exp(-rate*x)", ("initial", "plateau", "rate"), ("rate",)),
    "decay2": Named(
        "plateau + fast*exp(-fast_rate*x) + slow*exp(-slow_rate*x)",
        ("fast", "fast_rate", "slow", "slow_rate", "plateau"),
        ("fast_rate", "slow_rate"),
        {"slow_rate": "fast_rate", "fast_rate": "slow_rate", "slow": "fast", "fast": "slow"},
    ),
    "gompertz": Named("top*exp(-exp(-rate*(x - inflection)))", ("top", "rate", "inflection")),
    "power": Named("factor*x^exponent", ("factor", "exponent"), dose=True),
    "peak": Named(
        "baseline + height*exp(-((x - centre)/width)^2/2)",
        ("baseline", "height", "centre", "width"),
        ("width",),
    ),
    "hinge": Named(
        "level + slope1*(x - knot - abs(x - knot))/2 + slope2*(x - knot + abs(x - knot))/2",
        ("knot", "level", "slope1", "slope2"),
    ),
}
