import numpy as np
import pytest

from hicsr_plugin.core.band import crop
from hicsr_plugin.core.tiles import Scale, normalise
from hicsr_plugin.networks.examples import Piece
from hicsr_plugin.train.hicgan import Tiles
from hicsr_plugin.train.settings import TrainingSettings
from tests.helpers import to_square


def test_the_defaults_are_the_papers():
    published = TrainingSettings.for_preset("hicgan")
    assert (published.rate, published.batch_size, published.residual_blocks, published.steps) == (
        1e-4,
        128,
        5,
        None,
    )


def test_tiles_are_whole_and_hold_a_sixteenth_of_the_reads():
    deep = crop(np.random.default_rng(0).poisson(80, (250, 240)), 0, 250)
    tiles = Tiles.from_maps([[Piece(deep, deep_scale=Scale(1, deep.max()))]], 0)
    assert len(tiles.deep) == 5 + 5 + 4 + 3 + 2 + 1
    assert tiles.ratio == pytest.approx(16, rel=0.02)
    assert tiles.deep[1] == pytest.approx(
        normalise(to_square(deep)[:40, 40:80], Scale(1, deep.max()))
    )
