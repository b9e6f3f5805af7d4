"""Read a table of normal priors on the mixture's coefficients."""

import re
from math import isfinite
from pathlib import Path

from hicsr_plugin.errors import InputError
from hicsr_plugin.tracks.text import opened

COLUMNS = ("component", "coefficient", "mean", "sd")


def read_priors(path: Path) -> dict[tuple[str, str], tuple[float, float]]:
    """Return each row's mean and standard deviation. A table of biases is such a file."""
    with opened(path) as stream:
        lines = [(number, line.replace('"', "").strip()) for number, line in enumerate(stream, 1)]
    lines = [(n, line) for n, line in lines if line.strip(",;") and not line.startswith("#")]
    first = lines[0][1] if lines else ""
    separator = next((f" *{mark} *" for mark in "\t;," if mark in first), " +")
    header = re.split(separator, first.lower())
    if len(lines) < 2 or not set(COLUMNS) <= set(header):
        raise InputError(f"{path} must have the header {' '.join(COLUMNS)}, and a row below it")
    priors = {}
    for number, line in lines[1:]:
        try:
            row = dict(zip(header, re.split(separator, line), strict=False))
            place = row["component"], row["coefficient"]
            mean, spread = float(row["mean"]), float(row["sd"])
            fits = len(re.split(separator, line)) <= len(header) and place not in priors
        except (KeyError, ValueError):
            fits = False
        if not (fits and isfinite(mean) and 1e-6 <= spread < 1e100):
            raise InputError(
                f"{path}, line {number}: expected a coefficient not yet listed, its mean, and a "
                f"standard deviation of at least 1e-6, but found {line[:60]!r}"
            )
        priors[place] = mean, spread
    return priors
