"""The daemon's Prometheus metrics. Their names are public: docs/reference/metrics.md lists each."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from math import nan
from typing import TYPE_CHECKING, Any, Literal, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from streamred.model.decoded import REASONS
from streamred.model.results import Summary
from streamred.model.verdicts import AttributeVerdict

if TYPE_CHECKING:
    from streamred.readings.aggregator import Counts
    from streamred.service.tables.interfaces import Role

Activity = Literal["read", "compute", "commit", "recover", "snapshot"]
TableState = Literal["standby", "recovering", "running", "waiting", "stopped"]

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60, 300)

# Kind, name, meaning, and the labels besides `table`.
_FAMILIES: list[tuple[Any, ...]] = [
    (Counter, "objects_accepted_total", "Objects accepted."),
    (Counter, "objects_rejected_total", "Objects and messages rejected.", "reason"),
    (Counter, "unknown_deletions_total", "Deletions of ids that were not held."),
    (Counter, "late_records_total", "Objects that arrived already outside the age window."),
    (Counter, "groups_total", "Groups applied."),
    (Counter, "reduct_changes_total", "Events published."),
    (Counter, "snapshot_written_bytes_total", "Bytes written for the snapshots that were stored."),
    (Counter, "errors_total", "Failures, by the stage that failed.", "stage"),
    (Gauge, "table_state", "1 for the state that the table is in.", "state"),
    (Gauge, "settings_pending", "1 while the table runs under its stored settings."),
    (Gauge, "objects", "Objects held."),
    (Gauge, "objects_limit", "The most objects that the table may hold."),
    (Gauge, "dependency_ratio", "Share of the held objects in the positive region."),
    (Gauge, "kept_ratio", "Share of the positive region that the reduct keeps."),
    (Gauge, "accuracy_ratio", "Balanced accuracy on objects not yet seen.", "predictor"),
    (Gauge, "reduct_attributes", "Attributes in the reduct."),
    (Gauge, "attribute_selected", "1 while the attribute is in the reduct.", "attribute"),
    (Gauge, "reduct_version", "Version of the latest event."),
    (Gauge, "consumer_lag_records", "Input offsets not yet applied.", "partition"),
    (Gauge, "last_group_timestamp_seconds", "When the latest group was applied."),
    (Gauge, "last_snapshot_timestamp_seconds", "When the latest snapshot was stored."),
    (Histogram, "group_duration_seconds", "Time to apply and commit a group."),
    (Histogram, "event_delay_seconds", "Time from a group's oldest record to its event."),
    (Histogram, "snapshot_duration_seconds", "Time to store a snapshot."),
    (Gauge, "label_lag_records", "Offsets of the labels' topic not yet applied.", "partition"),
]
# Only a table of raw readings has these. Kind, name, meaning, and the field of `Counts`.
_OF_READINGS: list[tuple[Any, str, str, str]] = [
    (Counter, "readings_total", "Readings accepted.", "readings"),
    (Counter, "late_readings_total", "Readings for a window that had closed.", "late_readings"),
    (Counter, "dropped_readings_total", "Readings whose object had left.", "expired_readings"),
    (Counter, "unlisted_readings_total", "Readings of no listed sensor.", "unlisted"),
    (Counter, "relabelled_objects_total", "Objects whose class changed or went.", "relabelled"),
    (Counter, "windows_closed_early_total", "Windows that a limit cut short.", "closed_early"),
    (Counter, "windows_dropped_total", "Windows without a class, dropped at the limit.", "dropped"),
    (Gauge, "keys", "Keys that have a window or a span.", "keys"),
    (Gauge, "spans", "Spans of labels held.", "spans"),
    (Gauge, "open_windows", "Windows that have not closed yet.", "open"),
    (Gauge, "waiting_objects", "Closed windows that wait for a label.", "waiting"),
    (Gauge, "straddling_windows", "Windows left out for want of a single class.", "left_out"),
]
_LAGS = {"input": "consumer_lag_records", "labels": "label_lag_records"}


_MOST_VERDICTS = 200  # for one table; the attributes that are left out were never used
Verdicts = Callable[[], Mapping[str, AttributeVerdict]]


class _VerdictCollector(Collector):
    """Asked at each scrape, since the shares change with time alone."""

    def __init__(self) -> None:
        self.tables: dict[str, Verdicts] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ["table", "attribute"]
        verdicts = GaugeMetricFamily(
            "streamred_attribute_verdict",
            "1 for the attribute's verdict.",
            labels=[*labels, "verdict"],
        )
        shares = GaugeMetricFamily(
            "streamred_attribute_tenure_ratio", "Share of the time in the reduct.", labels=labels
        )
        for table, ask in self.tables.copy().items():
            ranked = sorted(ask().items(), key=lambda pair: _interest(pair[1]))
            for name, one in ranked[:_MOST_VERDICTS]:
                verdicts.add_metric([table, name, one.verdict], 1)
                shares.add_metric([table, name], one.share)
        yield from (verdicts, shares)


def _interest(one: AttributeVerdict) -> tuple[bool, bool, float]:
    return one.verdict == "unused", one.verdict == "silent", -one.share


class Metrics:
    """One for the process."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        shared: dict[str, Any] = {"namespace": "streamred", "registry": self.registry}
        build = Gauge("build_info", "Always 1.", ["version"], **shared)
        build.labels(version("streamred")).set(1)
        self._reloaded = Gauge(
            "config_last_reload_successful", "0 while the file is refused.", **shared
        )
        self._reloaded_at = Gauge(
            "config_last_reload_success_timestamp_seconds", "When it was last taken.", **shared
        )
        self._families, self._verdicts = {}, _VerdictCollector()
        self.registry.register(self._verdicts)
        for kind, name, meaning, *labels in _FAMILIES + [family[:3] for family in _OF_READINGS]:
            buckets = {"buckets": _SECONDS} if kind is Histogram else {}
            self._families[name] = kind(name, meaning, ["table", *labels], **shared, **buckets)

    def state(self, table: str, state: TableState) -> None:
        """Every instance reports this for every table, also for those that it does not own."""
        for name in get_args(TableState):
            self._families["table_state"].labels(table, name).set(name == state)

    def forget(self, table: str) -> None:
        """For one that has left the configuration, after its own series have been removed."""
        self._families["table_state"].remove_by_labels({"table": table})

    def reloaded(self, *, succeeded: bool) -> None:
        self._reloaded.set(succeeded)
        if succeeded:
            self._reloaded_at.set_to_current_time()

    def table(self, name: str, attributes: Iterable[str], limit: int) -> "TableMetrics":
        """Start a table's series at zero. `limit` is its `max_objects`."""
        return TableMetrics(self._families, self._verdicts.tables, name, attributes, limit)


class TableMetrics:
    """One table's series. Safe to call from any thread, and harmless after `remove`."""

    def __init__(
        self,
        families: Mapping[str, Any],
        verdicts: dict[str, Verdicts],
        table: str,
        attributes: Iterable[str],
        limit: int,
    ) -> None:
        self._families, self._verdicts, self._table = families, verdicts, table

        def each(name: str, values: Iterable[str]) -> dict[str, Any]:
            return {value: families[name].labels(table, value) for value in values}

        plain = [name for _, name, _, *labels in _FAMILIES if not labels]
        self._series = {name: families[name].labels(table) for name in plain}
        self._rejected = each("objects_rejected_total", REASONS)
        self._errors = each("errors_total", get_args(Activity))
        self._selected: dict[str, Any] = {}
        self._accuracies = each("accuracy_ratio", ["reduct", "all", "chance"])
        for series in self._accuracies.values():
            series.set(nan)  # zero would say that every prediction was wrong
        self._removed = False
        self.attributes(attributes)
        self.limit(limit)

    def attributes(self, names: Iterable[str]) -> None:
        """The table's, which can change with its settings."""
        family = self._families["attribute_selected"]
        family.remove_by_labels({"table": self._table})
        self._selected = {name: family.labels(self._table, name) for name in names}

    def verdicts(self, ask: Verdicts) -> None:
        self._verdicts[self._table] = ask

    def settings_pending(self, pending: bool) -> None:
        self._series["settings_pending"].set(pending)

    def limit(self, objects: int) -> None:
        """Without `max_objects`, it falls as the other tables grow."""
        self._series["objects_limit"].set(objects)

    def group(
        self,
        seconds: float,
        accepted: int,
        reasons: Iterable[str] = (),
        unknown_deletions: int = 0,
        late: int = 0,
    ) -> None:
        """Count a committed group. `reasons` has an entry for each rejection."""
        self._series["groups_total"].inc()
        self._series["objects_accepted_total"].inc(accepted)
        self._series["unknown_deletions_total"].inc(unknown_deletions)
        self._series["late_records_total"].inc(late)
        self._series["group_duration_seconds"].observe(seconds)
        self._series["last_group_timestamp_seconds"].set(time.time())
        for reason in reasons:
            self._rejected[reason].inc()

    def event(self, delay_seconds: float | None = None) -> None:
        """Count a published event. A producer's clock may run ahead of ours."""
        self._series["reduct_changes_total"].inc()
        if delay_seconds is not None:
            self._series["event_delay_seconds"].observe(max(delay_seconds, 0))

    def summary(self, summary: Summary, version: int) -> None:
        """Show the table as it stands, after a group or a recovery."""
        self._series["objects"].set(summary.objects)
        self._series["dependency_ratio"].set(summary.dependency)
        self._series["kept_ratio"].set(summary.kept)
        self._series["reduct_attributes"].set(len(summary.reduct))
        self._series["reduct_version"].set(version)
        reduct = set(summary.reduct)
        for attribute, series in self._selected.items():
            series.set(attribute in reduct)
        shown = summary.evidence
        shares = (shown.accuracy, shown.accuracy_all, shown.chance) if shown else (nan, nan, nan)
        for series, share in zip(self._accuracies.values(), shares, strict=True):
            series.set(share)

    def readings(self, now: "Counts", before: "Counts", unlisted: int = 0) -> None:
        """The totals in `Counts` outlive the process, and the counters start at zero."""
        values, earlier = vars(now) | {"unlisted": unlisted}, vars(before) | {"unlisted": 0}
        for kind, name, _, field in () if self._removed else _OF_READINGS:
            series = self._families[name].labels(self._table)
            if kind is Gauge:
                series.set(values[field])
            else:
                series.inc(values[field] - earlier[field])

    def lag(self, by_partition: Mapping[int, float], role: "Role" = "input") -> None:
        for partition, records in by_partition.items():
            if not self._removed:
                self._families[_LAGS[role]].labels(self._table, partition).set(records)

    def snapshot(self, seconds: float, written_bytes: int) -> None:
        self._series["snapshot_written_bytes_total"].inc(written_bytes)
        self._series["snapshot_duration_seconds"].observe(seconds)
        self._series["last_snapshot_timestamp_seconds"].set(time.time())

    def error(self, activity: Activity) -> None:
        self._errors[activity].inc()

    def remove(self) -> None:
        """Drop the series, so that only the table's owner reports it."""
        self._removed = True
        self._verdicts.pop(self._table, None)
        for name, family in self._families.items():
            if name != "table_state":
                family.remove_by_labels({"table": self._table})
