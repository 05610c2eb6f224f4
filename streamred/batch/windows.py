"""All the windows of a table of raw readings. Memory follows the windows, not the readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from streamred.formats.files.logs import Log, read_log
from streamred.formats.files.opening import open_table
from streamred.formats.inference.notes import some
from streamred.formats.schema import LoadedTable
from streamred.model.decoded import Rejections, skipped
from streamred.model.errors import DataError
from streamred.model.group import Group
from streamred.model.schema import NO_CLASS
from streamred.model.settings.readings import Readings, Span
from streamred.model.settings.reduct import Settings
from streamred.model.settings.table import TableOptions
from streamred.readings.aggregator import Aggregator, Counts


@dataclass(frozen=True)
class _NoTable:
    """No window closes before the end, so the aggregator never looks one up."""

    settings: Settings

    def holds(self, ids: Sequence[str]) -> NoReturn:
        raise RuntimeError("A window was closed before the readings had ended.")

    find = holds


def read_windows(
    data: Any, options: TableOptions, readings: Readings, classes: Any = None, spans: Any = None
) -> LoadedTable:
    """`spans` is a frame that stands for the file of `labels`. Objects go by key, then by time."""
    log = None
    if labels := options.labels:
        given = labels.input.file if spans is None and labels.input else spans
        log = read_log(given, labels, readings.by)
        options = replace(options, labels=log.labels)
    reader = open_table(data, options, classes)
    layout, rejections = reader.layout, Rejections()
    aggregator = Aggregator(readings, options.labels, _NoTable(options.settings(layout.schema)))
    for batch in reader.batches():
        rejections.extend(batch.rejections)
        if options.decision == NO_CLASS:  # only a window that has a class becomes an object
            batch.group.classes[:] = NO_CLASS
        if len(batch.group):
            aggregator.gather(batch.group)
    objects = aggregator.process(spans=log.spans if log else (), final=True)
    objects = replace(objects, deleted=None, clock_times=None, retracts=None)
    counts = aggregator.counts()
    if not len(objects):
        raise DataError(f"{layout.source} makes no object. {_why_none(counts, readings, log)}")

    made = f"{counts.readings:,} readings make {len(objects):,} windows of {readings.every:g} s"
    if counts.left_out:
        cause = "straddle the edge of a span" if log else "have readings of two classes"
        made += f", without {counts.left_out:,} that {cause}"
    layout = replace(
        layout,
        format=f"{layout.format}: {made}",
        schema=replace(layout.schema, decision=log.labels.decision or "") if log else layout.schema,
        notes=(*layout.notes, *(_notes(log, aggregator.spans(), objects, counts) if log else ())),
    )
    order = np.argsort(np.asarray(objects.ids))
    return LoadedTable(layout, objects[order], rejections, reader.texts)


def _why_none(counts: Counts, readings: Readings, log: Log | None) -> str:
    if not counts.readings:
        return "It has no reading of the attributes. Check their names."
    if log and not counts.left_out:
        return f"No span in {log.name} touches a window. Check that their keys and times agree."
    cause = "straddle the edge of a span" if log else "have readings of more than one class"
    return f"{counts.left_out:,} windows of {readings.every:g} s {cause}. Try a shorter --every."


def _notes(log: Log, spans: list[Span], objects: Group, counts: Counts) -> Iterator[str]:
    """`spans` are those that the log's own corrections leave."""
    yield from log.notes
    if log.rejections:
        yield skipped(log.rejections, f"spans in {log.name}")
    if unlabelled := counts.waiting + counts.dropped:
        yield (
            f"{unlabelled:,} windows touch no span, and were left out. "
            "--default-class gives them a class."
        )
    classes = {span.decision for span in spans}
    if log.labels.by and objects.ids is not None and log.labels.default:
        keys = {name.rpartition("@")[0] for name in objects.ids.tolist()}
        if strangers := sorted({span.key for span in spans} - keys):
            yield (
                f"{log.name} has spans for {some(strangers)}, and no window has such a key. "
                f"They have {some(sorted(keys))}."
            )
    spellings: dict[str, str] = {}
    for name in sorted({*classes, *filter(None, [log.labels.default])}):
        if (other := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
            yield f"{some([other, name])} count as different classes. If not, spell them alike."
    if absent := sorted(classes - set(objects.classes.tolist())):
        starts = [span.start for span in spans if span.decision in absent]
        yield (
            f"No window lies wholly inside a span of {some(absent)}. Those start "
            f"{_period(starts)}, and the windows {_period(objects.times)}. Check the log's times, "
            "or try a shorter --every."
        )


def _period(seconds: Any) -> str:
    times = np.asarray(seconds).astype("datetime64[s]")
    return f"from {times.min()}Z to {times.max()}Z"
