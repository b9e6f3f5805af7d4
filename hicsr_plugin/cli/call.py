"""hicZipCall."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hicsr_plugin
from hicsr_plugin.call.summary import loop_summary
from hicsr_plugin.cli.common import Parser, reporting, show_annotation, show_written
from hicsr_plugin.core.errors import some
from hicsr_plugin.mixture.settings import FAMILIES

if TYPE_CHECKING:
    from hicsr_plugin.call.run import Results

BIASES = """\
Biases, as the change in log count for a unit of log(1 + covariate). An interval that spans 0 shows
none. fold_per_sd is the factor on counts for one standard deviation of the covariate."""


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicZipCall",
        "List the loops or the enriched contacts of a Hi-C map, and the biases behind them. "
        "Contacts and biases come from a zero-inflated mixture under a Potts prior (ZipHiC). Loops "
        "are decided by a neural network, trained on published loops and on simulated maps, whose "
        "odds are weighed together with that mixture's posterior.",
    )
    parser.add_matrix("Map of raw counts, or one from hicEnhanceGAN", nargs="+")
    add = parser.optional.add_argument
    add(
        "--pool",
        nargs="*",
        metavar="MAP",
        help="Sum the maps of --matrix, and any that are named here, as replicates. Several maps "
        "are refused without it.",
    )
    add(
        "--outFileName",
        "-o",
        metavar="FILE",
        help="The BEDPE to write. NAME.calls.cool (probabilities), NAME.calls.tsv (biases), "
        "NAME.calls.json (the fit) and, for loops, NAME.calls.junctions.bedpe go beside it. "
        "(Default: NAME.calls.bedpe or NAME.contacts.calls.bedpe, beside the input)",
    )
    add(
        "--mode",
        choices=["loops", "contacts"],
        default="loops",
        help="Loops are foci above their local background. Contacts are all pixels above their "
        "distance and biases, as in the paper. (Default: %(default)s)",
    )
    parser.add_resolutions(
        "Bin sizes to search in turn, each into files of its own.",
        "for loops, those that the depth supports, merged into one list; for contacts, the one "
        "nearest to 10 kb",
    )
    parser.add_chromosomes("Chromosomes to search.")
    parser.add_circular()
    add("--region", help="One region to search, such as chr1:160Mb-180Mb. (Default: none)")
    add(
        "--maxDistance",
        type=int,
        metavar="BP",
        help="The longest distance searched, in bp; for loops at most 2,000 bins. (Default: 2 Mb "
        "or 200 bins for loops, whichever is longer, and every distance for contacts)",
    )
    add(
        "--fdr",
        type=float,
        default=0.1,
        help="False discovery rate of the list. (Default: %(default)s)",
    )
    add(
        "--export",
        nargs="+",
        default=[],
        metavar="FORMAT",
        help="Also write the list for tools that misread its columns: scored, for pyGenomeTracks "
        "and bioframe; or juicebox. (Default: neither)",
    )
    files = parser.add_argument_group(
        "Covariates and annotation, all optional",
        "FILE::COLUMN averages a column, by number or title, and FILE::intervals counts "
        "the rows. FILE::cropped lets a file run past the end of a cropped map.",
    )
    _add_files(files.add_argument)
    parser.add_annotation(files.add_argument)
    _add_model(parser.add_argument_group("The model").add_argument)
    parser.add_pictures("the map with its calls")
    parser.add_seed()
    parser.add_threads()
    parser.add_device()
    parser.add_scheduler()
    parser.add_help_and_version()
    return parser


def _add_files(add: Callable[..., object]) -> None:
    for option, text in (
        ("--gc", "GC content: the genome as FASTA or 2bit, or a bigWig or bedGraph."),
        ("--te", "Transposable elements to count, as BED, GTF or RepeatMasker output."),
        ("--accessibility", "Accessibility: a bigWig or bedGraph to average, or peaks to count."),
    ):
        add(option, metavar="FILE", help=text)
    add(
        "--covariates",
        nargs="+",
        metavar="NAME[=FILE]",
        help="Further covariates: each a named track, or a column of the map's bins.",
    )


def _add_model(add: Callable[..., object]) -> None:
    add(
        "--components",
        type=_number_or("auto", int),
        metavar="K",
        help="2 is noise and signal, 3 adds false signal, and up to 6 add levels of signal. auto "
        "chooses by DIC. (Default: 2, or 3 for contacts if depleted pixels would hide the rest)",
    )
    add(
        "--family",
        choices=FAMILIES,
        default="auto",
        help="Poisson or negative binomial counts. auto follows the data. (Default: %(default)s)",
    )
    add(
        "--gamma",
        type=_number_or("abc", float),
        help="The Potts interaction, which makes neighbouring pixels share a label: from 0 to 2, "
        "or abc to estimate it. (Default: 1.2 for loops, and abc for contacts)",
    )
    add(
        "--priors",
        metavar="FILE",
        help="Normal priors, in a table with the columns component, coefficient, mean and sd. "
        "(Default: empirical Bayes)",
    )
    add(
        "--noOffset",
        action="store_true",
        help="For contacts, fit the paper's bare regression: no correction for coverage, and a "
        "power law for the decay.",
    )
    add("--chains", type=int, default=4, metavar="N", help="Chains to run. (Default: %(default)s)")
    add(
        "--iterations",
        type=int,
        metavar="N",
        help="A fixed length for each chain. (Default: until they converge, at most 10,000)",
    )
    add("--burnIn", type=int, metavar="N", help="How many of those to discard. (Default: half)")


def _number_or(word: str, kind: type) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return text if text == word else kind(text)
        except ValueError:
            raise ArgumentTypeError(f"expected a number or {word}, not {text!r}") from None

    return convert


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    given = vars(parser.parse_args(args)).items()
    options = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in given}
    named = [text.partition("=") for text in options["covariates"] or ()]
    options["covariates"] = {name: path if equals else None for name, equals, path in named}
    if len(options["covariates"]) < len(named):
        parser.error("two covariates have the same name")
    options["offset"] = not options.pop("no_offset")
    matrix, output = options.pop("matrix") + (options["pool"] or []), options.pop("out_file_name")
    options["pool"] = options["pool"] is not None
    resolutions = list(dict.fromkeys(options.pop("resolutions") or [None]))
    if len(resolutions) > 1 and (
        output or options["plot_file"] or isinstance(options["report"], str)
    ):
        parser.error("each resolution has files of its own, so name no file, or one resolution")
    names = ("gc", "te", "accessibility", "tads", "genes", "motifs", "blacklist", "priors")
    files = [*(options[name] for name in names), *options["covariates"].values()]
    files += [track.split("=", 1)[-1] for track in options["tracks"]]
    paths = [Path(name.split("::")[0]) for name in files if name]
    if len(resolutions) > 1 and any(path.is_fifo() for path in paths):
        parser.error("a pipe can be read only once, so give files, or one resolution")
    with reporting(parser.prog):
        call = getattr(hicsr_plugin, f"call_{options.pop('mode')}")
        for resolution in resolutions:
            _show(call(matrix, output, resolution=resolution, progress=True, **options))


def _show(results: "Results") -> None:
    fit, mode = results.fit, results.fit["mode"]
    if (sampler := fit.get("sampler")) and (mode == "contacts" or fit["covariates"]):
        print(BIASES)
        columns = ["component", "coefficient", "mean", "low_95", "high_95", "fold_per_sd"]
        table = results.biases[[*columns, "minus_noise", "minus_noise_sd"]]
        print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
        state = "converged" if sampler["converged"] else "NOT converged"
        print(
            f"tau {fit['tau']['mean']:.3f}, gamma {fit['gamma']['mean']:.3f}, family "
            f"{fit['family']}; {state} after {sampler['iterations']} iterations (R-hat up to "
            f"{sampler['largest_r_hat']:.2f}, effective sample size from "
            f"{sampler['least_ess']:.0f})"
        )
        print("DIC:", ", ".join(f"{k['dic']:.1f} for K = {k['components']}" for k in fit["dic"]))
    noun = mode[:-1] if fit[mode] == 1 else mode
    print(f"{fit[mode]} {noun} at a false discovery rate of {fit['fdr']:g}")
    if mode == "loops":
        print("\n".join(loop_summary(fit)))
    if short := fit["too_short"]:
        print(f"Contigs too short to model, and left out: {len(short):,} ({some(short)})")
    show_annotation(fit["annotation"])
    show_written(
        results.bedpe,
        results.cool,
        results.tsv,
        results.json,
        results.junctions,
        *results.exports.values(),
        results.plot,
        results.report,
    )
