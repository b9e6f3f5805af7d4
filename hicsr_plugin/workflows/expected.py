"""Fit the expected model to a map's chromosomes, with their artefacts set aside."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hicsr_plugin.maps.band import Entries, entries, outer
from hicsr_plugin.maps.expected import Expected, Tally, fit_expected
from hicsr_plugin.maps.source import Chromosome, ContactMap
from hicsr_plugin.maps.spikes import NO_SPIKES, RING, add_spikes, piled_bins, split_spikes
from hicsr_plugin.maps.stretch import Stretch, split
from hicsr_plugin.workflows.runner import Chore, Runner

log = logging.getLogger(__name__)

SHORT_BINS = 500
MOST_REREADS = 4
PIXELS_PER_STRETCH = 2_000_000


@dataclass(frozen=True)
class Fitted:
    """A chromosome with its expected model, and the spikes that were set aside to fit it."""

    source: ContactMap
    chromosome: Chromosome
    expected: Expected
    spikes: Entries

    def is_covered(self, stretch: Stretch) -> bool:
        """Return whether any bin of a stretch of this chromosome holds reads."""
        return bool(self.expected.coverage[stretch.start : stretch.stop].any())

    def read(self, start: int, stop: int, width: int) -> np.ndarray:
        """Read rows of the band, without the spikes."""
        band = self.source.band(self.chromosome, start, stop, width)
        return add_spikes(band, start, self.spikes, -1)


def fit_map(
    source: ContactMap,
    chromosomes: Sequence[Chromosome],
    width: int,
    runner: Runner,
    meanwhile: Chore | None = None,
) -> dict[Chromosome, Fitted]:
    """Fit each chromosome, and do a chore ``meanwhile``.

    A long chromosome has a decay of its own. Short ones share one, fitted to all the short ones
    in the file, so a chromosome's model does not depend on which others were asked for.
    """
    groups = [[chromosome] for chromosome in chromosomes if chromosome.n_bins >= SHORT_BINS]
    if len(groups) < len(chromosomes):
        groups.append([other for other in source.chromosomes if other.n_bins < SHORT_BINS])
    widths = {member: width for group in groups for member in group}
    tallies, spikes = tally_map(source, widths, runner, meanwhile)
    models = fit_groups(tallies, groups)
    return {c: Fitted(source, c, models[c], spikes[c]) for c in chromosomes}


def fit_groups(
    tallies: Mapping[Chromosome, Tally], groups: Sequence[Sequence[Chromosome]]
) -> dict[Chromosome, Expected]:
    """Fit one decay to each group of chromosomes."""
    models: dict[Chromosome, Expected] = {}
    for group in groups:
        # By name, so that the order of chromosomes in the file changes no rounding.
        ordered = sorted(group, key=lambda member: member.name)
        models.update(zip(ordered, fit_expected([tallies[one] for one in ordered]), strict=True))
    return models


def tally_map(
    source: ContactMap,
    widths: Mapping[Chromosome, int],
    runner: Runner,
    meanwhile: Chore | None = None,
) -> tuple[dict[Chromosome, Tally], dict[Chromosome, Entries]]:
    """Tally each chromosome's band of this width, and return too the reads that were set aside."""
    members = list(widths)
    piled = {member: np.zeros(member.n_bins, bool) for member in members}
    tallies, spikes = _read(source, piled, widths, runner, meanwhile)
    for _ in range(MOST_REREADS):
        found = {member: piled_bins(tallies[member].bin_reads) for member in members}
        members = [member for member in members if found[member].any()]
        if not members:
            break
        changed = {member: piled[member] | found[member] for member in members}
        new_tallies, new_spikes = _read(source, changed, widths, runner)
        piled, tallies, spikes = piled | changed, tallies | new_tallies, spikes | new_spikes
    if count := sum(int(bins.sum()) for bins in piled.values()):
        log.info("Bins set aside for holding over ten times their neighbours' reads: %d", count)
    return tallies, spikes


def _read(
    source: ContactMap,
    piled: Mapping[Chromosome, np.ndarray],
    widths: Mapping[Chromosome, int],
    runner: Runner,
    meanwhile: Chore | None = None,
) -> tuple[dict[Chromosome, Tally], dict[Chromosome, Entries]]:
    """Tally these chromosomes, setting aside spikes and all the reads of the piled bins."""

    def part(stretch: Stretch) -> tuple[Tally, Entries]:
        chromosome, start = stretch.chromosome, stretch.start
        width = min(widths[chromosome], chromosome.n_bins - start)
        wide = source.band(chromosome, start - RING, stretch.stop + RING, width + 2 * RING)
        band, aside = split_spikes(wide)
        if (bins := piled[chromosome][start : stretch.stop + width]).any():
            band *= outer(~bins, *band.shape)
            aside = entries(wide[RING:-RING, :width] - band)
        return Tally.of(band), aside._replace(rows=aside.rows + start)

    tallies = {one: Tally.empty(one.n_bins, widths[one]) for one in piled}
    spikes = {chromosome: [NO_SPIKES] for chromosome in piled}
    stretches = [s for one in piled for s in split([one], PIXELS_PER_STRETCH // widths[one])]
    for stretch, (kept, aside) in runner.map("Reading", part, stretches, meanwhile):
        tallies[stretch.chromosome].add(kept, stretch.start)
        spikes[stretch.chromosome].append(aside)
    return tallies, {chromosome: Entries.joined(parts) for chromosome, parts in spikes.items()}
