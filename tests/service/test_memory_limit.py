import psutil
import pytest

from streamred.service.memory.limit import memory_limit, spare_memory

UNIT = "system.slice/streamred.service"


@pytest.mark.parametrize(
    ("kind", "own", "root", "files", "expected"),
    [
        ("cgroup2", f"0::/{UNIT}", "/", {f"{UNIT}/memory.max": 500}, 500),
        ("cgroup2", f"0::/{UNIT}", "/", {f"{UNIT}/memory.max": "max", "memory.max": 700}, 700),
        ("cgroup2", "0::/a/b", "/", {"a/b/memory.max": 500, "a/memory.high": 400}, 400),
        ("cgroup2", "0::/a", "/", {"b/memory.max": 500, "a/memory.max": "max"}, None),
        ("cgroup2", "0::/", "/", {"memory.max": 600}, 600),
        ("cgroup", "5:cpu:/x\n4:memory:/a\n0::/", "/", {"a/memory.limit_in_bytes": 300}, 300),
        ("cgroup", "4:memory:/docker/1", "/docker/1", {"memory.limit_in_bytes": 200}, 200),
        ("cgroup", "4:memory:/", "/", {"memory.limit_in_bytes": 2**63 - 4096}, None),
    ],
)
def test_the_least_limit_above_the_process_applies(tmp_path, kind, own, root, files, expected):
    mount = tmp_path / "c group"
    for name, value in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{value}\n")
    (tmp_path / "cgroup").write_text(f"{own}\n")
    escaped = str(mount).replace(" ", r"\040")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 sda rw\n2 1 0:9 {root} {escaped} rw shared:4 - {kind} none rw\n"
    )
    assert memory_limit(tmp_path) == (expected or psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("kind", "own", "limit", "stat"),
    [
        ("cgroup2", "0::/", "memory.max", "anon 300\nfile 600\n"),
        ("cgroup", "4:memory:/", "memory.limit_in_bytes", "total_cache 600\ntotal_rss 300\n"),
    ],
)
def test_what_is_spare_is_the_limit_less_what_cannot_be_evicted(tmp_path, kind, own, limit, stat):
    mount = f"2 1 0:9 / {tmp_path} rw - {kind} none rw"
    for name, text in {
        "cgroup": own,
        "mountinfo": mount,
        limit: "1000",
        "memory.stat": stat,
    }.items():
        (tmp_path / name).write_text(text)
    assert spare_memory(tmp_path) == 700


def test_without_cgroups_it_is_physical_memory(tmp_path):
    assert 0 < memory_limit() <= memory_limit(tmp_path) == psutil.virtual_memory().total
