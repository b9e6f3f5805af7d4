"""hicTrainGAN."""

from collections.abc import Sequence

import hicsr_plugin
from hicsr_plugin.cli.common import Parser, reporting
from hicsr_plugin.train.settings import PRESETS

SETTINGS = {
    "steps": ("--steps", int, "Steps of the likelihood phase."),
    "error_steps": (
        "--errorSteps",
        int,
        "Steps that teach the model its errors; 0 is --steps / 4.",
    ),
    "adversarial_steps": ("--adversarialSteps", int, "Steps of the adversarial phase."),
    "batch_size": ("--batchSize", int, "Examples in a step."),
    "rate": ("--learningRate", float, "Peak learning rate."),
    "residual_blocks": ("--residualBlocks", int, "Residual blocks of hicGAN's generator."),
    "discriminator_blocks": ("--discriminatorBlocks", int, "Blocks of the discriminator, 1 to 4."),
    "simulated_share": ("--simulatedShare", float, "Share of the examples that are simulated."),
    "report_every": ("--reportEvery", int, "Steps between validations and checkpoints."),
}


def parse_arguments(args: Sequence[str] | None = None) -> Parser:
    """Return the parser, as HiCExplorer's commands do."""
    parser = Parser(
        "hicTrainGAN",
        "Train a model for hicEnhanceGAN --model. To resume a run, repeat its command.",
    )
    parser.required.add_argument(
        "--matrices",
        "-m",
        nargs="+",
        required=True,
        metavar="MATRIX",
        help="Deep maps of raw counts, as .cool, .mcool, .hic or .h5.",
    )
    parser.required.add_argument(
        "--outFileName",
        "-o",
        required=True,
        metavar="NAME.npz",
        help="The model to write. Its checkpoint and losses go beside it.",
    )
    add = parser.optional.add_argument
    add(
        "--preset",
        choices=list(PRESETS),
        default="default",
        help="default trains this project's generator from scratch. finetune starts from the "
        "shipped model, which is quicker and needs fewer maps. hicgan is the published method. "
        "(Default: %(default)s)",
    )
    add(
        "--lowMatrices",
        nargs="+",
        default=[],
        metavar="MATRIX",
        help="A real shallow map for each deep one, in order. (Default: thin the deep maps)",
    )
    parser.add_chromosomes("Chromosomes to train on, less those for validation.")
    add(
        "--validationChromosomes",
        nargs="+",
        metavar="NAME",
        help="Chromosomes that choose the best model. (Default: the last eighth of each map)",
    )
    for name, (flag, kind, text) in SETTINGS.items():
        values = {key: getattr(preset, name) for key, preset in PRESETS.items()}
        defaults = ", ".join(f"{v} in preset {key}" for key, v in values.items() if v is not None)
        if len(set(values.values())) == 1:
            defaults = str(values["default"])
        add(flag, dest=name, type=kind, metavar="N", help=f"{text} (Default: {defaults})")
    parser.add_seed()
    parser.add_threads("the usable cores")
    parser.add_device()
    parser.add_help_and_version()
    return parser


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parse_arguments()
    options = parser.parse_args(args)
    with reporting(parser.prog):
        trained = hicsr_plugin.train_model(
            options.matrices,
            options.outFileName,
            low_matrices=options.lowMatrices,
            chromosomes=options.chromosomes,
            validation_chromosomes=options.validationChromosomes,
            preset=options.preset,
            threads=options.threads,
            device=options.device,
            seed=options.seed,
            **{name: getattr(options, name) for name in SETTINGS},
        )
        print(f"Wrote {trained.model}, {trained.log} and {trained.plot}")
