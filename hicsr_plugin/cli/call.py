"""hicZipCall."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicZipCall",
        "List the loops of a Hi-C map: foci above their local background, found with a "
        "zero-inflated Poisson mixture under a Potts prior.",
    )
    parser.add_matrix("Map of raw counts, or one from hicEnhanceGAN")
    add = parser.optional.add_argument
    add(
        "--outFileName",
        "-o",
        metavar="FILE",
        help="The BEDPE to write. NAME.calls.cool (probabilities) and NAME.calls.json (the fit) "
        "go beside it. (Default: NAME.calls.bedpe, beside the input)",
    )
    parser.add_chromosomes("Chromosomes to search.")
    parser.add_max_distance("The longest loop")
    add(
        "--fdr",
        type=float,
        default=0.1,
        help="False discovery rate of the list of loops. (Default: %(default)s)",
    )
    parser.add_seed()
    parser.add_threads()
    return parser.finish()


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        calls = hicsr_plugin.call_loops(
            options.matrix,
            options.outFileName,
            chromosomes=options.chromosomes,
            max_distance=options.maxDistance,
            fdr=options.fdr,
            seed=options.seed,
            threads=options.threads,
            progress=True,
        )
        loops = "1 loop" if len(calls.loops) == 1 else f"{len(calls.loops)} loops"
        print(f"{loops} at a false discovery rate of {options.fdr:g}")
        print(f"Wrote {calls.bedpe}, {calls.cool} and {calls.json}")
