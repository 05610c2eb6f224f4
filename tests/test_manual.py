"""The manual's Python examples run as they are printed."""

import doctest
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("name", "examples"), [("docs/guide/library.md", 20), ("README.md", 3)])
def test_the_examples_of_a_page(name, examples):
    page = Path(__file__).parents[1] / name
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.attempted > examples
    assert not results.failed
