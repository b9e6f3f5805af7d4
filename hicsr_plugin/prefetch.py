"""Prepare examples ahead of their use."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from loky import ProcessPoolExecutor

from hicsr_plugin.parallel import ordered_map

# Idle workers exit, so none outlives a training run that was killed.
IDLE_SECONDS = 120

_worker: dict[str, Callable[[int], Any]] = {}


def prefetched(draw: Callable[[int], Any], steps: Iterable[int], workers: int) -> Iterator[Any]:
    """Yield each ``draw(step)``. Several workers are processes, as drawing holds the GIL."""
    executor: Executor
    if workers > 1:
        env = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        executor = ProcessPoolExecutor(
            workers, timeout=IDLE_SECONDS, initializer=_install, initargs=(draw,), env=env
        )
        draw = _draw
    else:
        executor = ThreadPoolExecutor(1)
    with executor:
        yield from ordered_map(executor, draw, steps, 2 * workers)


def _install(draw: Callable[[int], Any]) -> None:
    _worker["draw"] = draw


def _draw(step: int) -> Any:
    return _worker["draw"](step)
