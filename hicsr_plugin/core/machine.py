"""Find how much memory and how many cores this process may use.

A job on a cluster or in a container gets only a part of the machine. Linux enforces that through
control groups (cgroups), which are folders of small files under /sys. The groups nest, and the
limits of every enclosing group apply too. Some SLURM sites enforce nothing, and state the
allocation only in environment variables.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from loky import cpu_count

# The folder that holds /proc and /sys. Tests point it at a tree of their own.
ROOT = Path("/")
SLURM_MEGABYTE = 2**20


def total_memory() -> int:
    """Return the bytes that this process may use: the least of all the limits on it."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *_cgroup_memory(), *_slurm_memory()])


def usable_cores() -> int:
    """Return how many cores this process may use: the least of all the limits on it."""
    allocated = _slurm("SLURM_CPUS_PER_TASK") + _slurm("SLURM_CPUS_ON_NODE")
    # loky knows which cores the process may run on, but not the quotas of nested cgroups.
    return min([cpu_count(), *_cgroup_cores(), *allocated])


def _slurm_memory() -> list[int]:
    """Return the memory that SLURM gave the job on this node, which all its tasks share."""
    megabytes = _slurm("SLURM_MEM_PER_NODE")
    for per_core in _slurm("SLURM_MEM_PER_CPU"):
        cores = _slurm("SLURM_CPUS_ON_NODE") or _slurm("SLURM_CPUS_PER_TASK") or [cpu_count()]
        megabytes.append(per_core * cores[0])
    return [SLURM_MEGABYTE * size for size in megabytes]


def _slurm(variable: str) -> list[int]:
    return _limits(os.environ.get(variable, ""))


def _cgroup_memory() -> Iterator[int]:
    """Yield the memory limit of each cgroup around this process that has one."""
    for group in _cgroups("memory"):
        yield from _limits(_read(group / "memory.max"))
        # Version 1 has other files. The second includes groups that a container cannot see.
        yield from _limits(_read(group / "memory.limit_in_bytes"))
        inherited = re.findall(r"hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
        yield from map(int, inherited)


def _cgroup_cores() -> Iterator[int]:
    """Yield the CPU quota of each cgroup around this process that has one, in whole cores."""
    for group in _cgroups("cpu"):
        # A group may use so much CPU time in each period. Version 1 keeps these in two files.
        version_1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        match _limits(_read(group / "cpu.max") or version_1):
            case [quota, period]:
                yield math.ceil(quota / period)


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of the cgroups that hold this process, for "cpu" or "memory"."""
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        # Version 1 has a tree for each controller. Version 2 has one tree, and names none.
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = PurePosixPath(name)
        for top, folder in _mounts(controller if controllers else None):
            # A container may mount only a branch of the tree, which then starts at ``top``.
            is_visible = group.is_relative_to(top) and ".." not in group.parts
            branch = group.relative_to(top) if is_visible else PurePosixPath()
            yield from (folder / level for level in (branch, *branch.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, Path]]:
    """Yield the top cgroup and the folder of each mount of a tree. ``None`` means version 2."""
    for line in _read(ROOT / "proc/self/mountinfo").split("\n"):
        # The fields are described in the manual page proc_pid_mountinfo(5).
        mount, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            top, folder = map(_unescaped, mount.split(" ")[3:5])
            yield top, ROOT / folder.lstrip("/")


def _unescaped(path: str) -> str:
    """Restore the spaces and backslashes that the kernel writes as three octal digits."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _limits(text: str) -> list[int]:
    """Return the positive whole numbers in a text. "max", -1 and 0 all mean no limit."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word) > 0]


def _read(path: Path) -> str:
    """Return a file's text, or nothing where the system lacks the file or hides it."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
