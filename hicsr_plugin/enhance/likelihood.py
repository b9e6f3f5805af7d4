"""The likelihood phase of the project's own generator."""

from collections.abc import Sequence

import keras
from keras import ops

from hicsr_plugin.enhance.examples import Batch, Examples
from hicsr_plugin.enhance.features import Tensor
from hicsr_plugin.enhance.generator import Generator
from hicsr_plugin.enhance.objective import Objective

WARM_UP_STEPS = 200
COOL_DOWN_SHARE = 0.4


def deviance(rates: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    """Return each example's weighted Poisson deviance, ``r - t + t * log(t / r)``, in percent."""
    terms = rates - target + target * ops.log((target + 1e-9) / (rates + 1e-9))
    return 100 * ops.sum(ops.where(rates > 0, terms, 0) * weight[:, None, :], axis=(1, 2))


def optimizer() -> keras.Optimizer:
    """Return AdamW with clipping, as one extreme window must not throw training off."""
    return keras.optimizers.AdamW(weight_decay=0.02, beta_2=0.99, global_clipnorm=1.0)


def likelihood_objective(generator: Generator) -> Objective:
    """Return the step that fits the generator's rates to the targets of a batch."""

    def losses(batch: Sequence[Tensor], training: bool) -> Tensor:
        return deviance(generator(tuple(batch[:3])), batch[3], batch[4])

    return Objective(generator, losses, optimizer())


def rate_share(step: int, steps: int) -> float:
    """Return the share of the peak learning rate: it rises, stays level, then falls to zero."""
    rising = (step + 1) / min(WARM_UP_STEPS, max(steps / 10, 1))
    return min(rising, 1, (steps - step) / (COOL_DOWN_SHARE * steps))


class LikelihoodPhase:
    """Fits the generator's rates to unseen reads."""

    name = "likelihood"

    def __init__(
        self,
        generator: Generator,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        """Train for ``steps`` at a peak learning rate of ``rate``."""
        self.steps, self.draw = steps, examples.draw
        self._objective, self._held_out, self._rate = (
            likelihood_objective(generator),
            held_out,
            rate,
        )

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train on one batch."""
        return {"deviance": self._objective.step(batch, self._rate * rate_share(index, self.steps))}

    def validate(self) -> float:
        """Return the deviance on the held-out batches."""
        return self._objective.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the optimiser's state."""
        return self._objective.optimizer.variables
