"""Run a network on as much at a time as its device's memory allows."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from hicsr_plugin.enhance.backend import is_out_of_memory
from hicsr_plugin.errors import DeviceFullError

log = logging.getLogger(__name__)

Result = TypeVar("Result")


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
