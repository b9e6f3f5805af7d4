"""The limits of SLURM and of nested cgroups, on a made-up machine of 64 cores and 256 GiB."""

import os
import subprocess
import sys

import pytest

from hicsr_plugin.core import machine
from hicsr_plugin.core.errors import InputError
from hicsr_plugin.core.limits import require_memory
from hicsr_plugin.core.machine import total_memory, usable_cores
from hicsr_plugin.core.runner import thread_count

GIB = 2**30
UNLIMITED_V1 = 9223372036854771712
DISK = "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
V2 = DISK + "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


def version_1(top="/"):
    return DISK + "".join(
        f"31 22 0:27 {top} /sys/fs/cgroup/{name} rw - cgroup cgroup rw,{name}\n"
        for name in ("cpuset", "cpu,cpuacct", "memory")
    )


@pytest.fixture(autouse=True)
def system(tmp_path, monkeypatch):
    """Return a function that writes the machine's /proc, and its files under /sys/fs/cgroup."""
    sysconf, memory = os.sysconf, {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GIB // 4096}
    monkeypatch.setattr(os, "sysconf", lambda name: memory.get(name) or sysconf(name))
    monkeypatch.setattr(machine, "cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(cgroup, mounts, limits):
        files = {f"sys/fs/cgroup/{name}": value for name, value in limits.items()}
        files |= {"proc/self/cgroup": cgroup, "proc/self/mountinfo": mounts}
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    return write


def test_a_system_without_cgroups_has_the_whole_machine():
    assert (total_memory(), usable_cores()) == (256 * GIB, 64)


@pytest.mark.parametrize("tightest", [".", "slurm", "slurm/job_7", "slurm/job_7/step_0"])
def test_the_tightest_of_nested_groups_counts_in_version_2(system, tightest):
    limits = {
        "slurm/memory.max": 200 * GIB,
        "slurm/cpu.max": "3200000 100000",
        "slurm/job_7/step_0/memory.max": "max",
        "slurm/job_7/step_0/cpu.max": "max 100000",
        "slurm/job_8/memory.max": GIB,
        "slurm/job_8/cpu.max": "100000 100000",
    }
    limits |= {f"{tightest}/memory.max": 8 * GIB, f"{tightest}/cpu.max": "125000 50000"}
    system("0::/slurm/job_7/step_0", V2, limits)
    assert (total_memory(), usable_cores()) == (8 * GIB, 3)


def test_each_controller_has_its_own_tree_in_version_1(system):
    limits = {
        "memory/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/job/memory.limit_in_bytes": 6 * GIB,
        "memory/job/step/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/user/memory.limit_in_bytes": GIB,
        "cpu,cpuacct/user/cpu.cfs_quota_us": 400000,
        "cpu,cpuacct/user/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/user/me/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/user/me/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
    }
    groups = "5:cpuset:/job\n4:memory:/job/step\n3:cpu,cpuacct:/user/me\n1:name=systemd:/\n0::/"
    system(groups, version_1(), limits)
    assert (total_memory(), usable_cores()) == (6 * GIB, 4)


def test_a_container_that_mounts_one_branch_of_the_tree(system):
    limits = {"memory/memory.limit_in_bytes": 9 * GIB, "memory/a:b/memory.limit_in_bytes": 5 * GIB}
    system(r"4:memory:/pod\x2d1/a:b", version_1(r"/pod\134x2d1"), limits)
    assert total_memory() == 5 * GIB


def test_a_limit_on_a_group_above_the_container(system):
    limits = {
        "memory/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/memory.stat": f"cache 5\nhierarchical_memory_limit {3 * GIB}\ntotal_rss 9",
    }
    system("4:memory:/pod/box", version_1("/pod/box"), limits)
    assert total_memory() == 3 * GIB


def test_limits_above_the_machine_and_below_one_core(system):
    system("0::/", V2, {"memory.max": 999 * GIB, "cpu.max": "10000 100000"})
    assert (total_memory(), usable_cores()) == (256 * GIB, 1)


@pytest.mark.parametrize(
    ("variables", "gib", "cores"),
    [
        ({"MEM_PER_NODE": "4096"}, 4, 64),
        ({"MEM_PER_NODE": "0", "CPUS_ON_NODE": "128"}, 256, 64),
        ({"MEM_PER_NODE": "", "CPUS_PER_TASK": "many"}, 256, 64),
        ({"MEM_PER_CPU": "2048", "CPUS_PER_TASK": "3"}, 6, 3),
        ({"MEM_PER_CPU": "2048", "CPUS_ON_NODE": "5"}, 10, 5),
        ({"MEM_PER_CPU": "2048", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2"}, 16, 2),
        ({"MEM_PER_CPU": "1024"}, 64, 64),
    ],
)
def test_a_slurm_allocation(monkeypatch, variables, gib, cores):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (total_memory(), usable_cores()) == (gib * GIB, cores)


def test_jobs_keep_to_the_least_of_slurm_and_cgroups(system, monkeypatch):
    system("0::/job", V2, {"job/memory.max": 2_000_000_000, "job/cpu.max": "600000 100000"})
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "8192")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert thread_count(None) == 3
    with pytest.raises(InputError, match="3,000 MB of memory, and there is 2,000 MB"):
        require_memory(3e9, "ask for more")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_process_that_is_pinned_to_one_core():
    code = (
        "import os; from hicsr_plugin.core.machine import usable_cores;"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(usable_cores())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"
