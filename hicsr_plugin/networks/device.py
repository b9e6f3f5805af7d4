"""Start Keras on a GPU or on the CPU."""

import contextlib
import gc
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.networks.choice import check_device
from hicsr_plugin.networks.nvidia import NoGpu, why_no_gpu

log = logging.getLogger(__name__)

# Cards of a lower compute capability, such as the V100 and the T4, have no bfloat16 arithmetic.
BFLOAT16_CAPABILITY = 8


@dataclass(frozen=True)
class Device:
    """Where networks run. ``precision`` is the Keras dtype policy to train in there."""

    is_gpu: bool
    description: str
    precision: str = "float32"


@dataclass
class _Process:
    """What this process has settled. A backend keeps the device that it started on for good."""

    device: Device | None = None
    no_gpu: NoGpu | None = None
    choice: str = "auto"
    has_warned: bool = False


_process, _starting = _Process(), threading.Lock()


def start_backend(threads_per_call: int, concurrent_calls: int, device: str = "auto") -> Device:
    """Import Keras and return its device. Call this before importing any network.

    The first call settles the device and the threads for the whole process. Later calls cost
    nothing, and with ``"auto"`` they change nothing.

    Args:
        threads_per_call: The threads that one operation of a network may use.
        concurrent_calls: How many operations may run at once.
        device: ``"gpu"``, ``"cpu"``, or ``"auto"`` for a GPU if there is a usable one.

    Raises:
        InputError: If the networks cannot run on that device.
    """
    check_device(device)
    with _starting:
        if _process.device is None:
            _process.device, _process.no_gpu = _start(threads_per_call, concurrent_calls, device)
        _require(device, _process.device, _process.no_gpu)
        if device != "auto":
            _process.choice = device
        elif _process.choice == "auto":
            _warn_of_an_unused_card()
        return _process.device


def chosen_device() -> str:
    """Return the choice that holds in this process, for passing on to a cluster's workers."""
    return _process.choice


def compiled(network: Any, shapes: Sequence[Sequence[int | None]]) -> Callable[..., Any]:
    """Return the network as a function that threads can share, for inputs of these shapes."""
    import keras

    def call(*inputs: Any) -> Any:
        return network(inputs if len(inputs) > 1 else inputs[0])

    if keras.backend.backend() == "jax":
        return call
    import tensorflow as tf

    # A plain graph serves inputs of every size. The XLA compiler is not used, because it would
    # compile the network again for each size.
    return tf.function(call, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))


def _require(choice: str, device: Device, no_gpu: NoGpu | None) -> None:
    """Refuse a choice that the device of this process does not meet."""
    if choice == "gpu" and no_gpu:
        raise InputError(f"there is no usable GPU: {no_gpu.reason}; or use --device cpu")
    if choice == ("cpu" if device.is_gpu else "gpu"):
        raise InputError(
            f"this process has already started {device.description}, and cannot move to the "
            f"{choice.upper()}; restart Python, or the dask workers"
        )


def _warn_of_an_unused_card() -> None:
    """Warn, once in a process, if there is a card that cannot be used."""
    if _process.no_gpu and _process.no_gpu.has_card and not _process.has_warned:
        _process.has_warned = True
        log.warning("The GPU cannot be used, so the CPU does the work: %s", _process.no_gpu.reason)


def _start(
    threads_per_call: int, concurrent_calls: int, choice: str
) -> tuple[Device, NoGpu | None]:
    """Start the backend. Return its device and, if it sought a GPU in vain, the reason."""
    backend = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if backend not in ("tensorflow", "jax"):
        raise InputError(f"KERAS_BACKEND is {backend!r}; unset it, or set it to tensorflow or jax")
    # A user who sets this level to 0 wants to read TensorFlow's whole log.
    is_verbose = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
    # Without this, TensorFlow takes all the memory of a card that others may be sharing.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with contextlib.nullcontext() if is_verbose else _quiet_start(), _no_collection():
        import keras

        backend = keras.backend.backend()
        if backend == "tensorflow":
            _size_thread_pools(threads_per_call, concurrent_calls)
        start = _start_jax if backend == "jax" else _start_tensorflow
        if choice == "cpu":
            return start(hide_gpus=True), None
        try:
            device = start(hide_gpus=False)
        except Exception as error:
            # A card that is full, or whose driver is too old, is listed but fails to start. The
            # errors have many classes. One that is not about the card is raised again on the CPU.
            reason = f"it failed to start ({' '.join(str(error).split())})"
            return start(hide_gpus=True), NoGpu(f"{reason}; see what nvidia-smi reports")
        return device, None if device.is_gpu else why_no_gpu(backend)


def _start_jax(hide_gpus: bool) -> Device:
    import jax

    if hide_gpus:
        jax.config.update("jax_platforms", "cpu")
    library, first = f"JAX {jax.__version__}", jax.devices()[0]
    if first.platform != "gpu":
        return Device(False, f"{library} on the CPU")
    # NVIDIA's cards give a version such as "8.6". Those of other makers give a name, or nothing.
    major = str(getattr(first, "compute_capability", "")).partition(".")[0]
    return _gpu(library, first.device_kind, int(major) if major.isdecimal() else 0)


def _start_tensorflow(hide_gpus: bool) -> Device:
    import tensorflow as tf

    if hide_gpus:
        # This fails if the caller has used TensorFlow already. The GPU is then reported below.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
    library, gpus = f"TensorFlow {tf.__version__}", tf.config.get_visible_devices("GPU")
    # Devices start on their first use. Their messages and their failures should come now.
    tf.zeros(1)
    if not gpus:
        return Device(False, f"{library} on the CPU")
    details = tf.config.experimental.get_device_details(gpus[0])
    major, _ = details.get("compute_capability") or (0, 0)
    return _gpu(library, details.get("device_name", "unnamed"), major)


def _gpu(library: str, name: str, capability: int) -> Device:
    precision = "mixed_bfloat16" if capability >= BFLOAT16_CAPABILITY else "float32"
    return Device(True, f"{library} on the GPU ({name})", precision)


def _size_thread_pools(threads_per_call: int, concurrent_calls: int) -> None:
    import tensorflow as tf

    # If the caller has used TensorFlow already, its pools of threads keep the sizes they have.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads_per_call)
        tf.config.threading.set_inter_op_parallelism_threads(concurrent_calls)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of an import and free nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _quiet_start() -> Iterator[None]:
    """Hold back what is written to standard error, and show it only if the start fails.

    TensorFlow's native code writes some notices as it loads, which no log level silences.
    """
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
