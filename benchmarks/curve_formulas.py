"""Formulas from several sciences, each with typical parameters and the range of its columns."""

import numpy as np

TIMES, DOSES, UNIT = np.linspace(0, 24, 40), np.geomspace(0.01, 100, 40), np.linspace(0.05, 1, 40)
MIXED = np.random.default_rng(0).permutation(UNIT)

FORMULAS = {
    "absorption": ("ka/(v*(ka - ke))*(exp(-ke*x) - exp(-ka*x))", {"ka": 1.5, "v": 0.5, "ke": 0.08}, TIMES),
    "three exponentials": (
        "a*exp(-k*x) + b*exp(-m*x) + c*exp(-n*x)",
        {"a": 50, "k": 2, "b": 30, "m": 0.3, "c": 10, "n": 0.02},
        TIMES,
    ),
    "stretched decay": ("c + a*exp(-(x/t)^b)", {"c": 1, "a": 9, "t": 5, "b": 0.6}, TIMES),
    "Richards": ("a/(1 + v*exp(-k*(x - m)))^(1/v)", {"a": 8, "v": 0.5, "k": 0.5, "m": 10}, TIMES),
    "Bertalanffy": ("a*(1 - exp(-k*(x - m)))^3", {"a": 80, "k": 0.2, "m": -1}, TIMES),
    "Bass": ("m*(1 - exp(-(p + q)*x))/(1 + q/p*exp(-(p + q)*x))", {"m": 9, "p": 0.01, "q": 0.4}, TIMES),
    "damped wave": (
        "c + a*exp(-x/t)*cos(2*pi*f*x + p)",
        {"c": 2, "a": 5, "t": 12, "f": 0.2, "p": 1},
        TIMES,
    ),
    "two waves": (
        "a*sin(w*x + p) + b*sin(v*x + q)",
        {"a": 3, "w": 0.6, "p": 1, "b": 2, "v": 2, "q": 2},
        TIMES,
    ),
    "chirp": ("a*sin(w*x + v*x^2)", {"a": 3, "w": 0.3, "v": 0.03}, TIMES),
    "diffraction": ("a*(sin(w*(x - m))/(w*(x - m)))^2", {"a": 3, "w": 0.7, "m": 11.1}, TIMES),
    "step on a slope": ("a + b*x + c*tanh((x - m)/w)", {"a": 1, "b": 0.1, "c": 2, "m": 15, "w": 1}, TIMES),
    "three peaks": (
        "a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/t)^2) + c*exp(-((x - o)/u)^2)",
        {"a": 5, "m": 5, "s": 1.5, "b": 9, "n": 11, "t": 2, "c": 3, "o": 18, "u": 1.5},
        TIMES,
    ),
    "Fano": ("a*(q + (x - m)/w)^2/(1 + ((x - m)/w)^2)", {"a": 1, "q": 2, "m": 13, "w": 1.5}, TIMES),
    "Hill in logs": (
        "c + (d - c)/(1 + exp(b*(log(x) - log(e))))",
        {"c": 1, "d": 9, "b": 1.5, "e": 2},
        DOSES,
    ),
    "biphasic": (
        "a/(1 + (e/x)^h) + b/(1 + (f/x)^g)",
        {"a": 4, "e": 0.1, "h": 1.5, "b": 6, "f": 15, "g": 2},
        DOSES,
    ),
    "hormesis": ("c + (d - c + f*x)/(1 + (x/e)^b)", {"c": 1, "d": 6, "f": 4, "e": 1.5, "b": 2}, DOSES),
    "substrate inhibition": ("v*x/(k + x + x^2/i)", {"v": 10, "k": 0.5, "i": 12}, DOSES),
    "tight binding": (
        "a*((p + x + k) - sqrt((p + x + k)^2 - 4*p*x))/(2*p)",
        {"a": 5, "p": 2, "k": 0.5},
        DOSES,
    ),
    "Carreau": ("c + (a - c)*(1 + (t*x)^2)^((n - 1)/2)", {"c": 1, "a": 50, "t": 2, "n": 0.4}, DOSES),
    "van Genuchten": ("r + (s - r)/(1 + (a*x)^n)^(1 - 1/n)", {"r": 0.1, "s": 0.5, "a": 1, "n": 1.8}, DOSES),
    "Arrhenius": ("a*exp(-e/x)", {"a": 1e9, "e": 6000}, 280 + 60 * UNIT),
    "Antoine": ("10^(a - b/(c + x))", {"a": 8, "b": 1730, "c": 233}, 100 * UNIT),
    "Planck": ("a/(x^5*(exp(b/x) - 1))", {"a": 3, "b": 2.5}, 3 * UNIT),
    "critical point": ("a*(m - x)^b", {"a": 3, "m": 1.3, "b": 0.35}, UNIT),
    "growth by year": ("a/(1 + exp(-(x - m)/s))", {"a": 300, "m": 1960, "s": 25}, 1800 + 220 * UNIT),
    "Morse": ("d*(1 - exp(-a*(x - m)))^2 + c", {"d": 4, "a": 2, "m": 1.2, "c": -4}, 0.7 + 3 * UNIT),
    "CES": ("a*(d*x^r + (1 - d)*z^r)^(1/r)", {"a": 2, "d": 0.4, "r": -0.7}, UNIT, MIXED),
    "mixed inhibition": (
        "v*x/(k*(1 + z/i) + x*(1 + z/j))",
        {"v": 9, "k": 1, "i": 0.2, "j": 0.8},
        DOSES,
        MIXED,
    ),
}
"""Each has a formula in x, or in x and z; the parameters; and the columns."""
