"""How much memory a table takes, from counts that are at hand."""

from streamred.engine.pages import HUGE_PAGE_BYTES
from streamred.engine.regions import Regions
from streamred.engine.storage.retention import Retention, most_rows
from streamred.engine.storage.store import Store

# Allowances for temporary arrays of row numbers, and for the upserts' dict while it is rebuilt.
SCRATCH_PER_ROW = 64
UPSERT_SCRATCH_PER_ROW = 96
INDEX_COPIES = 1.5  # another band copies the keys, which are about half of an index
# The evidence and the index work on a few copies of a sample, which is of at most so many rows.
SAMPLED_ROWS = 512
SAMPLE_COPIES = 6
PARTLY_USED_PAGES = 3  # huge ones, where the values, their next array and the index's keys end


def in_use(store: Store, regions: Regions, retention: Retention) -> int:
    """Dead rows count until a compaction. Spare rows do not, since they take no pages."""
    rows = store.size * (_value_bytes(store) + store.row_bytes()) + store.id_bytes()
    return rows + regions.nbytes + retention.nbytes + retention.aside_bytes


def peak(store: Store, regions: Regions, retention: Retention) -> int:
    """With the most dead rows, while a snapshot is written and the index is rebuilt.

    A restore, or a change of settings just after one, holds no more copies than that.
    """
    settings, held = store.settings, store.held
    loses_rows = settings.window or settings.upsert or store.size > held
    rows = max(most_rows(held), store.size) if loses_rows and held else store.size
    values, ids = _value_bytes(store), store.id_bytes() // max(store.size, 1)
    # A snapshot copies the living rows. The small columns are also copied when they grow.
    stored = (rows + held) * (values + ids + store.row_bytes())
    index = int(INDEX_COPIES * regions.most_row_bytes())
    growing = rows * (store.row_bytes() + index + SCRATCH_PER_ROW)
    # Indexes are copied as they grow, and the log of departed ids for a snapshot too.
    indexes = 3 * retention.nbytes + (UPSERT_SCRATCH_PER_ROW * held if settings.upsert else 0)
    aside = 2 * retention.aside_bytes  # copied for a snapshot, or when it comes back
    sample = SAMPLE_COPIES * min(held, SAMPLED_ROWS) * values
    unused = min(stored, PARTLY_USED_PAGES * HUGE_PAGE_BYTES)  # a small table has no huge pages
    return stored + growing + indexes + aside + sample + unused


def _value_bytes(store: Store) -> int:
    return 2 * store.values.itemsize * len(store.settings.attributes)
