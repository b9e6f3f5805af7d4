"""hicSimulate."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting
from hicsr_plugin.simulate.recipe import Recipe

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
    for name, (flag, text) in RECIPE.items():
        default = getattr(Recipe, name)
        text = f"{text} (Default: {default})"
        add(flag, dest=name, type=type(default), default=default, metavar="N", help=text)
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
        )
        *others, last = (str(path) for path in vars(files).values() if path)
        print(f"Wrote {', '.join(others)} and {last}")
