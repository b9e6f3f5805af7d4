"""Hand units of work to the workers of a dask.distributed cluster."""

import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from hicsr_plugin import __version__
from hicsr_plugin.core.errors import InputError

log = logging.getLogger(__name__)

# At least this many units are queued, so that workers which join late find work at once.
LEAST_AHEAD, AHEAD_PER_THREAD = 64, 4


class Cluster:
    """A client, and the files that its workers read."""

    def __init__(self, client: Any, files: Sequence[Path]) -> None:
        """Take a connected client."""
        self._client, self._files = client, [path.absolute() for path in files]

    def ahead(self) -> int:
        """Return how many units to keep under way."""
        return max(AHEAD_PER_THREAD * sum(self._client.nthreads().values()), LEAST_AHEAD)

    def submit(self, work: Callable[[Any], Any], units: Iterable[Any]) -> Iterator[Any]:
        """Yield a future for each unit. The function itself is sent once to each worker."""
        import cloudpickle

        name, packed = uuid.uuid4().hex, cloudpickle.dumps(work)
        # It is sent as a task, since dask can repeat a task, but not a scatter, if a worker dies.
        shared = self._client.submit(_Work, __version__, self._files, packed, key=f"work-{name}")
        for number, unit in enumerate(units):
            key = f"stretch-{name}-{number}"
            yield self._client.submit(
                partial(_Work.do, unit=unit), shared, key=key, priority=-number
            )


class _Work:
    """A function that each worker unpacks on first use, and keeps while dask has need of it."""

    def __init__(self, version: str, files: list[Path], packed: bytes) -> None:
        self._version, self._files, self._packed = version, files, packed
        self._lock = threading.Lock()
        self._function: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Work, (self._version, self._files, self._packed)

    def do(self, unit: Any) -> Any:
        with self._lock:
            if self._function is None:
                self._check_worker()
                self._function = pickle.loads(self._packed)
                threadpool_limits(1, "blas")
        return self._function(unit)

    def _check_worker(self) -> None:
        if self._version != __version__:
            raise InputError(
                f"a worker has hicsr_plugin {__version__}, and this is {self._version}; "
                "start the workers from the same environment"
            )
        for path in self._files:
            if not path.is_file():
                raise InputError(f"a worker cannot see {path}; put it on a disk that all share")


@contextmanager
def connected(address: str, files: Sequence[Path]) -> Iterator[Cluster]:
    """Connect to a scheduler. Its failures become `InputError`."""
    try:
        import dask
        import distributed
        from distributed.client import FutureCancelledError
    except ImportError as error:
        raise InputError('a scheduler needs dask; install with pip install ".[dask]"') from error
    if not (isinstance(address, str) and address):  # Dask would start a cluster of its own.
        raise InputError(f"a scheduler is an address such as tcp://node1:8786, not {address!r}")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"there is no dask scheduler at {address!r}: {error}") from error
    # The work holds the map's bins and models, so it is large, but it is sent only once.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
        workers = len(client.nthreads())
        log.info("Workers at %s: %s", address, workers or "none yet; waiting for one")
        try:
            yield Cluster(client, files)
        except distributed.KilledWorker as error:
            raise InputError(
                "several workers died on the same stretch; give each thread more memory"
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, FutureCancelledError):
                raise
            raise InputError(f"the connection to the scheduler at {address} was lost") from error
