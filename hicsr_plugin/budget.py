"""Refuse at once a request that cannot fit in memory or on disk."""

import os
import shutil
from pathlib import Path

from hicsr_plugin.errors import InputError

# What the tables and models of a map take for each of its bins.
BYTES_PER_BIN = 120
CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def readable_size(size: float) -> str:
    """Write a size for a message."""
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e6:,.0f} MB"


def total_memory() -> int:
    """Return the machine's memory, or a container's limit if that is less."""
    limit = CGROUP_LIMIT.read_text().strip() if CGROUP_LIMIT.is_file() else ""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, int(limit)) if limit.isdigit() else physical


def require_memory(size: float, way_out: str) -> None:
    """Refuse work that needs more bytes of memory than there are."""
    if size > (total := total_memory()):
        raise InputError(
            f"this needs about {readable_size(size)} of memory, and there is "
            f"{readable_size(total)}; {way_out}"
        )


def require_disk(size: float, folder: Path, way_out: str) -> None:
    """Refuse work that needs more bytes in a folder than are free."""
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"this needs about {readable_size(size)} of disk, and {readable_size(free)} is free "
            f"beside the output; {way_out}"
        )
