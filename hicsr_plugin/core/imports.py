"""Import libraries that set up the root logger as they load, and undo that."""

import logging
from importlib import import_module
from types import ModuleType


def import_quietly(name: str) -> ModuleType:
    """Import a module, and leave the caller's logging as it was."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        return import_module(name)
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
