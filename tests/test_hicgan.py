"""The hicgan preset against the paper's description."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin.enhance.corpus import Piece
from hicsr_plugin.enhance.paper_model import PaperModel
from hicsr_plugin.enhance.settings import TrainingSettings
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.enhance.tiles import Tiles
from hicsr_plugin.maps.band import crop
from hicsr_plugin.maps.scale import Scale, normalise, restore
from hicsr_plugin.maps.source import ContactMap
from hicsr_plugin.workflows.scales import read_scales
from tests.helpers import to_square, write_matrix


def convolutions(network):
    layers = [layer for layer in network.layers if type(layer).__name__ == "Conv2D"]
    return [(x.filters, x.strides[0], x.use_bias, x.activation.__name__) for x in layers]


def test_the_networks_are_the_papers():
    from hicsr_plugin.enhance import hicgan

    generator, judge = hicgan.generator(5), hicgan.discriminator(3)
    assert convolutions(generator) == [
        (64, 1, True, "relu"),
        *[(64, 1, False, "linear")] * 10,
        *[(filters, 1, True, "linear") for filters in (64, 128, 256)],
        (1, 1, True, "tanh"),
    ]
    assert generator.count_params() == 778_305
    strides = [(64, 2), (64, 1), (64, 2), (64, 1), (64, 2), (128, 1)]
    assert convolutions(judge) == [
        (64, 1, True, "leaky_relu"),
        *[(*s, False, "leaky_relu") for s in strides],
    ]
    assert judge.layers[-2].kernel.shape == (5 * 5 * 128, 512)
    for name, mean in (("kernel", 0), ("gamma", 1)):
        values = np.concatenate([w.numpy() for w in generator.weights if w.name == name], None)
        assert (values.mean(), values.std()) == pytest.approx((mean, 0.02), abs=0.003)


def test_the_defaults_are_the_papers():
    paper = TrainingSettings.for_preset("hicgan")
    assert (paper.rate, paper.batch_size, paper.residual_blocks, paper.steps) == (
        1e-4,
        128,
        5,
        None,
    )


def test_normalisation_is_the_papers(tmp_path):
    counts = np.diag([10, 20, 5, 10]) + np.eye(4, k=2, dtype=int)
    scales = read_scales(ContactMap(write_matrix(tmp_path / "a.cool", counts, {"a": 2, "b": 2})))
    assert list(scales.values()) == [Scale(1, 20), Scale(2, 10)]
    assert normalise(np.array([0, 1.5, 7.5]), Scale(2, 7.5)) == pytest.approx([-1, 0, 1])


def test_a_perfect_estimate_of_the_deep_map_comes_back_on_the_low_maps_scale():
    deep = np.array([0, 16, 160, 1600])
    values = normalise(deep, Scale(3, 1600))
    assert restore(values, Scale(3, 100), 16) == pytest.approx(deep / 16, rel=1e-4, abs=1e-6)


def test_tiles_are_whole_and_hold_a_sixteenth_of_the_reads():
    deep = crop(np.random.default_rng(0).poisson(80, (250, 240)), 0, 250)
    tiles = Tiles.from_maps([[Piece(deep, deep_scale=Scale(1, deep.max()))]], 0)
    assert len(tiles.deep) == 5 + 5 + 4 + 3 + 2 + 1
    assert tiles.ratio == pytest.approx(16, rel=0.02)
    assert tiles.deep[1] == pytest.approx(
        normalise(to_square(deep)[:40, 40:80], Scale(1, deep.max()))
    )


@pytest.fixture(scope="module")
def identity():
    model = PaperModel({"shape": {"residual_blocks": 1}, "depth_ratio": 1})
    model._call = lambda tiles: tiles
    return model


@settings(max_examples=15)
@given(st.integers(0, 300), st.integers(1, 200))
def test_tiles_are_put_back_where_they_came_from(identity, start, length):
    counts = crop(1 + np.random.default_rng(0).poisson(9, (333, 208)), 0, 333)
    stop = min(start + length, 333)
    rates = identity.estimate(Subject.from_band(counts, Scale(2, counts.max())), start, stop)
    np.testing.assert_allclose(rates, counts[start:stop], rtol=1e-4)
