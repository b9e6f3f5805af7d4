from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from hicsr_plugin.call.loop_model import calibration_terms
from tools.loops.calibration import fit_calibration
from tools.loops.examples import Label, draw_example
from tools.loops.published import NO_LOOPS, SOURCES, Piece, read_pieces


@given(st.integers(0, 59), st.integers(0, 39), st.integers(1, 5))
def test_a_loop_moves_with_its_reads(first, distance, factor):
    counts = np.zeros((100, 256), int)
    counts[first, distance] = 7
    counts[0, 99] += 1  # The band then holds every distance.
    loop = np.array([[first, first + distance]]) + 0.5
    piece = Piece(counts, 5000, loop, NO_LOOPS, NO_LOOPS).flipped().coarsened(factor)
    ((row, column),) = piece.loops.astype(int)
    assert piece.counts[row, column - row] >= 7


def test_the_labels_of_simulated_examples_lie_on_raised_pixels():
    examples = [draw_example(None, 0, number) for number in range(12)]
    pairs = [(one.inputs, one.labels == Label.CENTRE | Label.NEAR) for one in examples]
    folds = np.concatenate([x.counts[at] / x.expected[at].astype(float) for x, at in pairs])
    assert len(folds) > 50 and np.median(folds) > 2


def test_no_chromosome_is_both_trained_on_and_held_out(shared):
    source = next(one for one in SOURCES if one.name.startswith("IMR90"))
    trained, held_out = (read_pieces(shared / "data", source, flag) for flag in (False, True))
    assert len(trained) == 2 and len(held_out) == 1
    assert len(held_out[0].counts) not in [len(piece.counts) for piece in trained]


def test_calibration_allows_for_a_list_that_misses_loops():
    rng = np.random.default_rng(0)

    def case(source, held):
        foci = pd.DataFrame(
            {"log_odds": rng.uniform(-3, 7, 20_000), "posterior": rng.random(20_000)}
        )
        known = rng.random(20_000) < held * expit(calibration_terms(foci) @ [-1, 0.8, 0.5])
        return SimpleNamespace(
            foci=foci, source=source, is_known=lambda shift=0: known * (not shift)
        )

    weights, listed = fit_calibration([case(SOURCES[0], 0.6), case(None, 1)])
    assert weights == pytest.approx([-1, 0.8, 0.5], abs=0.12)
    assert listed[SOURCES[0].name] == pytest.approx(0.6, abs=0.02)


def test_training_lowers_the_loss_and_goes_on_from_its_checkpoint(backend, tmp_path, monkeypatch):
    from hicsr_plugin.networks.loops import LoopNetwork
    from tools.loops import training

    for name, value in {"BATCH_SIZE": 2, "REAL_SHARE": 0, "WIDTHS": (48,)}.items():
        monkeypatch.setattr(training, name, value)
    header, weights = training.train(None, 20, tmp_path / "a.npz", backend, 1)
    inputs, labels = next(training.batches(draw_example(None, 0, n) for n in range(900, 930)))
    network = LoopNetwork(**header["shape"])
    before = float(training.loss(network(inputs), *labels))
    network.set_weights(weights)
    assert float(training.loss(network(inputs), *labels)) < 0.95 * before
    _, again = training.train(None, 20, tmp_path / "a.npz", backend, 1)
    assert all(map(np.array_equal, weights, again))
