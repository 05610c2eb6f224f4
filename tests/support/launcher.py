"""Runs `streamred` with one of its steps sabotaged, so that the product needs no test switches.

    python -m tests.support.launcher POINT:NTH:ACTION run CONFIG

The NTH time that POINT is reached, a line goes to the log as proof, and ACTION follows.
"""

import itertools
import json
import os
import pkgutil
import signal
import sys
import threading
import time
from pathlib import Path

from streamred.cli.main import main


def request(kind, suffix=""):
    def matches(_cluster, _broker, sent, *_):
        topics = getattr(sent, "topic_data", None) or [[""]]
        return type(sent).__name__ == f"{kind}Request" and topics[0][0].endswith(suffix)

    return "streamred.kafka.cluster:Cluster.ask", matches


def call(target, matches=lambda *_, **__: True):
    return f"streamred{target}" if target.startswith(".") else target, matches


def on_file(method, suffix):
    return call(f"pathlib:Path.{method}", lambda path, *_, **__: path.suffix == suffix)


def stored(suffix):
    return call("pathlib:Path.replace", lambda _, final: final.suffix == suffix)


# Each is reached when its call has returned.
COMMIT = {
    "computed": call(".engine.reducer:Reducer.apply"),
    "begun": request("AddPartitionsToTxn"),
    "dead-letters-sent": request("Produce", ".rejected"),
    "event-sent": request("Produce", "-events"),
    "entry-sent": request("Produce", ".journal"),
    "offsets-added": request("AddOffsetsToTxn"),
    "offsets-sent": request("TxnOffsetCommit"),
    "committed": request("EndTxn"),
}
SNAPSHOT = {
    "state-taken": call(".engine.reducer:Reducer.state"),
    "snapshot-opened": on_file("open", ".partial"),
    "snapshot-synced": call("os:fsync"),
    "snapshot-renamed": on_file("replace", ".partial"),
    "old-snapshot-deleted": on_file("unlink", ".snapshot"),
}
# With these, a few objects fill a part.
PARTS = {
    "part-stored": stored(".part"),
    "listing-stored": stored(".snapshot"),
    "old-listing-deleted": on_file("unlink", ".snapshot"),
    "old-part-deleted": on_file("unlink", ".part"),
    "sweep-announced": stored(".sweep"),
}
RECOVERY = {
    "fenced": request("InitProducerId"),
    "claim-sent": request("Produce", ".journal"),
    "claimed": call(".service.durability.writer:JournalWriter.claim"),
    "restored": call(".engine.reducer:Reducer.restore"),
    "replaying": call(".engine.reducer:Reducer.replay"),
    "adopted": call(".engine.reducer:Reducer.adopt"),
}
OTHERS = {
    "reconfigured": call(".engine.reducer:Reducer.reconfigure"),
    "memory-limit": call(".service.memory.allowance:memory_limit"),
}
POINTS = COMMIT | SNAPSHOT | PARTS | RECOVERY | OTHERS
MEMORY_LIMIT = 1 << 30
released = threading.Event()  # by SIGUSR1


def fill_disk(file):
    """Writes to this device fail just as they do on a full disk."""
    file.close()
    return Path("/dev/full").open("wb")


ACTIONS = {
    "kill": lambda _: os.kill(os.getpid(), signal.SIGKILL),
    "freeze": lambda result: os.kill(os.getpid(), signal.SIGSTOP) or result,
    "dawdle": lambda result: time.sleep(8) or result,
    "hold": lambda result: released.wait() and result,
    "fill-disk": fill_disk,
    "shrink": lambda _: MEMORY_LIMIT,
}


def sabotage(point, nth, action):
    target, matches = POINTS[point]
    if point in PARTS:
        pkgutil.resolve_name("streamred.service.snapshots.parts").PART_BYTES = 1000
    module, _, path = target.partition(":")
    holder, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{holder}" if holder else module)
    original, arrivals = getattr(owner, name), itertools.count(1)

    def wrapped(*arguments, **options):
        result = original(*arguments, **options)
        if matches(*arguments, **options) and (nth == "every" or next(arrivals) == int(nth)):
            print(json.dumps({"message": "sabotage", "point": point}), file=sys.stderr, flush=True)
            return ACTIONS[action](result)
        return result

    setattr(owner, name, wrapped)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: released.set())
    sabotage(*sys.argv.pop(1).split(":"))
    main()
