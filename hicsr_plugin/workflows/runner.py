"""Work through stretches on an executor, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from hicsr_plugin.maps.stretch import Stretch
from hicsr_plugin.parallel import ordered_map, usable_cores
from hicsr_plugin.workflows.common import check_threads

# Each thread holds a stretch in memory, and past this many the writer is the limit.
MOST_DEFAULT_THREADS = 8

Result = TypeVar("Result")


@dataclass(frozen=True)
class Runner:
    """An executor, its number of workers, and whether to show progress."""

    executor: Executor
    workers: int
    progress: bool

    def map(
        self, title: str, work: Callable[[Stretch], Result], stretches: Sequence[Stretch]
    ) -> Iterator[tuple[Stretch, Result]]:
        """Yield each stretch with the result of ``work`` on it, in order."""
        results = ordered_map(self.executor, work, stretches, self.workers)
        total = sum(stretch.n_bins for stretch in stretches)
        with progress_bar(title, total, "bins", self.progress) as bar:
            for stretch, result in zip(stretches, results, strict=True):
                yield stretch, result
                bar.update(stretch.n_bins)


def progress_bar(title: str, total: int | None, unit: str, show: bool) -> tqdm:
    """Return a bar that appears once work has taken a second, and spares log files."""
    return tqdm(
        desc=title,
        total=total,
        unit=f" {unit}",
        unit_scale=True,
        disable=not show,
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    )


def thread_count(threads: int | None) -> int:
    """Return ``threads``, or the default for ``None``."""
    check_threads(threads)
    return threads or min(usable_cores(), MOST_DEFAULT_THREADS)


@contextmanager
def local_runner(threads: int | None, progress: bool) -> Iterator[Runner]:
    """Run on ``threads`` threads, or on the usable cores for ``None``."""
    workers = thread_count(threads)
    executor = ThreadPoolExecutor(workers)
    try:
        # BLAS threads under each worker would only fight over the same cores.
        with threadpool_limits(1, "blas"):
            yield Runner(executor, workers, progress)
    finally:
        executor.shutdown(cancel_futures=True)
