"""Other tools, run on the outputs as they are."""

import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
import pytest
from hicmatrix.HiCMatrix import hiCMatrix

from hicsr_plugin import call_loops, enhance_map


def cooltools(*arguments):
    subprocess.run([Path(sys.executable).with_name("cooltools"), *arguments], check=True)


@pytest.fixture(scope="module")
def enhanced_simulation(simulation, tmp_path_factory):
    return enhance_map(simulation.counts, tmp_path_factory.mktemp("chain") / "a.cool").path


def test_insulation_finds_the_planted_boundaries(simulation, enhanced_simulation, tmp_path):
    cooltools("insulation", enhanced_simulation, "100000", "-o", tmp_path / "a.tsv")
    found = pd.read_table(tmp_path / "a.tsv").query("is_boundary_100000 and chrom == 'chr1'")
    planted = pd.read_table(simulation.boundaries, index_col=0).loc["chr1"]
    strongest = found.nlargest(15, "boundary_strength_100000")
    gaps = np.abs(strongest.start.to_numpy()[:, None] - planted.start.to_numpy()).min(axis=1)
    assert len(found) >= 15
    assert (gaps <= 30_000).mean() >= 0.8


def test_a_pileup_of_the_calls_peaks_at_its_centre(enhanced_simulation, tmp_path):
    calls = call_loops(enhanced_simulation, tmp_path / "a.bedpe")
    options = ["--features-format", "BEDPE", "--flank", "30000", "-o", tmp_path / "a.npz"]
    cooltools("pileup", enhanced_simulation, calls.bedpe, *options)
    pileup = np.load(tmp_path / "a.npz")["pileup"]
    assert pileup[3, 3] > 2.5 * max(pileup[0, 0], pileup[6, 6])


def test_hicmatrix_reads_the_balanced_map_on_the_scale_of_counts(enhanced):
    theirs = hiCMatrix(str(enhanced)).matrix.toarray()
    clr = cooler.Cooler(str(enhanced))
    np.testing.assert_allclose(theirs, np.nan_to_num(clr.matrix()[:]), rtol=1e-5)
    assert theirs.sum() == pytest.approx(clr.matrix(balance=False)[:].sum(), rel=0.25)


def test_the_demo_leaves_its_picture(tmp_path):
    demo = Path(__file__).parents[1] / "examples" / "demo.py"
    subprocess.run([sys.executable, demo, tmp_path], check=True)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert len(pd.read_table(tmp_path / "demo.calls.bedpe")) >= 15
