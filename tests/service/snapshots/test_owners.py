"""Crashes, full disks, and two owners at once, at each request to the store."""

import errno
import threading
from functools import cache
from itertools import count, product

import pytest

from streamred.service.snapshots import writer
from tests.service.snapshots.tables import Memory, add, assert_same, table


@pytest.fixture(autouse=True)
def in_turn(small_parts, monkeypatch):
    """So that requests have an order."""
    monkeypatch.setattr(writer, "PARALLEL_FILES", 1)


@cache
def states():
    """The third shares parts with the first, drops one, and adds one."""
    reducer, taken = table(170, window=170), []
    for _ in range(3):
        taken.append(reducer.state())
        add(reducer, 10)
    return taken


def former_owner(memory):
    """It has stored two snapshots. Returns it with the state that is next."""
    snapshots, (*stored, state) = memory.snapshots(), states()
    for sequence, earlier in enumerate(stored, 1):
        assert snapshots.save(sequence, {}, earlier).result()
    return snapshots, state


def newest(memory):
    return next(Memory(memory.files).snapshots().load())


def assert_tidy(memory):
    """Two sound snapshots, and no file that neither of them needs."""
    assert len(list(memory.snapshots().load())) == len(memory.of_kind(".snapshot")) == 2
    listings = b"".join(map(memory.files.get, memory.of_kind(".snapshot")))
    for path in memory.files.keys() - memory.of_kind(".snapshot"):
        assert path.partition("/")[2].encode() in listings


@pytest.mark.parametrize("keep", [1, 2])
@pytest.mark.parametrize("fault", ["crash", "error", "lost answer"])
def test_a_fault_at_any_request_loses_nothing_and_leaves_nothing_for_good(fault, keep):
    struck = set()
    for nth in count():
        snapshots, state = former_owner(memory := Memory())
        requests = []

        def fail(*request, requests=requests, nth=nth):
            requests.append(request)
            if len(requests) == nth + 1 or (len(requests) > nth and fault == "crash"):
                raise OSError("struck")

        def write_then_fail(path, chunks, files=memory.files, fail=fail):
            files[path] = b"".join(chunks)
            fail("write", path)

        memory.before = fail
        if fault == "lost answer":
            memory.write = write_then_fail
        is_stored = snapshots.save(3, {}, state, keep).result()
        if len(requests) <= nth:
            break
        struck.add((requests[nth][0], requests[nth][1].rpartition(".")[2]))
        found = newest(memory)
        assert found.sequence == 3 or not is_stored
        assert_same(found, states()[found.sequence - 1].arrays())

        memory.before = lambda *_: None
        snapshots = memory.snapshots() if fault == "crash" else snapshots
        vars(memory).pop("write", None)
        for sequence in 4, 5:
            assert snapshots.save(sequence, {}, state).result()
        assert_tidy(memory)
    assert struck >= set(product(["write", "delete"], ["part", "snapshot"]))


def test_a_full_disk_is_not_kept_full_by_what_a_crash_or_a_failure_left():
    _, state = former_owner(memory := Memory())
    before = set(memory.files)

    def crash(request, path):
        if request == "delete" or (request == "write" and path.endswith(".snapshot")):
            raise OSError("struck")

    for sequence in 3, 4:
        crashing = Memory(memory.files, crash).snapshots()
        assert not crashing.save(sequence, {}, state).result()
    room = len(memory.of_kind(".part"))
    assert len(memory.files.keys() - before) >= 6

    def full(request, path):
        if (request, path[-5:]) == ("write", ".part") and len(memory.of_kind(".part")) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    memory.before, snapshots = full, memory.snapshots()
    assert not snapshots.save(5, {}, table(2000).state()).result()
    assert memory.files.keys() - memory.of_kind(".sweep") == before
    assert snapshots.save(6, {}, state).result()


class Stepped:
    """An owner whose requests each wait for their turn."""

    def __init__(self, memory):
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._memory, self.requests = memory, []

    def start(self, snapshots, *arguments):
        self._memory.before = self._pause
        self.stored = snapshots.save(*arguments)
        self.stored.add_done_callback(lambda _: self._paused.release())
        self._paused.acquire()

    def _pause(self, *request):
        if request[0] != "read":
            self.requests.append(request)
            self._paused.release()
            self._go.acquire()

    def step(self):
        """Returns the request that it has made, or None if it has finished."""
        if self.stored.done():
            return None
        request = self.requests[-1]
        self._go.release()
        self._paused.acquire()
        return request


@pytest.mark.slow
@pytest.mark.parametrize("sequence", [3, 4], ids=["same step", "later step"])
@pytest.mark.parametrize(("former_keeps", "heir_keeps"), [(1, 1), (1, 2), (2, 1)])
def test_a_former_owner_and_its_heir_always_leave_a_snapshot(sequence, former_keeps, heir_keeps):
    """The former owner makes some requests, the heir makes some, and each then finishes in turn."""
    outcomes = set()
    for first in count():
        for second in count():
            snapshots, state = former_owner(memory := Memory())
            former, heir = Stepped(memory), Stepped(heirs := Memory(memory.files))
            former.start(snapshots, 3, {}, state, former_keeps)
            heir.start(heirs.snapshots(), sequence, {}, state, heir_keeps)
            try:
                for owner, steps in (former, first), (heir, second), (former, 99), (heir, 99):
                    for _ in range(steps):
                        if (request := owner.step()) is None:
                            break
                        if request[0] == "delete":
                            assert newest(memory).sequence >= 2
            finally:
                while former.step() or heir.step():
                    pass
            assert heir.stored.result()
            assert newest(memory).sequence == sequence
            outcomes.add(former.stored.result())
            lengths = len(former.requests), len(heir.requests)
            if second >= lengths[1]:
                break
        if first >= lengths[0]:
            break
    assert outcomes == {True, False}, "the heir never deleted a part that the former owner needed"
