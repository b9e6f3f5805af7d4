"""Time commands in the folder bench/. It imports little, as a child inherits its peak memory."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path("bench")


@dataclass(frozen=True)
class Timing:
    """Wall seconds, the peak memory of the largest process, and the last line printed."""

    seconds: float
    gigabytes: float
    output: str
    finished: bool

    def __str__(self) -> str:
        """Write the time and the memory."""
        if not self.finished:
            return f"stopped after {self.seconds:.0f} s"
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def prepare(*names: str) -> None:
    """Make those of these inputs that are not there yet."""
    FOLDER.mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-m", "benchmarks.inputs", FOLDER, *names], check=True)


def run(command: str, limit: float = threading.TIMEOUT_MAX) -> Timing:
    """Run a program from beside this Python, or else from the PATH, for at most so many seconds."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (FOLDER / "log").open("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            shlex.split(command),
            cwd=FOLDER,
            env=os.environ | {"PATH": path, "PYTHONPATH": str(Path.cwd())},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        timer.daemon = True
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        seconds = time.perf_counter() - start
        timer.cancel()
        log.seek(0)
        lines = log.read().splitlines() or [""]
    if status and seconds < limit:
        raise RuntimeError(f"{command} failed: {lines[-1]}")
    return Timing(seconds, usage.ru_maxrss * 1024 / 1e9, lines[-1], not status)
