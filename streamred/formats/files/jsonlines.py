"""JSON Lines, from a file or as they arrive, and files that are one JSON array."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from streamred.formats.cells import NUMBER_GAPS, cell_text
from streamred.formats.columns import Chunk, Source
from streamred.formats.files.streams import Input, arriving_lines
from streamred.formats.inference.roles import Inference
from streamred.formats.messages import scanner
from streamred.formats.messages.json import JsonDecoder, load_json, number, split
from streamred.formats.schema import Layout, ReadOptions
from streamred.model.decoded import Decoded
from streamred.model.errors import DataError
from streamred.model.schema import DELETED, KEY, Schema

Batch = tuple[Sequence[int], list[bytes]]  # messages, and the line on which each starts

_FIRST_OBJECTS = 2000  # all these are surveyed, and a few of every later block
_LATER_OBJECTS = 20
_ARRAY_BATCH = 10_000
_LARGEST_ARRAY = 1 << 30


def _lines(blocks: Iterable[tuple[int, bytes]]) -> Iterator[Batch]:
    for first, block in blocks:
        lines = block.split(b"\n")
        filled = [at for at, line in enumerate(lines) if line and not line.isspace()]
        yield [first + at for at in filled], [lines[at] for at in filled]


def _array(file: Input, encoding: str) -> list[Batch] | None:
    """The objects of a file that is one JSON value, which may be spread over many lines."""
    with file.open() as stream:
        content = stream.read(_LARGEST_ARRAY + 1)
    if len(content) > _LARGEST_ARRAY:
        raise DataError(f"{file.name} is one JSON array of over 1 GiB. Save it as JSON Lines.")
    content = content.decode(encoding, "surrogateescape").encode(errors="surrogateescape")
    text, objects, _, verdicts = split([content], scanner.field_table([]), len(content))
    if verdicts[0]:
        return None
    starts, ends = objects[:, scanner.START], objects[:, scanner.END]
    lines = np.searchsorted(np.flatnonzero(text == ord("\n")), starts) + 1
    values = [content[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    parts = (slice(at, at + _ARRAY_BATCH) for at in range(0, len(values), _ARRAY_BATCH))
    return [(lines[part].tolist(), values[part]) for part in parts]


def _objects(messages: Iterable[bytes]) -> Iterator[dict[str, object]]:
    for message in messages:
        try:
            value = load_json(message.removeprefix(b"\xef\xbb\xbf"))
        except (ValueError, RecursionError):
            continue
        yield from (
            v for v in (value if isinstance(value, list) else [value]) if isinstance(v, dict)
        )


def _sample(batches: Iterable[Batch]) -> list[dict[str, object]]:
    sample: list[dict[str, object]] = []
    for _, messages in batches:
        wanted = max(_FIRST_OBJECTS - len(sample), _LATER_OBJECTS)
        sample += islice(_objects(messages[:: len(messages) // wanted + 1]), wanted)
    return sample


def _cell(value: object) -> str:
    """A value as the survey should count it: in JSON, only an array of two is an interval."""
    if isinstance(value, dict) or (isinstance(value, list) and not _is_pair(value)):
        return "(nested)"
    text = cell_text(value).encode(errors="replace").decode()
    is_other_text = isinstance(value, str) and text not in NUMBER_GAPS and number(text) is None
    return f"'{text}" if is_other_text and any(map(str.isdigit, text)) else text


def _is_pair(value: list[object]) -> bool:
    return len(value) == 2 and not any(isinstance(part, list | dict) for part in value)


def _infer(name: str, sample: list[dict[str, object]], options: ReadOptions) -> Layout:
    if not sample:
        raise DataError(f"{name} holds no JSON object. Write one on each line, in UTF-8.")
    # The longest object gives the order, so that a gap in the first cannot move the last field.
    longest = max(sample, key=len)
    fields = dict.fromkeys(chain(longest, *sample))
    usual = {key for key in fields if 2 * sum(key in found for found in sample) > len(sample)}
    nested = [
        key
        for key in fields
        if key not in options.attributes
        and {_cell(found.get(key)) for found in sample[:100]} - {""} == {"(nested)"}
    ]
    names = [
        key for key in fields if key not in nested and _cell(key).lstrip("'") == key.lstrip("'")
    ]
    names = [name for name in names if name and (name != DELETED or name in usual)]
    if last := next((name for name in reversed(names) if name in usual), None):
        names.append(names.pop(names.index(last)))
    rows = [[_cell(found.get(key)) for key in names] for found in sample]
    chunk = Chunk.of_rows(rows, range(len(rows)))
    inference = Inference(Source(name, "JSON", names, lambda _: iter([chunk])), options)
    layout, _ = inference.layout()

    field = dict(zip(inference.names, names, strict=True))
    schema = layout.schema
    schema = replace(schema, decision=field[schema.decision], id=field.get(schema.id or ""))
    return replace(
        layout,
        schema=replace(schema, time=field.get(schema.time or "")),
        columns={key: tuple(field[c] for c in columns) for key, columns in layout.columns.items()},
        ignored={**layout.ignored, **dict.fromkeys(nested, "nested")},
    )


class JsonReader:
    """Reads a file, or with none, standard input."""

    def __init__(self, file: Input | None, encoding: str, options: ReadOptions) -> None:
        self.texts: dict[float, str] = {}
        self._file = file
        self._batches: Callable[[], Iterable[Batch]]
        if file is None:
            self._open_standard_input(options)
        else:
            self._open_file(file, encoding, options)
        self._decoder = JsonDecoder(
            self.layout.schema,
            pairs=self.layout.columns,
            missing=options.missing,
            texts=self.texts,
        )

    def _open_file(self, file: Input, encoding: str, options: ReadOptions) -> None:
        _, messages = next(_lines(file.blocks(encoding)))
        whole = [next(_objects([line]), None) is not None for line in messages[:10]]
        is_lines = len(whole) > 1 and 2 * sum(whole) > len(whole)
        array = None if is_lines else _array(file, encoding)
        self._batches = lambda: _lines(file.blocks(encoding)) if array is None else array
        layout = _infer(file.name, _sample(self._batches()), options)
        self.layout = replace(layout, format="JSON Lines" if array is None else "JSON")

    def _open_standard_input(self, options: ReadOptions) -> None:
        arriving, first = _lines(arriving_lines()), list[Batch]()
        self._batches = lambda: chain(iter(lambda: first.pop(0) if first else None, None), arriving)
        if options.attributes:  # as for a topic: nothing is inferred, so nothing is waited for
            schema = Schema(
                options.attributes,
                options.categories,
                options.decision or "decision",
                "id" if options.id in (None, KEY) else options.id,
                options.time,
                options.upsert,
                options.max_missing,
                options.exclude,
            )
            self.layout = Layout("standard input", "JSON Lines", schema, options.intervals)
            return
        sample: list[dict[str, object]] = []
        while not sample and len(first) < 100 and (batch := next(arriving, None)):
            first.append(batch)
            sample = _sample([batch])
        self.layout = replace(_infer("standard input", sample, options), format="JSON Lines")

    @property
    def progress(self) -> float | None:
        return self._file.progress if self._file else None

    def batches(self) -> Iterator[Decoded]:
        for lines, messages in self._batches():
            decoded = self._decoder.decode(messages)
            rejections = [
                replace(r, record=lines[r.record], unit="line") for r in decoded.rejections
            ]
            yield Decoded(decoded.group, rejections, np.array(lines, np.int64)[decoded.records])
