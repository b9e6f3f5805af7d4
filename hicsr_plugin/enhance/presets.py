"""Put together each preset's generator and phases. Start the backend before importing this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from hicsr_plugin.enhance import adversarial, hicgan
from hicsr_plugin.enhance.corpus import FEWEST_BINS, Corpus, Piece
from hicsr_plugin.enhance.examples import Examples
from hicsr_plugin.enhance.generator import Generator
from hicsr_plugin.enhance.likelihood import LikelihoodPhase
from hicsr_plugin.enhance.model_file import ModelFile
from hicsr_plugin.enhance.settings import TrainingSettings
from hicsr_plugin.enhance.tiles import Tiles
from hicsr_plugin.enhance.training import Phase
from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.band import TILE

HELD_OUT_EXAMPLES = 192

Maps = Sequence[Sequence[Piece]]


@dataclass(frozen=True)
class Plan:
    """A new generator, the phases that train it, and what its model file must say of it."""

    generator: keras.Model
    phases: list[Phase]
    header: dict[str, Any]


def plan(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    """Build the settings' preset for these maps, with networks of this dtype policy."""
    keras.utils.set_random_seed(settings.seed)
    build = _paper if settings.preset == "hicgan" else _own
    return build(settings, training, validation, precision)


def _own(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    assert settings.steps is not None and settings.simulated_share is not None
    size, share, seed = settings.batch_size, settings.simulated_share, settings.seed
    corpus, unseen = Corpus.from_maps(training), Corpus.from_maps(validation)
    _require(len(corpus.pieces), len(unseen.pieces), FEWEST_BINS)
    held_out = [
        *map(Examples(unseen, size, share, seed + 1).draw, range(-(-HELD_OUT_EXAMPLES // size)))
    ]
    generator = Generator(precision=precision)
    if settings.preset == "finetune":
        generator.set_weights(ModelFile.read().weights)
    examples = Examples(corpus, size, share, seed)
    phases: list[Phase] = [
        LikelihoodPhase(generator, examples, held_out, settings.steps, settings.rate)
    ]
    if settings.adversarial_steps:
        judge = adversarial.discriminator(settings.discriminator_blocks, precision)
        examples = Examples(corpus, size, share, seed + 2)
        phases.append(
            adversarial.AdversarialPhase(
                generator, judge, examples, held_out, settings.adversarial_steps, settings.rate
            )
        )
    return Plan(generator, phases, {"preset": "default", "shape": generator.shape})


def _paper(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    assert settings.residual_blocks is not None
    seed = settings.seed
    tiles, held_out = Tiles.from_maps(training, seed), Tiles.from_maps(validation, seed + 1)
    _require(len(tiles.low), len(held_out.low), TILE)
    generator = hicgan.generator(settings.residual_blocks, precision)
    networks = (generator, hicgan.discriminator(settings.discriminator_blocks, precision))
    phase = hicgan.PaperPhase(
        networks,
        tiles,
        held_out,
        settings.adversarial_steps,
        settings.rate,
        settings.batch_size,
        seed,
    )
    header = {
        "preset": "hicgan",
        "shape": {"residual_blocks": settings.residual_blocks},
        "depth_ratio": tiles.ratio,
        "raw_validation": float(np.mean((held_out.low - held_out.deep) ** 2)),
    }
    return Plan(generator, [phase], header)


def _require(n_training: int, n_validation: int, n_bins: int) -> None:
    for count, use in ((n_training, "training"), (n_validation, "validation")):
        if count == 0:
            raise InputError(
                f"no stretch of {n_bins} bins with reads is left for {use}; "
                "give larger maps, or choose the training and validation chromosomes"
            )
