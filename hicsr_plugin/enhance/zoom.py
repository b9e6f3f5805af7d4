"""Add coarser levels to an enhanced .mcool, so that a viewer can zoom out."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
from scipy.sparse import coo_array

from hicsr_plugin.core.band import Pixels
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.io.store import METADATA_KEY, OBSERVED_COLUMN, row_indices
from hicsr_plugin.io.write import compressible, write_cooler

# HiGlass shows a whole genome once it fits in one tile of this many bins.
TILE_BINS = 256
FEWEST_BINS = 3


def level_group(bin_size: int) -> str:
    """Return where an .mcool keeps a resolution."""
    return f"/resolutions/{bin_size}"


def zoomify(path: Path, enhanced: Iterable[int], wanted: Iterable[int], balance: bool) -> list[int]:
    """Add the ``wanted`` bin sizes that are multiples of an enhanced one, then double the last.

    Each level sums the estimates and the reads of a finer one. Returns all the bin sizes.
    """
    sizes, bases = sorted(enhanced), set(enhanced)
    pending = sorted(w for w in set(wanted) - bases if any(w % base == 0 for base in bases))
    while True:
        size = pending[0] if pending else 2 * max(sizes)
        finer = max(one for one in sizes if size % one == 0)
        source = ContactMap(f"{path}::{level_group(finer)}", as_reads=False)
        longest = max(chromosome.n_bins for chromosome in source.chromosomes)
        if not pending and (len(source.bins) <= TILE_BINS or longest < 2 * FEWEST_BINS):
            break
        # With one bin for each chromosome, a cooler would lose its bin size.
        if longest * finer > size:
            _coarsen(source, size, balance)
            sizes.append(size)
        pending = pending[1:]
    with h5py.File(path, "r+") as file:
        file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2, "bin-type": "fixed"})
    return sorted(sizes)


def _coarsen(source: ContactMap, size: int, balance: bool) -> None:
    chromosomes = source.bins["chrom"].cat.codes.to_numpy()
    offsets = np.array([chromosome.offset for chromosome in source.chromosomes])
    is_first = (np.arange(len(chromosomes)) - offsets[chromosomes]) % (size // source.bin_size) == 0
    ends = source.bins["end"][np.roll(is_first, -1)].to_numpy()
    bins = source.bins[is_first].assign(end=ends).reset_index(drop=True)
    record = source.metadata[METADATA_KEY]
    record = {"coarsened_from": record["bin_size"], **record, "bin_size": size, "sd": False}
    # Whole estimates keep the type that marks them. Summed reads may need a wider one.
    columns = {"count": source.store.columns["count"], OBSERVED_COLUMN: np.dtype("i8")}
    write_cooler(
        source.path,
        bins,
        _summed(source, np.cumsum(is_first) - 1, columns["count"]),
        columns,
        assembly=source.assembly,
        metadata=source.metadata | {METADATA_KEY: record},
        group=level_group(size),
        balance=balance,
    )


def _summed(source: ContactMap, coarse: np.ndarray, dtype: np.dtype) -> Iterator[Pixels]:
    """Yield the coarse pixels. As a complex number, both columns are summed in one go."""
    n_bins = int(coarse[-1]) + 1
    carried = [np.zeros(0, int), np.zeros(0, int), np.zeros(0, complex)]
    for first, stop, _ in source.store.runs(0, len(coarse), None):
        counts, reads = (
            source.store.read(column, first, stop, None) for column in ("count", OBSERVED_COLUMN)
        )
        fresh = (
            coarse[row_indices(counts, first)],
            coarse[counts.indices],
            counts.data + 1j * reads.data,
        )
        rows, columns, values = map(np.concatenate, zip(carried, fresh, strict=True))
        top = coarse[first]
        summed = coo_array(
            (values, (rows - top, columns)), (coarse[stop - 1] + 1 - top, n_bins)
        ).tocsr()
        rows = row_indices(summed, top)
        # The last coarse row may go on in the next block.
        done = np.searchsorted(rows, coarse[stop]) if stop < len(coarse) else len(rows)
        carried = [rows[done:], summed.indices[done:], summed.data[done:]]
        estimates = summed.data[:done].real
        if dtype.kind != "f" and estimates.max(initial=0) > np.iinfo(dtype).max:
            raise InputError(
                "a coarser level's counts are too large to store whole; lower the scale"
            )
        yield {
            "bin1_id": rows[:done],
            "bin2_id": summed.indices[:done],
            "count": compressible(estimates) if dtype.kind == "f" else estimates.astype(dtype),
            OBSERVED_COLUMN: summed.data[:done].imag.astype(np.int64),
        }
