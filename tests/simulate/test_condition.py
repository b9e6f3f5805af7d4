"""A second condition, and replicates that vary."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicsr_plugin import Condition, InputError, Recipe, simulate_map
from hicsr_plugin.cli.simulate import main
from hicsr_plugin.simulate.chromosome import simulate
from hicsr_plugin.simulate.condition import Variation
from tests.helpers import BIN_SIZE, dense, names

RECIPE = Recipe(600, 80, gaps=0)


def truth(condition=None, replicate=0, recipe=RECIPE, seed=3):
    variation = condition and Variation(condition, [seed], replicate)
    return simulate(recipe, np.random.default_rng(seed), variation)


def log2_ratio(one, other):
    """The median is taken away, as every map is scaled to the recipe's depth."""
    logs = np.log2(one.rates[:-80] / other.rates[:-80])
    return logs - np.median(logs)


def test_changed_loops_move_as_listed_and_the_others_stay():
    control, treated = truth(), truth(Condition(changed_loops=0.4))
    listed = treated.changes.set_index(["first", "last"])["log2_fold"]
    loops = control.loops[control.loops[:, 0] < 520]
    seen = log2_ratio(treated, control)[loops[:, 0], loops[:, 1] - loops[:, 0]]
    planted = listed.reindex(map(tuple, loops.tolist())).fillna(0).to_numpy()
    assert planted.min() < 0 < planted.max()
    assert (seen * np.sign(planted) > 0.4)[planted != 0].all()
    assert np.median(np.abs(seen[planted == 0])) < 0.02


@pytest.mark.parametrize("kind", ["domain", "copy_number"])
def test_a_changed_block_has_the_listed_fold(kind):
    condition = Condition(changed_domains=0.2) if kind == "domain" else Condition(copy_changes=2)
    treated = truth(condition)
    changes = treated.changes.query("last < 520")
    assert set(changes["kind"]) == {kind}
    seen = log2_ratio(treated, truth())[changes["first"] + 1, 1]
    assert seen == pytest.approx(changes["log2_fold"].to_numpy(), abs=1e-3)


def test_a_stronger_boundary_is_crossed_by_fewer_contacts():
    treated = truth(Condition(changed_boundaries=0.3))
    changes = treated.changes.query("last < 520")
    seen = log2_ratio(treated, truth())[changes["first"] - 1, 2]
    assert len(seen) and seen == pytest.approx(-changes["log2_fold"].to_numpy(), rel=0.1)


def test_replicates_vary_apart_from_each_other_and_from_the_other_condition():
    varied, treated = (
        Condition(replicate_spread=0.3),
        Condition(loop_scale=1.001, replicate_spread=0.3),
    )
    logs = [
        log2_ratio(truth(*one), truth()).ravel() for one in ((varied, 0), (varied, 1), (treated, 0))
    ]
    assert min(one.std() for one in logs) > 0.2
    assert np.abs(np.corrcoef(logs)[np.triu_indices(3, 1)]).max() < 0.3


@settings(max_examples=15)
@given(st.integers(3, 200), st.integers(2, 60), st.floats(0, 1), st.integers(0, 99))
def test_any_condition_keeps_the_controls_features_and_valid_rates(n_bins, width, share, seed):
    recipe = Recipe(n_bins, width)
    condition = Condition(share, 9, 0.5, share, share, 3, 25 * share, share)
    control, treated = (truth(one, 0, recipe, seed) for one in (None, condition))
    assert np.array_equal(control.loops, treated.loops)
    assert np.isfinite(treated.rates).all()
    assert np.array_equal(control.rates > 0, treated.rates > 0)


def test_the_command_writes_the_changes_beside_the_map(tmp_path):
    common = ["--bins", "300", "--width", "60", "--chromosomeCount", "2"]
    main(["-o", str(tmp_path / "wt.cool"), *common])
    assert "wt.changes.bedpe" not in names(tmp_path)
    main(["-o", str(tmp_path / "ko.cool"), *common, "--loopScale", "0.25"])
    changes = pd.read_table(tmp_path / "ko.changes.bedpe").query("chrom2 == 'chr2'")
    assert set(changes["log2_fold"]) == {-2}
    place = tuple(300 + changes[["start1", "start2"]].to_numpy().T // BIN_SIZE)
    wild, mutant = (dense(tmp_path / f"{name}.rates.cool")[place] for name in ("wt", "ko"))
    assert (mutant < 0.9 * wild).all()


def test_impossible_conditions_are_refused(tmp_path):
    with pytest.raises(InputError, match="changed loops must lie between 0 and 1"):
        Condition(changed_loops=2)
    with pytest.raises(InputError, match="linear chromosomes"):
        simulate_map(tmp_path / "a.cool", Recipe(circular=True), condition=Condition(0.1))
    assert not names(tmp_path)
