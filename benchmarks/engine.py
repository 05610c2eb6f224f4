"""A stream, through `run` and through `Reducer`. Each part yields rows of (work, result)."""

from collections import deque
from itertools import product

import numpy as np
import psutil

from benchmarks.harness import (
    ALPHA,
    GROUP,
    against_scan,
    groups_of,
    run_file,
    scan_pair,
    seconds,
    stream,
)
from streamred import Reducer, Window
from streamred.formats.files.opening import read_table
from streamred.model.settings.table import ReadOptions
from testkit import planted

REAL_TABLES = ("activities_200ms_acc.csv.gz", "beijing_3h.csv.gz")


def headline(bench):
    timings = {a: run_file(bench.csv(bench.objects), alpha=a) for a in (0.8, 0.6, "auto")}
    work = f"`run`, CSV of {bench.objects:,}"
    for alpha in 0.8, 0.6:
        yield f"{work}, α {alpha}", bench.against_scan(timings[alpha], bench.objects, alpha)
    ratio = timings["auto"].seconds / timings[0.8].seconds
    yield f"{work}, `alpha: auto`", f"**{ratio:.2f} × the time** of α 0.8: {timings['auto']}"


def shapes(bench):
    size = bench.objects // 2
    timings = {shape: run_file(bench.csv(size, shape), repeats=2) for shape in planted.SHAPES}
    for shape, timing in timings.items():
        ratio = timing.seconds / timings["plain"].seconds
        yield f"`run`, CSV of {size:,}, {shape}", f"**{ratio:.1f} × plain**: {timing}"


def growth(bench):
    sizes = [bench.objects * percent // 100 for percent in (1, 10, 100, 1000)]
    timings = [
        run_file(bench.csv(size), repeats=1 if size > bench.objects else 3) for size in sizes
    ]
    for size, timing in zip(sizes, timings, strict=True):
        yield f"`run`, CSV of {size:,}", bench.against_scan(timing, size)
    usual, large = timings[-2:]
    ratios = large.seconds / usual.seconds, large.peak_bytes / usual.peak_bytes
    yield "Ten times the objects", "**{:.1f} × the time, {:.1f} × the memory**".format(*ratios)
    if bench.plot:
        lo, hi, _ = bench.plant(sizes[1])
        scans = [
            scan_pair(lo, hi, t.reduct, 0.8) * n**2 / 2 for n, t in zip(sizes, timings, strict=True)
        ]
        _plot_growth(bench.plot, sizes, [timing.seconds for timing in timings], scans)


def _plot_growth(path, sizes, ours, scans):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(sizes, scans, "o-", color="grey", label="compiled scan, comparisons only")
    axes.loglog(sizes, ours, "o-", color="tab:blue", label="streamred run, whole command")
    axes.set(xlabel="objects", ylabel="seconds")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def library(bench):
    table = bench.plant(bench.objects)
    exact, tolerant = stream(*table), stream(*table, tolerance=0.01)
    yield f"Library, {bench.objects:,}", bench.against_scan(exact, bench.objects)
    yield (
        "… with tolerance 0.01",
        f"**{exact.seconds / tolerant.seconds:.1f} × the exact rate**: {tolerant}",
    )
    fitted = stream(*table, alpha="auto")
    yield "… with `alpha: auto`", f"**{fitted.seconds / exact.seconds:.2f} × the time**: {fitted}"
    yield "… at α 0.6", bench.against_scan(stream(*table, repeats=1, alpha=0.6), bench.objects, 0.6)
    yield "… by dominance, α 0.1", stream(*table, repeats=1, alpha=0.1, relation="dominance")
    size = bench.objects // 10
    for setting, few, many in ("attributes", 50, 500), ("classes", 4, 200):
        base, more = (stream(*bench.plant(size, **{setting: count})) for count in (few, many))
        ratio = more.seconds / base.seconds
        yield (
            f"Library, {size:,}, {many} {setting} against {few}",
            f"**{ratio:.1f} × the time**: {more}",
        )


def single(bench):
    held, more = bench.objects // 10, 5000
    lo, hi, labels = bench.plant(held + more)
    reducer = Reducer(planted.names(lo.shape[1]), alpha=ALPHA)
    for group in groups_of(lo[:held], hi[:held], labels[:held]):
        reducer.add(*group)
    groups = groups_of(lo[held:], hi[held:], labels[held:], 1)
    each = np.array([seconds(reducer.add, *group) for group in groups]) * 1e6
    one_scan = scan_pair(lo, hi, reducer.reduct, 0.8, queries=1) * held * 1e6
    yield (
        f"Library, groups of one, {held:,} held",
        f"**{one_scan / each.mean():.1f} × as fast as one scan** ({one_scan:.0f} µs): "
        f"mean {each.mean():.0f} µs, median {np.median(each):.0f} µs",
    )


def calls(bench):
    """One object comes, and in most cases one goes. That should cost the same at any size."""
    costs = [dict(_call_costs(bench, bench.objects // share)) for share in (10, 1)]
    for case in costs[0]:
        (small, _), (large, mean) = (cost[case] for cost in costs)
        yield (
            f"Library, one object a call, {case}",
            f"**{large / small:.1f} × the time at ten times the size**: median {small:.0f} µs "
            f"with {bench.objects // 10:,} held, {large:.0f} µs with {bench.objects:,} "
            f"(mean {mean:.0f} µs)",
        )


def _call_costs(bench, held, more=2000):
    lo, hi, labels = bench.plant(held + more)
    numbers = np.arange(held + more)
    columns = lo, hi, labels, numbers, numbers.astype(float)  # with ids and times
    cases = {
        "growing": {},
        "deleting without upsert": {},
        "count window": {"window": held},
        "count window per class": {"window": Window(objects=held // 4, per_class=True)},
        "age window": {"window": Window(age=held)},
        "age window per class": {"window": Window(age=held, per_class=True)},
    }
    for alpha, (case, settings) in product([ALPHA, "auto"], cases.items()):
        reducer = Reducer(planted.names(lo.shape[1]), alpha=alpha, **settings)
        for start in range(0, held, GROUP):
            reducer.add(*(column[start : min(start + GROUP, held)] for column in columns))
        each = np.empty(more)
        for call in range(more):
            each[call] = seconds(reducer.add, *(column[held + call, None] for column in columns))
            if case.startswith("deleting"):
                each[call] += seconds(reducer.remove, call * (held // more))
        yield f"{case}, α {alpha}", (np.median(each) * 1e6, each.mean() * 1e6)


def real(bench):
    for name in REAL_TABLES if bench.data else ():
        group = read_table(bench.data / "interval" / name, ReadOptions()).group
        lo, hi = np.ascontiguousarray(group.lo), np.ascontiguousarray(group.hi)
        for alpha in 0.8, 0.5:
            timing = stream(lo, hi, group.classes, repeats=7, alpha=alpha)
            yield f"Library, {name.split('.')[0]}, α {alpha}", against_scan(timing, lo, hi, alpha)


def hard(bench):
    """Ordinary inputs on which a plain index is quadratic."""
    size = bench.objects * 3 // 10
    lo, hi, labels = plain = bench.plant(size)
    shuffled = np.random.default_rng(bench.seed).permutation(labels)
    twins = np.arange(size) // 2 * 2
    twins[:10] = np.arange(10)
    cases = {
        "nearly all boundary": ((lo[twins], hi[twins], np.arange(size) % 2), 0.8),
        "shuffled labels": ((lo, hi, shuffled), 0.8),
        "drift": (bench.plant(size, shape="drift"), 0.8),
        "α 0": (plain, 0.0),
        "α 0.3": (plain, 0.3),
        "200 classes": (bench.plant(size, classes=200), 0.8),
        "3% missing": (bench.plant(size, shape="gaps"), 0.8),
        "20% missing": (bench.plant(size, shape="gaps", missing=0.2), 0.8),
    }
    for name, (table, alpha) in cases.items():
        yield (
            f"Library, {size:,}, {name}",
            against_scan(stream(*table, repeats=1, alpha=alpha), *table[:2], alpha),
        )


def window(bench):
    size, held = 10 * bench.objects, bench.objects // 10
    append_only = bench.objects / stream(*bench.plant(bench.objects)).seconds
    for shape in "plain", "drift":
        reducer, times, memory = Reducer(planted.names(24), alpha=ALPHA, window=held), [], []
        latest = deque(maxlen=max(bench.objects // planted.BATCH, 1))
        for batch in planted.batches(size, seed=bench.seed, shape=shape):
            latest.append(batch)
            for group in groups_of(*batch):
                times.append(seconds(reducer.add, *group))
                memory.append(psutil.Process().memory_info().rss)
        tenths = [sum(part) for part in np.array_split(times, 10)]
        peaks = [max(part) for part in np.array_split(memory, 10)][1:]
        # Drift makes the data itself harder, so a table with no past is the fair comparison.
        fresh = stream(*map(np.concatenate, zip(*latest, strict=True)), repeats=1, window=held)
        yield (
            f"Library, {size:,} {shape} through a window of {held:,}",
            f"**{size / sum(times) / append_only:.1f} × the append-only rate**; from the second "
            f"tenth on, peak memory varies by {max(peaks) / min(peaks) - 1:.0%}; the last tenth "
            f"takes {tenths[-1] / tenths[1]:.1f} × as long as the second, and "
            f"{sum(times[-len(fresh.groups) :]) / fresh.seconds:.1f} × as long as in a new table "
            f"({len(reducer.reduct)} attributes)",
        )
