"""hicEnhanceGAN."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting, show_written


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
        help="The .cool or .mcool to write. (Default: NAME.enhanced.cool beside the input, or "
        "NAME.enhanced.mcool for a whole .mcool or .hic)",
    )
    parser.add_resolutions("Bin sizes to enhance, from a file that has several.")
    parser.add_chromosomes("Chromosomes to enhance; the others are copied unchanged.")
    parser.add_max_distance("How far from the diagonal to enhance")
    parser.add_circular()
    add("--model", metavar="FILE", help="A model from hicTrainGAN. (Default: the shipped one)")
    add(
        "--adapt",
        action="store_true",
        help="Fine-tune the model on this map, for a few minutes, and keep the result if it "
        "predicts held-back reads better. (Default: do not)",
    )
    add(
        "--scale",
        type=float,
        default=1.0,
        help="Give the map at this multiple of its depth. (Default: %(default)s)",
    )
    add(
        "--integer",
        action="store_true",
        help="Write whole counts, rounded at random so as to keep their mean. Use it with --scale, "
        "as rounding adds noise to small counts. (Default: fractions)",
    )
    add("--noBalance", action="store_true", help="Write no weight column. (Default: balance)")
    add(
        "--draws",
        type=int,
        default=0,
        metavar="N",
        help="Also write N maps of plausible true rates, as NAME.draw1.cool and so on. Compute a "
        "statistic on each to get its interval. Their detail is random, and is no evidence. "
        "(Default: %(default)s)",
    )
    parser.add_pictures("the map before and after")
    parser.add_seed()
    parser.add_threads()
    parser.add_device()
    parser.add_scheduler()
    parser.add_help_and_version()
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        result = hicsr_plugin.enhance_map(
            options.matrix,
            options.outFileName,
            resolutions=options.resolutions,
            chromosomes=options.chromosomes,
            max_distance=options.maxDistance,
            circular=options.circular,
            model=options.model,
            adapt=options.adapt,
            scale=options.scale,
            integer=options.integer,
            balance=not options.noBalance,
            draws=options.draws,
            plot=options.plot,
            plot_file=options.plotFile,
            plot_style=options.plotStyle,
            tracks=options.tracks,
            report=options.report,
            seed=options.seed,
            threads=options.threads,
            device=options.device,
            scheduler=options.scheduler,
            progress=True,
        )
        show_written(result.path, *result.draws, result.plot, result.report)
