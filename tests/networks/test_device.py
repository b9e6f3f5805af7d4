"""The choice of a device, the reasons for having no GPU, and batches that fit in memory.

No test needs a card. NVIDIA's driver and the backends' lists of devices have stand-ins.
"""

import ctypes
import os
import pickle
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from packaging.requirements import Requirement

from hicsr_plugin import Recipe
from hicsr_plugin.core.errors import DeviceFullError, InputError
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.networks import device, nvidia
from hicsr_plugin.networks.batches import Batcher, is_out_of_memory
from hicsr_plugin.networks.device import chosen_device, start_backend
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


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("Internal", "Failed copying input tensor to GPU:0: Dst tensor is not initialized."),
        ("Internal", "cudaSetDevice() on GPU:0 failed. Status: out of memory"),
        ("Internal", "Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY"),
        ("Internal", "failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED"),
        ("Unknown", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        ("NotFound", "No algorithm worked! Failed to allocate the requested memory size (9)."),
        ("Unknown", "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes."),
    ],
)
def test_each_wording_of_a_full_card_halves_the_batch(kind, message):
    def work(size):
        if size > 2:
            raise getattr(tf.errors, f"{kind}Error")(None, None, message)
        return size

    assert Batcher().fitting(work, 8) == 2


def test_a_broken_card_is_not_a_full_one():
    for message in ("CUDA_ERROR_ILLEGAL_ADDRESS", "DNN library initialization failed."):
        assert not is_out_of_memory(tf.errors.InternalError(None, None, message))


class Machine:
    """Stands in for NVIDIA's libraries, and for the cards that TensorFlow lists."""

    def __init__(self, pci):
        self.pci, self.status, self.missing, self.has_wheels = pci, 0, set(), False
        self.gpus, self.capability, self.failure, self.has_run = [], (8, 0), None, False

    def plug_in(self, vendor="0x10de", kind="0x030200"):
        (slot := self.pci / f"{vendor}-{kind}").mkdir()
        (slot / "vendor").write_text(f"{vendor}\n")
        (slot / "class").write_text(f"{kind}\n")

    def load(self, name):
        if name in self.missing:
            raise OSError(f"{name}: cannot open shared object file")
        return SimpleNamespace(cuInit=lambda _: self.status, cuGetErrorName=self.name_error)

    def name_error(self, status, name):
        name._obj.value = {803: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}.get(status)

    def show(self, gpus, kind):
        if self.has_run:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        self.gpus = gpus

    def run(self, shape):
        if self.gpus and self.failure:
            raise tf.errors.InternalError(None, None, self.failure)
        self.has_run = True

    def details(self, gpu):
        return {"device_name": gpu, "compute_capability": self.capability}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A process in which no backend has started, on a made-up machine."""
    made = Machine(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(device, "_process", device._Process())
    monkeypatch.setattr(nvidia, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(nvidia, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": made.load}))
    wheels = SimpleNamespace(distributions=lambda name: [name] * made.has_wheels)
    monkeypatch.setattr(nvidia, "metadata", wheels)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: made.gpus)
    monkeypatch.setattr(tf.config, "set_visible_devices", made.show)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", made.details)
    monkeypatch.setattr(tf, "zeros", made.run)
    return made


@pytest.mark.parametrize(
    ("capability", "precision"),
    [
        ((7, 5), "float32"),
        ((8, 0), "mixed_bfloat16"),
        ((12, 0), "mixed_bfloat16"),
        (None, "float32"),
    ],
)
def test_only_newer_cards_train_in_bfloat16(machine, capability, precision):
    machine.gpus, machine.capability = ["Card"], capability
    expected = device.Device(True, f"TensorFlow {tf.__version__} on the GPU (Card)", precision)
    assert start_backend(1, 1, "gpu") == expected


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"missing": {"libcusolver.so.11"}, "has_wheels": True}, "load libcusolver.so.11; run pip"),
        ({"missing": set(nvidia.CUDA_LIBRARIES)}, "load libcudart.so.12, libcublas.so.12"),
        ({"missing": set(nvidia.CUDA_LIBRARIES), "has_wheels": True}, "TF_CPP_MIN_LOG_LEVEL=0"),
        ({"missing": {"libcuda.so.1"}}, "driver cannot be loaded (libcuda.so.1: cannot open"),
        ({"missing": {"libnvidia-ml.so.1"}}, "driver lacks libnvidia-ml.so.1"),
        ({"status": 803}, "does not start (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)"),
        ({"status": 7777}, "does not start (error 7777)"),
        ({"gpus": ["Card"], "failure": "Status:\nout of memory"}, "(Status: out of memory)"),
        ({}, "TF_CPP_MIN_LOG_LEVEL=0"),
    ],
)
def test_an_unusable_card_is_explained_once(machine, caplog, fault, words):
    machine.plug_in()
    vars(machine).update(fault)
    for _ in range(2):
        assert not start_backend(1, 1).is_gpu
    (warning,) = caplog.messages
    with pytest.raises(InputError, match=r"^there is no usable GPU: .*--device cpu$") as refusal:
        start_backend(1, 1, "gpu")
    assert words in warning and words in str(refusal.value)
    assert chosen_device() == "auto" and not machine.gpus


@pytest.mark.parametrize("fault", [{"missing": {"libcuda.so.1"}}, {"status": 100}, {"status": 34}])
def test_a_machine_without_a_card_gets_no_warning(machine, caplog, fault):
    machine.plug_in(vendor="0x8086")
    machine.plug_in(kind="0x060400")
    vars(machine).update(fault)
    assert start_backend(1, 1).precision == "float32" and not caplog.messages
    with pytest.raises(InputError, match="shows no NVIDIA card"):
        start_backend(1, 1, "gpu")


@pytest.mark.parametrize(("visible", "warnings"), [("", 0), ("-1", 0), ("7", 1)])
def test_a_card_hidden_on_purpose_gets_no_warning(machine, monkeypatch, caplog, visible, warnings):
    machine.plug_in()
    machine.status = 100
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    start_backend(1, 1)
    assert len(caplog.messages) == warnings
    with pytest.raises(InputError, match=f"CUDA_VISIBLE_DEVICES is '{visible}'"):
        start_backend(1, 1, "gpu")


@pytest.mark.parametrize(("first", "other"), [("cpu", "gpu"), ("gpu", "cpu")])
def test_a_choice_holds_for_the_process(machine, caplog, first, other):
    machine.gpus = ["Card"]
    started = start_backend(1, 1, first)
    assert started.is_gpu == bool(machine.gpus) == (first == "gpu")
    assert start_backend(1, 1) == start_backend(1, 1, first) == started
    with pytest.raises(InputError, match=f"cannot move to the {other.upper()}; restart Python"):
        start_backend(1, 1, other)
    assert chosen_device() == first and not caplog.messages


def test_the_cpu_is_refused_if_the_caller_has_put_tensorflow_on_a_gpu(machine):
    machine.gpus, machine.has_run = ["Card"], True
    with pytest.raises(InputError, match="cannot move to the CPU"):
        start_backend(1, 1, "cpu")


@pytest.mark.parametrize(
    ("choice", "capability", "place", "precision"),
    [
        ("auto", "9.0", "GPU (Card)", "mixed_bfloat16"),
        ("gpu", "7.0", "GPU (Card)", "float32"),
        ("gpu", "gfx90a", "GPU (Card)", "float32"),
        ("cpu", "9.0", "CPU", "float32"),
    ],
)
def test_jax_follows_the_choice(machine, monkeypatch, choice, capability, place, precision):
    card = SimpleNamespace(platform="gpu", device_kind="Card", compute_capability=capability)
    jax = SimpleNamespace(__version__="1", devices=lambda: [card])
    jax.config = SimpleNamespace(update=lambda _, platform: setattr(card, "platform", platform))
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    started = start_backend(1, 1, choice)
    assert (started.description, started.precision) == (f"JAX 1 on the {place}", precision)


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="auto, gpu or cpu, not 'cuda'"):
        start_backend(1, 1, "cuda")


@pytest.mark.parametrize(("level", "is_quiet"), [("3", True), ("0", False)])
def test_a_real_start_on_the_cpu_shows_its_log_only_on_request(level, is_quiet):
    code = (
        "import sys; from hicsr_plugin.networks.choice import DEVICES;"
        "from hicsr_plugin.networks.device import start_backend; assert 'numpy' not in sys.modules;"
        "start_backend(1, 1, 'cpu'); import keras; print(keras.ops.ones(1).device)"
    )
    env = os.environ | {
        "TF_CPP_MIN_LOG_LEVEL": level,
        "TF_CPP_MAX_VLOG_LEVEL": str(+(not is_quiet)),
    }
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert result.stdout.endswith("CPU:0\n") and (result.stderr == "") == is_quiet


def test_the_gpu_extra_avoids_the_tensorflow_that_cannot_load_cusolver():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (wanted,) = map(Requirement, project["optional-dependencies"]["gpu"])
    assert list(wanted.specifier.filter(["2.20.0", "2.21.0", "2.22.0"])) == ["2.20.0"]
