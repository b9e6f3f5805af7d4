"""Enhance shallow Hi-C maps, call their loops, and compare conditions.

The functions load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hicsr_plugin.core.errors import InputError
from hicsr_plugin.simulate.recipe import Condition, Recipe

if TYPE_CHECKING:
    from hicsr_plugin.call.options import CallOptions
    from hicsr_plugin.call.run import call_contacts, call_loops
    from hicsr_plugin.diff.options import DiffOptions
    from hicsr_plugin.diff.run import diff_maps
    from hicsr_plugin.enhance.run import enhance_map
    from hicsr_plugin.evaluate.compare import compare_calls
    from hicsr_plugin.evaluate.run import evaluate_maps
    from hicsr_plugin.simulate.run import simulate_map
    from hicsr_plugin.train.run import train_model

__version__ = "0.1.0"
__all__ = [
    "CallOptions",
    "Condition",
    "DiffOptions",
    "InputError",
    "Recipe",
    "call_contacts",
    "call_loops",
    "compare_calls",
    "diff_maps",
    "enhance_map",
    "evaluate_maps",
    "simulate_map",
    "train_model",
]
_MODULES = {
    "CallOptions": "call.options",
    "DiffOptions": "diff.options",
    "call_contacts": "call.run",
    "call_loops": "call.run",
    "compare_calls": "evaluate.compare",
    "diff_maps": "diff.run",
    "enhance_map": "enhance.run",
    "evaluate_maps": "evaluate.run",
    "simulate_map": "simulate.run",
    "train_model": "train.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
