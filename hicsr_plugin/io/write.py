"""Write coolers from a stream of pixels, and BED or BEDPE from tables."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cooler
import h5py
import numpy as np
import pandas as pd
from h5py._objects import phil
from isal import isal_zlib
from numpy.typing import DTypeLike

from hicsr_plugin import _pixels
from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.balance import Balancer
from hicsr_plugin.io.store import uri_safe

log = logging.getLogger(__name__)

KEPT_MANTISSA_BITS = 12
PIXELS_PER_WRITE = 100_000

# Filters for every column. gzip is the only filter that every reader of coolers has.
STORAGE = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
CHUNK = 2**14


def write_cooler(
    path: Path,
    bins: pd.DataFrame,
    pixels: Iterable[Pixels],
    columns: Mapping[str, DTypeLike],
    **options: Any,
) -> None:
    """Write a cooler from runs of pixels, with the options of `cooler_writer`."""
    with cooler_writer(path, bins, columns, **options) as write:
        for run in pixels:
            write(run)


@contextmanager
def cooler_writer(
    path: Path,
    bins: pd.DataFrame,
    columns: Mapping[str, DTypeLike],
    *,
    assembly: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    group: str = "/",
    balance: bool = False,
) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that appends pixels: sorted, distinct and in the upper triangle.

    ``columns`` gives the type of each column of values. ``balance`` adds a ``weight`` to the bins.
    """
    _require_room(path, len(bins))
    with uri_safe(path) as name:
        cooler.create_cooler(
            f"{name}::{group}",
            bins,
            (),
            assembly=assembly,
            metadata=json.loads(json.dumps(metadata, default=np.generic.item)),
            mode="w" if group == "/" else "a",
            ordered=True,
            h5opts=STORAGE,
        )
    with h5py.File(path, "r+") as file, tempfile.TemporaryFile(dir=path.parent) as scratch:
        _mend_coordinates(file[group], bins)
        balancer = Balancer(pd.factorize(bins["chrom"])[0], scratch) if balance else None
        table = _PixelTable(file[group], columns, balancer)
        yield table.append
        table.close()
        if balancer:
            _write_weights(file[group], *balancer.weights())


def _require_room(path: Path, n_bins: int) -> None:
    """Raise `OSError` unless a file can grow by its tables of bins.

    HDF5 reports a failed write of pixels, but can crash if it fails to write these.
    """
    with tempfile.TemporaryFile(dir=path.parent) as trial:
        trial.seek(path.stat().st_size if path.exists() else 0)
        trial.write(bytes(2**15 + 8 * n_bins))


def _mend_coordinates(root: h5py.Group, bins: pd.DataFrame) -> None:
    """Make sure that cooler will find each position's bin in a file that it has just created."""
    by_chromosome = bins.groupby("chrom", sort=False, observed=True)
    # cooler stores positions in 32 bits.
    if bins["end"].max() > np.iinfo(np.int32).max:
        positions = {f"bins/{name}": bins[name] for name in ("start", "end")}
        for name, values in (positions | {"chroms/length": by_chromosome["end"].max()}).items():
            del root[name]
            root.create_dataset(name, data=values.to_numpy(np.int64), **STORAGE)
    # Given a bin size, cooler divides positions by it. Without one, it looks them up.
    if not isinstance(size := root.attrs["bin-size"], str):
        starts = size * by_chromosome.cumcount()
        if (bins["start"] != starts).any() or (bins["end"] > starts + size).any():
            root.attrs.update({"bin-type": "variable", "bin-size": "null"})


class _PixelTable:
    """The pixels of a cooler that is being written, with their index and their totals."""

    def __init__(
        self, root: h5py.Group, columns: Mapping[str, DTypeLike], balancer: Balancer | None
    ) -> None:
        del root["pixels"]
        table, dtypes = root.create_group("pixels"), {"bin1_id": "i8", "bin2_id": "i8", **columns}
        self._columns = {name: Column(table, name, dtype) for name, dtype in dtypes.items()}
        self._root, self._balancer = root, balancer
        self._row_sizes, self._sum = np.zeros(len(root["indexes/bin1_offset"]), np.int64), 0.0
        self._waiting: list[Pixels] = []
        self._n_waiting = 0

    def append(self, pixels: Pixels) -> None:
        # Each write has a fixed cost, so short runs wait until they can go together.
        self._waiting.append(pixels)
        self._n_waiting += len(pixels["count"])
        if self._n_waiting >= PIXELS_PER_WRITE:
            self._write()

    def close(self) -> None:
        if self._n_waiting:
            self._write()
        for column in self._columns.values():
            column.flush()
        _require_room(Path(self._root.file.filename), len(self._row_sizes))
        self._root["indexes/bin1_offset"][:] = np.cumsum(self._row_sizes)
        self._root.attrs["nnz"] = self._row_sizes.sum()
        is_float = self._root["pixels/count"].dtype.kind == "f"
        self._root.attrs["sum"] = self._sum if is_float else int(self._sum)

    def _write(self) -> None:
        run, runs = self._waiting[0], self._waiting
        if len(runs) > 1:
            run = {name: np.concatenate([one[name] for one in runs]) for name in run}
        self._waiting, self._n_waiting = [], 0
        if self._balancer:
            self._balancer.add(run)
        for name, column in self._columns.items():
            column.extend(run[name])
        rows = run["bin1_id"]
        edges = np.arange(rows[0], rows[-1] + 2, dtype=rows.dtype)
        self._row_sizes[edges[1:]] += np.diff(np.searchsorted(rows, edges))
        self._sum += run["count"].sum(dtype=float)


def _write_weights(root: h5py.Group, weights: np.ndarray, attributes: dict[str, Any]) -> None:
    root["bins"].create_dataset("weight", data=weights, **STORAGE).attrs.update(attributes)
    if not attributes["converged"]:
        log.warning(
            "Balancing did not converge: bins' sums have a variance of %.2g", attributes["var"]
        )


def compressible(values: np.ndarray, kept_bits: int = KEPT_MANTISSA_BITS) -> np.ndarray:
    """Round to float32 with fewer bits, which compresses much better. By default within 0.013%."""
    step = 1 << (23 - kept_bits)
    bits = values.astype(np.float32, copy=False).view(np.int32)
    return ((bits + step // 2) & -step).view(np.float32)


class Column:
    """An HDF5 column that compresses its own chunks, several times faster than HDF5 would."""

    def __init__(self, table: h5py.Group, name: str, dtype: DTypeLike) -> None:
        """Start an empty column."""
        self._dataset = table.create_dataset(
            name, (0,), dtype, chunks=(CHUNK,), maxshape=(None,), **STORAGE
        )
        self._chunk, self._size = np.zeros(CHUNK, dtype), 0

    def extend(self, values: np.ndarray) -> None:
        """Append values, of which the last may wait for `flush`."""
        dtype = self._chunk.dtype
        may_wrap = dtype.kind != "f" and not np.can_cast(values.dtype, dtype)
        if may_wrap and values.max(initial=0) > np.iinfo(dtype).max:
            raise InputError(f"a count of {values.max():.3g} is too large to store")
        self._dataset.resize((self._size + len(values),))
        while len(values):
            filled = self._size % CHUNK
            taken, values = values[: CHUNK - filled], values[CHUNK - filled :]
            self._chunk[filled : filled + len(taken)] = taken
            self._size += len(taken)
            if self._size % CHUNK == 0:
                self._write(self._size - CHUNK)

    def flush(self) -> None:
        """Write the last chunk, if it is not full."""
        if filled := self._size % CHUNK:
            self._chunk[filled:] = 0
            self._write(self._size - filled)

    def _write(self, start: int) -> None:
        packed = isal_zlib.compress(_pixels.shuffled(self._chunk).data, 1)
        # h5py takes its lock for every other call. Without it, a reading thread crashes HDF5.
        with phil:
            self._dataset.id.write_direct_chunk((start,), packed)


def anchor_table(bins: pd.DataFrame, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
    """Return BEDPE's six columns for pairs of genome-wide bin indices."""
    sides = [
        bins.iloc[index].astype({"chrom": str}).add_suffix(side).reset_index(drop=True)
        for side, index in (("1", first), ("2", second))
    ]
    return pd.concat(sides, axis=1)


def write_intervals(path: Path, tables: Iterable[pd.DataFrame]) -> int:
    """Write BED or BEDPE from its parts, and count the rows.

    The header is a comment, which HiCExplorer and cooltools both skip.
    """
    rows = 0
    with path.open("w", encoding="utf-8", newline="") as stream:
        for index, table in enumerate(tables):
            if index == 0:
                stream.write("#" + "\t".join(table.columns) + "\n")
            # pandas takes four times as long to write floats in this form.
            line = "\t".join("%.4g" if dtype.kind == "f" else "%s" for dtype in table.dtypes) + "\n"
            cells = zip(*(table[name].tolist() for name in table), strict=True)
            stream.writelines(map(line.__mod__, cells))
            rows += len(table)
    return rows
