"""The acceptance figures, on real maps that are not part of the project."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from hicsr_plugin import call_contacts, call_loops, enhance_map

MAP_CASES = [
    ("GM12878_chr21_10kb", "low4"),
    ("GM12878_chr21_10kb", "low16"),
    ("GM12878_chr21_10kb", "low100"),
    ("GM12878_chr3_5kb", "low4"),
    ("Dmel_S2_chr2L_10kb", "low16"),
    ("mouse_gonad_chr11_10kb", "low8"),
]
LOOP_CASES = ["chr21_10kb.deep", "chr21_10kb.low4", "chr21_10kb.low16", "chr1_shallow_10kb"]
LOOP_LISTS = ["HiCCUPS", "RAD21_ChIAPET", "SMC1_HiChIP"]


def score(shared, *arguments):
    return json.loads(subprocess.check_output([sys.executable, shared / "score.py", *arguments]))


def test_gain_on_the_six_cases(shared, tmp_path):
    scores = []
    for name, level in MAP_CASES:
        deep, low = (shared / f"data/test/{name}.{kind}.cool" for kind in ("deep", level))
        scores.append(score(shared, "map", deep, low, enhance_map(low, tmp_path / "a.cool").path))
    assert np.exp(np.log([row["gain"] for row in scores]).mean()) >= 19.5
    assert scores[1]["gain"] >= 24
    assert max(row["decay_distortion"] for row in scores) < 0.1


def test_f1_on_the_four_cases(shared, tmp_path):
    lists = [shared / f"data/loops/GM12878_{name}_hg19.bedpe" for name in LOOP_LISTS]
    scores = []
    for name in LOOP_CASES:
        matrix = shared / f"data/test/GM12878_{name}.cool"
        calls = call_loops(matrix, tmp_path / "a.bedpe")
        scores.append(score(shared, "loops", matrix, calls.bedpe, *lists)["f1"])
    assert np.mean(scores) >= 0.7
    assert (np.array(scores) >= np.array([0.71, 0.72, 0.52, 0.63]) - 0.05).all()


def test_duplicated_reads_of_single_cells_are_not_loops(shared, tmp_path):
    matrix = shared / "data/sparse/mouse_genome_10kb.cool"
    assert len(call_loops(matrix, tmp_path / "a.bedpe", chromosomes=["chr11"]).loops) <= 1


def test_the_ziphic_authors_sample_gives_a_converged_table_of_biases(shared, tmp_path):
    pairs = pd.read_csv(shared / "data/tracks/Dmel_Kc167_chr2L_2kb.pairs.csv.gz")
    bins, tracks = pairs[pairs["start.i."] == pairs["start.j."]], {}
    for option, column in (("gc", "GC"), ("te", "Tes"), ("accessibility", "Acc")):
        tracks[option] = tmp_path / f"{option}.bedGraph"
        bins[["chrom.i.", "start.i.", "end.i.", column]].to_csv(
            tracks[option], sep="\t", index=False
        )
    matrix = shared / "data/test/Dmel_Kc167_chr2L_2kb.cool"
    results = call_contacts(matrix, tmp_path / "a.bedpe", **tracks)
    assert results.fit["sampler"]["converged"] and results.fit["family"] == "nb"
    assert results.biases["mean"][1] == pytest.approx(-1.08, abs=0.06)
