"""The hicgan preset against the paper's description."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin.core.band import crop
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.core.tiles import Scale
from hicsr_plugin.networks.enhancer import HicGanEnhancer

pytestmark = pytest.mark.usefixtures("backend")


def convolutions(network):
    layers = [layer for layer in network.layers if type(layer).__name__ == "Conv2D"]
    return [(x.filters, x.strides[0], x.use_bias, x.activation.__name__) for x in layers]


def test_the_networks_are_the_papers():
    from hicsr_plugin.networks import hicgan

    generator, discriminator = hicgan.generator(5), hicgan.discriminator(3)
    assert convolutions(generator) == [
        (64, 1, True, "relu"),
        *[(64, 1, False, "linear")] * 10,
        *[(filters, 1, True, "linear") for filters in (64, 128, 256)],
        (1, 1, True, "tanh"),
    ]
    assert generator.count_params() == 778_305
    strides = [(64, 2), (64, 1), (64, 2), (64, 1), (64, 2), (128, 1)]
    assert convolutions(discriminator) == [
        (64, 1, True, "leaky_relu"),
        *[(*s, False, "leaky_relu") for s in strides],
    ]
    assert discriminator.layers[-2].kernel.shape == (5 * 5 * 128, 512)
    for name, mean in (("kernel", 0), ("gamma", 1)):
        values = np.concatenate([w.numpy() for w in generator.weights if w.name == name], None)
        assert (values.mean(), values.std()) == pytest.approx((mean, 0.02), abs=0.003)


@pytest.fixture(scope="module")
def identity():
    model = HicGanEnhancer({"shape": {"residual_blocks": 1}, "depth_ratio": 1})
    model._call = lambda tiles: tiles
    return model


@settings(max_examples=15)
@given(st.integers(0, 300), st.integers(1, 200))
def test_tiles_are_put_back_where_they_came_from(identity, start, length):
    counts = crop(1 + np.random.default_rng(0).poisson(9, (333, 208)), 0, 333)
    stop = min(start + length, 333)
    rates = identity.estimate(
        FittedChromosome.from_band(counts, Scale(2, counts.max())), start, stop
    )
    np.testing.assert_allclose(rates, counts[start:stop], rtol=1e-4)
