"""How much memory this process may use."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# Past `memory.high` the kernel does not kill a process, but slows it to a crawl.
_LIMIT_FILES = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}


def memory_limit(proc: Path = Path("/proc/self")) -> int:
    """The least of physical memory and the limits of a container or a systemd unit, in bytes."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):  # only Linux has cgroups
        for path in _limit_files(proc):
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int(path.read_text()))
    return int(min(limits))


def spare_memory(proc: Path = Path("/proc/self")) -> int:
    """What is free on the machine and under each of those limits. Cached files count as free."""
    spare = [psutil.virtual_memory().available]
    with suppress(OSError):
        for path in _limit_files(proc):
            with suppress(OSError, ValueError, KeyError):
                used = dict(map(str.split, path.with_name("memory.stat").read_text().splitlines()))
                spare.append(int(path.read_text()) - int(used.get("anon") or used["total_rss"]))
    return max(int(min(spare)), 0)


def _limit_files(proc: Path) -> Iterator[Path]:
    """Those of the process's own cgroup and of every one above it, since they all apply."""
    own = {}
    for line in (proc / "cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in (proc / "mountinfo").read_text(errors="surrogateescape").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if (kind := filesystem.partition(" ")[0]) not in own:
            continue
        # A container is often shown only its own part of the tree, from `root` down.
        root, mount_point = map(_unescape, mount.split(" ")[3:5])
        below = own[kind].relative_to(root if own[kind].is_relative_to(root) else own[kind])
        for folder in below, *below.parents:
            yield from (Path(mount_point, folder, name) for name in _LIMIT_FILES[kind])


def _unescape(path: str) -> str:
    """The list of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)
