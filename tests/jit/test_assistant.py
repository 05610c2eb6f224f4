import numpy as np
import pytest

from streamred import Reducer
from streamred.cli import compiling
from streamred.engine.evaluation.nearest import _guess
from streamred.engine.index.search import _search
from streamred.jit import threads
from streamred.jit.assistant import Assistant

# It holds `slow` until the test has seen that, and leaves a file when it is done.
PROGRAM = """
import pathlib, time
from streamred.jit.assistant import assist, on_cache_miss

def compile_one():
    on_cache_miss[0]("slow")
    folder = pathlib.Path(__file__).parent
    while not (folder / "go").exists():
        time.sleep(0.01)
    (folder / "done").touch()
    {ending}

assist(compile_one)
"""


@pytest.mark.parametrize("ending", ["pass", "raise SystemExit(1)"])
def test_only_the_kernel_in_hand_is_waited_for(tmp_path, monkeypatch, ending):
    (tmp_path / "helper.py").write_text(PROGRAM.format(ending=ending))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(threads, "CORES", 2)
    assistant = Assistant("helper")
    assistant.wait_for("other")
    with assistant._changed:
        assert assistant._changed.wait_for(lambda: assistant._in_hand, 60) == {"slow"}
    assistant.wait_for("other")
    assert not (tmp_path / "done").exists()
    (tmp_path / "go").touch()
    assistant.wait_for("slow")
    assert (tmp_path / "done").exists() and not assistant._in_hand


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
    used = [list(kernel.signatures) for kernel in (_search, _guess)]
    compiling.search(), compiling.guess()
    assert all(used) and [kernel.signatures for kernel in (_search, _guess)] == used
