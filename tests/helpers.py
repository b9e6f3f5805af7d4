"""Small maps for tests, written by cooler itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import cooler
import hictkpy
import numpy as np
import pandas as pd
from hicmatrix.lib import MatrixFileHandler
from scipy.sparse import csr_matrix

from hicsr_plugin import Recipe, simulate_map
from hicsr_plugin.core.band import second_bins

BIN_SIZE = 10_000


def write_matrix(uri, matrix, sizes, dtype="i4", **options):
    """Write the upper triangle of a dense genome-wide matrix; ``sizes`` are in bins."""
    lengths = pd.Series({name: n * BIN_SIZE - 123 for name, n in sizes.items()})
    rows, columns = np.nonzero(np.triu(matrix))
    pixels = pd.DataFrame({"bin1_id": rows, "bin2_id": columns, "count": matrix[rows, columns]})
    bins = cooler.binnify(lengths, BIN_SIZE)
    cooler.create_cooler(str(uri), bins, pixels, dtypes={"count": dtype}, **options)
    return uri


def to_square(band):
    """Return the symmetric matrix of the band's bins, zero beyond its width."""
    n_bins = len(band)
    rows, distances = np.nonzero(second_bins(*band.shape) < n_bins)
    matrix = np.zeros((n_bins, n_bins), band.dtype)
    matrix[rows, rows + distances] = matrix[rows + distances, rows] = band[rows, distances]
    return matrix


def dense(uri, field="count"):
    return cooler.Cooler(str(uri)).matrix(field=field, balance=False)[:]


def loop_bins(bedpe):
    """Return each loop's chromosome number (times a million) plus its two bins."""
    table = pd.read_table(bedpe, dtype={"#chrom1": str})
    offsets = np.array([int(name[3:]) * 1_000_000 for name in table["#chrom1"]], int)
    return table[["start1", "start2"]].to_numpy(int) // BIN_SIZE + offsets[:, None]


def matches(calls, planted):
    """Return which calls lie within two bins of which planted loops."""
    return np.abs(calls[:, None] - planted[None]).max(axis=2) <= 2


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def simulate_libraries(folder, n_bins, depths):
    """Simulate one sample of two chromosomes, as an independent library for each named depth."""
    return [
        simulate_map(
            folder / f"{name}.cool", Recipe(n_bins, depth=depth), n_chromosomes=2, replicate=k
        )
        for k, (name, depth) in enumerate(depths.items())
    ]


def parts(cool):
    clr = cooler.Cooler(str(cool))
    return clr.bins()[["chrom", "start", "end"]][:], clr.pixels()[:]


def as_hic(cool, folder):
    sizes = cooler.Cooler(str(cool)).chromsizes.to_dict()
    writer = hictkpy.hic.FileWriter(folder / "a.hic", sizes, [BIN_SIZE], "toy1", tmpdir=folder)
    writer.add_pixels(parts(cool)[1])
    writer.finalize()
    return folder / "a.hic"


def as_h5(cool, folder):
    intervals = [(*row, 1.0) for row in parts(cool)[0].itertuples(index=False)]
    handler = MatrixFileHandler("h5")
    handler.set_matrix_variables(csr_matrix(dense(cool).astype(float)), intervals, [], None, None)
    handler.save(str(folder / "a.h5"), pSymmetric=True, pApplyCorrection=False)
    return folder / "a.h5"


def as_square(cool, folder):
    rows, columns = np.nonzero(matrix := dense(cool))
    pixels = pd.DataFrame({"bin1_id": rows, "bin2_id": columns, "count": matrix[rows, columns]})
    cooler.create_cooler(str(folder / "a.cool"), parts(cool)[0], pixels, symmetric_upper=False)
    return folder / "a.cool"


def follow(refusal, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = re.search("`(.*)`", str(refusal))[1]
    subprocess.run(command, shell=True, check=True, cwd=folder, env=os.environ | {"PATH": path})


def write_cropped(path, matrix, starts, n_bins):
    """Write a map whose chromosomes, of ``n_bins`` each, have their first bins at these places."""
    edges = BIN_SIZE * np.arange(n_bins)
    bins = pd.concat(
        pd.DataFrame({"chrom": name, "start": start + edges, "end": start + edges + BIN_SIZE})
        for name, start in starts.items()
    )
    rows, columns = np.nonzero(np.triu(matrix))
    pixels = pd.DataFrame({"bin1_id": rows, "bin2_id": columns, "count": matrix[rows, columns]})
    cooler.create_cooler(str(path), bins.assign(x=np.arange(len(bins))), pixels)
    return path
