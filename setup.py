"""Build the Cython extensions. The package's metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Without these, GCC leaves loops that choose between floats unvectorised.
flags = [] if os.name == "nt" else ["-O3", "-fno-trapping-math"]
link_flags = []
if os.environ.get("HICSR_SANITIZE"):
    # For `make sanitize`. The last -O wins, and -O1 compiles far faster than -O3.
    link_flags = ["-fsanitize=address"]
    flags += [*link_flags, "-O1", "-g1", "-fno-omit-frame-pointer"]
extensions = [
    Extension(
        f"hicsr_plugin._{source.stem}",
        [source.as_posix()],
        extra_compile_args=flags,
        extra_link_args=link_flags,
    )
    for source in sorted(Path("cython_ext").glob("*.pyx"))
]
directives = {
    "language_level": 3,
    "boundscheck": bool(os.environ.get("HICSR_BOUNDSCHECK")),
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
modules = cythonize(
    extensions, include_path=["cython_ext"], compiler_directives=directives, force=True
)
setup(ext_modules=modules)
