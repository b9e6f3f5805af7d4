"""Record what each shipped model depends on, so that a test can tell when it is stale.

A network is fitted to the output of the code that comes before it. So that code is run on one
fixed map, and a few numbers that sum up each step's output are stored beside the model. They
change when the step's behaviour does, and not when it is only moved or renamed.

After retraining the default generator, run: python -m tools.shipped_models.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import poisson

from hicsr_plugin.call import evidence
from hicsr_plugin.call.design import Design
from hicsr_plugin.call.loop_model import LOOP_MODEL, LoopModel
from hicsr_plugin.call.posterior import GAMMA, Labelled
from hicsr_plugin.call.search import Search
from hicsr_plugin.core.background import Dispersion
from hicsr_plugin.core.band import outer, second_bins
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.mixture.model import Parameters
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.enhancer import WINDOW_WIDTH, Enhancer
from hicsr_plugin.networks.files import DEFAULT_MODEL, ModelFile

BIN_SIZE = 10_000
PROBE_BINS = 500
PROBE_MIXTURE = Parameters.one(np.log([[0.9, 1], [1.8, 1]]), (0, -0.15), GAMMA, tau=0.001)


def enhancer_dependencies() -> dict[str, list[float]]:
    """Sum up the expected model, and what the generator's code makes of the shipped weights."""
    fitted = FittedChromosome.from_band(_probe_map(WINDOW_WIDTH))
    expected = fitted.expected.band(PROBE_BINS)
    rates = _enhancer(DEFAULT_MODEL).estimate(fitted, 0, PROBE_BINS)
    return {
        "coverage": _summary(fitted.expected.coverage),
        "decay": _summary(np.log(fitted.expected.decay)),
        "generator": _summary(np.log(rates[expected > 0] / expected[expected > 0])),
    }


def loop_model_dependencies(path: Path = LOOP_MODEL) -> dict[str, Any]:
    """Sum up the loop network's inputs and output, and the posterior that is weighed with it."""
    counts = _probe_map(WINDOW_WIDTH)
    fitted, stretch = (
        FittedChromosome.from_band(counts),
        Stretch.whole(Chromosome("", 0, PROBE_BINS)),
    )
    inputs = evidence.Inputs.of(counts, fitted.expected, 1, BIN_SIZE)
    ((_, verdict),) = LoopModel.read(path).verdicts([(fitted, stretch)], 100, BIN_SIZE)
    peaks = evidence.loop_peaks(verdict.log_odds, verdict.present)
    spans, chromosomes = {stretch.chromosome: stretch}, {stretch.chromosome: fitted}
    search = Search(spans, range(5, 101), chromosomes, Design(BIN_SIZE), 0, [], np.zeros(0))
    labelled = Labelled.of(search, stretch, Dispersion(), PROBE_MIXTURE)
    return {
        "inputs": _summary(inputs.expected),
        "network": _summary(verdict.log_odds[verdict.present]),
        "peaks": _summary(np.sort(verdict.log_odds[(*peaks, evidence.NEAR)])[-5:]),
        "posterior": _summary(labelled.probabilities[1]),
    }


def write_record(model: Path, dependencies: Mapping[str, Any]) -> None:
    """Store, beside a model that has just been fitted, what it depends on."""
    record = {"model": _sha256(model), **dependencies}
    model.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n")


def changes(model: Path, dependencies: Mapping[str, Any]) -> list[str]:
    """Name whatever differs from a model's record by more than processors' rounding does."""
    record = json.loads(model.with_suffix(".json").read_text())

    def is_same(old: Any, new: Any) -> bool:
        return old == new if isinstance(new, str) else np.allclose(old, new, rtol=1e-3, atol=0)

    current = {"model": _sha256(model), **dependencies}
    return [name for name, value in current.items() if not is_same(record[name], value)]


def _probe_map(width: int) -> np.ndarray:
    """Make a band with domains, loops, a gap and excess variance.

    It comes from hashes, as the simulator and numpy's random numbers may change.
    """
    stream = hashlib.shake_128(b"probe").digest(2 * 2 * PROBE_BINS * width)
    noise, chance = (np.frombuffer(stream, "<u2").reshape(2, PROBE_BINS, width) + 0.5) / 2**16
    first, second = np.arange(PROBE_BINS)[:, None], second_bins(PROBE_BINS, width)
    coverage = (0.6 + 0.8 * noise[:, 0]) * (np.abs(np.arange(PROBE_BINS) - 222) > 3)
    domains = 1 + (first // 45 == second // 45)
    loops = 1 + 3 * np.exp(-((first % 45 - 2) ** 2 + (second % 45 - 40) ** 2) / 3)
    rates = 60 / (1 + second - first) * outer(coverage, PROBE_BINS, width) * domains * loops
    return poisson.ppf(chance, rates * (0.6 + 0.8 * noise)).astype(int)


def _summary(values: np.ndarray) -> list[float]:
    """Return the mean size, the spread, and a mean square that also depends on the order."""
    flat = values.astype(float).ravel()
    figures = np.abs(flat).mean(), flat.std(), (flat**2 * (np.arange(len(flat)) % 11)).mean()
    return [float(f"{figure:.6g}") for figure in figures]


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _enhancer(path: Path) -> Enhancer:
    start_backend(1, 1)
    return ModelFile.read(path).load()


if __name__ == "__main__":
    write_record(DEFAULT_MODEL, enhancer_dependencies())
