"""What the commands share: HiCExplorer's conventions, and one line for each failure."""

import argparse
import atexit
import errno
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn, TextIO, cast

from hicsr_plugin import __version__
from hicsr_plugin.core.errors import DeviceFullError, DiskFullError, InputError
from hicsr_plugin.networks.choice import DEVICES
from hicsr_plugin.report import STYLES

# A closed terminal and the schedulers of clusters stop a job with these. They must unwind it as
# Ctrl-C does, so that its temporary files are removed.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2)
ANNOTATION = {
    "--tads": "Domains or boundaries as BED, or the table of cooltools insulation or of TopDom: "
    "marks calls as inside or outside a domain.",
    "--genes": "Genes as GTF, GFF or BED with strands: marks anchors as promoter, gene or other, "
    "and names their genes.",
    "--motifs": "CTCF motifs as BED with strands, GFF or FIMO's table: gives each call's "
    "orientation, and the share that is convergent.",
    "--blacklist": "Regions to leave out, as BED. No call has an anchor in a bin that touches one.",
}


class _Store(argparse.Action):
    """Stores an option's value. argparse's own action lets a repeat silently drop the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if "" in (values if isinstance(values, list) else [values]):
            raise argparse.ArgumentError(self, "the value is empty")
        if self.dest in parser.given:
            earlier = getattr(namespace, self.dest)
            if self.nargs in ("+", "*"):
                values = earlier + values
            elif values != earlier:
                raise argparse.ArgumentError(self, "given twice, with different values")
        parser.given.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """A parser with HiCExplorer's two groups of arguments."""

    def __init__(self, prog: str, description: str) -> None:
        """Start with no arguments."""
        super().__init__(prog=prog, description=description, add_help=False, allow_abbrev=False)
        self.register("action", None, _Store)
        self.required = self.add_argument_group("Required arguments")
        self.optional = self.add_argument_group("Optional arguments")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Parse, with none of the options given yet."""
        self.given: set[str] = set()
        return super().parse_known_args(args, namespace)

    def add_matrix(self, what: str, nargs: Any = None) -> None:
        """Add ``--matrix``."""
        self.required.add_argument(
            "--matrix",
            "-m",
            nargs=nargs,
            required=True,
            help=f"{what}, as .cool, .mcool, .hic or .h5. file::GROUP names one map of "
            "several, such as file.scool::/cells/NAME.",
        )

    def add_resolutions(self, what: str, default: str = "the one nearest to 10 kb") -> None:
        """Add ``--resolutions``."""
        self.optional.add_argument(
            "--resolutions",
            nargs="+",
            type=int,
            metavar="BP",
            help=f"{what} (Default: {default})",
        )

    def add_annotation(self, add: Callable[..., object] | None = None) -> None:
        """Add ``--tads``, ``--genes``, ``--motifs`` and ``--blacklist``, to a group's ``add``."""
        add = add or self.add_argument_group("Annotation, all optional").add_argument
        for option, text in ANNOTATION.items():
            add(option, metavar="FILE", help=text)

    def add_pictures(self, what: str, with_report: bool = True) -> None:
        """Add ``--plot``, ``--plotFile``, ``--plotStyle``, ``--tracks`` and ``--report``."""
        add = self.add_argument_group("Pictures").add_argument
        add("--plot", metavar="REGION", help=f"Draw {what}, in a region such as chr1:5Mb-7Mb.")
        add(
            "--plotFile",
            metavar="FILE",
            help="The plot's .png, .pdf or .svg. (Default: a .png beside the output)",
        )
        add(
            "--plotStyle",
            choices=STYLES,
            default=STYLES[0],
            help="Squares stand side by side, and triangles are stacked. (Default: %(default)s)",
        )
        add(
            "--tracks",
            nargs="+",
            default=[],
            metavar="[LABEL=]FILE",
            help="Tracks to draw beneath the plot, in order: bigWig, bedGraph, BED, BEDPE, or "
            "genes as GTF, GFF or BED. (Default: none)",
        )
        if not with_report:
            return
        add(
            "--report",
            nargs="?",
            const=True,
            default=False,
            metavar="FILE",
            help="Write one self-contained HTML page: to FILE, or beside the output.",
        )

    def add_chromosomes(self, what: str) -> None:
        """Add ``--chromosomes``."""
        self.optional.add_argument(
            "--chromosomes", nargs="+", metavar="NAME", help=f"{what} (Default: all)"
        )

    def add_circular(self) -> None:
        """Add ``--circular``."""
        self.optional.add_argument(
            "--circular",
            nargs="*",
            metavar="NAME",
            help="The circular chromosomes; with no name, there are none. (Default: those whose "
            "ends are neighbours in the map)",
        )

    def add_max_distance(self, what: str) -> None:
        """Add ``--maxDistance``."""
        self.optional.add_argument(
            "--maxDistance",
            type=int,
            metavar="BP",
            help=f"{what}, in bp; at most 2,000 bins. (Default: 200 bins)",
        )

    def add_seed(self) -> None:
        """Add ``--seed``."""
        self.optional.add_argument(
            "--seed",
            type=int,
            default=0,
            help="Seed of the random numbers. (Default: %(default)s)",
        )

    def add_threads(self, default: str = "the usable cores, up to 8") -> None:
        """Add ``--threads``."""
        self.optional.add_argument(
            "--threads",
            "-t",
            type=int,
            metavar="N",
            help=f"Number of threads. (Default: {default})",
        )

    def add_device(self) -> None:
        """Add ``--device``."""
        self.optional.add_argument(
            "--device",
            choices=DEVICES,
            default="auto",
            help="Where networks run. auto takes a GPU if there is a usable one, and gpu fails if "
            "there is none. (Default: %(default)s)",
        )

    def add_scheduler(self) -> None:
        """Add ``--scheduler``."""
        self.optional.add_argument(
            "--scheduler",
            metavar="ADDRESS",
            help="A dask.distributed scheduler, such as tcp://node1:8786, whose workers then share "
            "the map. They must see it at the same path. (Default: work on this machine)",
        )

    def add_help_and_version(self) -> None:
        """Add ``--help`` and ``--version``."""
        self.optional.add_argument("--help", "-h", action="help", help="Show this help and exit.")
        self.optional.add_argument("--version", action="version", version=f"%(prog)s {__version__}")

    def error(self, message: str) -> NoReturn:
        """Report a mistake in the arguments, without the usage."""
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class _Stream:
    """Standard output or error. If nobody reads it any more, the job goes on without it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if not isinstance(error, BrokenPipeError) and error.errno != errno.EIO:
                raise OSError(f"cannot write to {self._stream.name}: {error.strerror}") from error
        return len(text)


def _fill_closed_streams() -> None:
    """Stop an output file from taking a closed stream's number, and receiving its messages."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdout = sys.stdout or os.fdopen(1, "w")
    sys.stderr = sys.stderr or os.fdopen(2, "w")


@contextmanager
def reporting(prog: str) -> Iterator[None]:
    """Show the library's log, and turn a failure that is not a bug into a line and a status."""
    atexit.register(gc.freeze)  # This skips a second of garbage collection at exit.
    _fill_closed_streams()
    with ExitStack() as undo:
        undo.enter_context(redirect_stdout(cast(TextIO, _Stream(sys.stdout))))
        undo.enter_context(redirect_stderr(cast(TextIO, _Stream(sys.stderr))))
        logger, handler = logging.getLogger("hicsr_plugin"), logging.StreamHandler()
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, handler)
        undo.callback(setattr, logger, "propagate", logger.propagate)
        logger.propagate = False
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        for stop in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # One that is ignored, as SIGHUP is under nohup, stays so.
            if signal.getsignal(stop) == signal.SIG_DFL:
                signal.signal(stop, signal.default_int_handler)
                undo.callback(signal.signal, stop, signal.SIG_DFL)
        try:
            yield
        except DiskFullError as error:
            print(f"{prog}: error: {error}", file=sys.stderr, flush=True)
            # HDF5 crashes if it is shut down in order after a write has failed.
            os._exit(1)
        except (InputError, OSError, DeviceFullError) as error:
            _fail(prog, str(error), 1)
        except MemoryError:
            _fail(prog, "out of memory; try fewer --threads or a smaller --maxDistance", 1)
        except KeyboardInterrupt:
            _fail(prog, "interrupted", 130)


def show_annotation(summary: Mapping[str, Any]) -> None:
    """Print the share of the calls in each class, from `Annotation.summary`."""
    for group, classes in summary.items():
        shares = ", ".join(f"{name} {one['share']:.1%}" for name, one in classes.items())
        if group != "orientation":
            print(f"By {group}: {shares}")
        elif total := sum(one["calls"] for one in classes.values()):
            print(f"Of the {total:,} oriented: {shares} (chance makes 25% convergent)")


def show_written(*paths: Path | None) -> None:
    """Name the files that were written."""
    print("Wrote", ", ".join(str(path) for path in paths if path))


def _fail(prog: str, message: str, status: int) -> NoReturn:
    print(f"{prog}: error: {' '.join(message.splitlines())}", file=sys.stderr)
    raise SystemExit(status)
