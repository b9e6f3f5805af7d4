import gzip
import sys
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from scipy.linalg import block_diag

from hicsr_plugin import call_loops, enhance_map, simulate_map
from hicsr_plugin.io.contact_map import ContactMap
from hicsr_plugin.networks.device import start_backend
from hicsr_plugin.networks.files import ModelFile
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.recipe import Recipe
from tests.helpers import to_square, write_matrix

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"
WITHOUT_NETWORKS = ("core", "io", "mixture", "simulate", "tracks")
WITH_OWN_NETWORKS = ("test_adapt.py", "test_cluster.py")
LOADED = {}
GENOME = {"chr1": 531, "empty": 7, "chr2": 301, "tiny": 3}


@pytest.fixture(autouse=True)
def no_networks_in_plain_folders(request, monkeypatch):
    """Make any import of Keras fail in the folders whose tests must stay quick."""
    if request.path.parent.name in WITHOUT_NETWORKS:
        for name in ("keras", "tensorflow"):
            monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture(autouse=True)
def networks_compiled_once(request, monkeypatch):
    """Share each model's compiled networks, as compiling takes longer than most tests do."""
    if request.path.parent.name == "networks" or request.path.name in WITH_OWN_NETWORKS:
        return
    load = ModelFile.load

    def load_once(model):
        key = model.sha256, *model.networks
        if key not in LOADED:
            LOADED[key] = load(model)
        for name, network in LOADED[key].networks.items():
            network.set_weights(model.networks[name])
        return LOADED[key]

    monkeypatch.setattr(ModelFile, "load", load_once)


@pytest.fixture(scope="session")
def backend():
    """Start Keras as the jobs do, for tests that import it themselves."""
    return start_backend(2, 2)


@pytest.fixture(scope="session")
def model(backend):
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


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def six_bins(tmp_path_factory):
    """chr1 has three bins of 1 kb and one of 500 bp; chr2 has two."""
    bins = cooler.binnify(pd.Series({"chr1": 3500, "chr2": 2000}), 1000).assign(E1=[-1.5, 2] * 3)
    path = tmp_path_factory.mktemp("tracks") / "map.cool"
    cooler.create_cooler(str(path), bins, {"bin1_id": [0], "bin2_id": [1], "count": [1]})
    return ContactMap(path)
