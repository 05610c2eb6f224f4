"""What new settings would do to the objects that a table holds."""

import time
from dataclasses import replace

from streamred.config.model import TableConfig
from streamred.engine.state import IncompatibleSettingsError
from streamred.kafka.cluster import Cluster
from streamred.model.settings.readings import Labels
from streamred.service.durability.entries import Setup, TopicName
from streamred.service.sources.input_topic import find_input, topics_of
from streamred.service.sources.span_file import COLUMNS, awaiting_file, input_format
from streamred.service.tables.pipeline import Pipeline

_NAMED_ATTRIBUTES = 5
# The settings that decide which readings share a window, and which spans there are.
_FIXED = [
    ("readings", "made", ("every", "by")),
    ("labels", "labelled", COLUMNS),
]


def configured_setup(table: TableConfig, stored: Setup) -> Setup:
    """With the ids of the topics that are read so far, since no others would be accepted."""
    ids = {topic.name: topic.id for topic in stored.topics().values()}
    topics = {role: TopicName(name, ids.get(name, "")) for role, name in topics_of(table).items()}
    # Or else a class, a category or an id that is held with its spaces would get a twin without.
    schema = replace(table.schema(), verbatim=stored.schema.verbatim)
    form = input_format(table, schema, stored.form().labels or Labels())
    return Setup.of(topics, form, table.settings(form.schema))


def present_setup(cluster: Cluster, table: TableConfig, *, wait: bool = False) -> Setup:
    """By its topics and its file of labels as they are now. `wait` is as in `find_input`."""
    topics = {
        role: TopicName(name, find_input(cluster, name, None, wait=wait).id)
        for role, name in topics_of(table).items()
    }
    with awaiting_file(wait):
        form = input_format(table, table.schema())
    return Setup.of(topics, form, table.settings(form.schema))


def describe_loss(pipeline: Pipeline, old: Setup, new: Setup) -> str | None:
    """What the change would discard, if anything. Raises if the held objects cannot serve it."""
    if problem := _other_windows(old, new) or _other_meaning(old, new):
        raise IncompatibleSettingsError(f"{problem} Set it back to keep them.")
    losses = _discarded(pipeline, old, new), _relabelled(pipeline, old, new)
    return " And ".join(filter(None, losses)) or None


def _discarded(pipeline: Pipeline, old: Setup, new: Setup) -> str | None:
    reducer, counts = pipeline.reducer, pipeline.aggregation.counts()
    discarded, losses = reducer.would_discard(new.settings.live(), time.time()), []
    if discarded.objects:
        losses.append(f"{discarded.objects:,} of the {len(reducer):,} objects held")
    if values := discarded.values:
        named = ", ".join(map(repr, list(values)[:_NAMED_ATTRIBUTES]))
        more = len(values) - _NAMED_ATTRIBUTES
        others = f" and {more:,} more attributes" if more > 0 else ""
        losses.append(f"{sum(values.values()):,} values of {named}{others}")
    windows = counts.open + counts.waiting + counts.left_out if counts else 0
    if windows and set(old.settings.attributes) - set(new.settings.attributes):
        losses.append(f"their readings in {windows:,} windows that are not in the table yet")
    if not losses:
        return None
    fields = "attributes", "window", "upsert"
    changed = [f"`{f}`" for f in fields if getattr(old.settings, f) != getattr(new.settings, f)]
    return f"the new {' and '.join(changed) or 'settings'} would discard {', and '.join(losses)}."


def _relabelled(pipeline: Pipeline, old: Setup, new: Setup) -> str | None:
    before, after = (setup.labels.default if setup.labels else None for setup in (old, new))
    if before == after or before not in pipeline.reducer.classes:
        return None
    fate = f"give the class {after!r} to" if after else "take out of the table"
    return f"the new `labels.default` would {fate} the objects that are {before!r} by default."


def _other_windows(old: Setup, new: Setup) -> str | None:
    """As `_other_meaning`, for readings and their labels."""
    for section, made, fields in _FIXED:
        before, after = getattr(old, section), getattr(new, section)
        if (before is None) != (after is None):
            return f"{section}: the objects held were {made} {'with' if before else 'without'} it."
        for field in fields if before else ():
            if (value := getattr(before, field)) != getattr(after, field):
                return f"{section}.{field}: the objects held were {made} with {_shown(value)}."
    if old.readings and old.schema.time != new.schema.time:
        return f"time: the objects held were made with {_shown(old.schema.time)}."
    if (old.labels_topic and old.labels_topic.name) != (new.labels_topic and new.labels_topic.name):
        source = f"topic {old.labels_topic.name}" if old.labels_topic else "a file"
        return f"labels.input: the objects held have their classes from {source}."
    return None


def _shown(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:g} seconds"
    return "it unset" if value is None else repr(value)


def _other_meaning(old: Setup, new: Setup) -> str | None:
    """Why the held objects would mean something else under the new way of reading, if so."""
    before, after = old.schema, new.schema
    kept = set(before.attributes) & set(after.attributes)
    flipped = sorted(kept & (set(before.categories) ^ set(after.categories)))
    if old.topic != new.topic:
        return f"input: the objects held came from topic {old.topic}."
    if before.decision != after.decision:
        return f"decision: the objects held have their classes from {before.decision!r}."
    if flipped:
        return f"categories: the objects held have {flipped[0]!r} as the other kind."
    if after.upsert and before.id != after.id:
        return f"id: the objects held have their ids from {before.id!r}."
    return None
