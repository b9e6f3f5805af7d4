"""Call loops from a map's file to the three files of results."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hicsr_plugin.atomic import atomic_outputs
from hicsr_plugin.call import loops
from hicsr_plugin.call.background import Landscape, survey
from hicsr_plugin.call.fdr import loop_probabilities, q_values
from hicsr_plugin.call.foci import FOCUS
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.bedpe import anchor_table, write_intervals
from hicsr_plugin.maps.pixels import Pixels, band_pixels
from hicsr_plugin.maps.source import METADATA_KEY, Chromosome, ContactMap
from hicsr_plugin.maps.stretch import Stretch, split, spread
from hicsr_plugin.maps.write import compressible, write_cooler
from hicsr_plugin.workflows.common import StrPath, distance_in_bins, output_path, run_record
from hicsr_plugin.workflows.expected import Fitted, fit_map
from hicsr_plugin.workflows.runner import Runner, local_runner

log = logging.getLogger(__name__)

PIXELS_PER_STRETCH = 250_000
SAMPLE_STRETCH_BINS, SAMPLE_PIXELS = 128, 400_000
LEAST_STORED_PROBABILITY = 0.1


@dataclass(frozen=True)
class Calls:
    """The loops found, the record of the fit, and the three files written."""

    loops: pd.DataFrame
    fit: dict[str, Any]
    bedpe: Path
    cool: Path
    json: Path


def call_loops(
    matrix: StrPath,
    output: StrPath | None = None,
    *,
    chromosomes: Sequence[str] | None = None,
    max_distance: int | None = None,
    fdr: float = 0.1,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Calls:
    """Find the loops of a map, and write them with their probabilities and the fit.

    Args:
        matrix: A raw or enhanced map, as ``in.cool`` or ``in.mcool::/resolutions/N``.
        output: The BEDPE to write; by default ``in.calls.bedpe``. ``NAME.calls.cool`` and
            ``NAME.calls.json`` go beside it.
        chromosomes: The names to search; by default all.
        max_distance: The longest loop in bp; by default 200 bins.
        fdr: The false discovery rate of the list.
        seed: The same seed gives the same results, on any number of threads.
        threads: By default the usable cores, up to 8.
        progress: Whether to draw progress bars on standard error.

    Raises:
        InputError: If the map or a setting cannot be used. Nothing is written then.
    """
    if not 0 < fdr < 1:
        raise InputError(f"the false discovery rate must lie between 0 and 1, not {fdr}")
    source = ContactMap(matrix)
    selected = source.select(chromosomes)
    distance = distance_in_bins(source, selected, max_distance, loops.SHORTEST_LOOP)
    paths = _result_paths(output_path(source, output, ".calls.bedpe"))
    record = run_record("calls", source, chromosomes, distance)
    record |= {"mode": "loops", "fdr": float(fdr), "seed": int(seed)}

    with (
        atomic_outputs(paths, [source.path]) as (bedpe, cool, fit_file),
        local_runner(threads, progress) as runner,
    ):
        width = distance + 1 + loops.EXTRA_DIAGONALS
        models = fit_map(source, selected, width, runner)
        if source.is_enhanced:
            log.info("The map is enhanced: calling on the observed counts stored in it")
        search = _Search(source, models, width, seed, runner)
        metadata = {METADATA_KEY: record}
        write_cooler(cool, source.bins, search.run(), {"count": "f4"}, source.assembly, metadata)
        table, abundance = search.table(fdr)
        write_intervals(bedpe, table)
        record |= {"loops": len(table), "searched_bins": search.n_bins, "loop_abundance": abundance}
        record |= _describe(search.fit) if search.fit else {}
        fit_file.write_text(json.dumps(record, indent=2) + "\n")
    return Calls(table, record, *paths)


def _result_paths(bedpe: Path) -> list[Path]:
    """Name the other two files so that neither can take the place of a user's map."""
    if bedpe.suffix in (".cool", ".json"):
        raise InputError(f"cannot write {bedpe}: the output is the list of loops; name it .bedpe")
    stem = (bedpe.stem if bedpe.suffix == ".bedpe" else bedpe.name).removesuffix(".calls")
    return [bedpe, *(bedpe.parent / f"{stem}.calls.{kind}" for kind in ("cool", "json"))]


class _Search:
    """Fits a sample of the map, then gathers foci while it streams out the probabilities."""

    def __init__(
        self,
        source: ContactMap,
        models: dict[Chromosome, Fitted],
        width: int,
        seed: int,
        runner: Runner,
    ) -> None:
        self._source, self._models, self._seed, self._runner = source, models, seed, runner
        self._width = width
        self._foci = [np.zeros(0, FOCUS)]
        self.n_bins = 0
        stretches = spread(self._covered(SAMPLE_STRETCH_BINS), SAMPLE_PIXELS // self._width)
        sample = [land for _, land in runner.map("Fitting", self._survey, stretches)]
        self.fit = loops.fit_sample(sample, seed) if sample else None

    def run(self) -> Iterator[Pixels]:
        stretches = self._covered(PIXELS_PER_STRETCH // self._width)
        for stretch, scan in self._runner.map("Sampling", self._scan, stretches):
            scan.foci["bin"] += stretch.chromosome.offset
            self._foci.append(scan.foci)
            self.n_bins += scan.n_bins
            stored = scan.probability * (scan.probability >= LEAST_STORED_PROBABILITY)
            yield band_pixels(compressible(stored), stretch.offset)

    def table(self, fdr: float) -> tuple[pd.DataFrame, float]:
        foci = pd.DataFrame(np.concatenate(self._foci))
        foci["probability"], abundance = loop_probabilities(foci.log_odds.to_numpy(), self.n_bins)
        foci["qvalue"] = q_values(foci.probability.to_numpy())
        foci["enrichment"] = foci.observed / foci.expected
        # Sure loops must not pay for listing a focus that is more likely false than not.
        foci = foci[(foci.qvalue <= fdr) & (foci.probability >= 0.5)]
        foci = foci.reset_index(drop=True).astype({"observed": int})
        anchors = anchor_table(self._source.bins, foci.bin, foci.bin + foci.distance)
        figures = ["pvalue", "qvalue", "observed", "expected", "enrichment", "probability"]
        return pd.concat([anchors, foci[figures]], axis=1), abundance

    def _covered(self, length: int) -> list[Stretch]:
        """Return the stretches that hold a pixel to test."""
        return [
            stretch
            for stretch in split(self._models, length)
            if stretch.chromosome.n_bins - stretch.start > loops.SHORTEST_LOOP
            and self._models[stretch.chromosome].is_covered(stretch)
        ]

    def _survey(self, stretch: Stretch) -> Landscape:
        start, stop = stretch.start - loops.HALO, stretch.stop + loops.HALO
        fitted = self._models[stretch.chromosome]
        counts = fitted.read(start, stop, self._width)
        return survey(counts, fitted.expected.rows(start, stop).band(len(counts)))

    def _scan(self, stretch: Stretch) -> loops.Scan:
        assert self.fit is not None
        key = loops.random_key(self._seed, f"labels of {stretch.chromosome.name}")
        return loops.scan(self._survey(stretch), self.fit, key, stretch.start)


def _describe(fit: loops.Fit) -> dict[str, Any]:
    def summary(draws: list[float]) -> dict[str, Any]:
        return {"mean": np.mean(draws), "interval_95": np.quantile(draws, [0.025, 0.975]).tolist()}

    return {
        "components": [
            {"name": name, "alpha": alpha, "rate": summary([draw.rates[k] for draw in fit.draws])}
            for k, (name, alpha) in enumerate(
                zip(("noise", "signal"), fit.parameters.alpha, strict=True)
            )
        ],
        "tau": summary([draw.tau for draw in fit.draws]),
        "gamma": fit.parameters.gamma,
        "dispersion": asdict(fit.dispersion),
        "sampler": {
            "fit_burn_in": loops.FIT_BURN_IN,
            "fit_draws": loops.FIT_DRAWS,
            "label_burn_in": loops.LABEL_BURN_IN,
            "label_sweeps": loops.LABEL_SWEEPS,
        },
    }
