"""hicEvaluateEnhancement."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicEvaluateEnhancement",
        "Compare enhanced maps with a deep one, beside the raw map and a Gaussian filter of it.",
    )
    need = parser.required.add_argument
    need("--deep", required=True, metavar="MATRIX", help="The deep map, in raw counts.")
    need("--low", required=True, metavar="MATRIX", help="The shallow map, in raw counts.")
    need(
        "--matrices",
        "-m",
        nargs="+",
        required=True,
        metavar="MATRIX",
        help="Enhanced maps from any tool, on the same bins and at any scale.",
    )
    need(
        "--outPrefix",
        "-o",
        required=True,
        metavar="PREFIX",
        help="PREFIX.maps.tsv, PREFIX.chromosomes.tsv, PREFIX.distances.tsv and PREFIX.png are "
        "written, and PREFIX.loops.tsv if there are loops to score.",
    )
    parser.add_chromosomes("Chromosomes to compare, of those that were enhanced.")
    add = parser.optional.add_argument
    add("--loops", nargs="+", default=[], metavar="BEDPE", help="Lists to score. (Default: none)")
    for flag, kind, text in (
        ("--deepLoops", "BEDPE", "The deep map's loops, for the share recovered."),
        ("--chiaPet", "BEDPE", "ChIA-PET loops, for auROC and auPR; needs --ctcfPeaks."),
        ("--ctcfPeaks", "BED", "CTCF peaks, whose random pairs stand for false loops."),
    ):
        add(flag, metavar=kind, help=f"{text} (Default: none)")
    parser.add_pictures("all the maps at the raw one's depth", with_report=False)
    parser.add_seed()
    parser.add_threads()
    parser.add_help_and_version()
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        result = hicsr_plugin.evaluate_maps(
            options.deep,
            options.low,
            options.matrices,
            options.outPrefix,
            chromosomes=options.chromosomes,
            loops=options.loops,
            deep_loops=options.deepLoops,
            chia_pet=options.chiaPet,
            ctcf_peaks=options.ctcfPeaks,
            plot=options.plot,
            plot_file=options.plotFile,
            plot_style=options.plotStyle,
            tracks=options.tracks,
            seed=options.seed,
            threads=options.threads,
            progress=True,
        )
        for table in (result.maps, result.loops):
            if len(table):
                print(table.rename_axis(None).to_string(float_format="{:.3g}".format))
        print(f"Wrote {', '.join(map(str, result.files))}")
