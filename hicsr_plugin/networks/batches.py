"""Keep the batches of a network within the memory of its device."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from hicsr_plugin.core.errors import DeviceFullError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# A full card has no one class of error. The wording depends on which library asked for memory.
SIGNS_OF_A_FULL_DEVICE = (
    "RESOURCE_EXHAUSTED",
    "OOM when allocating",
    # TensorFlow says this when there is no room to copy an input to the card.
    "Dst tensor is not initialized",
    # These come from NVIDIA's driver, its runtime, and its libraries such as cuBLAS and cuDNN.
    "CUDA_ERROR_OUT_OF_MEMORY",
    ": out of memory",
    "_STATUS_ALLOC_FAILED",
    "_DEVICE_ALLOCATION_FAILED",
    # A convolution says one of these when there is no room for its scratch space.
    "Failed to allocate the requested memory size",
    "Failed to allocate memory",
)


def is_out_of_memory(error: Exception) -> bool:
    """Return whether TensorFlow or JAX raised this because its device is full."""
    # The class is known by its name, so that TensorFlow need not be imported under JAX.
    if type(error).__name__ == "ResourceExhaustedError":
        return True
    return any(sign in str(error) for sign in SIGNS_OF_A_FULL_DEVICE)


class Batcher:
    """Keeps the size of a batch, for all the threads that share a device.

    When memory first runs out, the threads start to take turns on the device. Each further time,
    the size is halved.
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
                        "CUDA_VISIBLE_DEVICES to a free one, or use --device cpu"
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
