"""hicEnhanceGAN."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicEnhanceGAN",
        "Estimate the Hi-C map that deeper sequencing would give. The estimate is on the input's "
        "scale. It is no new evidence: do not test it for significance as if it were reads.",
    )
    parser.add_matrix("Map of raw counts")
    add = parser.optional.add_argument
    add(
        "--outFileName",
        "-o",
        metavar="FILE",
        help="The .cool to write. (Default: NAME.enhanced.cool, beside the input)",
    )
    parser.add_chromosomes("Chromosomes to enhance; the others are copied unchanged.")
    parser.add_max_distance("How far from the diagonal to enhance")
    add("--noBalance", action="store_true", help="Write no weight column. (Default: balance)")
    parser.add_threads()
    return parser.finish()


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        result = hicsr_plugin.enhance_map(
            options.matrix,
            options.outFileName,
            chromosomes=options.chromosomes,
            max_distance=options.maxDistance,
            balance=not options.noBalance,
            threads=options.threads,
            progress=True,
        )
        print(f"Wrote {result.path}")
