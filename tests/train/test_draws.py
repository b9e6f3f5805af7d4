import numpy as np
import pytest

from hicsr_plugin.core.band import coarsen, outer
from hicsr_plugin.networks.examples import Examples, TrainingSet
from hicsr_plugin.networks.noise import FIRST_BIN_FIELD

pytestmark = pytest.mark.usefixtures("backend")

ROWS, WIDTH, LEVEL, STEPS = 64, 208, 30.0, 60


def test_merging_pairs_of_bins_is_coarsening():
    from hicsr_plugin.train.draws import merge_pairs

    band = np.random.default_rng(0).poisson(5, (12, 8)).astype("f4")
    assert np.array_equal(merge_pairs(band[None])[0], coarsen(band, 2, 4))


def batch_with_errors_of_bins(index):
    """A flat input, whose held-back reads show an error in each bin and none in single pixels."""
    rng = np.random.default_rng(index)
    flat, ones = np.full((ROWS, WIDTH), LEVEL), np.ones(ROWS + WIDTH)
    rates = flat * outer(rng.lognormal(0, 0.1, ROWS + WIDTH), ROWS, WIDTH)
    parts = flat, flat, ones, ones, ones, rng.poisson(20 * rates) / 20, np.full_like(flat, 1 / 20)
    return tuple(part[None].astype("f4") for part in parts)


def test_the_discriminator_exposes_wrong_draws_and_the_draws_learn_the_real_errors():
    import keras

    from hicsr_plugin.networks.draws import DrawNetwork
    from hicsr_plugin.networks.errors import ErrorNetwork
    from hicsr_plugin.networks.unet import Generator
    from hicsr_plugin.train.draws import AdversarialPhase, build_discriminator

    keras.utils.set_random_seed(0)
    generator = Generator(channels=(4, 4), bin_channels=4)
    networks = generator, ErrorNetwork(generator), DrawNetwork(generator)
    everyone = *networks, build_discriminator(2)
    examples = Examples(TrainingSet([], np.zeros(0)), 1, 0, 0)
    held_out = [batch_with_errors_of_bins(1000 + k) for k in range(8)]
    phase = AdversarialPhase(networks, everyone[-1], examples, held_out, STEPS)

    def contest(index):
        return phase._contest(batch_with_errors_of_bins(index), index)

    def share_of_bins():
        amplitudes = np.asarray(phase.network.amplitudes(contest(0)[:2]))
        return 1 - (amplitudes[..., :FIRST_BIN_FIELD] ** 2).sum(axis=-1).mean()

    def weights():
        return [np.concatenate(network.get_weights(), None) for network in everyone]

    def moved(before):
        return [not np.array_equal(a, b) for a, b in zip(before, weights(), strict=True)]

    before, start = weights(), phase.validate()
    losses = [phase._adversarial.step(contest(k), 0.0, 5e-3)["discriminator"] for k in range(STEPS)]
    assert losses[0] == pytest.approx(2 * np.log(2)) and np.mean(losses[-10:]) < 0.7
    assert moved(before) == [False, False, False, True] and share_of_bins() < 0.2

    before = weights()
    phase._adversarial.step(contest(0), 1e-3, 0.0)
    assert moved(before) == [False, False, True, False]

    for index in range(STEPS):
        phase.step(batch_with_errors_of_bins(index), index)
    assert share_of_bins() > 0.7 and phase.validate() < start
