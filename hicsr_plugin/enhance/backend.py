"""Start Keras, on TensorFlow unless ``KERAS_BACKEND`` names JAX."""

import contextlib
import gc
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hicsr_plugin.errors import InputError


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
