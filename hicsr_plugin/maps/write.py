"""Write coolers from a stream of pixels."""

import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cooler
import h5py
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from hicsr_plugin.maps.balance import Balancer
from hicsr_plugin.maps.column import STORAGE, Column
from hicsr_plugin.maps.pixels import Pixels

log = logging.getLogger(__name__)

KEPT_MANTISSA_BITS = 12
PIXELS_PER_WRITE = 100_000


def write_cooler(
    path: Path,
    bins: pd.DataFrame,
    pixels: Iterable[Pixels],
    columns: Mapping[str, DTypeLike],
    assembly: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    group: str = "/",
) -> None:
    """Write a cooler from runs of pixels that are sorted, distinct and in the upper triangle."""
    cooler.create_cooler(
        f"{path}::{group}",
        bins,
        (),
        assembly=assembly,
        metadata=json.loads(json.dumps(metadata, default=np.generic.item)),
        mode="w" if group == "/" else "a",
        ordered=True,
        h5opts=STORAGE,
    )
    offsets, total = np.zeros(len(bins) + 1, np.int64), 0.0
    with h5py.File(path, "r+") as file:
        root = file[group]
        del root["pixels"]
        table, dtypes = root.create_group("pixels"), {"bin1_id": "i8", "bin2_id": "i8", **columns}
        writers = {name: Column(table, name, dtype) for name, dtype in dtypes.items()}
        for run in _gathered(pixels):
            for name, writer in writers.items():
                writer.extend(run[name])
            rows = run["bin1_id"]
            edges = np.arange(rows[0], rows[-1] + 2, dtype=rows.dtype)
            offsets[edges[1:]] += np.diff(np.searchsorted(rows, edges))
            total += run["count"].sum(dtype=float)
        for writer in writers.values():
            writer.flush()
        root["indexes/bin1_offset"][:] = np.cumsum(offsets)
        root.attrs["nnz"] = offsets.sum()
        root.attrs["sum"] = total if np.dtype(columns["count"]).kind == "f" else int(total)


def write_balanced(
    path: Path,
    bins: pd.DataFrame,
    pixels: Iterable[Pixels],
    columns: Mapping[str, DTypeLike],
    assembly: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    group: str = "/",
) -> None:
    """Write a cooler as `write_cooler` does, with a ``weight`` column."""
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        balancer = Balancer(pd.factorize(bins["chrom"])[0], scratch)
        runs = map(balancer.add, _gathered(pixels))
        write_cooler(path, bins, runs, columns, assembly, metadata, group)
        weights, attributes = balancer.weights()
    with h5py.File(path, "r+") as file:
        file[group]["bins"].create_dataset("weight", data=weights, **STORAGE).attrs.update(
            attributes
        )
    if not attributes["converged"]:
        log.warning(
            "Balancing did not converge: bins' sums have a variance of %.2g", attributes["var"]
        )


def compressible(values: np.ndarray) -> np.ndarray:
    """Round to float32 with a relative error of at most 0.013%, which compresses much better."""
    step = 1 << (23 - KEPT_MANTISSA_BITS)
    bits = values.astype(np.float32, copy=False).view(np.int32)
    return ((bits + step // 2) & -step).view(np.float32)


def _gathered(pixels: Iterable[Pixels]) -> Iterator[Pixels]:
    """Join short runs, since each has its cost, and drop empty ones."""
    held: list[Pixels] = []
    size = 0
    for run in pixels:
        held.append(run)
        size += len(run["count"])
        if size >= PIXELS_PER_WRITE:
            yield _joined(held)
            held, size = [], 0
    if size:
        yield _joined(held)


def _joined(runs: list[Pixels]) -> Pixels:
    if len(runs) == 1:
        return runs[0]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
