"""What every trained generator offers: rates for a stretch of a chromosome at a time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.corpus import WINDOW_WIDTH
from hicsr_plugin.enhance.subject import Subject
from hicsr_plugin.maps.band import window
from hicsr_plugin.parallel import usable_cores

ALIGNMENT = 16
# The U-Net and the networks along the bins together see this many rows each way.
CONTEXT = 128
BYTES_PER_PIXEL = 190
PIXELS_PER_STRETCH, SHORTEST_STRETCH = 1_000_000, 2048

Request = tuple[Subject, int, int]
_building = threading.Lock()


def working_width(distance: int) -> int:
    """Return the diagonals to read in order to estimate pixels up to ``distance`` bins out."""
    return max(round_up(distance + 1), WINDOW_WIDTH)


def stretch_length(distance: int) -> int:
    """Return how many rows to estimate at once, so that their context costs little beside them."""
    return max(PIXELS_PER_STRETCH // working_width(distance), SHORTEST_STRETCH)


def stretch_memory(distance: int) -> float:
    """Return the bytes that estimating one stretch takes, with its context."""
    width = working_width(distance)
    return (
        BYTES_PER_PIXEL
        * width
        * (stretch_length(distance) + width + 3 * WINDOW_WIDTH + 2 * CONTEXT)
    )


def round_up(length: int, step: int = ALIGNMENT) -> int:
    """Round up to a multiple of ``step``."""
    return -(-length // step) * step


class Model(ABC):
    """A generator, and how to get rates from it."""

    generator: Any
    header: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """Build the model again in another process, with the weights that it has now."""
        return _rebuilt, (type(self), self.header, self.generator.get_weights())

    def estimate(self, subject: Subject, start: int, stop: int) -> np.ndarray:
        """Return the rates of rows ``start`` to ``stop``, whatever other rows are asked for."""
        return self.estimate_all([(subject, start, stop)])[0]

    def estimate_all(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return `estimate` for each request. Short ones cost far less together."""
        results, covered, targets = [], [], []
        for subject, start, stop in requests:
            results.append(np.zeros((stop - start, len(subject.expected.decay)), np.float32))
            if len(rows := np.flatnonzero(window(subject.expected.coverage, start, stop))):
                covered.append((subject, start + int(rows[0]), start + int(rows[-1]) + 1))
                targets.append(results[-1][rows[0] : rows[-1] + 1])
        for target, rates in zip(targets, self._rates(covered), strict=True):
            target[:] = rates
        return results

    @abstractmethod
    def _rates(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """Return the rates of rows whose first and last hold reads."""


def _rebuilt(
    kind: Callable[[dict[str, Any]], Model], header: dict[str, Any], weights: list[np.ndarray]
) -> Model:
    with _building:
        start_backend(1, usable_cores())
        model = kind(header)
    model.generator.set_weights(weights)
    return model
