"""Enhance shallow Hi-C maps and call their loops.

The functions load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hicsr_plugin.errors import InputError
from hicsr_plugin.maps.recipe import Recipe

if TYPE_CHECKING:
    from hicsr_plugin.workflows.call import call_contacts, call_loops
    from hicsr_plugin.workflows.call_options import CallOptions
    from hicsr_plugin.workflows.compare import compare_calls
    from hicsr_plugin.workflows.enhance import enhance_map
    from hicsr_plugin.workflows.evaluate import evaluate_maps
    from hicsr_plugin.workflows.simulate import simulate_map
    from hicsr_plugin.workflows.train import train_model

__version__ = "0.1.0"
__all__ = [
    "CallOptions",
    "InputError",
    "Recipe",
    "call_contacts",
    "call_loops",
    "compare_calls",
    "enhance_map",
    "evaluate_maps",
    "simulate_map",
    "train_model",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "call_options" if name == "CallOptions" else name.partition("_")[0]
    return getattr(import_module(f"{__name__}.workflows.{module}"), name)
