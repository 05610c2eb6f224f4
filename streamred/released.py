"""Lets pickles from release 0.1.0 find their classes, most of which have moved since."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By a class's module and name in that release, where it is now.
_MOVED = {
    "batch.algorithms.Algorithm": "batch.algorithms.catalogue.Algorithm",
    "batch.algorithms.Solution": "batch.algorithms.catalogue.Solution",
    "batch.rules.CoreRow": "batch.rules.certain.CoreRow",
    "batch.rules.Rule": "batch.rules.rule.Rule",
    "batch.rules.RuleSet": "batch.rules.certain.CertainRules",
    "batch.searches.Step": "batch.algorithms.searches.Step",
    "batch.smallest.Smallest": "batch.algorithms.smallest.Smallest",
    "engine.evidence.Verdict": "engine.evaluation.evidence.Verdict",
    "engine.group.Group": "model.group.Group",
    "engine.results.Change": "model.results.Change",
    "engine.results.Evidence": "model.results.Evidence",
    "engine.results.Summary": "model.results.Summary",
    "engine.results.Work": "model.results.Work",
    "engine.settings.Settings": "model.settings.reduct.Settings",
    "engine.settings.Window": "model.settings.reduct.Window",
}
# That release also pickled the partitions and the index of a result's table. `Dataset` drops them.
_CACHES = """
    batch.codes.Codes batch.covers.Overlap batch.covers.WholeIndex batch.measures.Measure
    batch.measures.Total batch.measures._minus_present batch.measures._n_log_n
    batch.partitions.Partition batch.table.Table engine.bands.Bands engine.index.Index
    engine.relation.Table engine.segment.Leaves engine.segment.Segment engine.segment.Tail
    engine.shelf.Shelf
"""
_MOVED |= dict.fromkeys(_CACHES.split(), "released.Discarded")
_MODULES = {f"streamred.{old.rpartition('.')[0]}" for old in _MOVED}


class Discarded:
    """Stands in for any part of a cache while a pickle is read."""

    def __init__(self, *values: Any) -> None:
        pass


class FormerModules:
    """The last finder on `sys.meta_path`. It makes up the modules that no longer exist."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        return ModuleSpec(name, self) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        add_former_names(module.__name__)


def add_former_names(*modules: str) -> None:
    """Let these modules answer for the classes that they held. Each is imported on first use."""
    for name in modules:
        module = sys.modules.get(name) or import_module(name)
        vars(module)["__getattr__"] = partial(_find, name)


def _find(module: str, name: str) -> Any:
    moved = _MOVED.get(f"{module.removeprefix('streamred.')}.{name}")
    if moved is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, new_name = moved.rpartition(".")
    return getattr(import_module(f"streamred.{home}"), new_name)
