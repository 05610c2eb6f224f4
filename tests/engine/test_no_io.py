"""Imports point inwards, so the engine can be driven without a file, a clock or a broker."""

import ast
from pathlib import Path

import pytest

ENGINE = Path(__file__).parents[2] / "streamred" / "engine"
ALLOWED = (
    *("streamred.engine", "streamred.model", "streamred.jit", "llvmlite", "numba", "numpy"),
    *("bisect", "collections", "concurrent.futures", "contextlib", "copy", "dataclasses", "enum"),
    *("functools", "heapq", "itertools", "math", "operator", "threading", "typing"),
    *("hashlib", "inspect.signature", "json", "mmap", "msgspec", "numbers", "re", "weakref"),
    *("os.cpu_count", "os.sched_getaffinity", "os.getpid", "sys.getsizeof", "sys.platform"),
)


def outside_names(source):
    """What the source imports or calls that is not known to be free of I/O."""
    nodes, names = list(ast.walk(ast.parse(source))), []
    for node in nodes:
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases if alias.name != "os" or alias.asname]
            case ast.ImportFrom(module, aliases):
                names += [f"{module}.{alias.name}" for alias in aliases]
            case ast.Attribute(ast.Name("os"), name):
                names.append(f"os.{name}")
            case ast.Call(ast.Name("open" | "print" | "input" | "__import__" as name)):
                names.append(name)
    prefixes = tuple(f"{allowed}." for allowed in ALLOWED)
    return [name for name in names if not f"{name}.".startswith(prefixes)]


def test_the_engine_does_no_io():
    found = {path.name: outside_names(path.read_text()) for path in ENGINE.rglob("*.py")}
    assert "reducer.py" in found
    assert {name: names for name, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    ["import time", "from streamred import service", "import os; os.remove(x)", "open(x)"],
)
def test_the_check_notices_io(source):
    assert outside_names(source)
