"""How kernels are compiled."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime.nrt import rtsys
from numba.core.types import unliteral

from streamred.jit.assistant import on_cache_miss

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


class _Cache(FunctionCache):
    """numba's own first loads all that a compiler may need, which is a third of a short command."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        load: Any = super().load_overload
        if (found := load(sig, _Unrefreshed(target_context))) is not None or not on_cache_miss:
            return found
        for tell in on_cache_miss:
            tell(f"{self._py_func.__module__}.{self._py_func.__name__}")
        return load(sig, _Unrefreshed(target_context))


class _Unrefreshed:
    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def refresh(self) -> None:
        """The compiler does it, if it comes to that."""


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL and is cached between runs."""
    # numba notices a change only to the kernel's own file, not to the parts that it takes from
    # others, and would run old code after an upgrade. So the name carries their fingerprint.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    compiled = njit(nogil=True, **_OPTIONS)(function)
    # It raises where numba can write neither beside the source nor to the user's cache.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


class _PartLibrary(JITCodeLibrary):
    """Only kernels call a part, and they optimise their own copy. So it needs no machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        # The kernels' copy is made first, while the functions are still to be emitted.
        self._get_module_for_linking()  # type: ignore[no-untyped-call]
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()  # type: ignore[no-untyped-call]


class _PartCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _PartLibrary(codegen, function.__qualname__)  # type: ignore[no-untyped-call]
        return super().compile_extra(function)  # type: ignore[no-untyped-call]


def inlined(function: Function) -> Function:
    """A part of other kernels, which Python never calls. It may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    part: Any = njit(pipeline_class=_PartCompiler, **options, **_OPTIONS)(function)
    if part is not function:  # as it is under NUMBA_DISABLE_JIT
        # Or a count that starts at 0 would compile it once for that constant, and once for others.
        typed = part.get_call_template
        part.get_call_template = lambda kinds, named: typed([*map(unliteral, kinds)], named)
    return cast(Function, part)
