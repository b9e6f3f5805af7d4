"""Start Keras on a GPU or the CPU, and keep its batches within that device's memory."""

import contextlib
import gc
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hicsr_plugin.core.errors import DeviceFullError, InputError

log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Device:
    """Where networks run."""

    is_gpu: bool
    description: str


def start_backend(threads_per_call: int, concurrent_calls: int) -> Device:
    """Import Keras and return its device. Call this before importing any network."""
    backend = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if backend not in ("tensorflow", "jax"):
        raise InputError(f"KERAS_BACKEND is {backend!r}; unset it, or set it to tensorflow or jax")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise TensorFlow takes all of a shared GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with _quiet_start(), _no_collection():
        import keras

        if keras.backend.backend() == "jax":
            library, gpu = _start_jax()
        else:
            library, gpu = _start_tensorflow(threads_per_call, concurrent_calls)
    return Device(gpu is not None, f"{library} on the " + (f"GPU ({gpu})" if gpu else "CPU"))


def compiled(network: Any, shapes: Sequence[Sequence[int | None]]) -> Callable[..., Any]:
    """Return the network as a function that threads can share, for inputs of these shapes."""
    import keras

    def call(*inputs: Any) -> Any:
        return network(inputs if len(inputs) > 1 else inputs[0])

    if keras.backend.backend() == "jax":
        return call
    import tensorflow as tf

    # One graph serves every size; XLA would compile anew for each.
    return tf.function(call, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))


def is_out_of_memory(error: Exception) -> bool:
    """Return whether TensorFlow or JAX raised this because its device is full."""
    return type(error).__name__ == "ResourceExhaustedError" or "RESOURCE_EXHAUSTED" in str(error)


def _start_jax() -> tuple[str, str | None]:
    import jax

    first = jax.devices()[0]
    return f"JAX {jax.__version__}", first.device_kind if first.platform == "gpu" else None


def _start_tensorflow(threads_per_call: int, concurrent_calls: int) -> tuple[str, str | None]:
    import tensorflow as tf

    # The pools of a TensorFlow that has already run cannot be resized.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads_per_call)
        tf.config.threading.set_inter_op_parallelism_threads(concurrent_calls)
    gpus = tf.config.get_visible_devices("GPU")
    tf.zeros(1)  # Devices start, and announce it, on first use.
    details = tf.config.experimental.get_device_details(gpus[0]) if gpus else None
    name = None if details is None else details.get("device_name", "unnamed")
    return f"TensorFlow {tf.__version__}", name


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of the time and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _quiet_start() -> Iterator[None]:
    """Hold back what native code writes to standard error, which no log level silences."""
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(terminal, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)


class Batcher:
    """Keeps the size of a batch, for all the threads that share a device.

    When memory first runs out, they start to take turns. Each further time, the size is halved.
    """

    def __init__(self, size: int = sys.maxsize) -> None:
        """Start at this size."""
        self.size = size
        self._in_turn, self._running, self._idle = False, 0, threading.Condition()

    def fitting(self, work: Callable[[int], Result], most: int, least: int = 1) -> Result:
        """Return ``work(size)`` for a size within these bounds, or raise `DeviceFullError`."""
        while True:
            try:
                with self._turn() as is_alone:
                    size = max(min(self.size, most), least)
                    return work(size)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if not is_alone:
                    self._in_turn = True
                    continue
                if size <= least:
                    raise DeviceFullError(
                        "out of memory at the smallest batch; if others are using the GPU, set "
                        "CUDA_VISIBLE_DEVICES to a free one, or to -1 for the CPU"
                    ) from error
            self.size = min(self.size, -(-size // 2))
            log.warning("The network ran out of memory: halving its batches")

    def map(
        self, function: Callable[[tuple[np.ndarray, ...]], Result], arrays: Sequence[np.ndarray]
    ) -> list[Result]:
        """Apply a function to successive batches of these arrays' rows."""
        results, done = [], 0

        def take(size: int) -> int:
            results.append(function(tuple(array[done : done + size] for array in arrays)))
            return size

        while done < len(arrays[0]):
            done += self.fitting(take, len(arrays[0]) - done)
        return results

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Wait for the device if threads take turns, and yield whether they do."""
        with self._idle:
            self._idle.wait_for(lambda: not (self._in_turn and self._running))
            is_alone, self._running = self._in_turn, self._running + 1
        try:
            yield is_alone
        finally:
            with self._idle:
                self._running -= 1
                self._idle.notify_all()
