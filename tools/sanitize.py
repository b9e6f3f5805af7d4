"""Run tests on kernels that were built with AddressSanitizer, for `make sanitize`.

Usage: python -m tools.sanitize BUILD_FOLDER [PYTEST_ARGUMENTS]
"""

import sys
from importlib import import_module
from pathlib import Path

import pytest

import hicsr_plugin

KERNEL_SOURCES = Path(__file__).parents[1] / "cython_ext"


def import_kernels(build: Path) -> None:
    """Import every kernel from ``build``, and exit if one is not the sanitized module there."""
    folder = build.resolve() / hicsr_plugin.__name__
    hicsr_plugin.__path__.insert(0, str(folder))
    for source in sorted(KERNEL_SOURCES.glob("*.pyx")):
        path = Path(str(import_module(f"hicsr_plugin._{source.stem}").__file__))
        if path.parent != folder:
            sys.exit(f"{path} was imported instead of a module in {folder}")
        if b"__asan_report" not in path.read_bytes():
            sys.exit(f"{path} was built without AddressSanitizer")


def main(build: str, *arguments: str) -> int:
    """Run pytest in this process, since workers would import the ordinary kernels."""
    import_kernels(Path(build))
    # The sanitizer reports on file descriptor 2 and ends the process, so pytest must not hold it.
    return pytest.main([*arguments, "--capture=sys", "--numprocesses=0"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
