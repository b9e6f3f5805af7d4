"""Run units of work on threads, processes or a cluster, in order and in bounded memory."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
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

# Each thread holds a stretch in memory, and more threads than this would wait for the writer.
MOST_DEFAULT_THREADS = 8

# Chromosomes shorter than `SHORT_BINS` are worked on together, up to `BINS_PER_UNIT` at a time.
SHORT_BINS, BINS_PER_UNIT = 256, 2048

Item = TypeVar("Item")
Result = TypeVar("Result")

# Idle workers exit, so none outlives a training run that was killed.
IDLE_SECONDS = 120

_worker: dict[str, Callable[[Any], Any]] = {}


@dataclass(frozen=True)
class Runner:
    """Threads, their number, whether to show progress, and any cluster that takes their work."""

    executor: Executor
    workers: int
    progress: bool
    cluster: Cluster | None = None

    @property
    def local(self) -> "Runner":
        """This runner without its cluster, for work that is too small to be worth sending."""
        return replace(self, cluster=None)

    def map(
        self,
        title: str,
        work: Callable[[Stretch], Result],
        stretches: Sequence[Stretch],
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[tuple[Stretch, Result]]:
        """Yield each stretch with the result of ``work`` on it, in order.

        ``meanwhile`` is called once all the work is submitted, so all results may wait in memory.
        """
        return self.map_units(title, partial(_each, work), stretches, meanwhile)

    def map_units(
        self,
        title: str,
        work: Callable[[list[Stretch]], list[Result]],
        stretches: Sequence[Stretch],
        meanwhile: Callable[[], object] | None = None,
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
        """Return each ``function(item)``, for items too quick to be submitted one by one.

        The caller works too, and each thread takes the next item that is left.
        """
        results: dict[int, Result] = {}
        left = iter(range(len(items)))

        def work() -> None:
            for index in left:
                results[index] = function(items[index])

        others = [self.executor.submit(work) for _ in range(min(self.workers, len(items)) - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
        return [results[index] for index in range(len(items))]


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
    """Return a bar that appears once work has taken a second, and is redrawn rarely in a log."""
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
        is_short = stretch.n_bins == stretch.chromosome.n_bins < SHORT_BINS
        size = stretch.n_bins if is_short else BINS_PER_UNIT
        if size > room:
            units.append([])
            room = BINS_PER_UNIT
        units[-1].append(stretch)
        room -= size
    return units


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


def prefetched(
    draw: Callable[[Item], Any], steps: Iterable[Item], workers: int
) -> Generator[Any, None, None]:
    """Yield each ``draw(step)``, made ahead. Several workers are processes, to avoid the GIL."""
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
        yield from in_order((executor.submit(draw, step) for step in steps), 2 * workers)


def _install(draw: Callable[[Any], Any]) -> None:
    _worker["draw"] = draw


def _draw(step: Any) -> Any:
    return _worker["draw"](step)
