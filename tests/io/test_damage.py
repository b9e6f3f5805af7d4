"""A damaged file is refused, and is never read as a map with nothing in it."""

import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.io.contact_map import ContactMap
from tests.helpers import as_hic, dense, follow, write_matrix

COUNTS = np.triu(np.random.default_rng(0).poisson(2, (60, 60)))


@pytest.fixture
def path(tmp_path):
    return write_matrix(tmp_path / "a.cool", COUNTS, {"a": 40, "b": 20})


def total(uri):
    source = ContactMap(uri)
    return sum(rows.values.sum() for rows in source.rows(0, len(source.bins)))


@pytest.mark.parametrize(
    ("index", "rows", "like"),
    [
        ("bin1_offset", np.s_[20:], 20),
        ("bin1_offset", np.s_[:], 0),
        ("bin1_offset", np.s_[:20], 20),
        ("bin1_offset", np.s_[59:], 58),
        ("chrom_offset", np.s_[1], 2),
    ],
)
def test_an_index_that_leaves_something_out_is_refused(path, index, rows, like):
    with h5py.File(path, "r+") as file:
        file["indexes"][index][rows] = file["indexes"][index][like]
    with pytest.raises(InputError, match="not match its index"):
        ContactMap(path)


def test_counts_that_are_all_zero_are_refused_but_a_map_without_pixels_is_empty(path, tmp_path):
    with h5py.File(path, "r+") as file:
        file["pixels/count"][:-1] = 0
    assert total(path) == COUNTS[np.nonzero(COUNTS)][-1]
    with h5py.File(path, "r+") as file:
        file["pixels/count"][:] = 0
    for as_reads in (True, False):
        with pytest.raises(InputError, match=r"every count of .* is 0"):
            ContactMap(path, as_reads)
    assert total(write_matrix(tmp_path / "b.cool", 0 * COUNTS, {"a": 60})) == 0


@pytest.mark.parametrize("length", [12, 200, 100_000])
def test_a_hic_with_zeros_anywhere_is_refused_or_read_whole(path, tmp_path, length):
    data, refused = as_hic(path, tmp_path).read_bytes(), 0
    for start in range(0, len(data), 23):
        (tmp_path / "b.hic").write_bytes(
            (data[:start] + bytes(length) + data[start + length :])[: len(data)]
        )
        try:
            assert total(tmp_path / "b.hic") == COUNTS.sum(), start
        except InputError:
            refused += 1
    assert refused > 50


def test_a_locked_file_is_not_called_damaged(path):
    script = f"import h5py; f = h5py.File({str(path)!r}, 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match="locked by another program") as refusal:
            ContactMap(path)
        other.communicate(b"\n")
    assert "damaged" not in str(refusal.value).removeprefix(str(path))
    assert total(path) == COUNTS.sum()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("my reads.pairs.gz", "-c2 4 -p2 5 CHROM.SIZES:10000 'my reads.pairs.gz' out.cool"),
        ("a.allValidPairs", "-c2 5 -p2 6 CHROM.SIZES:10000 a.allValidPairs out.cool"),
        ("a.bam", "pairtools"),
        ("a.mcool.gz", "gunzip a.mcool.gz"),
        ("https://example.org/a.hic", "curl -LO https://example.org/a.hic`$"),
        ("https://example.org/a.pairs", "curl -LO .* cooler cload pairs .* a.pairs out.cool"),
    ],
)
def test_what_is_not_yet_a_map_gets_the_command_that_makes_one(tmp_path, monkeypatch, name, advice):
    monkeypatch.chdir(tmp_path)
    if "://" not in name:
        Path(name).write_text("some reads")
    with pytest.raises(InputError, match=advice.replace(" cooler", "`cooler")):
        ContactMap(name)


def test_the_command_for_pairs_makes_a_map(tmp_path):
    (tmp_path / "CHROM.SIZES").write_text("a\t30000\n")
    (tmp_path / "a.pairs").write_text("## pairs format v1.0\nr\ta\t5\ta\t25000\t+\t-\n")
    with pytest.raises(InputError) as refusal:
        ContactMap(tmp_path / "a.pairs")
    follow(refusal.value, tmp_path)
    assert np.argwhere(np.triu(dense(tmp_path / "out.cool"))).tolist() == [[0, 2]]
