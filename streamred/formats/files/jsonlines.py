"""JSON Lines, from a file or as they arrive, and files that are one JSON array."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from typing import Any, Literal
from zlib import crc32

import numpy as np

from streamred.formats.cells import MISSING_TEXTS, cell_text, is_true
from streamred.formats.columns import Chunk, Source
from streamred.formats.conventions.wrappers import wrapped_objects
from streamred.formats.files.streams import BATCH_ROWS, Input, arriving_lines
from streamred.formats.inference.notes import some
from streamred.formats.inference.readings import TIME_NAMES, plain_name
from streamred.formats.inference.roles import infer_layout
from streamred.formats.inference.table_profile import TableProfile
from streamred.formats.messages import scanner
from streamred.formats.messages.entries import EntryDecoder
from streamred.formats.messages.json import JsonDecoder
from streamred.formats.messages.meanings import FileHints
from streamred.formats.messages.paths import by_path, walk
from streamred.formats.messages.pieces import split
from streamred.formats.messages.scanner.layout import (
    DEPTH,
    END,
    LAST_FIELD,
    NOWHERE,
    POSITION,
    SLOT,
    START,
    TOO_MANY,
)
from streamred.formats.messages.unpacking import Unpacker, runs
from streamred.formats.messages.values import abridged, labels, load_json, number
from streamred.formats.schema import Layout
from streamred.jit.blobs import Blobs
from streamred.model.arrays import Ints
from streamred.model.decoded import Decoded, Entry, Rejection
from streamred.model.errors import DataError
from streamred.model.schema import (
    DELETED,
    KEY,
    MAX_NESTING,
    MAX_OBJECTS_PER_MESSAGE,
    MAX_TEXT_LENGTH,
)
from streamred.model.settings.reduct import MAX_ATTRIBUTES
from streamred.model.settings.table import ReadOptions

Batch = tuple[Ints, list[bytes]]  # the line on which each message starts, and the messages
Unit = Literal["line", "row"]
Row = dict[str, str]  # an object as a table's cells

_FIRST_OBJECTS, _LATER_OBJECTS = 2000, 20  # sampled from the start, and from each later block
_ARRAY_BATCH = 10_000  # objects that count as one block
_BATCH_CELLS = 1 << 22  # 64 MB as intervals; a short deletion also gets a whole row
_SHORTEST_OBJECT = len('{"a":1,"c":1}')
_SAMPLED_BYTES, _SAMPLED_TOKENS = 2 << 20, 500_000  # of a longer message, only the start is parsed
_PARSED_COST = 30  # bytes of Python's objects for a byte of JSON, at worst
_FIRST_READS = 100  # of standard input, within which an object must come
_NESTED = "(nested)"
_WRAPPED = "JSON (one table)"  # its rows have no lines of their own


def lines_of(blocks: Iterable[tuple[int, bytes]]) -> Iterator[Batch]:
    for first, block in blocks:
        lines = block.split(b"\n")
        filled = [line != b"" and not line.isspace() for line in lines]
        yield first + np.flatnonzero(filled), list(compress(lines, filled))


def _whole(file: Input, encoding: str) -> tuple[str, Callable[[], Iterator[Batch]]] | None:
    """The kind and the objects of a file that is one JSON value, perhaps over many lines."""
    content = file.read("If it is one JSON array, save it as JSON Lines.")
    content = content.decode(encoding, "surrogateescape").encode(errors="surrogateescape")
    content = content.removeprefix(codecs.BOM_UTF8)
    most = len(content) // _SHORTEST_OBJECT + MAX_OBJECTS_PER_MESSAGE
    piece = split([content], scanner.field_table([]), most_objects=most)
    objects, [verdict] = piece.objects, piece.verdicts
    if verdict == TOO_MANY:
        raise DataError(f"{file.name} is an array whose items are too short to be rows of a table.")
    if verdict:
        return None
    is_object = len(objects) == 1 and objects[0, POSITION] == NOWHERE
    is_deep = len(objects) and objects[:, DEPTH].max() > MAX_NESTING
    if len(objects) and (is_object or content[objects[0, START]] == ord("[")) and not is_deep:
        file.check_expansion(_PARSED_COST * len(content), "Save it as JSON Lines.")
        if rows := _unwrapped(file.name, content):
            starts = range(0, len(rows), _ARRAY_BATCH)
            parts = [
                (np.arange(at, len(rows))[:_ARRAY_BATCH] + 1, rows[at : at + _ARRAY_BATCH])
                for at in starts
            ]
            return _WRAPPED, lambda: iter(parts)

    def batches() -> Iterator[Batch]:
        line, last = 1, 0
        for at in range(0, len(objects), _ARRAY_BATCH):
            spans = objects[at : at + _ARRAY_BATCH, [START, END]].tolist()
            lines = []
            for start, _ in spans:
                line, last = line + content.count(b"\n", last, start), start
                lines.append(line)
            yield np.array(lines), [content[start:end] for start, end in spans]

    return "JSON", batches


def _unwrapped(name: str, content: bytes) -> list[bytes]:
    try:
        return [json.dumps(row).encode() for row in wrapped_objects(load_json(content)) or ()]
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    except ValueError:  # bytes that are not UTF-8, which the decoder will name
        return []


def objects_in(messages: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if len(message) > _SAMPLED_BYTES:
            message = abridged(message, _SAMPLED_TOKENS)
        try:
            value = load_json(message.removeprefix(codecs.BOM_UTF8))
        except (ValueError, RecursionError):
            continue
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, dict))


def _named_fields(options: ReadOptions) -> list[str]:
    schema = options.schema()
    roles = options.decision, schema.id, schema.time, schema.sensor, schema.value
    bounds = chain(*options.intervals.values())
    return [*filter(None, roles), *map(schema.path, schema.attributes), *bounds]


def _is_nested(first: dict[str, Any], options: ReadOptions) -> bool:
    """Whether nested fields count as columns: if asked for, or if the numbers are all there."""
    return _has_named_path(first, options) or bool(options.readings) or nests_numbers(first)


def _has_named_path(found: dict[str, Any], options: ReadOptions) -> bool:
    return any("." in path and path not in found for path in _named_fields(options))


def has_wrapping(messages: list[bytes], options: ReadOptions) -> bool:
    """Whether the table's fields lie in an envelope or in nested objects of these messages."""
    bare = [message.removeprefix(codecs.BOM_UTF8) for message in messages]
    plain = Unpacker([]).plain(bare)
    is_opened = any(new and new != old for old, new in zip(bare, plain, strict=True))
    return is_opened or any(_has_named_path(found, options) for found in objects_in(plain))


def nests_numbers(found: dict[str, Any]) -> bool:
    """Whether it has hardly a number outside its nested objects and several in them, or nothing."""
    outer = {name: value for name, value in found.items() if not name.startswith("@")}
    inner = {path: value for path, value in walk(found) if path not in found}
    outer_numbers, inner_numbers = (
        sum(number(value) is not None or isinstance(value, list) for value in part.values())
        for part in (outer, inner)
    )
    all_nested = len(inner) > 1 and all(isinstance(value, dict) for value in outer.values())
    return all_nested or outer_numbers <= 1 < inner_numbers


def row_of(found: dict[str, Any], is_nested: bool) -> Row:
    if not is_nested:
        return {key: _cell(part) for key, part in found.items()}
    # In the message's order, but a time is not last, where it would pass for the class.
    order = sorted(found, key=lambda name: plain_name(name) not in TIME_NAMES)
    paths, present = (
        (path for name in order for path, _ in walk({name: found[name]})),
        by_path(found),
    )
    return {path: _cell(present[path]) for path in paths if not isinstance(present[path], dict)}


def _sample(
    batches: Iterable[Batch], options: ReadOptions, is_nested: bool | None = None
) -> list[Row]:
    """It ends early if objects keep bringing new fields, since each field becomes a column."""
    sample, fields, cells = list[Row](), set[str](), 0
    unpacker = Unpacker(_named_fields(options))
    sensors = (
        _Sensors(options.readings.name) if options.readings and options.readings.name else None
    )
    for _, messages in batches:
        wanted = max(_FIRST_OBJECTS - len(sample), _LATER_OBJECTS)
        picked = unpacker.plain(messages[:: len(messages) // wanted + 1])
        novel = sensors.first_readings(messages) if sensors else []
        for found in chain(islice(objects_in(picked), wanted), objects_in(novel)):
            if is_true(found.get(DELETED)) and len(found) <= 2:  # it says nothing of the columns
                continue
            is_nested = _is_nested(found, options) if is_nested is None else is_nested
            fields.update(row := row_of(found, is_nested))
            cells += len(row)
            if len(sample) * len(fields) > 2 * cells + _BATCH_CELLS:
                return sample
            sample.append(row)
    return sample


class _Sensors:
    """Finds a reading of each sensor, so that the sample lacks none, however rare."""

    def __init__(self, field: str) -> None:
        self._unpacker, self._seen = Unpacker([field]), set[str]()

    def first_readings(self, messages: list[bytes]) -> list[bytes]:
        novel = []
        for piece in self._unpacker.scan(self._unpacker.unpack(messages)):
            found = np.flatnonzero(piece.fields[:, SLOT] == 0)
            names = labels(piece.text, np.ascontiguousarray(piece.fields[found, 1:3]))
            firsts = found[np.unique(names.codes, return_index=True)[1]]
            rows = np.searchsorted(piece.objects[:, LAST_FIELD], firsts, side="right")
            for name, row in zip(names.texts, rows.tolist(), strict=True):
                if name not in self._seen and len(self._seen) <= MAX_ATTRIBUTES:
                    self._seen.add(name)
                    novel.append(piece.source(row))
        return novel


def _cell(value: object) -> str:
    """A value as a table would hold it."""
    if isinstance(value, dict) or (isinstance(value, list) and not _is_pair(value)):
        return _NESTED
    text = cell_text(value).encode(errors="replace").decode()
    if len(text) > MAX_TEXT_LENGTH:  # no value of any kind, so it need only stay distinct
        return f"{text[:MAX_TEXT_LENGTH]}{crc32(text.encode())}"
    return text


def _is_pair(value: list[object]) -> bool:
    return len(value) == 2 and not any(isinstance(part, list | dict) for part in value)


def _infer(
    name: str, kind: str, sample: list[Row], options: ReadOptions, window_seconds: float = 0
) -> tuple[Layout, FileHints]:
    """Infer as for a table whose columns are the sample's fields."""
    # The longest object gives the order, so that a field missing from the first cannot come last.
    longest = max(sample, key=len)
    fields = dict.fromkeys(chain(longest, *sample))
    usual = {key for key in fields if 2 * sum(key in row for row in sample) > len(sample)}
    held = {key: {row.get(key) or "" for row in sample[:100]} - {""} for key in fields}
    named = _named_fields(options)
    nested = [key for key in fields if key not in named and held[key] == {_NESTED}]
    unusable = {"", *nested, *({DELETED} - usual)}
    unusable |= {key for key in fields if key.encode(errors="replace").decode() != key}
    names = [key for key in fields if key not in unusable]
    if not names:
        raise DataError(
            f"{name} has no field with a plain value{f', only {some([*fields])}' * bool(fields)}. "
            "Write one object for each row, on a line of its own."
        )
    if last := next((name for name in reversed(names) if name in usual), None):
        names.append(names.pop(names.index(last)))
    rows = [[row.get(key, "") for key in names] for row in sample]
    chunk = Chunk.of_rows(rows, range(len(rows)))
    table = TableProfile(Source(name, kind, names, lambda _: iter([chunk])), options)
    layout, marks = infer_layout(table)

    field, schema = dict(zip(table.names, names, strict=True)), layout.schema
    roles = {role: getattr(schema, role) for role in ("decision", "id", "time", "sensor", "value")}
    roles |= {role: field[name] for role, name in roles.items() if name}
    order, units = table.date_order(schema.time, window_seconds), table.units(layout.columns)
    layout = replace(
        layout,
        notes=tuple(dict.fromkeys([*table.notes, *layout.notes])),
        schema=replace(schema, **roles),
        columns={key: tuple(field.get(c, c) for c in own) for key, own in layout.columns.items()},
        ignored={**layout.ignored, **dict.fromkeys(nested, "nested")},
    )
    units = {field[column]: unit for column, unit in units.items()}
    marks = {field[column]: mark for column, mark in marks.items()}
    classes = table.missing_classes(schema.decision)
    return layout, FileHints(layout.columns, options.missing, classes, order, units, marks)


class JsonReader:
    def __init__(
        self, layout: Layout, hints: FileHints, messages: Callable[[], Iterable[Batch]]
    ) -> None:
        self.layout, self._messages = layout, messages
        self.texts: dict[float, str] = {}
        self.unit: Unit = "row" if layout.format == _WRAPPED else "line"
        self._decoder = JsonDecoder(layout.schema, file=hints)

    def batches(self) -> Iterator[Decoded]:
        most = min(BATCH_ROWS, _BATCH_CELLS // len(self.layout.schema.attributes))
        for all_lines, listed in self._messages():
            messages = Blobs.of(listed)
            for start, end in runs(self._decoder.estimate_objects(messages), most):
                lines, decoded = all_lines[start:end], self._decoder.decode(messages[start:end])
                rejections = _on_lines(decoded.rejections, lines, self.unit)
                self.texts |= decoded.texts
                yield replace(decoded, rejections=rejections, records=lines[decoded.records])


def json_messages(file: Input, encoding: str) -> tuple[str, Callable[[], Iterable[Batch]]]:
    """The file's kind, and what yields its messages from the start."""
    first = next(lines_of(file.blocks(encoding)))[1][:10]
    whole = [next(objects_in([line]), None) is not None for line in first]
    # One JSON value cannot go on after a whole first line. A long line may only seem whole.
    starts_whole = any(whole[:1]) and len(first[0]) <= _SAMPLED_BYTES
    is_lines = len(whole) > 1 and (starts_whole or 2 * sum(whole) > len(whole))
    value = None if is_lines else _whole(file, encoding)
    return value or ("JSON Lines", lambda: lines_of(file.blocks(encoding)))


def read_entries(
    file: Input, encoding: str
) -> tuple[list[str], Callable[[Sequence[str]], tuple[list[Entry], list[Rejection]]]]:
    """The paths of a sample's fields, and what reads some of them from every object."""
    _, batches = json_messages(file, encoding)

    def read(fields: Sequence[str]) -> tuple[list[Entry], list[Rejection]]:
        decoder, entries, rejections = EntryDecoder(fields), list[Entry](), list[Rejection]()
        for lines, messages in batches():
            decoded = decoder.decode(messages)
            entries += [replace(e, record=int(lines[e.record])) for e in decoded.entries]
            rejections += _on_lines(decoded.rejections, lines)
        return entries, rejections

    sample = _sample(batches(), ReadOptions(), is_nested=True)
    return list(dict.fromkeys(chain(*sample))), read


def _on_lines(rejections: list[Rejection], lines: Ints, unit: Unit = "line") -> list[Rejection]:
    return [replace(r, record=int(lines[r.record]), unit=unit) for r in rejections]


def _no_object(name: str, batches: Iterable[Batch]) -> DataError:
    first = [line for _, lines in islice(batches, 1) for line in lines[:1]]
    causes = (f" Its first line: {r.message}" for r in EntryDecoder([]).decode(first).rejections)
    remedy = "Write each on a line of its own, in UTF-8, as `jq -c` does."
    return DataError(f"{name} holds no JSON object.{next(causes, '')} {remedy}")


def open_json(
    file: Input, encoding: str, options: ReadOptions, window_seconds: float
) -> JsonReader:
    kind, messages = json_messages(file, encoding)
    if not (sample := _sample(messages(), options)):
        raise _no_object(file.name, messages())
    return JsonReader(*_infer(file.name, kind, sample, options, window_seconds), messages)


def open_standard_input(options: ReadOptions) -> JsonReader:
    name, arriving, first = "standard input", lines_of(arriving_lines()), list[Batch]()
    # As for a topic, nothing is then inferred, so nothing is waited for.
    if options.attributes and (options.time or not options.readings):
        schema = options.schema()
        if not schema.raw and schema.id in (None, KEY):
            schema = replace(schema, id="id")
        layout = Layout(name, "JSON Lines", schema, options.intervals)
        missing, units = options.missing, dict.fromkeys(chain(*options.intervals.values()), "")
        hints = FileHints(options.intervals, missing, MISSING_TEXTS.union(missing), None, units)
    else:
        sample: list[Row] = []
        for batch in islice(arriving, _FIRST_READS):
            first.append(batch)
            if sample := _sample([batch], options):
                break
        else:
            raise _no_object(name, first)
        layout, hints = _infer(name, "JSON Lines", sample, options)
    messages = chain(first, arriving)
    return JsonReader(layout, hints, lambda: messages)
