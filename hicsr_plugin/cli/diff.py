"""hicZipDiff."""

import re
from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting, show_annotation, show_written


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser("hicZipDiff", "Find the loops and boundaries that differ between conditions.")
    sides = {
        "--target": "The treatment's map, or its replicates: raw or enhanced, as .cool, .mcool, "
        ".hic or .h5, at any depths. Folds are target over control.",
        "--control": "The same for the condition that it is compared with.",
    }
    for flag, text in sides.items():
        parser.required.add_argument(flag, required=True, nargs="+", metavar="MAP", help=text)
    add = parser.optional.add_argument
    add(
        "--outFileName",
        "-o",
        metavar="NAME.bedpe",
        help="The list of loops. NAME.boundaries.bed, NAME.counts.tsv and NAME.diff.json go beside "
        "it. (Default: TARGET.diff.bedpe, beside the first map)",
    )
    add(
        "--paired",
        action="store_true",
        help="Match the two sides' maps in order, as batches, donors or clones.",
    )
    add(
        "--loops",
        metavar="FILE",
        help="A BEDPE of the loops to test, from any tool. They should have been found in the "
        "pooled maps or in other data. (Default: find them in the pooled maps)",
    )
    add(
        "--fdr",
        type=float,
        default=0.1,
        help="False discovery rate of the changed loops, and of the changed boundaries. "
        "(Default: %(default)s)",
    )
    add(
        "--resolution",
        type=int,
        metavar="BP",
        help="The bin size. Maps with finer bins are coarsened. (Default: the nearest to 10 kb "
        "that all the maps can reach)",
    )
    add(
        "--window",
        type=int,
        metavar="BP",
        help="The window of the insulation score. (Default: 10 bins)",
    )
    parser.add_chromosomes("The chromosomes to compare.")
    parser.add_max_distance("The longest loop to find")
    parser.add_seed()
    parser.add_threads()
    parser.add_device()
    parser.add_scheduler()
    parser.add_help_and_version()
    parser.add_annotation()
    parser.add_pictures("both conditions, their difference, and what changed")
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    given = vars(parser.parse_args(args)).items()
    options = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in given}
    with reporting(parser.prog):
        from hicsr_plugin.diff.summary import summary_lines  # --help need not wait for scipy.

        found = hicsr_plugin.diff_maps(
            output=options.pop("out_file_name"), progress=True, **options
        )
        for title, text in summary_lines(found.record):
            print(f"{title}: {text}")
        for name, summary in found.record["annotation"].items():
            print(f"What {name} loops connect:")
            show_annotation(summary)
        show_written(found.bedpe, found.bed, found.tsv, found.json, found.plot, found.report)
