"""Batches: short chromosomes share them, and they shrink when memory runs out."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from hicsr_plugin import Recipe
from hicsr_plugin.core.errors import DeviceFullError
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.networks.device import Batcher
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.networks.objective import Objective
from hicsr_plugin.simulate.chromosome import simulate

pytestmark = pytest.mark.usefixtures("backend")


def fitted(n_bins, seed=0):
    rng = np.random.default_rng([n_bins, seed])
    return FittedChromosome.from_band(rng.poisson(simulate(Recipe(n_bins, 208), rng).rates))


def exhaust():
    raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")


def spied(monkeypatch, most_pixels=np.inf):
    """Return a model whose device holds so many pixels, and the shapes that it has run."""
    model, shapes = ModelFile.read().load(), []
    call = model._call

    def limited(counts, *rest):
        if counts.size > most_pixels:
            exhaust()
        shapes.append(counts.shape)
        return call(counts, *rest)

    monkeypatch.setattr(model, "_call", limited)
    return model, shapes


def test_short_chromosomes_share_calls_and_keep_their_results(model, monkeypatch):
    sizes = [20, 33, 30, 5, 17, 48, 32]
    requests = [(fitted(n_bins, seed), 0, n_bins) for seed, n_bins in enumerate(sizes)]
    watched, shapes = spied(monkeypatch)
    for rates, request in zip(watched.estimate_all(requests), requests, strict=True):
        assert rates == pytest.approx(model.estimate(*request), rel=1e-4)
    assert sorted(shapes) == [(1, 16, 208), (2, 48, 208), (4, 32, 208)]


def test_a_stretch_too_large_for_the_device_is_cut_up(model, monkeypatch, caplog):
    long = fitted(3000)
    small, shapes = spied(monkeypatch, 2000 * 208)
    assert small.estimate(long, 0, 3000) == pytest.approx(model.estimate(long, 0, 3000), rel=1e-3)
    assert len(shapes) > 1 and "ran out of memory" in caplog.text
    with pytest.raises(DeviceFullError, match="CUDA_VISIBLE_DEVICES"):
        spied(monkeypatch, 1000)[0].estimate(long, 0, 3000)


def test_training_goes_on_in_pieces_that_fit(monkeypatch):
    network = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    objective = Objective(network, lambda batch, _: network(batch[0])[:, 0], keras.optimizers.SGD())
    train, seen = objective.train_on_batch, []

    def limited(batch, targets):
        if len(targets) > 3:
            exhaust()
        seen.append(batch[0][:, 0].tolist())
        return train(batch, targets)

    monkeypatch.setattr(objective, "train_on_batch", limited)
    objective.step((np.arange(10, dtype="f4")[:, None],), 0.1)
    assert seen == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    assert network.layers[0].bias.numpy() == pytest.approx(-0.4)


def test_threads_take_turns_before_they_give_up():
    batcher, device = Batcher(), threading.Lock()

    def work(size):
        if not device.acquire(blocking=False):
            exhaust()
        time.sleep(0.02)
        device.release()
        return size

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: batcher.fitting(work, 8, 8), range(6))) == [8] * 6


def test_other_errors_are_not_taken_for_a_full_device():
    batcher = Batcher(8)
    with pytest.raises(tf.errors.InvalidArgumentError):
        batcher.map(lambda batch: tf.reshape(batch[0], [7]), [np.zeros(8)])
    assert batcher.size == 8


def test_a_model_travels_with_the_weights_that_it_has_now():
    model, short = ModelFile.read().load(), fitted(60)
    before = model.estimate(short, 0, 60)
    model.generator.set_weights([1.02 * weights for weights in model.generator.get_weights()])
    after = pickle.loads(pickle.dumps(model)).estimate(short, 0, 60)
    assert np.array_equal(after, model.estimate(short, 0, 60))
    assert not np.allclose(after, before, rtol=1e-3)
