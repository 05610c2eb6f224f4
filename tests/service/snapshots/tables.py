"""Tables whose every value can be recognised in a file, and a store in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from streamred import Reducer
from streamred.service.snapshots.store import Snapshots

PART_BYTES = 3000  # about 50 objects
WRITERS = ThreadPoolExecutor(2)


class Memory:
    """In place of a folder. `before` hears of each request, and may raise or wait."""

    errors, location = (OSError,), "memory"

    def __init__(self, files=None, before=lambda *_: None):
        self.files, self.before, self.written = {} if files is None else files, before, 0

    def snapshots(self):
        return Snapshots(self, WRITERS, ("t", "j"), None)

    def of_kind(self, kind):
        return sorted(path for path in self.files if path.endswith(kind))

    def names(self, folder):
        self.before("list", folder)
        return [path.partition("/")[2] for path in list(self.files)]

    def size(self, path):
        return len(self._body(path))

    def read(self, path, start, size):
        self.before("read", path)
        return np.frombuffer(self._body(path), np.uint8)[start : start + size].copy()

    def write(self, path, chunks):
        self.before("write", path)
        self.files[path] = body = b"".join(chunks)
        self.written += len(body)

    def delete(self, path):
        self.before("delete", path)
        self.files.pop(path, None)

    def _body(self, path):
        if (body := self.files.get(path)) is None:
            raise FileNotFoundError(path)
        return body


def table(objects=0, **settings):
    reducer = Reducer(["a", "b"], alpha=0.5, **settings)
    add(reducer, objects)
    return reducer


def add(reducer, count, ids=None, times=None):
    """An object's `a` is the `mark` of its number. Some neighbours are twins."""
    numbers = reducer.seen + 1 + np.arange(count)
    lo = np.column_stack([mark(numbers), numbers // 2 % 7])
    hi = lo + np.where(numbers[:, None] % 9 < 2, 1000, 0)
    reducer.add(lo, hi, numbers % 2, numbers if ids is None else ids, times)


def mark(number):
    return number + np.pi


def save(snapshots, reducer, sequence=None, keep=2):
    """Returns the state's arrays, once it is stored."""
    state = reducer.state()
    assert snapshots.save(sequence or reducer.seen, {}, state, keep).result()
    return state.arrays()


def assert_same(snapshot, arrays):
    assert snapshot.arrays.keys() == arrays.keys()
    for name in arrays.keys() - {"ids"}:
        np.testing.assert_array_equal(snapshot.arrays[name], arrays[name], name)
    assert ids_of(snapshot.arrays) == ids_of(arrays)


def ids_of(arrays):
    """They are lines of JSON, of any length."""
    return bytes(arrays.get("ids", b"")).replace(b"]\n[", b",")
