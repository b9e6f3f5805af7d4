import shutil
from types import SimpleNamespace

import cooler
import numpy as np
import pytest

from hicsr_plugin import InputError, enhance_map
from hicsr_plugin.cli import enhance
from hicsr_plugin.core.fitted import FittedChromosome
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.networks.files import ModelFile, save_archive
from hicsr_plugin.networks.noise import draw_key, mixed_noise
from tests.helpers import dense, names

N_DRAWS = 8


@pytest.fixture(scope="module")
def drawn(genome, tmp_path_factory):
    return enhance_map(genome, tmp_path_factory.mktemp("draws") / "a.cool", draws=N_DRAWS)


@pytest.fixture(scope="module")
def noises(drawn):
    """The standard normal noise behind each pixel of each draw, and NaN where there is none."""
    mean, sd = (np.triu(dense(drawn.path, field)) for field in ("count", "sd"))
    mean[mean == 0] = np.nan
    variance = np.log1p((sd / mean) ** 2)
    return np.array([(np.log(dense(p) / mean) + variance / 2) / variance**0.5 for p in drawn.draws])


def test_draws_lie_beside_an_estimate_that_they_do_not_change(drawn, enhanced):
    assert [path.name for path in drawn.draws] == [f"a.draw{n + 1}.cool" for n in range(N_DRAWS)]
    assert names(drawn.path.parent) == ["a.cool", *(path.name for path in drawn.draws)]
    assert np.array_equal(dense(drawn.path), dense(enhanced))
    third = cooler.Cooler(str(drawn.draws[2]))
    record = third.info["metadata"]["hicsr_plugin"]
    assert (record["draw"], record["sd"]) == (3, False) and "sd" not in third.pixels().columns
    sums = np.nansum(np.triu(matrix := third.matrix()[:], 2) + np.tril(matrix, -2), axis=0)
    assert sums[sums > 0] == pytest.approx(np.median(sums), rel=0.01)


def test_a_draw_is_read_through_the_observed_counts(drawn, genome):
    draw, raw = ContactMap(drawn.draws[0]), ContactMap(genome)
    assert draw.is_enhanced and np.array_equal(dense(drawn.draws[0], "observed"), dense(genome))
    assert np.array_equal(*(one.band(raw.chromosomes[0], 0, 531, 300) for one in (draw, raw)))


def test_draws_have_the_estimates_mean_and_sd_and_differ(noises):
    near, far = np.diagonal(noises, 20, 1, 2), noises[:, :300, 540:]
    for part in (near, far):
        assert np.nanmean(part) == pytest.approx(0, abs=0.1)
        assert np.nanstd(part) == pytest.approx(1, abs=0.07)
    assert abs(np.nanmean(noises[0] * noises[1])) < 0.05


def test_neighbours_are_correlated_but_not_alike(noises):
    products = np.diagonal(noises[:, :, :-1] * noises[:, :, 1:], 20, 1, 2)
    assert 0.15 < np.nanmean(products) < 0.95


def test_mixed_noise_has_variance_one_even_where_a_pixels_ends_meet(model):
    counts = np.random.default_rng(0).poisson(20 / (1 + np.arange(208)), (300, 208))
    (amplitudes,) = model.amplitudes([(FittedChromosome.from_band(counts), 0, 200)])
    noise = np.array([mixed_noise(amplitudes[..., :4], draw_key(0, n), 0) for n in range(100)])
    assert noise.std(axis=(0, 1)) == pytest.approx(1, abs=0.03)


def test_a_draw_does_not_depend_on_stretches_threads_or_the_others(
    drawn, genome, tmp_path, monkeypatch
):
    monkeypatch.setattr("hicsr_plugin.enhance.resolution.stretch_length", lambda _: 300)
    monkeypatch.setattr("hicsr_plugin.enhance.draws.stretch_length", lambda _: 190)
    options = {"draws": 1, "threads": 1, "scale": 4, "balance": False}
    (path,) = enhance_map(genome, tmp_path / "b.cool", **options).draws
    assert np.allclose(dense(path), 4 * dense(drawn.draws[0]), rtol=0.02, atol=0)
    assert "weight" not in cooler.Cooler(str(path)).bins().columns


def test_the_command_draws_an_mcools_finest_level_with_its_seed(drawn, genome, tmp_path, capsys):
    (tmp_path / "b.draw2.cool").write_text("left by an earlier run")
    output = str(tmp_path / "b.mcool")
    enhance.main(["-m", str(genome), "-o", output, "--draws", "1", "--seed", "1", "--integer"])
    said = capsys.readouterr()
    assert "b.draw1.cool" in said.out and "b.draw2.cool and any later draws" in said.err
    counts, other = dense(tmp_path / "b.draw1.cool"), dense(drawn.draws[0])
    assert counts.dtype.kind == "u" and counts.sum() == pytest.approx(other.sum(), rel=0.03)
    assert np.abs(counts - other).max() > 2


def test_what_cannot_be_drawn_is_refused_and_leaves_no_file(genome, tmp_path, monkeypatch):
    shipped, old = ModelFile.read(), tmp_path / "old.npz"
    save_archive(old, "model", shipped.header, {"generator": shipped.weights})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50e6))
    for options, cause in [
        ({"draws": 2, "model": old}, "has not been trained to draw"),
        ({"draws": 2, "adapt": True}, "cannot go with --adapt"),
        ({"draws": -1}, "between 0 and"),
        ({"draws": 1.5}, "whole number"),
        ({"draws": 100}, "of disk.*fewer --draws"),
    ]:
        with pytest.raises(InputError, match=cause):
            enhance_map(genome, tmp_path / "a.cool", **options)
    assert names(tmp_path) == ["old.npz"]


def test_a_failure_in_a_later_draw_leaves_no_file(genome, tmp_path, monkeypatch):
    keys = {1: draw_key(0, 1)}
    monkeypatch.setattr("hicsr_plugin.enhance.draws.draw_key", lambda _, number: keys[number])
    with pytest.raises(KeyError):
        enhance_map(genome, tmp_path / "a.cool", draws=2, chromosomes=["chr2"], balance=False)
    assert names(tmp_path) == []
