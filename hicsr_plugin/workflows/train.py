"""Train a generator from maps' files to a model file."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hicsr_plugin import __version__
from hicsr_plugin.enhance.archive import save_archive
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.examples import SOURCE_WIDTH, Corpus, Examples
from hicsr_plugin.maps.source import ContactMap
from hicsr_plugin.parallel import usable_cores
from hicsr_plugin.workflows.common import StrPath

HELD_OUT_EXAMPLES = 192


@dataclass(frozen=True)
class TrainingSettings:
    """How long and how fast to train."""

    steps: int = 10_000
    batch_size: int = 4
    rate: float = 1.5e-3
    simulated_share: float = 0.5
    seed: int = 0
    report_every: int = 500


def train_model(
    matrices: Sequence[StrPath],
    output: StrPath,
    validation_chromosomes: Sequence[str],
    settings: TrainingSettings,
) -> None:
    """Train on the maps' other chromosomes, resuming from the checkpoint beside ``output``."""
    training, validation, digest = [], [], hashlib.sha256()
    for source in map(ContactMap, matrices):
        bands = {c.name: source.band(c, 0, c.n_bins, SOURCE_WIDTH) for c in source.chromosomes}
        training.append([b for name, b in bands.items() if name not in validation_chromosomes])
        validation.append([b for name, b in bands.items() if name in validation_chromosomes])
        for band in training[-1]:
            digest.update(band.sum(axis=1).tobytes())

    cores = usable_cores()
    device = start_backend(cores, 1)
    import keras

    from hicsr_plugin.enhance.generator import Generator
    from hicsr_plugin.enhance.likelihood import LikelihoodPhase
    from hicsr_plugin.enhance.training import Trainer

    keras.utils.set_random_seed(settings.seed)
    generator = Generator(precision="mixed_bfloat16" if device.is_gpu else "float32")
    size, share = settings.batch_size, settings.simulated_share
    examples = Examples(Corpus.from_maps(training), size, share, settings.seed)
    unseen = Examples(Corpus.from_maps(validation), size, share, settings.seed + 1)
    held_out = [unseen.draw(index) for index in range(-(-HELD_OUT_EXAMPLES // size))]
    phase = LikelihoodPhase(generator, examples, held_out, settings.steps, settings.rate)
    identity = {"preset": "default", "data": digest.hexdigest(), "seed": settings.seed}
    workers = max(cores - 2, 1) if device.is_gpu else 1
    checkpoint = Path(output).with_suffix(".checkpoint")
    trainer = Trainer(
        generator, checkpoint, identity, settings.report_every, workers, device.description
    )
    for progress in trainer.run([phase]):
        record = {
            "version": __version__,
            "maps": [Path(matrix).name for matrix in matrices],
            "validation_chromosomes": list(validation_chromosomes),
            "settings": asdict(settings),
            "history": progress.history,
        }
        header = {"preset": "default", "shape": generator.shape, "training": record}
        save_archive(Path(output), "model", header, {"generator": progress.best[phase.name]})
