"""Train a generator from maps' files to a model file."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from hicsr_plugin import __version__
from hicsr_plugin.core.errors import InputError, StrPath, listed
from hicsr_plugin.core.limits import check_threads, usable_cores
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs, check_outputs
from hicsr_plugin.networks.choice import check_device
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.files import save_archive
from hicsr_plugin.report.charts import plot_losses
from hicsr_plugin.train.data import TrainingData, fingerprint, read_training_data
from hicsr_plugin.train.settings import TrainingSettings

if TYPE_CHECKING:
    from hicsr_plugin.train.trainer import Plan, Progress, Trainer

log = logging.getLogger(__name__)

# A resumed run may differ in these and in nothing else.
FREE_SETTINGS = ("steps", "error_steps", "adversarial_steps", "report_every")


@dataclass(frozen=True)
class Trained:
    """The files of a training run, and the losses that it logged."""

    model: Path
    checkpoint: Path
    log: Path
    plot: Path
    history: pd.DataFrame


class _Files(NamedTuple):
    model: Path
    checkpoint: Path
    log: Path
    plot: Path


def train_model(
    matrices: Sequence[StrPath],
    output: StrPath,
    *,
    low_matrices: Sequence[StrPath] = (),
    chromosomes: Sequence[str] | None = None,
    validation_chromosomes: Sequence[str] | None = None,
    preset: str = "default",
    threads: int | None = None,
    device: str = "auto",
    **settings: Any,
) -> Trained:
    """Train a model for `enhance_map`, resuming from the checkpoint beside it if there is one.

    Args:
        matrices: Deep maps of raw counts, which are pooled.
        output: The model to write, as ``NAME.npz``. ``NAME.checkpoint``, ``NAME.losses.tsv``
            and ``NAME.losses.png`` go beside it. All four are kept up to date during the run.
        low_matrices: A real shallow map for each deep one. Without them the deep maps are thinned.
        chromosomes: The names to train on; by default all that are not for validation.
        validation_chromosomes: By default the last eighth of each map is held out.
        preset: ``"default"``, ``"finetune"`` to start from the shipped model, or ``"hicgan"`` for
            the published method.
        threads: By default the usable cores.
        device: Where networks run: ``"gpu"``, ``"cpu"``, or ``"auto"`` for a GPU if one is usable.
        **settings: Those that differ from the preset's, of ``steps``, ``error_steps``,
            ``adversarial_steps``, ``batch_size``, ``rate``, ``residual_blocks``,
            ``discriminator_blocks``, ``simulated_share``, ``seed`` and ``report_every``.

    Raises:
        InputError: If a map or a setting cannot be used.
    """
    chosen = TrainingSettings.for_preset(preset, **settings)
    check_threads(threads)
    check_device(device)
    files = _name_files(Path(output))
    deep, low = [*map(ContactMap, listed(matrices))], [*map(ContactMap, listed(low_matrices))]
    _check_files(files, deep + low)
    chromosomes, validation_chromosomes = _names(chromosomes), _names(validation_chromosomes)
    data = read_training_data(deep, low, chromosomes, validation_chromosomes, preset == "hicgan")

    plan, trainer = _build(chosen, data, files.checkpoint, threads or usable_cores(), device)
    record = {
        "version": __version__,
        "maps": [source.name for source in deep],
        "low_maps": [source.name for source in low],
        "chromosomes": chromosomes,
        "validation_chromosomes": validation_chromosomes,
        "data_sha256": trainer.identity["data"],
        "settings": asdict(chosen),
    }
    for progress in trainer.run(plan.phases):
        _write_results(files, plan, record, progress)
    return Trained(*files, pd.DataFrame(progress.history))


def _name_files(model: Path) -> _Files:
    if model.suffix != ".npz":
        raise InputError(f"cannot write {model}: a model's name must end in .npz")
    return _Files(model, *map(model.with_suffix, (".checkpoint", ".losses.tsv", ".losses.png")))


def _check_files(files: _Files, maps: Sequence[ContactMap]) -> None:
    """Refuse to overwrite an input, or a model whose training cannot be resumed."""
    check_outputs(files, [file for source in maps for file in source.files])
    if (model := files.model).exists() and not files.checkpoint.exists():
        raise InputError(f"{model} exists, with no checkpoint to resume; move it, or name another")


def _names(chromosomes: Sequence[str] | None) -> list[str] | None:
    return None if chromosomes is None else [*map(str, listed(chromosomes))]


def _build(
    settings: TrainingSettings, data: TrainingData, checkpoint: Path, cores: int, choice: str
) -> tuple["Plan", "Trainer"]:
    """Start Keras, and return the preset's networks and phases with the trainer that runs them."""
    device = start_backend(cores, 1, choice)
    # These modules import Keras, which must not happen before the backend has been set up.
    from hicsr_plugin.train.hicgan import plan_hicgan
    from hicsr_plugin.train.trainer import Trainer
    from hicsr_plugin.train.unet import plan_unet

    is_hicgan, is_finetune = settings.preset == "hicgan", settings.preset == "finetune"
    precision = device.precision
    make_plan = plan_hicgan if is_hicgan else plan_unet
    plan = make_plan(settings, data.training, data.validation, precision)
    log.info("Running %s, in %s", device.description, precision)
    # Workers draw batches. On a CPU the network needs every core, and hicGAN's are quick to draw.
    workers = max(cores - 2, 1) if device.is_gpu and not is_hicgan else 1
    identity, hardware = _identity(settings, data), f"{device.description}, {precision}"
    return plan, Trainer(
        checkpoint, identity, settings.report_every, workers, hardware, is_finetune
    )


def _identity(settings: TrainingSettings, data: TrainingData) -> dict[str, Any]:
    """Return what a checkpoint must share with this run to be resumed."""
    fixed = {name: value for name, value in asdict(settings).items() if name not in FREE_SETTINGS}
    fixed["data"], fixed["validation data"] = map(fingerprint, (data.training, data.validation))
    return fixed


def _write_results(files: _Files, plan: "Plan", run: dict[str, Any], progress: "Progress") -> None:
    """Write the best networks so far, and the table and the plot of the losses."""
    header = {**plan.header, "training": {**run, "history": progress.history}}
    # A later phase's network is of no use until that phase has ended.
    last = progress.history[-1]
    finished = [
        p
        for p in plan.phases
        if p.name in progress.best and (p.name != last["phase"] or last["step"] == p.steps)
    ]
    best = {
        p.group: progress.best[p.name]
        for p in (plan.phases[0], *finished)
        if p.group in plan.stored
    }
    save_archive(files.model, "model", header, best)
    history = pd.DataFrame(progress.history)
    with atomic_outputs([files.log, files.plot]) as (table, plot):
        history.to_csv(table, sep="\t", index=False, float_format="%.5g")
        plot_losses(history, plan.header.get("raw_validation")).savefig(plot, format="png")
