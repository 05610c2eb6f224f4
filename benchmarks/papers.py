"""Repeats the four papers' experiments, and writes docs/benchmarks/experiments.md.

    python -m benchmarks.papers FOLDER

FOLDER holds `interval/` and `nominal/`, with the public tables that the page names.
"""

import argparse
import os
import platform
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from textwrap import fill
from time import perf_counter, process_time
from unittest.mock import patch

import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier

from streamred.batch.algorithms.catalogue import WHOLE_TABLE
from streamred.batch.algorithms.incremental import in_groups
from streamred.batch.algorithms.searches import Search
from streamred.batch.covers import partitions
from streamred.batch.covers.table import DecisionTable
from streamred.batch.dataset import Dataset
from streamred.batch.loading import load
from streamred.engine.evaluation.objects import FEW_VALUES
from streamred.engine.reducer import Reducer

PAGE = Path(__file__).parents[1] / "docs/benchmarks/experiments.md"
INTERVALS = "hydraulic_cooler hydraulic_pump hydraulic_valve occupancy_5min sda_water_flow"
INTERVALS += " beijing_daily"
WIDENED = "iris qsar_biodeg"
GRANULE_TABLES = "ticdata2000 student_por qsar_biodeg zoo kr_vs_kp flag german lung_cancer"
GROWTH_TABLES = "shuttle_landing zoo iris haberman cmc car letter"
MEASURED_TABLES = "qsar_biodeg flag german"
BASELINES = "car", "cear", "bgrap", "bgrag"
PUBLISHED_SPEED_UPS = {
    "lung_cancer": (9.6, 15.7, 5.0, 2.5),
    "flag": (3.9, 7.6, 1.7, 4.6),
    "german": (3.6, 6.5, 1.3, 9.5),
}
TEN_FOLDS = KFold(10, shuffle=True, random_state=0)
STUDENT_ROUNDS = [[32, 30, 31, 3], [7, 26, 28, 25, 29, 9, 5]]
STUDENT_REDUCT = [7, 25, 26, 28, 30, 31, 32]
CREDITS = """Interval tables: hydraulic (Helwig, Pignanelli, Schütze), occupancy (Candanedo,
Feldheim) and Beijing (Song Chen) are the minima and maxima of UCI readings over windows; water flow
(Andrade, de Carvalho, Pimentel) is from the R package dataSDA. Nominal tables, from
UCI: zoo and flag (Forsyth), lung cancer (Hong, Yang), German credit (Hofmann), kr-vs-kp
(Shapiro), Student Performance (Cortez, Silva), QSAR (Mansouri and others), ticdata2000 (van der
Putten), shuttle landing (Cestnik), iris (Fisher), Haberman, CMC (Lim), car (Bohanec), letter
(Slate). Each is a CSV file with the class last and `?` for a missing value."""


def dataset(folder, kind, name, **options):
    return load(folder / kind / f"{name}.csv", None, {"max_missing": 1, **options})


def read(folder, kind, name, **options):
    return dataset(folder, kind, name, **options).table


def timed(work, repeats=3, clock=perf_counter):
    """The best time in milliseconds, and the result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work()
        times.append(clock() - start)
    return 1000 * min(times), result


def solve(algorithm, table, objects=None):
    """On a fresh copy of the table, so that coding and indexing count."""
    measure, run = WHOLE_TABLE[algorithm]
    return run(Search(table.take(slice(objects)), measure))


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def span(ratios):
    return f"{min(ratios):.1f} to {max(ratios):.1f}"


def eight_steps(table):
    """Milliseconds and reduct length for the last 40% of the objects, by each method."""
    step = len(table) // 20
    ends = range(len(table) - 8 * step, len(table) + 1, step)
    base = solve("car", table, ends[0])

    def add(reducer, rows):
        reducer.add(*(side[rows] for side in table.intervals), table.labels[rows])
        return reducer

    def by_engine():
        reducer = add(Reducer([*map(str, table.attributes)], alpha=table.alpha), slice(ends[0]))
        return timed(lambda: [add(reducer, slice(e - step, e)) for e in ends[1:]][-1], 1)

    results = [
        timed(lambda: [solve("car", table, end) for end in ends[1:]][-1]),
        timed(lambda: in_groups(table.take(slice(None)), base, 1)),
        timed(lambda: in_groups(table.take(slice(None)), base, step)),
        min((by_engine() for _ in range(3)), key=lambda result: result[0]),
    ]
    return [(time, len(found.reduct)) for time, found in results]


def incremental(folder):
    tables = {name: read(folder, "interval", name) for name in INTERVALS.split()}
    tables |= {f"{n}, widened": read(folder, "nominal", n, widen=2.4) for n in WIDENED.split()}
    rows, over_car, over_siar = [], [], []
    for name, table in tables.items():
        results = eight_steps(table)
        car, siar, giar, _ = (time for time, _ in results)
        over_car.append(car / giar)
        over_siar.append(siar / giar)
        cells = [f"{time:,.1f} ({size})" for time, size in results]
        rows.append([name, f"{len(table):,} × {len(table.attributes)}", *cells])
    yield "## Incremental reduction: 60%, then 40%"
    yield """At α = 0.8, the first 60% of the objects are reduced, untimed, and the rest arrive in
    eight steps. `car` starts anew after each step, `siar` takes one object at a time and `giar` one
    step. The engine is `Reducer`. Cells are milliseconds, with the last reduct's length."""
    yield markdown(["Table", "Size", "car", "siar", "giar", "engine"], rows)
    yield f"""The paper has GIAR 4.6 to 23 times as fast as CAR, and 1.7 to 8.8 times as fast as
    SIAR. Here the ratios are {span(over_car)}, and {span(over_siar)}. **The tables differ:** the
    paper does not name its eight, and ours are real intervals, or numbers widened to v ± 2.4σ with
    the column's σ. **So does the work:** `siar` and `giar` both skip to the next object that breaks
    the reduct, so single objects cost little more than groups."""


def accuracies(table, columns, folds=TEN_FOLDS):
    """Of 5-NN (Hamming) and categorical naive Bayes. A gap is one more value."""
    codes = np.array([np.unique(table.lo[:, c], return_inverse=True)[1] for c in columns]).T
    models = KNeighborsClassifier(metric="hamming"), CategoricalNB(min_categories=codes.max(0) + 1)
    return [cross_val_score(model, codes, table.labels, cv=folds).mean() for model in models]


def check_student_performance(search):
    rounds = [[a + 1 for a in step.attributes] for step in search.steps if step.action == "add"]
    reduct = [attribute + 1 for attribute in search.reduct]
    if (rounds, reduct) != (STUDENT_ROUNDS, STUDENT_REDUCT):
        sys.exit(f"Student Performance differs from the paper: rounds {rounds}, reduct {reduct}")
    return f"""On Student Performance (attributes from 1), the rounds take {rounds[0]} and
    {rounds[1]}, and the reduct is {reduct}: **exactly the paper's result.**"""


def granules(folder):
    names = "mag-qpr", *BASELINES
    speeds, scores, ratios, long = [], [], {}, []
    for name in GRANULE_TABLES.split():
        table = read(folder, "nominal", name)
        times, found = zip(*(timed(partial(solve, a, table), 5) for a in names), strict=True)
        if name == "student_por":
            student = check_student_performance(found[0])
        rounds = sum(step.action == "add" for step in found[0].steps)
        long += [f"{name} takes {rounds}"] * (rounds > 3)
        cells = [f"{t:.1f} ({len(f.reduct)})" for t, f in zip(times, found, strict=True)]
        speeds.append([name, f"{len(table):,} × {len(table.attributes)}", rounds, *cells])
        ratios[name] = [time / times[0] for time in times[1:]]
        choices = table.attributes, *(search.reduct for search in found)
        scores.append([accuracies(table, columns) for columns in choices])

    yield "## Attribute granules: MAG-QPR and its baselines"
    yield student
    yield """Cells are milliseconds, with the reduct's length. On nominal tables `car` is the
    paper's FSPA-PR, and `cear` its FSPA-SCE."""
    yield markdown(["Table", "Size", "Rounds of mag-qpr", *names], speeds)
    ours = f"**Here {', '.join(long)}.**" if long else "So do we."
    yield f"""The paper needs at most 3 rounds on every table. {ours}
    How it prepared its tables is unknown, and these are not
    [discretised](#attribute-granules-after-discretisation). Its ticdata2000 took
    127 s, in Matlab. How many times as fast `mag-qpr` is, here and in the paper:"""
    rows = [
        [name, *(f"{a:.1f} / {b}" for a, b in zip(ratios[name], theirs, strict=True))]
        for name, theirs in PUBLISHED_SPEED_UPS.items()
    ]
    yield markdown(["Table", *BASELINES], rows)
    pairs = [p for n, t in PUBLISHED_SPEED_UPS.items() for p in zip(ratios[n], t, strict=True)]
    yield f"""**{sum(a < b for a, b in pairs)} of our {len(pairs)} ratios are lower than the
    paper's.** Here the baselines also set positive objects aside, and test whole halves of the
    attributes at once. On tables this small, much of the time is the overhead of calls."""
    yield """Ten-fold accuracy in percent, of 5-nearest neighbours / naive Bayes. Each reduct is
    chosen on the whole table, so these figures flatter it a little."""
    labelled = zip([*GRANULE_TABLES.split(), "Mean"], [*scores, np.mean(scores, 0)], strict=True)
    rows = [[name, *(f"{100 * a:.1f} / {100 * b:.1f}" for a, b in row)] for name, row in labelled]
    yield markdown(["Table", "All attributes", *names], rows)


def with_codes_named(folder, name):
    """Only measurements are to be cut. A column of few values is nominal already."""
    data = dataset(folder, "nominal", name)
    counts = [len(np.unique(values)) for values in data.table.lo.T]
    codes = [a for a, count in zip(data.names, counts, strict=True) if count <= FEW_VALUES]
    return dataset(folder, "nominal", name, categories=codes)


def held_out_accuracies(data, discretize, algorithms):
    """Of all attributes and of each algorithm's reduct. No cut or reduct has seen the fold."""
    scores = []
    for fold in TEN_FOLDS.split(data.table.labels):
        source = replace(data.source, group=data.source.group[fold[0]])
        training = Dataset(source, data.settings).cut(discretize)
        table = data.cut(training.cuts).table
        choices = table.attributes, *(solve(a, training.table).reduct for a in algorithms)
        scores.append([accuracies(table, columns, [fold]) for columns in choices])
    return np.mean(scores, 0)


def discretised(folder):
    names = "mag-qpr", *BASELINES
    shapes, speeds, scores, gaps = [], [], {}, {}
    for name in MEASURED_TABLES.split():
        data = with_codes_named(folder, name)
        for discretize, form in (None, "as read"), ("mdl", "MDL"):
            table, title = data.cut(discretize).table, f"{name}, {form}"
            runs = [timed(partial(solve, a, table), 25, process_time) for a in names]
            times, found = zip(*runs, strict=True)
            rounds = sum(step.action == "add" for step in found[0].steps)
            lengths = [len(search.reduct) for search in found]
            shapes.append([title, f"{table.positive.mean():.3f}", rounds, *lengths])
            scores[title] = held_out_accuracies(data, discretize, names)
            if theirs := PUBLISHED_SPEED_UPS.get(name):
                pairs = [(t / times[0], b) for t, b in zip(times[1:], theirs, strict=True)]
                speeds.append([title, *(f"{a:.1f} / {b}" for a, b in pairs)])
                gaps.setdefault(form, []).extend(abs(np.log(a / b)) for a, b in pairs)
    factors = [f"{np.exp(np.mean(logs)):.1f}" for logs in gaps.values()]
    means = [np.mean([*scores.values()][form::2], 0)[1:].mean(0) for form in (0, 1)]
    before, after = (f"{100 * a:.1f} / {100 * b:.1f}" for a, b in means)

    yield "## Attribute granules after discretisation"
    yield f"""Three of those tables hold measurements, which tell objects apart by their noise. Here
    each column of more than {FEW_VALUES} values is [cut by MDL](../guide/discretization.md).
    Student Performance stays as read, since that gives the paper's own result. Cells are the
    reducts' lengths."""
    yield markdown(["Table", "Dependency", "Rounds of mag-qpr", *names], shapes)
    yield "How many times as fast `mag-qpr` is, here by CPU time and in the paper:"
    yield markdown(["Table", *BASELINES], speeds)
    yield f"""Our ratios differ from the paper's by a mean factor of {factors[0]} as read, and of
    {factors[1]} with MDL."""
    yield f"""Ten-fold accuracy as above, but with the cuts and the reducts found anew without each
    fold. **The reducts' mean goes from {before} as read to {after} with MDL.**"""
    rows = [[t, *(f"{100 * a:.1f} / {100 * b:.1f}" for a, b in row)] for t, row in scores.items()]
    yield markdown(["Table", "All attributes", *names], rows)


def granularity(folder):
    alphas, rows = (0.1, 0.3, 0.5, 0.7, 0.9), []
    for name in "sda_cars", *INTERVALS.split()[:-1]:
        lo, hi = (table := read(folder, "interval", name)).intervals
        found = [
            solve("granularity", DecisionTable(lo, hi, table.labels, "dominance", a))
            for a in alphas
        ]
        cells = [f"{search.steps[-1].score:.2g} ({len(search.reduct)})" for search in found]
        rows.append([name, len(table.attributes), *cells])
    yield "## Relative granularity"
    yield "RN of all attributes under `dominance`, with the length of `granularity`'s reduct."
    yield markdown(["Table", "Attributes", *(f"α = {alpha}" for alpha in alphas)], rows)
    yield """**These cannot be set beside the paper's figures.** Its tables and its formula for the
    relation were not available, so `dominance` is this project's reading. The properties that the
    paper proves are tested in `tests/batch/test_granularity.py`."""


def core_values(table, objects):
    search = solve("bgrap", table, objects)
    return search.core(search.reduct)


def rows_refined(table, objects):
    counts, number_keys = [], partitions.number_keys

    def counting(keys, bounds):
        counts.append(len(keys))
        return number_keys(keys, bounds)

    with patch.object(partitions, "number_keys", counting):
        core_values(table, objects)
    return max(sum(counts), 1)


def growth(folder):
    tables = {name: read(folder, "nominal", name) for name in GROWTH_TABLES.split()}
    values = np.random.default_rng(0).integers(4, size=(1_000_000, 21), dtype=np.uint8)
    tables["random"] = DecisionTable(*[values[:, :-1]] * 2, values[:, -1])
    shares, rows, slopes = (0.125, 0.25, 0.5, 1), [], {}
    for name, table in tables.items():
        # Some tables are sorted by class, and a head with one class would take no work.
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        sizes = [max(2, int(share * len(table))) for share in shares]
        times = [timed(partial(core_values, table, size))[0] for size in sizes]
        work = [rows_refined(table, size) for size in sizes]
        slopes[name] = [f"{np.polyfit(np.log(sizes), np.log(y), 1)[0]:.2f}" for y in (times, work)]
        cells = [*(f"{time:,.1f}" for time in times), *slopes[name]]
        rows.append([name, f"{len(table):,} × {len(table.attributes)}", *cells])
    yield "## Core values: linear growth"
    yield """Milliseconds for the reduct and its core values, on a growing share of the rows. An
    exponent is the slope against the rows on a log-log plot, so 1 is linear. Work is the number of
    rows that pass through a refinement."""
    exponents = "Exponent of time", "Exponent of work"
    yield markdown(["Table", "Size", *(f"{100 * s:g}%" for s in shares), *exponents], rows)
    yield f"""The paper shows linear time on the first six. **Here they are too small to show it,**
    since fixed costs prevail. On the random table, work has the exponent {slopes["random"][1]}
    and time {slopes["random"][0]}. Each refinement is linear, but a longer table needs more
    attributes to be told apart, and outgrows the processor's caches. The paper's seven-row example
    is tested in `tests/batch/test_rules.py`."""


def folder_contents():
    interval = ", ".join(sorted(["sda_cars", *INTERVALS.split()]))
    nominal = ", ".join(sorted({*f"{WIDENED} {GRANULE_TABLES} {GROWTH_TABLES}".split()}))
    return f"""The tables are not in the repository. FOLDER must hold `interval/NAME.csv`, with a
    pair of columns such as `a_lo` and `a_hi` for each attribute, for {interval}; and
    `nominal/NAME.csv` for {nominal}."""


def page(folder):
    yield "# The papers' experiments, repeated"
    yield f"""`python -m benchmarks.papers FOLDER` writes this page from the
    [public tables](#data) in FOLDER. Times are the best of several runs in one process, with
    kernels compiled and the file already read, on {os.cpu_count()} {platform.machine()} cores and
    Python {platform.python_version()}. [Algorithms](../reference/algorithms.md) describes each
    method."""
    for experiment in incremental, granules, discretised, granularity, growth:
        yield from experiment(folder)
    yield "## Data"
    yield folder_contents()
    yield CREDITS


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=PAGE)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = [
        part if part[0] in "|#" else fill(" ".join(part.split()), 100, break_on_hyphens=False)
        for part in page(options.folder)
    ]
    options.out.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
