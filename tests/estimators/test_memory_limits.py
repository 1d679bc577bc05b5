"""A fit that exceeds a limit on this process is refused at once, however large the machine."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import rankmap
from rankmap._data import memory

GB = 10**9


@pytest.fixture(autouse=True)
def large_machine(monkeypatch, tmp_path):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1000 * GB))
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUP_ROOT", tmp_path)
    for name in ("MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)


def assert_is_refused(limit):
    with pytest.raises(MemoryError, match=f"needs about .* is free under {limit}.*downsample"):
        rankmap.Autoencoder().fit(np.broadcast_to(0.0, (20_000, 10_000)))
    memory.require_memory(0.5 * GB, "a task that fits", "")


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces these limits")
@pytest.mark.parametrize(("name", "size", "flag"), [("AS", "vms", "v"), ("DATA", "data", "d")])
def test_ulimit(name, size, flag):
    process, kind = psutil.Process(), getattr(psutil, f"RLIMIT_{name}")
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), size) + GB, before[1]))
    try:
        assert_is_refused(f"ulimit -{flag}")
    finally:
        process.rlimit(kind, before)


VERSIONS = {
    "0::": ("", "memory.max", "memory.current", "inactive_file", "max"),
    "4:memory:": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
        2**63 - 4096,
    ),
}


@pytest.mark.parametrize("line", VERSIONS)
@pytest.mark.parametrize("limited", ["job/step", "job", ""])
def test_control_groups_of_containers_and_jobs(tmp_path, line, limited):
    folder, limit, use, cache, unlimited = VERSIONS[line]
    (tmp_path / "cgroup").write_text(f"5:cpu,cpuacct:/\n{line}/job/step\n")
    for name in {"job/step", limited} if limited else {""}:  # A container sees only its own.
        (group := tmp_path / folder / name).mkdir(parents=True, exist_ok=True)
        (group / limit).write_text(f"{2 * GB if name == limited else unlimited}\n")
        (group / use).write_text(f"{2 * GB}\n")
        (group / "memory.stat").write_text(f"anon {GB}\n{cache} {GB}\n")
    assert_is_refused("the container's")


@pytest.mark.parametrize(("name", "cpus"), [("MEM_PER_NODE", 1), ("MEM_PER_CPU", 4)])
def test_slurm(monkeypatch, name, cpus):
    megabytes = (psutil.Process().memory_info().rss + GB) // 2**20
    monkeypatch.setenv(f"SLURM_{name}", str(megabytes // cpus))
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert_is_refused("the SLURM job's")
