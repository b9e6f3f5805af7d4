"""The search for contacts and its table of biases, from file to file."""

import json

import cooler
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.ndimage import uniform_filter
from scipy.stats import poisson

from benchmarks.contacts import VARIATIONS, are_planted, write_patchy_map
from hicsr_plugin import InputError, Recipe, call_contacts, simulate_map
from hicsr_plugin.call import contacts
from hicsr_plugin.call.contacts import HALO
from hicsr_plugin.call.search import choose_tiles
from hicsr_plugin.cli import call
from hicsr_plugin.core.expected import Expected
from hicsr_plugin.core.genome import Chromosome, Stretch
from hicsr_plugin.simulate.chromosome import simulate
from tests.helpers import BIN_SIZE, dense, names, to_square, write_matrix

N_BINS, PATCHES = 330, [(20, 50), (250, 300), (10, 300)]


def biased_map(folder, own_coverage=0.0):
    """The paper's model, with GC content and three patches at four times the noise."""
    rng, bins = np.random.default_rng(0), np.arange(N_BINS)
    gc, coverage = rng.uniform(0.3, 0.6, N_BINS), rng.lognormal(0, own_coverage, N_BINS)
    distance = np.abs(bins[:, None] - bins) * BIN_SIZE
    rates = np.exp(12 - 0.8 * np.log1p(distance) + 3 * np.log1p((gc[:, None] + gc) / 2))
    enriched = np.zeros(rates.shape, bool)
    for row, column in PATCHES:
        enriched[row : row + 12, column : column + 12] = True
    counts = rng.poisson(rates * np.outer(coverage, coverage) * np.where(enriched, 4, 1))
    rows = (f"1\t{n * BIN_SIZE}\t{(n + 1) * BIN_SIZE}\t{value}\n" for n, value in enumerate(gc))
    (folder / "gc.bedGraph").write_text("".join(rows))
    return write_matrix(folder / "in.cool", counts, {"chr1": N_BINS}), counts, enriched


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    return biased_map(tmp_path_factory.mktemp("biased"))


@pytest.fixture(scope="module")
def bare(biased):
    return call_contacts(biased[0], gc=biased[0].with_name("gc.bedGraph"), offset=False)


def places(calls):
    return (calls["start1"] // BIN_SIZE).to_numpy(), (calls["start2"] // BIN_SIZE).to_numpy()


def test_the_bare_regression_recovers_the_biases(bare):
    table = bare.biases.set_index(["component", "coefficient"])
    truth = [12, -0.8, 3, 12 + np.log(4), -0.8, 3]
    assert (np.abs(table["mean"] - truth) < 3 * table["sd"]).all()
    assert table.loc[("noise", "gc"), "sd"] < 0.05
    assert table.loc[("signal", "intercept"), "minus_noise"] == pytest.approx(np.log(4), abs=0.3)
    assert (np.diff(table[["low_95", "low_90", "mean", "high_90", "high_95"]], axis=1) > 0).all()
    assert bare.fit["sampler"]["converged"] and bare.fit["family"] == "poisson"


def test_contacts_are_listed_at_every_distance_with_their_figures(biased, bare):
    _, counts, enriched = biased
    calls = bare.read()
    assert enriched[places(calls)].mean() > 0.97
    assert enriched[places(calls)].sum() > 0.97 * enriched.sum()
    assert np.array_equal(calls["observed"], counts[places(calls)])
    assert np.median(calls["enrichment"]) == pytest.approx(4, rel=0.05)
    tail = poisson.logsf(calls["observed"] - 1, calls["expected"])
    assert np.log(calls["pvalue"]).to_numpy() == pytest.approx(tail, rel=0.01, abs=0.01)
    sure = calls[calls["probability"] >= 0.9]
    assert sure["qvalue"].max() == pytest.approx((1 - sure["probability"]).mean(), abs=1e-4)
    assert dense(bare.cool)[places(calls)] == pytest.approx(calls["probability"], abs=1e-3)


def test_the_four_files_describe_one_run(bare):
    assert bare.bedpe.name == "in.contacts.calls.bedpe"
    record = json.loads(bare.json.read_text(), parse_constant=pytest.fail)
    assert (record["mode"], record["contacts"]) == ("contacts", len(bare.read()))
    assert record["components"][0]["coefficients"]["gc"]["mean"] == bare.biases["mean"][2]
    pd.testing.assert_frame_equal(pd.read_table(bare.tsv), bare.biases, rtol=1e-5)


def test_coverage_is_corrected_and_the_table_still_shows_the_bias(tmp_path):
    path, _, enriched = biased_map(tmp_path, own_coverage=0.3)
    results = call_contacts(path, gc=tmp_path / "gc.bedGraph")
    assert enriched[places(results.read())].mean() > 0.9
    assert enriched[places(results.read())].sum() > 0.9 * enriched.sum()
    gc = results.biases.iloc[2]
    # Each bin's own coverage blurs the slope by 2 * 0.3 / (sd of log(1 + gc) * sqrt(bins)).
    assert gc["sd"] == pytest.approx(0.55, rel=0.4)
    assert gc["low_95"] < 3 < gc["high_95"]


@pytest.mark.parametrize("variation", VARIATIONS)
def test_the_error_rate_holds_however_the_counts_vary(tmp_path, variation):
    enriched = write_patchy_map(tmp_path / "a.cool", 30, 2.5, variation, 200)
    right = are_planted(call_contacts(tmp_path / "a.cool").read(), enriched)
    assert right.mean() >= 0.88 and right.sum() > 0.3 * enriched.sum()


def test_strong_signal_does_not_bend_the_baseline(tmp_path):
    enriched = write_patchy_map(tmp_path / "a.cool", 30, 20, "Poisson", 200)
    results = call_contacts(tmp_path / "a.cool")
    calls = results.read()
    assert are_planted(calls, enriched).mean() >= 0.95
    assert calls["enrichment"].median() == pytest.approx(20, rel=0.15)
    assert results.biases["minus_noise"].iloc[3] == pytest.approx(0, abs=0.05)


def test_depleted_patches_do_not_turn_the_rest_into_contacts(tmp_path, caplog):
    write_patchy_map(tmp_path / "a.cool", 100, 0.3, "Poisson", 150)
    assert call_contacts(tmp_path / "a.cool", iterations=100).read().empty
    assert "No signal lies clearly above" in caplog.text


def test_depleted_patches_neither_hide_enriched_ones_nor_bend_the_baseline(tmp_path):
    rng = np.random.default_rng(0)
    plain = Recipe(300, 100, 100, domains=0, loops=0, stripes=0, compartments=0)
    rates = simulate(plain, rng).rates
    folds = np.ones(rates.shape)
    for fold, share in (0.25, 0.15), (2.5, 0.02):
        while (folds == fold).mean() < share:
            row, distance = rng.integers(rates.shape)
            folds[row : row + 8, distance : distance + 8] = fold
    path = write_matrix(tmp_path / "a.cool", to_square(rng.poisson(rates * folds)), {"a": 300})
    results = call_contacts(path)
    right = are_planted(results.read(), folds > 1)
    assert len(results.fit["components"]) == 3 and right.mean() > 0.95 and right.sum() > 450
    assert call_contacts(path, components=2).read().empty


def test_tracks_of_random_numbers_show_no_bias(tmp_path):
    """Domains and compartments make whole runs of bins depart from the model together."""
    rng, scores = np.random.default_rng(0), []
    for seed in range(4):
        path = simulate_map(tmp_path / "a.cool", Recipe(400, 60, 60), seed=seed).counts
        bins, tracks = cooler.Cooler(str(path)).bins()[:], {}
        for name in "abcde":
            tracks[name] = tmp_path / f"{name}.bedGraph"
            values = np.convolve(rng.random(404), np.ones(5), "valid")
            bins.assign(value=values).to_csv(tracks[name], sep="\t", header=False, index=False)
        table = call_contacts(path, covariates=tracks, iterations=160).biases
        rows = table[table["component"] == "signal"][2:]
        scores += list(rows["minus_noise"] / rows["minus_noise_sd"])
        spread = np.log1p((values[:-30] + values[30:]) / 2).std()
        assert np.log(rows["fold_per_sd"].iloc[-1]) == pytest.approx(
            rows["mean"].iloc[-1] * spread, rel=0.2
        )
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_tiles_show_a_step_all_that_lies_within_their_halo(tmp_path, monkeypatch):
    def label(pixels, *_):
        marked = (pixels.counts % 2) * (pixels.baseline > 0)
        size = 2 * HALO + 1
        return [0.2 + uniform_filter(marked.astype(float), size, mode="constant") / 4, marked + 1e9]

    write_patchy_map(tmp_path / "a.cool", 200, 2.5, "Poisson", 150)
    monkeypatch.setattr(contacts, "label", label)
    stored = []
    for side in (256, 40):
        monkeypatch.setattr(contacts, "TILE_SIDE", side)
        stored.append(dense(call_contacts(tmp_path / "a.cool", offset=False, iterations=40).cool))
    assert len(np.unique(stored[0])) > 100
    assert stored[1] == pytest.approx(stored[0], abs=1e-4)


def test_spare_components_do_not_turn_the_background_into_contacts(tmp_path):
    enriched = write_patchy_map(tmp_path / "a.cool", 100, 4, "Poisson", 150)
    calls = call_contacts(tmp_path / "a.cool", components=5, iterations=100).read()
    assert are_planted(calls, enriched).mean() >= 0.9
    assert calls["enrichment"].median() == pytest.approx(4, rel=0.15)


def test_short_chromosomes_that_decay_differently_hold_no_contacts(tmp_path):
    distance = 1.0 + np.abs(np.arange(100)[:, None] - np.arange(100))
    counts = np.random.default_rng(0).poisson(block_diag(500 / distance, 500 / distance**1.3))
    assert (
        call_contacts(write_matrix(tmp_path / "a.cool", counts, {"a": 100, "b": 100})).read().empty
    )


def test_a_map_without_signal_is_said_to_have_none(tmp_path, caplog):
    write_patchy_map(tmp_path / "a.cool", 4, 1, "overdispersed", 150)
    results = call_contacts(tmp_path / "a.cool")
    assert results.read().empty and set(results.biases["component"]) == {"noise"}
    assert "Noise alone" in caplog.text


def test_a_region_bounds_both_anchors_and_threads_change_nothing(biased, tmp_path):
    options = {"region": "chr1:0.15-2.6Mb", "iterations": 40}
    one, two = (
        call_contacts(biased[0], tmp_path / f"{n}.bedpe", threads=n, **options) for n in (1, 2)
    )
    assert one.bedpe.read_text() == two.bedpe.read_text() and one.fit == two.fit
    assert one.fit["region"] == "chr1:150000-2600000"
    stored = np.nonzero(dense(one.cool))[0]
    assert stored.min() >= 15 and stored.max() < 260
    assert biased[2][places(one.read())].sum() == pytest.approx(144, abs=3)


def test_the_command_takes_every_option_of_the_model(biased, bare, tmp_path, capsys):
    path, gc = biased[0], biased[0].with_name("gc.bedGraph")
    (tmp_path / "tads.bed").write_text("chr1\t0\t1000000\n")
    (tmp_path / "genes.bed").write_text("chr1\t205000\t300000\ta\t0\t+\n")
    (tmp_path / "priors").write_text("component coefficient mean sd\nnoise mine 2.9 0.0001\n")
    files = {f"--{n}": tmp_path / f"{n}.bed" for n in ("tads", "genes")}
    files |= {"-m": path, "-o": tmp_path / "a.bedpe", "--priors": tmp_path / "priors"}
    model = "--components 3 --gamma 0.7 --chains 2 --iterations 50 --burnIn 10 --noOffset"
    words = [*model.split(), "--mode", "contacts", "--covariates", f"mine={gc}"]
    call.main([*words, *(str(word) for pair in files.items() for word in pair)])
    output, record = capsys.readouterr(), json.loads((tmp_path / "a.calls.json").read_text())
    assert "NOT converged" in output.out and "have not converged after 50" in output.err
    assert (record["gamma"]["mean"], record["sampler"]["burn_in"]) == (0.7, 10)
    assert record["components"][0]["coefficients"]["mine"]["mean"] == pytest.approx(2.9, abs=0.001)
    calls = pd.read_table(tmp_path / "a.bedpe")
    assert (calls["domain"] == "inside").equals(calls["start2"] < 1_000_000)
    assert (calls["anchor1"] == "promoter").equals(calls["start1"] == 200_000)
    assert record["annotation"]["domain"]["inside"]["calls"] == (calls["domain"] == "inside").sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": 7}, "between 2 and 6"),
        ({"components": "many"}, "whole number or auto"),
        ({"gamma": 3}, "between 0 and 2"),
        ({"burn_in": 5}, "give the iterations"),
        ({"iterations": 100, "burn_in": 99}, "between 0 and 80"),
        ({"region": "chr1", "chromosomes": ["chr1"]}, "not both"),
        ({"covariates": {"distance": None}}, "cannot be named"),
        ({"covariates": ["gc"]}, "must map each name"),
        ({"iterations": 50.5}, "whole numbers"),
        ({"te": "absent.bed"}, "absent.bed cannot be read"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(biased, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        call_contacts(biased[0], tmp_path / "a.bedpe", **options)
    assert names(tmp_path) == []


def test_a_table_of_biases_serves_as_priors_but_is_not_overwritten(biased, bare, tmp_path):
    with pytest.raises(InputError, match=r"prior for noise gc, but .* are intercept, distance$"):
        call_contacts(biased[0], tmp_path / "a.bedpe", priors=bare.tsv)
    with pytest.raises(InputError, match="overwrite the input"):
        call_contacts(biased[0], priors=bare.tsv, gc=biased[0].with_name("gc.bedGraph"))


def test_an_empty_map_gives_an_empty_list(tmp_path):
    results = call_contacts(write_matrix(tmp_path / "a.cool", np.zeros((9, 9), int), {"chr1": 9}))
    assert results.read().empty and results.biases.empty and results.fit["contacts"] == 0


def test_the_sample_keeps_to_its_size_and_favours_tiles_with_reads():
    decay = 50 / np.arange(1.0, 20_001)
    spans = {
        Stretch.whole(Chromosome(n, 0, 20_000)): Expected(np.ones(20_000), decay) for n in "ab"
    }
    chosen = choose_tiles(spans, range(2, 20_000), 440_000)
    distances = np.concatenate(list(chosen.values()))
    assert len(distances) == pytest.approx(381, abs=10)
    assert 150 < np.median(distances) < 1200
    assert {stretch.chromosome.name for stretch in chosen} == {"a", "b"}
    assert choose_tiles(dict(reversed(spans.items())), range(2, 20_000), 440_000) == chosen


def test_contigs_too_short_to_model_are_left_out_and_counted(biased, tmp_path, capsys):
    blocks = [np.full((3, 3), 10**k) for k in (1, 2, 3, 4)] + [np.pad(np.full((3, 3), 900), 20)]
    sizes = {"chr1": N_BINS} | {f"c{k}": len(block) for k, block in enumerate(blocks)}
    path = write_matrix(tmp_path / "a.cool", block_diag(biased[1], *blocks), sizes)
    call.main(
        ["-m", str(path), "-o", str(tmp_path / "a"), "--mode", "contacts", "--iterations", "40"]
    )
    assert set(pd.read_table(tmp_path / "a")["#chrom1"]) == {"chr1"}
    assert "left out: 5 (c0, c1, c2, c3, c4)" in capsys.readouterr().out
