"""What to tell an operator whose table cannot go on. Whatever can be kept is offered first."""

import shlex

from streamred.engine.state import IncompatibleSettingsError
from streamred.service.durability.entries import Mark, Step
from streamred.service.errors import InputLostError, TombstonesLostError, UnapprovedChangeError

_RESTORE = "If a backup or another instance has a newer snapshot, copy it to `snapshots.path`."


def with_remedy(
    error: Exception, table: str, base: Mark | None = None, head: Step | None = None
) -> Exception:
    """`base` is the newest step that can be rebuilt, and `head` the journal's newest."""
    reset = _command("reset", table, " --from earliest")
    if isinstance(error, UnapprovedChangeError):
        remedy = f"If that is a slip, correct it. To allow it, run {_command('apply', table)}."
    elif isinstance(error, IncompatibleSettingsError):
        remedy = f"The new setting needs an empty table, which {reset} makes."
    elif isinstance(error, TombstonesLostError) and error.is_topic_whole:
        remedy = (
            f"The topic has every key that lives, so {reset} rebuilds the table exactly. "
            f"To keep the table as it is instead, run {_command('skip', table)}."
        )
    elif isinstance(error, InputLostError) and base:
        remedy = (
            f"To go on from there and keep the table's {base.step.objects:,} objects, run "
            f"{_command('skip', table)}. It shows what would be given up."
        )
        if head and head.sequence > base.step.sequence:
            remedy = f"{_RESTORE} That keeps all {head.objects:,} objects. {remedy}"
    elif isinstance(error, InputLostError):
        remedy = f"{_RESTORE} If there is none, {reset} starts again from what the input has."
    else:
        return error
    return type(error)(f"{error} {remedy}")


def snapshot_elsewhere(error: Exception, table: str, place: str, instance: str) -> str:
    return (
        f"its snapshot is with instance {instance}, at {place}. Start that instance, or copy "
        "the table's folder from there to this one's `snapshots.path`. This instance cannot "
        f"rebuild it alone: {error} If that snapshot is gone for good, {_command('skip', table)} "
        "shows what can be kept."
    )


def _command(name: str, table: str, options: str = "") -> str:
    return f"`streamred {name} --table {shlex.quote(table)}{options}`"
