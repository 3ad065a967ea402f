"""Every feature through every interface, on awkward inputs at two sizes, ending with a list of faults.

`python -m benchmarks.everything SECTION ...` runs some sections; `--only TEXT` picks features or shapes.
"""

import argparse
import tempfile
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import analyses, commands, features
from benchmarks.shapes import drawn
from benchmarks.timing import Child, print_header, print_row

SECTIONS = features.SECTIONS | commands.SECTIONS | analyses.SECTIONS
PROCESSES = {*commands.SECTIONS, analyses.AS_COMMANDS}
OUR_CAP, PEER_CAP = 10.0, 1.0
# The idle threads of a BLAS spin for about this long, and would take a core from the next library's.
SPIN_SECONDS = 0.1
NOTICEABLE = 0.01
# Time may grow this much faster than the cells of X, since they also fall out of the caches.
LEEWAY = 2


class Timing(NamedTuple):
    seconds: float
    error: float = np.nan
    """The spread of predictions about the truth, in noise scales."""
    remark: str = ""


def runs(section, factor):
    """The first call may compile loops or import modules, which only whole processes are meant to time."""
    return 2 if factor == 1 and section not in PROCESSES else 1


def measured(section, name, side, shape, factor):
    feature = SECTIONS[section][name]
    data, times = drawn(shape, factor, feature.link), []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        began = time.perf_counter()
        try:
            while len(times) < runs(section, factor) or (
                len(times) < 5 and time.perf_counter() - began < 0.03
            ):
                call = getattr(feature, side)(shape, data, Path(folder))
                called = time.perf_counter()
                result = call()
                times.append(time.perf_counter() - called)
        except Exception as error:
            return 0.0, Timing(np.nan, remark=f"fails: {error!r:.80}")
    # The spread leaves out a constant offset, which is what a quantile is meant to have.
    checked = feature.aims and isinstance(result, np.ndarray)
    error = np.std(result - data.truth) / data.noise if checked else np.nan
    return 0.0, Timing(min(times), error, f"warns: {caught[0].message!s:.80}" if caught else "")


def warm_up():
    measured("default", "auto", "ours", "tiny", 1)


def timed(child, cap, section, name, side, shape, factor):
    case = partial(measured, section, name, side, shape, factor)
    if SECTIONS[section][name].peer:
        time.sleep(SPIN_SECONDS)
    return child.run(case, cap * runs(section, factor))[1] or Timing(cap, remark=f"takes over {cap:.2g} s")


def faults_of(ours, peer, smaller, growth):
    if ours.remark:
        yield ours.remark
    if peer and ours.seconds > peer.seconds and ours.seconds > NOTICEABLE and "takes" not in peer.remark:
        yield f"{ours.seconds * 1e3:.0f} ms against {peer.seconds * 1e3:.0f}"
    if smaller and ours.seconds > max(NOTICEABLE, LEEWAY * growth * smaller.seconds):
        yield f"grows {ours.seconds / smaller.seconds:.0f} times"
    if ours.error > (1.5 * peer.error + 0.1 if peer and np.isfinite(peer.error) else 2.0):
        yield f"is off by {ours.error:.2g} noise scales"


def compare(child, section, name, shape):
    """Prints a row for each size and yields the faults. A slow peer skips the larger size."""
    feature, ours, peer = SECTIONS[section][name], None, None
    patience = 3.0 if section in PROCESSES else 0.1  # Starting a process takes a second or two.
    for factor in (1, 10):
        smaller, ours = ours, timed(child, OUR_CAP, section, name, "ours", shape, factor)
        worthwhile = feature.peer and not (peer and peer.seconds > max(patience, 2 * smaller.seconds))
        peer = (
            timed(child, max(PEER_CAP, patience, 2 * ours.seconds), section, name, "peer", shape, factor)
            if worthwhile
            else None
        )
        theirs = (feature.peer_name, peer.seconds * 1e3, peer.error, peer.remark[:5]) if peer else ("",) * 4
        print_row(name, f"{shape} ×{factor}", ours.seconds * 1e3, ours.error, *theirs)
        growth = 100 if shape == "categories" else 10
        yield from (f"{shape} ×{factor} {fault}" for fault in faults_of(ours, peer, smaller, growth))


def main(sections=(), only=""):
    faults = []
    with closing(Child(warm_up)) as child:
        for section in sections or SECTIONS:
            print_header(section, "feature", "input", "ms", "error", "peer", "its ms", "its error", "it")
            for name, feature in SECTIONS[section].items():
                shapes = [shape for shape in feature.shapes.split() if only in f"{name} {shape}"]
                if found := [fault for shape in shapes for fault in compare(child, section, name, shape)]:
                    faults.append(f"{name}: {'; '.join(found)}")
    print("\n### Cases that lose, grow too fast, miss the truth, warn or fail\n")
    print("\n".join(f"- {fault}" for fault in faults) or "None.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--only", default="", metavar="TEXT")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section named {', '.join(sorted(unknown))}")
    main(options.sections, options.only)
