"""hicSimulate."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting
from hicsr_plugin.simulate.recipe import Condition, Recipe

RECIPE = {
    "n_bins": ("--bins", "Bins in each chromosome."),
    "width": ("--width", "Diagonals that hold reads."),
    "depth": ("--depth", "Mean reads in a pixel ten bins from the diagonal."),
    "site_spacing": ("--domainSize", "Mean bins between the sites that bound domains."),
    "domains": ("--domains", "Strength of domains; 0 for none."),
    "loops": ("--loops", "Typical height of a loop, as a multiple of its background; 0 for none."),
    "stripes": ("--stripes", "Strength of stripes; 0 for none."),
    "compartments": ("--compartments", "Strength of compartments; 0 for none."),
    "pixel_noise": ("--overdispersion", "Standard deviation of each pixel's own log rate."),
    "coverage_spread": ("--coverageSpread", "Standard deviation of bins' log coverage."),
    "gaps": ("--gaps", "Share of bins with no reads."),
    "empty_bins": ("--emptyBins", "Share of single bins that are empty, up to 0.9."),
    "fine_compartments": ("--fineCompartments", "Strength of compartments a few bins wide."),
    "peaks": ("--peaks", "Share of bins that are HiChIP or PLAC-seq peaks, or capture baits."),
    "peak_height": ("--peakHeight", "Typical enrichment of a peak."),
    "peak_width": ("--peakWidth", "Standard deviation of a peak in bins; 0 for single-bin baits."),
    "peak_additivity": ("--peakAdditivity", "1 if two ends' enrichments add, 0 if they multiply."),
    "captured": ("--captured", "Share of each chromosome that is a captured region; 0 for none."),
    "amplicons": ("--amplicons", "Amplicons in 1,000 bins."),
    "amplification": ("--amplification", "Typical fold of an amplicon's coverage."),
    "deletions": ("--deletions", "Deletions in 1,000 bins."),
    "inversions": ("--inversions", "Inversions in 1,000 bins."),
    "duplications": ("--duplications", "Tandem duplications in 1,000 bins."),
    "misjoins": ("--misjoins", "Pairs of pieces assembled in the wrong order, in 1,000 bins."),
    "rearranged_share": ("--rearrangedShare", "1 if both copies are rearranged, 0.5 if one is."),
    "duplicates": ("--duplicates", "Mean extra copies of each read."),
    "cells": ("--cells", "Single cells that the reads come from; 0 for a bulk library."),
    "count_factor": ("--countFactor", "Whole number that every count is multiplied by."),
}
CONDITION = {
    "changed_loops": ("--changedLoops", "Share of loops that gain or lose height."),
    "loop_fold": ("--loopFold", "Typical fold of that gain or loss."),
    "loop_scale": ("--loopScale", "What every loop's height is multiplied by."),
    "changed_boundaries": ("--changedBoundaries", "Share of boundaries that gain or lose."),
    "changed_domains": ("--changedDomains", "Share of domains whose contacts all gain or lose."),
    "domain_fold": ("--domainFold", "Typical fold of a changed boundary or domain."),
    "copy_changes": ("--copyChanges", "Segments of another copy number, in 1,000 bins."),
    "replicate_spread": (
        "--replicateSpread",
        "Standard deviation of a loop's log height between replicates. Boundaries, coverage and "
        "the decay then vary too.",
    ),
}


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser("hicSimulate", "Simulate a Hi-C map whose rates, loops and domains are known.")
    parser.required.add_argument(
        "--outFileName",
        "-o",
        required=True,
        metavar="NAME.cool",
        help="The map to write. NAME.rates.cool, NAME.loops.bedpe and NAME.boundaries.bed go "
        "beside it, and NAME.junctions.bedpe if there are rearrangements.",
    )
    plain = {
        "--chromosomeCount": (1, "Number of chromosomes."),
        "--binSize": (10_000, "Bin size in bp."),
        "--replicate": (0, "Another number draws other reads from the same truth."),
    }
    add = parser.optional.add_argument
    for flag, (value, text) in plain.items():
        add(flag, type=int, default=value, metavar="N", help=f"{text} (Default: {value})")
    changes = parser.add_argument_group(
        "A second condition",
        "The map of the same seed without these changes is the control. NAME.changes.bedpe lists "
        "them.",
    )
    groups = (parser.optional, Recipe, RECIPE), (changes, Condition, CONDITION)
    for group, defaults, flags in groups:
        for name, (flag, text) in flags.items():
            value = getattr(defaults, name)
            text = f"{text} (Default: {value})"
            group.add_argument(
                flag, dest=name, type=type(value), default=value, metavar="N", help=text
            )
    add("--circular", action="store_true", help="Make each chromosome a circle.")
    parser.add_seed()
    parser.add_help_and_version()
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        files = hicsr_plugin.simulate_map(
            options.outFileName,
            Recipe(**{name: getattr(options, name) for name in (*RECIPE, "circular")}),
            n_chromosomes=options.chromosomeCount,
            bin_size=options.binSize,
            seed=options.seed,
            replicate=options.replicate,
            condition=Condition(**{name: getattr(options, name) for name in CONDITION}),
        )
        *others, last = (str(path) for path in vars(files).values() if path)
        print(f"Wrote {', '.join(others)} and {last}")
