"""Other tools, run on the outputs as they are."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import cooler
import hictkpy
import numpy as np
import pandas as pd
import pytest
from hicmatrix.HiCMatrix import hiCMatrix

from hicsr_plugin import InputError, call_loops, enhance_map
from tests.helpers import dense, loop_bins, matches, write_matrix


def tool(name, *arguments):
    command = [Path(sys.executable).with_name(name), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cooltools(*arguments):
    tool("cooltools", *arguments)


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
    assert theirs.sum() == pytest.approx(clr.matrix(balance=False)[:].sum(), rel=0.3)


def test_expected_keeps_the_decay_and_dots_finds_the_strongest_loops(
    simulation, enhanced_simulation, tmp_path
):
    cooltools("expected-cis", enhanced_simulation, "-o", tmp_path / "e.tsv")
    decay = pd.read_table(tmp_path / "e.tsv").query("region1 == 'chr1'").set_index("dist")
    raw = dense(simulation.counts)[:1200, :1200]
    for distance in (5, 20, 100):
        total = np.diagonal(raw, distance).sum()
        assert decay.loc[distance, "count.sum"] == pytest.approx(total, rel=0.06)
    cooltools("dots", enhanced_simulation, tmp_path / "e.tsv", "-o", tmp_path / "d.tsv")
    dots = pd.read_table(tmp_path / "d.tsv").rename(columns={"chrom1": "#chrom1"})
    dots.to_csv(tmp_path / "d.bedpe", sep="\t", index=False)
    right = matches(loop_bins(tmp_path / "d.bedpe"), loop_bins(simulation.loops)).any(axis=1)
    assert len(right) >= 10 and right.mean() >= 0.9


def test_compartments_survive_inside_and_beyond_the_band(tmp_path):
    rng, bins = np.random.default_rng(0), np.arange(400)
    sign = np.repeat(rng.choice([-1, 1], 20), 20)
    rates = 100 / (1 + np.abs(bins[:, None] - bins)) * (1 + 0.4 * np.outer(sign, sign))
    enhanced = enhance_map(write_matrix(tmp_path / "a.cool", rng.poisson(rates), {"chr1": 400}))
    cooltools("eigs-cis", enhanced.path, "-o", tmp_path / "a")
    assert abs(pd.read_table(tmp_path / "a.cis.vecs.tsv")["E1"].corr(pd.Series(sign))) > 0.9


def test_cooler_dumps_balances_and_zooms_the_outputs(enhanced, calls, tmp_path):
    path = shutil.copy(enhanced, tmp_path / "a.cool")
    for uri in (path, calls.cool):
        table = pd.read_table(io.StringIO(tool("cooler", "dump", "-H", "-r", "chr2", uri)))
        assert table["count"].sum() == pytest.approx(
            np.triu(dense(uri))[538:839, 538:839].sum(), 1e-4
        )
    tool("cooler", "balance", "--name", "theirs", "--max-iters", "1000", path)
    weights = cooler.Cooler(str(path)).bins()[["weight", "theirs"]][:].dropna()
    assert len(weights) > 700 and weights["weight"].corr(weights["theirs"]) > 0.97
    tool("cooler", "zoomify", "-r", "10000,50000", path)
    assert np.triu(dense(f"{tmp_path}/a.mcool::/resolutions/50000")).sum() == pytest.approx(
        np.triu(dense(path)).sum(), rel=1e-4
    )
    with pytest.raises(InputError, match="not read counts"):
        call_loops(f"{tmp_path}/a.mcool::/resolutions/50000")


def test_hictkpy_reads_the_cool_the_mcool_and_the_probabilities(genome, enhanced, calls, tmp_path):
    mcool = enhance_map(genome, tmp_path / "a.mcool").path
    assert list(hictkpy.MultiResFile(mcool).resolutions()) == [10_000, 20_000, 40_000]
    for uri in (enhanced, calls.cool, f"{mcool}::/resolutions/20000"):
        theirs = hictkpy.File(str(uri)).fetch("chr1", count_type="float").to_numpy()
        assert np.array_equal(theirs, cooler.Cooler(str(uri)).matrix(balance=False).fetch("chr1"))
    balanced = hictkpy.File(enhanced).fetch("chr1", normalization="weight").to_numpy()
    np.testing.assert_allclose(balanced, cooler.Cooler(str(enhanced)).matrix().fetch("chr1"), 1e-6)


def test_the_demo_leaves_its_picture(tmp_path):
    demo = Path(__file__).parents[1] / "examples" / "demo.py"
    subprocess.run([sys.executable, demo, tmp_path], check=True)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert len(pd.read_table(tmp_path / "demo.calls.bedpe")) >= 15
