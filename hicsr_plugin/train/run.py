"""Train a generator from maps' files to a model file."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hicsr_plugin import __version__
from hicsr_plugin.core.errors import InputError, StrPath, listed
from hicsr_plugin.core.limits import check_threads, usable_cores
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.outputs import atomic_outputs, check_outputs
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.files import save_archive
from hicsr_plugin.report.charts import plot_losses
from hicsr_plugin.train.data import fingerprint, read_training_data
from hicsr_plugin.train.settings import TrainingSettings

log = logging.getLogger(__name__)

# A resumed run may differ in these and in nothing else.
FREE_SETTINGS = ("steps", "adversarial_steps", "report_every")


@dataclass(frozen=True)
class Trained:
    """The files of a training run, and the losses that it logged."""

    model: Path
    checkpoint: Path
    log: Path
    plot: Path
    history: pd.DataFrame


def train_model(
    matrices: Sequence[StrPath],
    output: StrPath,
    *,
    low_matrices: Sequence[StrPath] = (),
    chromosomes: Sequence[str] | None = None,
    validation_chromosomes: Sequence[str] | None = None,
    preset: str = "default",
    threads: int | None = None,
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
        **settings: Those that differ from the preset's, of ``steps``, ``adversarial_steps``,
            ``batch_size``, ``rate``, ``residual_blocks``, ``discriminator_blocks``,
            ``simulated_share``, ``seed`` and ``report_every``.

    Raises:
        InputError: If a map or a setting cannot be used.
    """
    chosen = TrainingSettings.for_preset(preset, **settings)
    check_threads(threads)
    model = Path(output)
    if model.suffix != ".npz":
        raise InputError(f"cannot write {model}: a model's name must end in .npz")
    checkpoint, table, plot = map(model.with_suffix, (".checkpoint", ".losses.tsv", ".losses.png"))
    deep, low = [*map(ContactMap, listed(matrices))], [*map(ContactMap, listed(low_matrices))]
    check_outputs(
        [model, checkpoint, table, plot], [f for source in deep + low for f in source.files]
    )
    if model.exists() and not checkpoint.exists():
        raise InputError(f"{model} exists, with no checkpoint to resume; move it, or name another")
    chromosomes, validation_chromosomes = (
        None if names is None else [*map(str, listed(names))]
        for names in (chromosomes, validation_chromosomes)
    )
    data = read_training_data(deep, low, chromosomes, validation_chromosomes, preset == "hicgan")

    cores = threads or usable_cores()
    device = start_backend(cores, 1)
    from hicsr_plugin.train.hicgan import plan_hicgan
    from hicsr_plugin.train.trainer import Trainer
    from hicsr_plugin.train.unet import plan_unet

    precision = "mixed_bfloat16" if device.is_gpu else "float32"
    job = (plan_hicgan if preset == "hicgan" else plan_unet)(
        chosen, data.training, data.validation, precision
    )
    log.info("Running %s, in %s", device.description, precision)
    identity = {name: value for name, value in asdict(chosen).items() if name not in FREE_SETTINGS}
    identity |= {
        "data": fingerprint(data.training),
        "validation data": fingerprint(data.validation),
    }
    record = {
        "version": __version__,
        "maps": [source.name for source in deep],
        "low_maps": [source.name for source in low],
        "chromosomes": chromosomes,
        "validation_chromosomes": validation_chromosomes,
        "data_sha256": identity["data"],
        "settings": asdict(chosen),
    }
    # On a CPU the network needs every core, and the paper's tiles take no time to draw.
    workers = max(cores - 2, 1) if device.is_gpu and preset != "hicgan" else 1
    hardware = f"{device.description}, {precision}"
    trainer = Trainer(
        job.generator,
        checkpoint,
        identity,
        chosen.report_every,
        workers,
        hardware,
        preset == "finetune",
    )
    for progress in trainer.run(job.phases):
        header = {
            **job.header,
            "training": {**record, "history": progress.history},
        }
        save_archive(
            model, "model", header, {"generator": progress.best[progress.history[-1]["phase"]]}
        )
        history = pd.DataFrame(progress.history)
        with atomic_outputs([table, plot]) as (new_table, new_plot):
            history.to_csv(new_table, sep="\t", index=False, float_format="%.5g")
            plot_losses(history, job.header.get("raw_validation")).savefig(new_plot, format="png")
    return Trained(model, checkpoint, table, plot, history)
