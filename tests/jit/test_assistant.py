import numpy as np
import pytest

from streamred import Reducer
from streamred.cli import compiling
from streamred.engine.evaluation.nearest import _guess
from streamred.engine.index.search import _search
from streamred.engine.index.segment import _fill_leaves
from streamred.engine.index.tree import _split
from streamred.jit import threads
from streamred.jit.assistant import SPARE, Assistant

# It holds `slow` until the spare job has run, and leaves a file when it is done.
PROGRAM = """
import pathlib, sys, time
from streamred.jit.assistant import SPARE, assist, on_cache_miss

folder = pathlib.Path(__file__).parent

def compile_one():
    on_cache_miss[0]("slow")
    while not (folder / "go").exists():
        time.sleep(0.01)
    (folder / "done").touch()
    {ending}

assist((folder / "go").touch if SPARE in sys.argv else compile_one)
"""


@pytest.mark.parametrize("ending", ["pass", "raise SystemExit(1)"])
def test_only_the_kernel_in_hand_is_waited_for(tmp_path, monkeypatch, ending):
    (tmp_path / "helper.py").write_text(PROGRAM.format(ending=ending))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(threads, "CORES", 2)
    assistant = Assistant("helper")
    assistant.wait_for("other")
    with assistant._changed:
        assert assistant._changed.wait_for(lambda: assistant._has("slow"), 60)
    assistant.wait_for("other")
    assert not (tmp_path / "done").exists() and SPARE not in assistant._in_hand
    assistant.wait_for("slow")
    assert (tmp_path / "done").exists() and not assistant._has("slow")


@pytest.mark.parametrize("cores", [1, 2])
def test_one_core_or_no_interpreter_means_no_assistant(monkeypatch, cores):
    started = []

    def refuse(command, **_):
        started.append(command)
        raise FileNotFoundError

    monkeypatch.setattr("subprocess.Popen", refuse)
    monkeypatch.setattr(threads, "CORES", cores)
    assistant = Assistant("helper")
    assistant.wait_for("one"), assistant.wait_for("other")
    assert len(started) == cores - 1


def test_it_compiles_for_the_types_that_a_table_has():
    values = np.random.default_rng(0).normal(size=(600, 3))
    Reducer(list("abc"), alpha=0.8).add(values, values + 1, values[:, 0] > 0)
    kernels = _search, _guess, _split, _fill_leaves
    used = [list(kernel.signatures) for kernel in kernels]
    compiling.search(), compiling.guess(), compiling.build()
    assert all(used) and [kernel.signatures for kernel in kernels] == used
