"""Run units of work on an executor, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Return how many cores this process may use, which on a cluster is its allocation."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
