"""Train the loop network. Import this only once Keras has been started."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from hicsr_plugin.call.evidence import CENTRE, JUNCTION, NEAR
from hicsr_plugin.call.loop_model import KIND, write_model
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.runner import prefetched
from hicsr_plugin.networks.device import Device
from hicsr_plugin.networks.files import load_archive
from hicsr_plugin.networks.loops import LoopNetwork
from hicsr_plugin.networks.unet import Tensor
from tools.loops.examples import Example, Label, draw_example
from tools.loops.published import WIDTH

BATCH_SIZE = 12
# Making an example takes longer than a GPU needs to learn from it. So each batch has this many new
# ones, and the rest come from this many of the latest.
NEW_EXAMPLES, KEPT_EXAMPLES = 2, 800
# Every second batch has only the nearer diagonals, which hold most loops at half the cost.
WIDTHS = (WIDTH, WIDTH // 2)
PEAK_RATE, WEIGHT_DECAY = 2e-3, 0.15
# The learning rate rises over the first share of the steps, and falls over the last.
WARM_UP_SHARE, FALLING_SHARE = 0.01, 0.5
STEPS_PER_RATE, STEPS_PER_CHECKPOINT = 100, 500
# The share of real maps. The network would learn them by heart if it were higher.
REAL_SHARE = 0.16
# A pixel that only another assay lists counts this much as a pixel without a loop.
DOUBTFUL_WEIGHT = 0.15
# The weights of the three outputs in the loss. A loop has nine near pixels and one centre.
OUTPUT_WEIGHTS = {CENTRE: 3.0, NEAR: 1.0, JUNCTION: 0.3}


def loss(log_odds: Tensor, labels: Tensor, listed: Tensor) -> Tensor:
    """Return the cross-entropy for 1,000 pixels, where a loop is labelled with chance ``listed``.

    A plain loop that a published list misses then costs little, however sure the network is of it.
    """

    def has(flag: int) -> Tensor:
        return ops.cast(ops.bitwise_and(ops.cast(labels, "int32"), int(flag)) > 0, "float32")

    known = 1 - has(Label.UNKNOWN)
    doubt = 1 - (1 - DOUBTFUL_WEIGHT) * has(Label.DOUBTFUL)
    missed = ops.log(1 - listed + 1e-12)[:, None, None]
    total = 0.0
    for output, weight in OUTPUT_WEIGHTS.items():
        odds, is_labelled = log_odds[..., output], has(1 << output)
        if_labelled = ops.softplus(-odds)
        if_not = ops.softplus(odds) - ops.softplus(odds + missed)
        costs = is_labelled * if_labelled + (1 - is_labelled) * doubt * if_not
        total += weight * ops.mean(known * costs)
    return 1000 * total


class Trainer(keras.Model):
    """Gives Keras the network's loss, whose labels have two parts."""

    def __init__(self, network: LoopNetwork) -> None:
        """Make the optimiser too."""
        super().__init__(dtype="float32")
        self.network, self.built = network, True
        optimizer = keras.optimizers.AdamW(PEAK_RATE, WEIGHT_DECAY, beta_2=0.99, global_clipnorm=5)
        optimizer.build(self.trainable_variables)
        self.compile(optimizer, auto_scale_loss=False)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        """Apply the network."""
        return self.network(inputs)

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        """Return `loss`."""
        return loss(y_pred, *y)


def batches(examples: Iterator[Example]) -> Iterator[tuple[Any, Any]]:
    """Yield the inputs and the labels of each step, for as long as there are examples."""
    kept, rng = deque(islice(examples, 10 * BATCH_SIZE), KEPT_EXAMPLES), np.random.default_rng(0)
    for width in cycle(WIDTHS):
        if not (new := list(islice(examples, NEW_EXAMPLES))):
            return
        kept.extend(new)
        chosen = [*new, *(kept[k] for k in rng.integers(len(kept), size=BATCH_SIZE - len(new)))]
        parts = zip(*((*one.inputs, one.labels, one.listed) for one in chosen), strict=True)
        *inputs, labels, listed = (
            np.stack([one[:, :width] if one.ndim == 2 else one for one in part]) for part in parts
        )
        yield tuple(inputs), (labels, listed)


def train(
    folder: Path, steps: int, checkpoint: Path, device: Device, workers: int
) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Train from the start or from the checkpoint. Return a model's header and its weights."""
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(device.precision)
    network, done = LoopNetwork(), 0
    trainer = Trainer(network)
    keras.config.set_dtype_policy("float32")
    state = [*trainer.trainable_variables, *trainer.optimizer.variables]
    header = {"shape": network.shape, "steps": steps, "hardware": device.description}
    if checkpoint.exists():
        saved, arrays = load_archive(checkpoint, KIND)
        if (saved["shape"], saved["steps"]) != (network.shape, steps):
            raise InputError(f"{checkpoint} is from a run with other settings; remove it")
        done, header["hardware"] = saved["done"], saved["hardware"]
        for variable, value in zip(state, arrays["network"], strict=True):
            variable.assign(value)

    draw = partial(draw_example, folder, REAL_SHARE)
    with closing(prefetched(draw, count(NEW_EXAMPLES * done), workers)) as examples:
        stream = batches(examples)
        for start in range(done, steps, STEPS_PER_CHECKPOINT):
            stop = min(start + STEPS_PER_CHECKPOINT, steps)
            rates = [
                learning_rate((step + 1) / steps) for step in range(start, stop, STEPS_PER_RATE)
            ]
            history = trainer.fit(
                stream,
                steps_per_epoch=min(STEPS_PER_RATE, steps),
                epochs=len(rates),
                callbacks=[keras.callbacks.LearningRateScheduler(rates.__getitem__)],
                shuffle=False,
                verbose=0,
            )
            print(f"Step {stop}: loss {np.mean(history.history['loss']):.3f}", flush=True)
            write_model(checkpoint, header | {"done": stop}, [np.array(one) for one in state])
    return header, network.get_weights()


def learning_rate(progress: float) -> float:
    """Return a rate that rises, stays level, and then falls to almost nothing."""
    return PEAK_RATE * max(min(progress / WARM_UP_SHARE, 1, (1 - progress) / FALLING_SHARE), 0.01)
