"""How kernels are compiled."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPORT = re.compile(r"^from (streamred[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _source(module: str) -> bytes:
    """Empty for a name that is a package, a class or a function."""
    file = files("streamred").joinpath(*f"{module.replace('.', '/')}.py".split("/")[1:])
    return file.read_bytes() if file.is_file() else b""


@cache
def _fingerprint(module: str) -> str:
    """Of the module, and of all in this package that it imports, directly or not."""
    modules = [module]
    for source in map(_source, modules):  # the list grows as it is read
        for home, names in _IMPORT.findall(source.decode()):
            found = [home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))]
            modules += [name for name in found if name not in modules]
    return blake2b(b"".join(map(_source, modules)), digest_size=4).hexdigest()


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL and is cached between runs."""
    # numba notices a change only to the kernel's own file, not to the parts that it takes from
    # others, and would run old code after an upgrade. So the name carries their fingerprint.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    try:
        return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # numba can write neither beside the source nor to the user's cache
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A part of other kernels, which Python never calls. It may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, njit(**options, **_OPTIONS)(function))
