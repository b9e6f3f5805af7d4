"""Work through stretches on threads or a cluster, with a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from hicsr_plugin.maps.stretch import Stretch
from hicsr_plugin.parallel import in_order, shared_map, usable_cores
from hicsr_plugin.workflows.cluster import Cluster, connected
from hicsr_plugin.workflows.common import check_threads

# Each thread holds a stretch in memory, and past this many the writer is the limit.
MOST_DEFAULT_THREADS = 8

# Whole chromosomes under this length are handed out together, up to that many bins at a time.
SHARING_BINS, BINS_PER_UNIT = 256, 2048

Item = TypeVar("Item")
Result = TypeVar("Result")
Chore = Callable[[], object]


@dataclass(frozen=True)
class Runner:
    """Threads, their number, whether to show progress, and any cluster that takes their work."""

    executor: Executor
    workers: int
    progress: bool
    cluster: Cluster | None = None

    @property
    def here(self) -> "Runner":
        """The runner for work that is too small to send away."""
        return replace(self, cluster=None)

    def map(
        self,
        title: str,
        work: Callable[[Stretch], Result],
        stretches: Sequence[Stretch],
        meanwhile: Chore | None = None,
    ) -> Iterator[tuple[Stretch, Result]]:
        """Yield each stretch with the result of ``work`` on it, in order.

        With a chore for the caller to do ``meanwhile``, all results may wait in memory.
        """
        return self.map_units(title, partial(_each, work), stretches, meanwhile)

    def map_units(
        self,
        title: str,
        work: Callable[[list[Stretch]], list[Result]],
        stretches: Sequence[Stretch],
        meanwhile: Chore | None = None,
    ) -> Iterator[tuple[Stretch, Result]]:
        """Do as `map`, with ``work`` that takes one stretch, or several short chromosomes."""
        units = _units(stretches)
        if self.cluster:
            futures, ahead = self.cluster.submit(work, units), self.cluster.ahead()
        else:
            futures, ahead = (self.executor.submit(work, unit) for unit in units), self.workers
        if meanwhile:
            futures = iter(list(futures))
            meanwhile()
        results = chain.from_iterable(in_order(futures, ahead))
        total = sum(stretch.n_bins for stretch in stretches)
        with progress_bar(title, total, "bins", self.progress) as bar:
            for stretch, result in zip(stretches, results, strict=True):
                yield stretch, result
                bar.update(stretch.n_bins)

    def share(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Share brief work among the threads."""
        return shared_map(self.executor, self.workers, function, items)


def _each(work: Callable[[Stretch], Result], unit: list[Stretch]) -> list[Result]:
    return [work(stretch) for stretch in unit]


def _units(stretches: Iterable[Stretch]) -> list[list[Stretch]]:
    units: list[list[Stretch]] = []
    room = 0
    for stretch in stretches:
        is_short = stretch.n_bins == stretch.chromosome.n_bins < SHARING_BINS
        size = stretch.n_bins if is_short else BINS_PER_UNIT
        if size > room:
            units.append([])
            room = BINS_PER_UNIT
        units[-1].append(stretch)
        room -= size
    return units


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
def running(
    threads: int | None, progress: bool, scheduler: str | None = None, files: Sequence[Path] = ()
) -> Iterator[Runner]:
    """Run on ``threads`` threads, or on the usable cores for ``None``.

    With a ``scheduler``, stretches go to its workers, which must be able to read ``files``.
    """
    workers = thread_count(threads)
    with ExitStack() as stack:
        cluster = None if scheduler is None else stack.enter_context(connected(scheduler, files))
        executor = ThreadPoolExecutor(workers)
        stack.callback(executor.shutdown, cancel_futures=True)
        # BLAS threads under each worker would only fight over the same cores.
        stack.enter_context(threadpool_limits(1, "blas"))
        yield Runner(executor, workers, progress, cluster)
