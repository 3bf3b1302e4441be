import sys

import pytest
from refusals import refused

import gridmix as gm
from gridmix import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups exist only on Linux")

MB = 10**6
CGROUP_V2 = {"memory.max": 300 * MB, "memory.current": 250 * MB, "memory.stat": f"inactive_file {70 * MB}"}
CGROUP_V1 = {
    "memory.limit_in_bytes": 300 * MB,
    "memory.usage_in_bytes": 250 * MB,
    "memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}\ntotal_active_file {40 * MB}",
}


@pytest.mark.parametrize(
    ("membership", "groups"),
    [
        ("0::/", {".": CGROUP_V2}),
        ("0::/job/step", {"job": CGROUP_V2, "job/step": CGROUP_V2 | {"memory.max": "max"}}),
        ("0::/job/step", {"job": CGROUP_V2 | {"memory.max": 900 * MB}, "job/step": CGROUP_V2}),
        ("5:cpu,cpuacct:/a\n4:memory:/docker/unseen\n0::/", {"memory": CGROUP_V1}),
    ],
)
def test_cgroup_memory_limit_is_respected(membership, groups, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(membership)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    assert limits.free_memory() == 120 * MB
    with refused(r"0\.1 GB is free", gm.LimitError):
        gm.Target(gm.Grid(u=gm.Interval(0, 1, 5000), v=gm.Interval(0, 1, 5000)), density="u + v")
