"""What new settings would do to the objects that a table holds."""

import time

from streamred.config.model import TableConfig
from streamred.engine.reducer import Reducer
from streamred.engine.state import IncompatibleSettingsError
from streamred.service.durability.entries import Setup

_NAMED_ATTRIBUTES = 5


def configured_setup(table: TableConfig, topic_id: str) -> Setup:
    schema = table.schema()
    return Setup.of(str(table.input.topic), topic_id, schema, table.settings(schema))


def describe_loss(reducer: Reducer, old: Setup, new: Setup) -> str | None:
    """What the change would discard, if anything. Raises if the held objects cannot serve it."""
    _check_meaning(old, new)
    discarded, losses = reducer.would_discard(new.settings.live(), time.time()), []
    if discarded.objects:
        losses.append(f"{discarded.objects:,} of the {len(reducer):,} objects held")
    if values := discarded.values:
        named = ", ".join(map(repr, list(values)[:_NAMED_ATTRIBUTES]))
        more = len(values) - _NAMED_ATTRIBUTES
        others = f" and {more:,} more attributes" if more > 0 else ""
        losses.append(f"{sum(values.values()):,} values of {named}{others}")
    if not losses:
        return None
    fields = "attributes", "window", "upsert"
    changed = [f"`{f}`" for f in fields if getattr(old.settings, f) != getattr(new.settings, f)]
    return f"the new {' and '.join(changed) or 'settings'} would discard {', and '.join(losses)}."


def _check_meaning(old: Setup, new: Setup) -> None:
    """Refuse a new way of reading under which the held objects would mean something else."""
    before, after = old.schema, new.schema
    kept = set(before.attributes) & set(after.attributes)
    flipped = sorted(kept & (set(before.categories) ^ set(after.categories)))
    if old.topic != new.topic:
        problem = f"input: the objects held came from topic {old.topic}."
    elif before.decision != after.decision:
        problem = f"decision: the objects held have their classes from {before.decision!r}."
    elif flipped:
        problem = f"categories: the objects held have {flipped[0]!r} as the other kind."
    elif after.upsert and before.id != after.id:
        problem = f"id: the objects held have their ids from {before.id!r}."
    else:
        return
    raise IncompatibleSettingsError(f"{problem} Set it back to keep them.")
