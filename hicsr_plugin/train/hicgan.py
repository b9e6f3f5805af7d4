"""Train hicGAN as it was published."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import keras
import numpy as np

from hicsr_plugin.core.tiles import TILE, TILE_REACH, normalise, tile_corners, tiles_at
from hicsr_plugin.networks.batches import Batcher
from hicsr_plugin.networks.examples import Batch
from hicsr_plugin.networks.hicgan import discriminator, generator
from hicsr_plugin.networks.objective import AdversarialStep, Trainee, cross_entropy
from hicsr_plugin.networks.unet import Tensor
from hicsr_plugin.train.data import Maps, require_data
from hicsr_plugin.train.settings import TrainingSettings
from hicsr_plugin.train.trainer import Plan

# As published, an input holds one in this many of the deep map's reads.
THINNING = 16
# The authors' program multiplies the generator's adversarial loss by this.
GENERATOR_WEIGHT = 0.1


def plan_hicgan(
    settings: TrainingSettings, training: Maps, validation: Maps, precision: str
) -> Plan:
    """Build both networks and their one phase for these maps. ``precision`` is a dtype policy."""
    assert settings.residual_blocks is not None
    seed = settings.seed
    keras.utils.set_random_seed(seed)
    tiles, held_out = Tiles.from_maps(training, seed), Tiles.from_maps(validation, seed + 1)
    require_data(len(tiles.low), len(held_out.low), TILE)
    network = generator(settings.residual_blocks, precision)
    networks = (network, discriminator(settings.discriminator_blocks, precision))
    steps, batch_size = settings.adversarial_steps, settings.batch_size
    phase = HicGanPhase(networks, tiles, held_out, steps, settings.rate, batch_size, seed)
    header = {
        "preset": "hicgan",
        "shape": {"residual_blocks": settings.residual_blocks},
        "depth_ratio": tiles.ratio,
        "raw_validation": float(np.mean((held_out.low - held_out.deep) ** 2)),
    }
    return Plan([phase], header)


@dataclass(frozen=True)
class Tiles:
    """Matching normalised tiles of low and deep maps, and the ratio of deep to low reads."""

    low: np.ndarray
    deep: np.ndarray
    ratio: float

    @classmethod
    def from_maps(cls, maps: Maps, seed: int) -> "Tiles":
        """Cut whole tiles within `TILE_REACH` of the diagonal. Unpaired maps are thinned."""
        rng, empty = np.random.default_rng(seed), np.zeros((0, TILE, TILE), np.float32)
        lows, deeps, reads = [empty], [empty], np.ones(2)
        for piece in (piece for pieces in maps for piece in pieces):
            deep = piece.deep[:, : TILE_REACH + TILE]
            if piece.low is None:
                low = rng.binomial(deep, 1 / THINNING)
                low_scale = replace(piece.deep_scale, largest=low.max(initial=0))
            else:
                low, low_scale = piece.low, piece.low_scale
            corners = tile_corners(len(deep) // TILE, TILE_REACH // TILE)
            low, deep = tiles_at(low, corners), tiles_at(deep, corners)
            used = deep.any(axis=(1, 2))
            lows.append(normalise(low[used], low_scale))
            deeps.append(normalise(deep[used], piece.deep_scale))
            reads += low.sum(), deep.sum()
        return cls(np.concatenate(lows), np.concatenate(deeps), float(reads[1] / reads[0]))

    def draw(self, batch_size: int, seed: int, index: int) -> Batch:
        """Return random tiles, half of them transposed, as if from below the diagonal."""
        chosen = np.random.default_rng([seed, index]).integers(len(self.low), size=batch_size)
        batch = (self.low[chosen], self.deep[chosen])
        for tiles in batch:
            tiles[1::2] = tiles[1::2].transpose(0, 2, 1).copy()
        return tuple(tiles[..., None] for tiles in batch)


class HicGanPhase:
    """Adversarial loss alone, validated by the mean squared error of normalised tiles."""

    name, group = "adversarial", "generator"

    def __init__(
        self,
        networks: tuple[keras.Model, keras.Model],
        tiles: Tiles,
        held_out: Tiles,
        steps: int,
        rate: float,
        batch_size: int,
        seed: int,
    ) -> None:
        """Train a generator and a discriminator for ``steps`` at a constant rate."""
        self.steps, self.draw = steps, partial(tiles.draw, batch_size, seed)
        self._generator, self._discriminator = networks
        self.network = self._generator
        self._held_out, self._rate, self._batcher = held_out, rate, Batcher(batch_size)
        adam = partial(keras.optimizers.Adam, beta_1=0.9)
        self._adversarial = AdversarialStep(
            Trainee(self._generator, self._generator_losses, adam()),
            Trainee(self._discriminator, self._discriminator_losses, adam()),
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train both networks on one batch."""
        return self._adversarial.step(batch, self._rate, self._rate)

    def validate(self) -> float:
        """Return the mean squared error on the held-out tiles."""
        low = [self._held_out.low[..., None]]
        estimates = self._batcher.map(lambda batch: self._generator.predict_on_batch(*batch), low)
        return float(np.mean((np.concatenate(estimates)[..., 0] - self._held_out.deep) ** 2))

    def variables(self) -> list[keras.Variable]:
        """Return the discriminator's weights and both optimisers' state."""
        return self._adversarial.variables()

    def _generated_logits(self, low: Tensor, training: bool) -> Tensor:
        return self._discriminator(self._generator(low, training=training), training=training)

    def _discriminator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        real = cross_entropy(self._discriminator(batch[1], training=training), True)
        return (real + cross_entropy(self._generated_logits(batch[0], training), False))[:, 0]

    def _generator_losses(self, batch: Sequence[Tensor], training: bool) -> Tensor:
        return (
            GENERATOR_WEIGHT * cross_entropy(self._generated_logits(batch[0], training), True)[:, 0]
        )
