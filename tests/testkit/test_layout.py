"""The rules of the repository's layout that import-linter cannot state."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOPS = ["benchmarks", "deploy", "docs", "scripts", "streamred", "testkit", "tests"]
MOST_FILES = 13  # about a dozen, not counting __init__.py


def imported(source):
    """Each dotted name that the source imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module or ''}.{alias.name}" for alias in node.names)


def imports_under(*tops):
    paths = [path for top in tops for path in (ROOT / top).rglob("*.py")]
    found = [(str(p.relative_to(ROOT)), name) for p in paths for name in imported(p.read_bytes())]
    assert found
    return found


def has_part(name, prefix):
    return any(part.startswith(prefix) and not part.endswith("__") for part in name.split("."))


@pytest.mark.parametrize(
    "source", ["import a.test_b", "from a import test_b", "from .test_b import c"]
)
def test_each_way_to_import_a_test_module_is_seen(source):
    assert any(has_part(name, "test_") for name in imported(source))


def test_no_file_imports_a_test_module():
    assert [found for found in imports_under(*TOPS) if has_part(found[1], "test_")] == []


def test_programs_outside_the_package_import_no_private_name():
    outside = imports_under("benchmarks", "deploy", "scripts", "testkit")
    assert [found for found in outside if has_part(found[1], "_")] == []


def test_no_folder_has_more_than_about_a_dozen_files():
    folders = [folder for top in TOPS for folder in (ROOT / top).glob("**/")]
    counts = {
        str(folder.relative_to(ROOT)): sum(
            path.is_file() and not path.name.startswith(("__init__", "."))
            for path in folder.iterdir()
        )
        for folder in folders
        if folder.name != "__pycache__"
    }
    assert counts["streamred/engine"] > 0
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
