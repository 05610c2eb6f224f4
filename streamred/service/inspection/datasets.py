"""A stored table's objects as a dataset, for the commands that otherwise read a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.formats.schema import Layout, LoadedTable
from streamred.model.decoded import Rejections
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.settings.reduct import AUTO, Settings
from streamred.service.stored import HeldObjects


def settings_for(
    held: HeldObjects, overrides: Mapping[str, Any], algorithm: Algorithm | None = None
) -> Settings:
    """The table's, less what the overrides rule out. A silent sensor is excluded, unless named."""
    own, changes = held.settings, dict(overrides)
    alpha = changes.get("alpha", own.alpha)
    alpha = (algorithm and algorithm.alpha_for(alpha, changes.get("size"))) or alpha
    if alpha != AUTO:
        changes.setdefault("size", None)
    elif own.alpha != AUTO and not own.tolerance:  # an exact table stores 0 for none
        changes.setdefault("tolerance", None)
    chosen = changes.pop("attributes", None)
    for name in chosen or ():
        own.column("attributes", name)
    named = {*(chosen or ()), *(changes.get("keep") or ())}
    unwanted = [a for a in own.attributes if a not in chosen] if chosen else held.silent
    excluded = changes.get("exclude", [a for a in own.exclude if a not in named]) or ()
    changes["exclude"] = (*dict.fromkeys([*excluded, *(a for a in unwanted if a not in named)]),)
    changes.setdefault("keep", tuple(a for a in own.keep if a not in changes["exclude"]))
    changes["alpha"] = alpha
    return replace(own, window=None, upsert=False, **changes)


def dataset_of(held: HeldObjects, settings: Settings) -> Dataset:
    group, schema = held.group, held.schema
    if not len(group):
        raise DataError(
            f"table {held.table!r} holds no objects. `streamred status` shows its state."
        )
    wide = np.flatnonzero((group.lo < group.hi).any(axis=0))
    layout = Layout(
        source=f"table {held.table}",
        format=f"it stands at version {held.step.version}",
        schema=replace(schema, id=None) if schema.raw else schema,
        columns={name: (name,) for name in schema.attributes},
        intervals=tuple(schema.attributes[column] for column in wide),
    )
    names = np.array([*map(str, held.names)], StringDType())
    objects = Group(group.lo, group.hi, group.classes, names)
    return Dataset(LoadedTable(layout, objects, Rejections(), held.texts), settings)
