"""Find out why TensorFlow or JAX has no GPU to use.

TensorFlow gives its reason only in a native log. The level of that log cannot be changed once
TensorFlow has loaded, and a level that names a missing library would fill the whole run with
noise. So this module repeats TensorFlow's steps: it starts the driver, then loads the libraries.
"""

import ctypes
import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

DRIVER, MANAGEMENT_LIBRARY = "libcuda.so.1", "libnvidia-ml.so.1"
# TensorFlow ignores every card unless it can load all of these.
CUDA_LIBRARIES = (
    "libcudart.so.12",
    "libcublas.so.12",
    "libcublasLt.so.12",
    "libcufft.so.11",
    "libcusolver.so.11",
    "libcusparse.so.12",
    "libcudnn.so.9",
)
# The driver answers with these codes if it is only a stub for compiling, or if it sees no card.
STUB_LIBRARY, NO_DEVICE = 34, 100

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class NoGpu:
    """Why no GPU is used, with the way out, and whether there is a card that goes to waste."""

    reason: str
    has_card: bool = True


def why_no_gpu(backend: str) -> NoGpu:
    """Explain why this Keras backend, which has started, found no GPU."""
    if problem := _driver_problem():
        return problem
    if backend == "jax":
        return NoGpu('JAX has no working CUDA plugin; run pip install "jax[cuda12]"')
    if not _loads(MANAGEMENT_LIBRARY):
        return NoGpu(f"NVIDIA's driver lacks {MANAGEMENT_LIBRARY}; install the whole driver")
    if missing := _missing_libraries():
        return NoGpu(
            f"TensorFlow cannot load {', '.join(missing)}; "
            'run pip install ".[gpu]" in the folder of hicsr_plugin\'s source'
        )
    return NoGpu("TensorFlow did not accept the card; set TF_CPP_MIN_LOG_LEVEL=0 to see its log")


def _driver_problem() -> NoGpu | None:
    """Return what keeps NVIDIA's driver from offering a card, if anything does."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = f"CUDA_VISIBLE_DEVICES is {visible!r}, which names no card; unset it, or name one"
    absent = "this machine shows no NVIDIA card; on a cluster, ask for a node with one"
    if visible in ("", "-1"):
        return NoGpu(hidden, has_card=False)
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError as error:
        if not _has_card():
            return NoGpu(absent, has_card=False)
        return NoGpu(
            f"NVIDIA's driver cannot be loaded ({error}); install it, "
            "or start the container with --gpus or --nv"
        )
    status = driver.cuInit(0)
    if status == NO_DEVICE and visible:
        return NoGpu(hidden, _has_card())
    if status == NO_DEVICE or (status == STUB_LIBRARY and not _has_card()):
        return NoGpu(absent, has_card=False)
    if status:
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(name))
        words = name.value.decode() if name.value else f"error {status}"
        return NoGpu(f"NVIDIA's driver does not start ({words}); see what nvidia-smi reports")
    return None


def _missing_libraries() -> list[str]:
    """Return the CUDA libraries that TensorFlow could not load."""
    # The libraries that TensorFlow found in NVIDIA's wheels are loaded, so bare names reach them.
    missing = [name for name in CUDA_LIBRARIES if not _loads(name)]
    # If cuBLAS is installed and not loaded, TensorFlow gave up before it came to the libraries.
    gave_up = "libcublas.so.12" in missing and any(
        metadata.distributions(name="nvidia-cublas-cu12")
    )
    return [] if gave_up else missing


def _has_card() -> bool:
    """Return whether an NVIDIA card is plugged in. Linux knows this without any driver."""
    return any(
        vendor.read_text().startswith(NVIDIA_VENDOR)
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
