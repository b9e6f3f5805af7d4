"""The column ``sd`` must be as large as the estimate's real error, or absent."""

import subprocess
from pathlib import Path

import cooler
import numpy as np
import pytest

from hicsr_plugin import Recipe, enhance_map, simulate_map
from tests.helpers import dense


def columns(uri):
    return set(cooler.Cooler(str(uri)).pixels().columns)


@pytest.mark.parametrize("depth", [1, 30])
def test_sd_is_as_large_as_the_real_error_in_sure_and_unsure_pixels(tmp_path, depth):
    recipe = Recipe(900, depth=depth, roughness=0.15, pixel_noise=0.05)
    simulation = simulate_map(tmp_path / "a.cool", recipe, seed=5)
    path, apart = enhance_map(simulation.counts).path, np.arange(900) - np.arange(900)[:, None]
    estimate = dense(path)
    band = (apart >= 2) & (apart <= 200) & (estimate > 0)
    estimate, sd = estimate[band], dense(path, "sd")[band]
    z = (estimate - dense(simulation.rates)[band]) / sd
    for third in np.array_split(z[np.argsort(sd / estimate)], 3):
        assert 0.65 < np.sqrt((third**2).mean()) < 1.5


def test_a_count_that_passes_through_has_the_sd_of_a_count(genome, enhanced):
    counts, sd = dense(genome)[:531, 538:], dense(enhanced, "sd")[:531, 538:]
    assert counts.max() > 1
    np.testing.assert_allclose(sd, np.sqrt(counts), rtol=0.02)


def test_scale_multiplies_sd(genome, enhanced, tmp_path):
    path = enhance_map(genome, tmp_path / "a.cool", scale=16).path
    assert np.array_equal(dense(path, "sd"), 16 * dense(enhanced, "sd"))


def test_coarser_levels_have_no_sd(genome, tmp_path):
    path = enhance_map(genome, tmp_path / "a.mcool").path
    fine, coarse = (f"{path}::/resolutions/{size}" for size in (10_000, 20_000))
    assert "sd" in columns(fine) and "sd" not in columns(coarse)
    assert not cooler.Cooler(coarse).info["metadata"]["hicsr_plugin"]["sd"]


def test_the_model_of_format_1_still_enhances_and_states_no_sd(simulation, tmp_path):
    command = ["git", "show", "30bd945:hicsr_plugin/enhance/default_model.npz"]
    released = subprocess.run(command, capture_output=True, cwd=Path(__file__).parent)
    if released.returncode:
        pytest.skip("needs the first release's model from the git history")
    (tmp_path / "old.npz").write_bytes(released.stdout)
    result = enhance_map(simulation.counts, tmp_path / "a.cool", model=tmp_path / "old.npz")
    assert "sd" not in columns(result.path) and not result.record["sd"]
    assert result.record["check"]["model"] > 1.5 * result.record["check"]["smoother"]
