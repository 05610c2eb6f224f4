"""What a table would lose under other settings, worked out on a copy without its values."""

from math import inf

from streamred.engine.state import Meta, convert
from streamred.engine.storage.retention import Retention
from streamred.engine.storage.store import Columns, Store
from streamred.model.results import Discarded, Work
from streamred.model.settings.reduct import Settings


def discarded(
    store: Store, meta: Meta, arrays: Columns, settings: Settings, now: float | None
) -> Discarded:
    """`meta` and `arrays` are the state of the table that `store` holds."""
    meta, converted = convert(meta, arrays, settings)
    trial = Store(settings, converted, meta.classes, meta.seen)
    Retention(trial, Work()).load(meta, converted)
    old, new = ((s.window and s.window.age) or inf for s in (store.settings, settings))
    if now is not None and new < old:
        living = trial.living()
        ages = now - trial.column("times")[living]
        trial.kill(living[(ages >= new) & (ages < old)])
    values = {
        name: count
        for column, name in enumerate(store.settings.attributes)
        if name not in settings.attributes and (count := store.count_values(column))
    }
    return Discarded(store.held - trial.held, values)
