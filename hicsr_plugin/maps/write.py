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
from hicsr_plugin.maps.pixels import Pixels

log = logging.getLogger(__name__)

# gzip is the only filter that every reader of coolers has.
STORAGE = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
KEPT_MANTISSA_BITS = 12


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
    total = 0.0

    def runs() -> Iterator[Pixels]:
        nonlocal total
        # Without one run, cooler would leave its preallocated rows in the table.
        yield {name: np.zeros(0, int) for name in ("bin1_id", "bin2_id", *columns)}
        for run in _gathered(pixels):
            total += run["count"].sum(dtype=float)
            yield run

    cooler.create_cooler(
        f"{path}::{group}",
        bins,
        runs(),
        columns=list(columns),
        dtypes=dict(columns),
        assembly=assembly,
        metadata=json.loads(json.dumps(metadata, default=np.generic.item)),
        mode="w" if group == "/" else "a",
        ordered=True,
        h5opts=STORAGE,
        boundscheck=False,
        triucheck=False,
        dupcheck=False,
    )
    with h5py.File(path, "r+") as file:
        # cooler's own sum is taken in the column's type, and float32 loses digits.
        file[group].attrs["sum"] = total if np.dtype(columns["count"]).kind == "f" else int(total)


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


def _gathered(pixels: Iterable[Pixels], least: int = 200_000) -> Iterator[Pixels]:
    """Join short runs, since each write reopens the file."""
    held: list[Pixels] = []
    size = 0
    for run in pixels:
        held.append(run)
        size += len(run["count"])
        if size >= least:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(runs: list[Pixels]) -> Pixels:
    if len(runs) == 1:
        return runs[0]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
