from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from scipy.linalg import block_diag

from hicsr_plugin import call_loops, enhance_map, simulate_map
from hicsr_plugin.enhance.backend import start_backend
from hicsr_plugin.enhance.model_file import ModelFile
from hicsr_plugin.maps.recipe import Recipe
from hicsr_plugin.maps.simulate import simulate
from tests.helpers import to_square, write_matrix

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"
GENOME = {"chr1": 531, "empty": 7, "chr2": 301, "tiny": 3}


@pytest.fixture(scope="session", autouse=True)
def backend():
    """Start Keras before any test imports it, as the workflows do."""
    return start_backend(2, 2)


@pytest.fixture(scope="session")
def model():
    return ModelFile.read().load()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real maps in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def genome(tmp_path_factory):
    """A map with far and trans pixels, a gap, an empty and a tiny chromosome."""
    rng = np.random.default_rng(1)
    blocks = [to_square(simulate(Recipe(n, loops=4), rng).rates) for n in GENOME.values()]
    counts = rng.poisson(block_diag(*blocks) + 0.01)
    for gap in (slice(100, 104), slice(531, 538)):
        counts[gap] = counts[:, gap] = 0
    path = tmp_path_factory.mktemp("genome") / "genome.cool"
    return write_matrix(path, counts, GENOME, assembly="toy1", metadata={"lab": "kept"})


@pytest.fixture(scope="session")
def enhanced(genome):
    return enhance_map(genome).path


@pytest.fixture(scope="session")
def calls(genome):
    return call_loops(genome)


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulation") / "sim.cool"
    return simulate_map(path, Recipe(1200, depth=12, loops=4), n_chromosomes=2, seed=7)
