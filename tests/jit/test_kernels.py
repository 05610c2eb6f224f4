import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import streamred
from streamred.jit import kernels

SEARCH = "streamred.engine.index.search"


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("engine/index/search.py", True),
        ("engine/index/tree.py", True),  # imported as a module, from its package
        ("engine/relation.py", True),  # in another folder
        ("engine/pages.py", True),  # imported only through others
        ("jit/simd.py", True),
        ("engine/reducer.py", False),
    ],
)
def test_a_kernel_is_compiled_again_when_a_module_that_it_imports_changes(
    tmp_path, monkeypatch, edited, changes
):
    package = tmp_path / "streamred"
    shutil.copytree(
        Path(streamred.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(kernels, "files", lambda name: package)
    monkeypatch.setattr(kernels, "_source", kernels._source.__wrapped__)  # without its cache
    before = kernels._fingerprint.__wrapped__(SEARCH)
    with (package / edited).open("a") as file:
        file.write("# edited\n")
    assert (kernels._fingerprint.__wrapped__(SEARCH) != before) == changes


def test_a_kernel_is_cached_under_its_fingerprint():
    from streamred.engine.index.search import _search

    assert _search.__qualname__ == f"_search_{kernels._fingerprint(SEARCH)}"


def test_a_cached_kernel_loads_without_the_compiler_and_another_still_compiles(tmp_path):
    script = """if True:
        import sys, numba, numpy
        from streamred.jit.blobs import Blobs
        assert list(Blobs.of([b"a", b"b"])[numpy.array([1])]) == [b"b"]
        print("numba.np.arraymath" in sys.modules)
        assert numba.njit(lambda n: sum(range(n)))(4) == 6
    """
    command, environment = [sys.executable, "-c", script], {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output(command, env=os.environ | environment) for _ in range(2)]
    assert [run.strip() for run in runs] == [b"True", b"False"]


def test_a_part_is_compiled_once_and_has_no_machine_code_of_its_own():
    @kernels.inlined
    def step(count):
        return count + 3

    @numba.njit
    def steps(times):
        count = 0
        for _ in range(times):
            count = step(count)
        return count

    assert steps(4) == 12
    (compiled,) = step.overloads.values()
    assert "available_externally" in compiled.library.get_llvm_str()
