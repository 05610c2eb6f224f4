"""What to tell an operator whose table cannot go on. Whatever can be kept is offered first."""

import shlex

from streamred.engine.state import IncompatibleSettingsError
from streamred.service.durability.entries import Mark, Step
from streamred.service.errors import InputLostError, TombstonesLostError, UnapprovedChangeError


def with_remedy(error: Exception, table: str, base: Mark | None = None) -> Exception:
    """`base` is the newest step that can be rebuilt."""
    reset = _command("reset", table, " --from earliest")
    if isinstance(error, UnapprovedChangeError):
        remedy = f"If that is a slip, correct it. To allow it, run {_command('apply', table)}."
    elif isinstance(error, IncompatibleSettingsError):
        remedy = f"The new setting needs an empty table, which {reset} makes."
    elif isinstance(error, TombstonesLostError):
        remedy = (
            f"The topic has every key that lives, so {reset} rebuilds the table exactly. "
            f"To keep the table as it is instead, run {_command('skip', table)}."
        )
    elif isinstance(error, InputLostError) and base:
        remedy = (
            f"To go on from there and keep the table's {base.step.objects:,} objects, run "
            f"{_command('skip', table)}. It shows what would be given up."
        )
    elif isinstance(error, InputLostError):
        remedy = (
            "If a backup or another instance has a snapshot, copy its folder to `snapshots.path`. "
            f"If there is none, {reset} starts again from what the input has."
        )
    else:
        return error
    return type(error)(f"{error} {remedy}")


def snapshot_elsewhere(error: Exception, table: str, head: Step) -> str:
    place = f"at {head.snapshots}" if head.snapshots else "in its `snapshots.path`"
    return (
        f"its snapshot is with instance {head.instance}, {place}. Start that instance, or copy "
        "the table's folder from there to this one's `snapshots.path`. This instance cannot "
        f"rebuild it alone: {error} If that snapshot is gone for good, {_command('skip', table)} "
        "shows what can be kept."
    )


def _command(name: str, table: str, options: str = "") -> str:
    return f"`streamred {name} --table {shlex.quote(table)}{options}`"
