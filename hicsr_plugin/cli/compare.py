"""hicCompareCalls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting
from hicsr_plugin.core.errors import some

if TYPE_CHECKING:
    from hicsr_plugin.evaluate.compare import Overlap

PLACES = {
    "chromosome": "on chromosomes that were not searched for both",
    "region": "outside the regions searched for both",
    "distance": "at distances that were not searched for both",
}


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicCompareCalls",
        "Count the calls that two lists from any tools share, where both were searched.",
    )
    parser.required.add_argument(
        "--calls", "-c", nargs=2, required=True, metavar="BEDPE", help="The two lists."
    )
    add = parser.optional.add_argument
    add(
        "--outFileName",
        "-o",
        metavar="FILE",
        help="A BEDPE of the calls compared, each marked as shared or not. (Default: none)",
    )
    add(
        "--tolerance",
        type=int,
        metavar="BP",
        help="How far apart two anchors' midpoints may lie, at each end; 0 compares pixel by "
        "pixel. (Default: twice the anchors' size, in the list whose anchors are wider)",
    )
    add(
        "--chromosomes",
        nargs="+",
        metavar="NAME",
        help="The chromosomes that both searched. (Default: those in the NAME.calls.json beside a "
        "list, or else those on which it has calls)",
    )
    add(
        "--regions",
        metavar="BED",
        help="The regions that both searched. (Default: those in NAME.calls.json, or else whole "
        "chromosomes)",
    )
    add(
        "--maxDistance",
        type=int,
        metavar="BP",
        help="The longest distance that both searched. (Default: that in NAME.calls.json, or else "
        "any)",
    )
    parser.add_help_and_version()
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        first, second = options.calls
        overlap = hicsr_plugin.compare_calls(
            first,
            second,
            options.outFileName,
            tolerance=options.tolerance,
            chromosomes=options.chromosomes,
            regions=options.regions,
            max_distance=options.maxDistance,
        )
        print(f"Calls with one of the other list within {overlap.tolerance:,.0f} bp at both ends:")
        print(overlap.summary.reset_index().to_string(index=False, float_format="{:.3f}".format))
        _show_left_out(overlap)


def _show_left_out(overlap: "Overlap") -> None:
    for (number, reason), calls in overlap.left_out.groupby(["list", "reason"]):
        print(
            f"Left out: {len(calls):,} of {overlap.summary.index[number - 1]}, {PLACES[reason]} "
            f"({some(calls['chrom1'].unique())})"
        )
    for name in overlap.assumed:
        print(
            f"{name} is taken to cover the whole of each chromosome on which it has a call; "
            "--chromosomes, --regions and --maxDistance say otherwise."
        )
