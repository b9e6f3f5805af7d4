"""Train the default model: its generator by likelihood, then its errors, and then its draws."""

from collections.abc import Sequence

import keras
from keras import ops

from hicsr_plugin.networks.draws import DrawNetwork
from hicsr_plugin.networks.errors import ErrorNetwork, error_loss
from hicsr_plugin.networks.examples import FEWEST_BINS, Batch, Examples, TrainingSet
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.networks.objective import Objective, learning_rate_share, likelihood_objective
from hicsr_plugin.networks.unet import Generator, Posterior, Tensor
from hicsr_plugin.train.data import Maps, require_data
from hicsr_plugin.train.draws import AdversarialPhase, build_discriminator
from hicsr_plugin.train.settings import TrainingSettings
from hicsr_plugin.train.trainer import Phase, Plan

# Every validation scores the same windows, of which there are this many.
HELD_OUT_EXAMPLES = 192
# Scoring draws is slower, so the adversarial phase takes only one of this many of them.
DRAWS_HELD_OUT_STRIDE = 4
# The error network is small, and takes a high learning rate whatever the generator's was.
ERROR_RATE = 3e-3
# It learns mostly from real maps, since those are where its errors have to hold.
ERROR_SIMULATED_SHARE = 0.15
# From random weights it needs this many steps. With fewer, the model has no sd and no draws.
FEWEST_ERROR_STEPS = 300


def plan_unet(settings: TrainingSettings, training: Maps, validation: Maps, precision: str) -> Plan:
    """Build the generator and its phases for these maps. ``precision`` is a dtype policy."""
    assert settings.steps is not None and settings.simulated_share is not None
    keras.utils.set_random_seed(settings.seed)
    size, share, seed = settings.batch_size, settings.simulated_share, settings.seed
    training_set, validation_set = map(TrainingSet.from_maps, (training, validation))
    require_data(len(training_set.pieces), len(validation_set.pieces), FEWEST_BINS)
    draw_held_out = Examples(validation_set, size, share, seed + 1).draw
    held_out = [draw_held_out(index) for index in range(-(-HELD_OUT_EXAMPLES // size))]
    generator = Generator(precision=precision)
    errors, is_pretrained = ErrorNetwork(generator), settings.preset == "finetune"
    draws = DrawNetwork(generator)
    if is_pretrained:
        networks: dict[str, keras.Model] = {
            "generator": generator,
            "errors": errors,
            "draws": draws,
        }
        for name, weights in ModelFile.read().networks.items():
            networks[name].set_weights(weights)
    error_steps = settings.error_steps or max(settings.steps // 4, 1)
    mostly_real = min(share, ERROR_SIMULATED_SHARE)
    phases: list[Phase] = [
        LikelihoodPhase(
            generator,
            Examples(training_set, size, share, seed),
            held_out,
            settings.steps,
            settings.rate,
        ),
        ErrorPhase(
            generator,
            errors,
            Examples(training_set, size, mostly_real, seed + 2),
            held_out,
            error_steps,
        ),
    ]
    if settings.adversarial_steps:
        phases.append(
            AdversarialPhase(
                (generator, errors, draws),
                build_discriminator(settings.discriminator_blocks),
                Examples(training_set, size, mostly_real, seed + 3),
                held_out[::DRAWS_HELD_OUT_STRIDE],
                settings.adversarial_steps,
            )
        )
    stored = (
        [p.group for p in phases]
        if is_pretrained or error_steps >= FEWEST_ERROR_STEPS
        else ["generator"]
    )
    return Plan(phases, {"preset": "default", "shape": generator.shape}, stored)


class _Descent:
    """A phase that minimises one loss, with a learning rate that rises and then falls."""

    loss_name: str

    def __init__(
        self,
        objective: Objective,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        self.steps, self.draw, self.network = steps, examples.draw, objective.network
        self._objective, self._held_out, self._rate = objective, held_out, rate

    def step(self, batch: Batch, index: int) -> dict[str, float]:
        """Train on one batch."""
        rate = self._rate * learning_rate_share(index, self.steps)
        return {self.loss_name: self._objective.step(batch, rate)}

    def validate(self) -> float:
        """Return the loss on the held-out batches."""
        return self._objective.measure(self._held_out)

    def variables(self) -> list[keras.Variable]:
        """Return the optimiser's state."""
        return self._objective.optimizer.variables


class LikelihoodPhase(_Descent):
    """Fits the generator's rates to unseen reads."""

    name, group, loss_name = "likelihood", "generator", "deviance"

    def __init__(
        self,
        generator: Generator,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
        rate: float,
    ) -> None:
        """Train for ``steps`` at a peak learning rate of ``rate``."""
        super().__init__(likelihood_objective(generator), examples, held_out, steps, rate)


class ErrorPhase(_Descent):
    """Fits the error network to how far the finished generator's rates are from unseen reads."""

    name, group, loss_name = "errors", "errors", "variance loss"

    def __init__(
        self,
        generator: Generator,
        errors: ErrorNetwork,
        examples: Examples,
        held_out: Sequence[Batch],
        steps: int,
    ) -> None:
        """Train for ``steps``."""

        def losses(batch: Sequence[Tensor], training: bool) -> Tensor:
            posterior = Posterior(*map(ops.stop_gradient, generator.posterior(batch[:4])))
            variance = posterior.mean**2 * errors.relative_variance(posterior, batch[1])
            terms = error_loss(posterior.mean, variance, batch[5], batch[6])
            # Pixels near the diagonal are few, so they are given more weight.
            weight = (
                ops.cast(batch[1] > 0, "float32")
                / (ops.arange(terms.shape[2], dtype="float32") + 6) ** 0.5
            )
            return ops.sum(terms * weight, axis=(1, 2)) / ops.sum(weight, axis=(1, 2))

        objective = Objective(
            errors, losses, keras.optimizers.Adam(global_clipnorm=1.0), [generator]
        )
        super().__init__(objective, examples, held_out, steps, ERROR_RATE)
