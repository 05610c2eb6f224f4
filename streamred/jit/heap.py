"""Advice to glibc's allocator. With any other, these do nothing."""

import ctypes
import platform

_M_ARENA_MAX = -8  # in glibc's malloc.h


def share_one_heap() -> None:
    """Among all threads, in place of one for each."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Give its free pages back to the system."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)
