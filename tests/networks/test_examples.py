import numpy as np
import pytest

from hicsr_plugin.core.band import crop
from hicsr_plugin.networks.examples import Examples, Piece, TrainingSet


def flat(level, n_bins=500):
    return crop(np.random.default_rng(int(level)).poisson(level, (n_bins, 208)), 0, n_bins)


@pytest.mark.parametrize("low", [None, flat(3)], ids=["thinned", "paired"])
def test_targets_are_on_the_inputs_scale_and_share_none_of_its_noise(low):
    training_set = TrainingSet.from_maps([[Piece(flat(40), low)]], [1])
    examples = Examples(training_set, 6, 0, 0, least_kept=0.1)
    counts, *_, target, noise = examples.draw(0)
    assert target.sum() == pytest.approx(counts.sum(), rel=0.01)
    # The adversarial phase takes the target for whole reads, each of which adds ``noise``.
    reads = target[noise > 0] / noise[noise > 0]
    assert np.allclose(reads, reads.round(), atol=1e-3) and not target[noise == 0].any()
    # In a 2 x 2 block of the matrix, this contrast cancels both bins' coverage.
    contrasts = [
        np.log1p(b[:, 50:150, 20:150]) + np.log1p(b[:, 51:151, 20:150])
        - np.log1p(b[:, 50:150, 21:151]) - np.log1p(b[:, 51:151, 19:149])
        for b in (counts, target)
    ]  # fmt: skip
    assert abs(np.corrcoef(*(c.ravel() for c in contrasts))[0, 1]) < 0.03
    assert np.array_equal(examples.draw(0)[0], counts)
    assert not np.array_equal(examples.draw(1)[0], counts)
