"""Results do not depend on the size of stretches, on threads, or on the order of chromosomes."""

import cooler
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

from hicsr_plugin import Recipe, call_contacts, call_loops, enhance_map
from hicsr_plugin.simulate.chromosome import simulate
from tests.helpers import to_square, write_matrix

SIZES = {"a": 260, "b": 90, "c": 4, "d": 45}


def results(folder, order, threads):
    """Run all three jobs, and return each one's tables in an order that ignores the file's."""
    blocks = []
    for name in order:
        rng = np.random.default_rng(SIZES[name])
        blocks.append(
            rng.poisson(to_square(simulate(Recipe(SIZES[name], depth=20, loops=5), rng).rates))
        )
    path = write_matrix(
        folder / "in.cool", block_diag(*blocks), {name: SIZES[name] for name in order}
    )
    options = {"threads": threads, "iterations": 40, "chains": 1}
    loops, contacts = (
        call_loops(path, **options),
        call_contacts(path, max_distance=400_000, **options),
    )
    maps = enhance_map(path, threads=threads).path, loops.cool, contacts.cool
    tables = [cooler.Cooler(str(one)).pixels(join=True)[:] for one in maps]
    tables = [
        t.astype({"chrom1": str, "chrom2": str}) for t in (*tables, loops.loops, contacts.read())
    ]
    ordered = [t.sort_values(["chrom1", "start1", "start2"], ignore_index=True) for t in tables]
    return [*ordered, loops.biases, contacts.biases]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return results(tmp_path_factory.mktemp("reference"), list(SIZES), 1)


@settings(max_examples=3, phases=[Phase.generate])
@given(st.permutations(list(SIZES)), st.integers(2, 3), st.integers(40, 200), st.integers(30, 150))
def test_results_are_the_same(reference, tmp_path_factory, order, threads, stretch, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hicsr_plugin.networks.enhancer.PIXELS_PER_STRETCH", 0)
        patch.setattr("hicsr_plugin.networks.enhancer.SHORTEST_STRETCH", stretch)
        patch.setattr("hicsr_plugin.call.foci.PIXELS_PER_PART", 227 * part)
        patch.setattr("hicsr_plugin.call.foci.stretch_length", lambda _: stretch)
        patch.setattr("hicsr_plugin.core.fitted.PIXELS_PER_STRETCH", 240 * part)
        patch.setattr("hicsr_plugin.call.contacts.CALLS_PER_PART", part)
        found = results(tmp_path_factory.mktemp("changed"), order, threads)
    for ours, theirs in zip(found, reference, strict=True):
        assert len(theirs) > 3
        pd.testing.assert_frame_equal(ours, theirs, rtol=2e-3)
