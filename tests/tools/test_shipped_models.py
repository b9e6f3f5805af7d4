"""A shipped model is stale once the code that it was fitted to has changed."""

import pytest

from hicsr_plugin.call.loop_model import LOOP_MODEL
from hicsr_plugin.networks.files import DEFAULT_MODEL
from tools.shipped_models import changes, enhancer_dependencies, loop_model_dependencies


def test_the_default_generator_is_not_stale():
    assert changes(DEFAULT_MODEL, enhancer_dependencies()) == []


def test_the_loop_model_is_not_stale():
    assert changes(LOOP_MODEL, loop_model_dependencies()) == []


@pytest.mark.parametrize(
    ("constant", "value", "changed"),
    [
        ("core.expected.PRIOR_READS", 30.0, "inputs"),
        ("core.background.BACKGROUND_CORE", 1, "posterior"),
        ("call.evidence.IGNORED_DIAGONALS", 4, "network"),
        ("call.evidence.LOOP_SEPARATION", 0, "peaks"),
    ],
)
def test_a_change_to_any_step_makes_the_loop_model_stale(monkeypatch, constant, value, changed):
    monkeypatch.setattr(f"hicsr_plugin.{constant}", value)
    assert changed in changes(LOOP_MODEL, loop_model_dependencies())


def test_another_expected_model_makes_the_generator_stale(monkeypatch):
    monkeypatch.setattr("hicsr_plugin.core.expected.PRIOR_READS", 6.0)
    assert "coverage" in changes(DEFAULT_MODEL, enhancer_dependencies())
