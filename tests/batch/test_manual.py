"""The library's page runs as it is printed."""

import doctest
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_examples_of_the_library_page():
    page = Path(__file__).parents[2] / "docs" / "library.md"
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.attempted > 20
    assert not results.failed
