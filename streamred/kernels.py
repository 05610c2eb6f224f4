"""How kernels are compiled."""

from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _fingerprint(package: str) -> str:
    sources = sorted(files(package).iterdir(), key=lambda source: source.name)
    code = b"".join(source.read_bytes() for source in sources if source.name.endswith(".py"))
    return blake2b(code, digest_size=4).hexdigest()


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL and is cached between runs."""
    # numba notices a change only to the kernel's own file, not to the parts that it takes from
    # others, and would run old code after an upgrade. So the name carries their fingerprint.
    for package in sorted({function.__module__.rpartition(".")[0], "streamred.engine"}):
        function.__qualname__ += f"_{_fingerprint(package)}"
    try:
        return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # numba can write neither beside the source nor to the user's cache
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A part of other kernels, which Python never calls. It may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, njit(**options, **_OPTIONS)(function))
