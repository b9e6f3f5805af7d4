"""hicCompareCalls."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser("hicCompareCalls", "Count the calls that two lists share, from any tools.")
    parser.required.add_argument(
        "--calls", "-c", nargs=2, required=True, metavar="BEDPE", help="The two lists."
    )
    add = parser.optional.add_argument
    add(
        "--outFileName",
        "-o",
        metavar="FILE",
        help="A BEDPE of both lists' calls, each marked as shared or not. (Default: none)",
    )
    add(
        "--tolerance",
        type=int,
        metavar="BP",
        help="How far apart two anchors' midpoints may lie, at each end; 0 compares pixel by "
        "pixel. (Default: twice the anchors' size, in the list whose anchors are wider)",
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
            first, second, options.outFileName, tolerance=options.tolerance
        )
        print(f"Calls with one of the other list within {overlap.tolerance:,.0f} bp at both ends:")
        print(overlap.summary.reset_index().to_string(index=False, float_format="{:.3f}".format))
