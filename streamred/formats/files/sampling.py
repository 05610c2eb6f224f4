"""The first rows of a file as text, from which its shape is recognised."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

from streamred.formats.cells import is_true, tidy
from streamred.formats.columns import Source
from streamred.formats.files.sources import Json, open_source
from streamred.formats.files.streams import Input
from streamred.formats.inference.shapes import Sample, time_candidates
from streamred.model.schema import DELETED
from streamred.model.settings.table import ReadOptions

SAMPLED_ROWS = 20_000
_SAMPLED_CELLS = 2_000_000
_OPERATION = re.compile(rb'"op"\s*:\s*"([cudr])"')


def sample_of(path: str, options: ReadOptions) -> Sample:
    file = Input(path)
    if isinstance(source := open_source(file, options), Json):
        return _of_file(file, source.encoding)
    return _of_table(source, options)


def _of_table(source: Source, options: ReadOptions) -> Sample:
    names = [*map(tidy, source.names)]
    if not (options.time or time_candidates(names)):  # then it holds no readings
        return Sample({})
    rows, columns = min(SAMPLED_ROWS, _SAMPLED_CELLS // len(names)), [list[str]() for _ in names]
    for chunk in source.chunks({}):
        for place, cells in enumerate(columns) if len(chunk.lines) else ():
            column = chunk.column(place, "labels")
            cells += map(tidy, column.by_row(column.texts)[: rows - len(cells)])
        if len(columns[0]) >= rows:
            break
    return Sample(dict(zip(names, columns, strict=True)))


def _of_file(file: Input, encoding: str) -> Sample:
    from streamred.formats.files.jsonlines import json_messages  # it needs numba; a CSV does not

    batches = json_messages(file, encoding)[1]()
    lines = islice(chain.from_iterable(part for _, part in batches), SAMPLED_ROWS)
    return sample_of_messages([line.removeprefix(BOM_UTF8) for line in lines])[0]


def sample_of_messages(
    messages: Sequence[bytes], extras: Sequence[Mapping[str, Any]] = ()
) -> tuple[Sample, list[dict[str, Any]]]:
    """Also the objects that it is of, out of their envelopes. Each gains its message's `extras`."""
    from streamred.formats.files.jsonlines import nests_numbers, objects_in, row_of
    from streamred.formats.messages.unpacking import Unpacker

    plain = Unpacker([]).plain(messages)
    envelopes = [old for old, new in zip(messages, plain, strict=True) if new and new != old]
    operations = {match[1].decode() for text in envelopes if (match := _OPERATION.search(text))}
    every = (
        {**extra, **found}
        for message, extra in zip(plain, extras or repeat({}), strict=False)
        for found in objects_in([message])
        if not is_true(found.get(DELETED))
    )
    objects, rows, names = [], list[dict[str, str]](), dict[str, None]()
    for found in islice(every, SAMPLED_ROWS):
        objects.append(found)
        rows.append(row_of(found, is_nested=True))
        names |= dict.fromkeys(rows[-1])
        if len(rows) * len(names) > _SAMPLED_CELLS:
            break
    cells = {name: [row.get(name, "") for row in rows] for name in names}
    first = objects[:100]
    is_nested = bool(envelopes) or 2 * sum(map(nests_numbers, first)) > len(first)
    return Sample(cells, is_nested, frozenset(operations)), objects
