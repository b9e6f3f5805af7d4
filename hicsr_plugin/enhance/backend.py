"""Start Keras, on TensorFlow unless ``KERAS_BACKEND`` names another backend."""

import contextlib
import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    """Where networks run."""

    is_gpu: bool
    description: str


def start_backend(threads_per_call: int, concurrent_calls: int) -> Device:
    """Import Keras and return its device. Call this before importing any network."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise TensorFlow takes all of a shared GPU's memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    import keras

    if keras.backend.backend() == "jax":
        import jax

        first = jax.devices()[0]
        gpu = first.device_kind if first.platform == "gpu" else None
        library = f"JAX {jax.__version__}"
    else:
        import tensorflow as tf

        # The pools of a TensorFlow that has already run cannot be resized.
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads_per_call)
            tf.config.threading.set_inter_op_parallelism_threads(concurrent_calls)
        details = [*map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))]
        gpu = details[0].get("device_name", "unnamed") if details else None
        library = f"TensorFlow {tf.__version__}"
    return Device(gpu is not None, f"{library} on the " + (f"GPU ({gpu})" if gpu else "CPU"))
