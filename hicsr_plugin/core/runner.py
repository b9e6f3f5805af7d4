"""Run units of work on threads, processes or a cluster, in order and in bounded memory."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from hicsr_plugin.core.cluster import Cluster, connected
from hicsr_plugin.core.genome import Stretch
from hicsr_plugin.core.limits import check_threads, usable_cores

# Each thread holds a stretch in memory, and past this many the writer is the limit.
MOST_DEFAULT_THREADS = 8

# Whole chromosomes under this length are handed out together, up to that many bins at a time.
SHARING_BINS, BINS_PER_UNIT = 256, 2048

Item = TypeVar("Item")
Result = TypeVar("Result")
Chore = Callable[[], object]

# Idle workers exit, so none outlives a training run that was killed.
IDLE_SECONDS = 120

_worker: dict[str, Callable[[int], Any]] = {}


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


def thread_count(threads: int | None) -> int:
    """Return ``threads``, or the default for ``None``."""
    check_threads(threads)
    return threads or min(usable_cores(), MOST_DEFAULT_THREADS)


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


def ordered_map(
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, with at most ``ahead`` further results under way."""
    return in_order((executor.submit(function, item) for item in items), ahead)


def in_order(futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result]:
    """Yield the results of futures, taking a further one only when at most ``ahead`` wait."""
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def shared_map(
    executor: Executor, workers: int, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return each ``function(item)``, for items too brief to be handed over one by one.

    The caller works too, and each thread takes the next item that is left.
    """
    results: dict[int, Result] = {}
    left = iter(range(len(items)))

    def work() -> None:
        for index in left:
            results[index] = function(items[index])

    helpers = [executor.submit(work) for _ in range(min(workers, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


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
