"""The commands on whole tables, from start to exit. Each part yields its heads, then its rows."""

import polars as pl
import yaml

from benchmarks.harness import ALPHA, command, run_file
from streamred import sample
from streamred.batch.algorithms.catalogue import INCREMENTAL, WHOLE_TABLE
from testkit import planted
from testkit.broker import Broker
from testkit.servers import unique

LISTED_TABLES = (
    *((f"nominal/{name}.csv", "--all") for name in ("zoo", "kr_vs_kp", "mushroom")),
    ("interval/activities_1s.csv.gz", "--all --limit 100"),
    ("interval/activities_1s.csv.gz", f"--all --limit 100 --alpha {ALPHA}"),
)
SHORT_BYTES = 5e6  # a shorter file is run twice, since its first run may compile
MOST_FOR_CERTAIN_RULES = 300_000  # objects; beyond, the rules alone take minutes


def _timed(name, path, *arguments):
    return command(name, path, *arguments, repeats=2 if path.stat().st_size < SHORT_BYTES else 1)


def _cell(timing):
    cpu = f"{timing.cpu_seconds:.3g} s of CPU"
    return f"{timing.seconds:.3g} s ({cpu}, {timing.peak_bytes / 1e9:.2f} GB)"


def _side_by_side(columns):
    """From a dict of timings by name for each column, a row for each name."""
    for name in columns[0]:
        yield name, *(_cell(column[name]) if name in column else "" for column in columns)


def commands(bench):
    sizes = [bench.objects // share for share in (100, 10, 1)]
    yield "Command", "The weather sample", *(f"A planted CSV of {size:,}" for size in sizes)
    columns = [_on_file(bench, path) for path in (sample.WEATHER, *map(bench.csv, sizes))]
    columns[0] = {f"`{name}`": command(name) for name in ("--help", "demo")} | columns[0]
    yield from _side_by_side(columns)


def _on_file(bench, path):
    rules, out = bench.folder / "rules.json", bench.folder / "out.csv"
    reduced = _timed("reduce", path, "--json")
    runs = {
        "reduce --substitutes": (),
        "reduce --discretize mdl --algorithm mag-qpr": (),
        "verify": ("--reduct", ",".join(reduced.reduct)),
        "init": (),
        "report": ("--out", bench.folder / "report.html"),
        "exceptions": (),
        "discretize": ("--out", out),
        f"rules --alpha {ALPHA}": ("--json", "--save", rules),
        "rules": ("--json", "--save", rules),
    }
    if reduced.result["objects"] > MOST_FOR_CERTAIN_RULES:
        del runs[f"rules --alpha {ALPHA}"]
    timings = {"`reduce`": reduced}
    for shown, more in runs.items():
        name, *options = shown.split()
        timings[f"`{shown}`"] = _timed(name, path, *options, *more)
    return timings | {"`predict`": command("predict", rules, path, "--out", out, repeats=1)}


def formats(bench):
    sizes = [bench.objects // share for share in (100, 10)]
    yield "Work", *(f"{size:,} planted" for size in sizes)
    yield from _side_by_side([_in_formats(bench, size) for size in sizes])


def _in_formats(bench, size):
    path = bench.csv(size)
    frame = pl.read_csv(path)
    frame.write_parquet(path.with_suffix(".parquet"))
    path.with_suffix(".jsonl").write_bytes(b"\n".join(planted.messages(*bench.plant(size))))
    _write_workbook(path.with_suffix(".xlsx"), frame)
    upserts = {"upsert": True, "id": "id", "window": {"objects": size // 2}}
    suffixes = ".csv", ".parquet", ".jsonl", ".xlsx"
    return {
        **{f"`reduce` on {end}": _timed("reduce", path.with_suffix(end)) for end in suffixes},
        **{f"`run` on {end}": run_file(path.with_suffix(end), 2) for end in suffixes[:3]},
        "`run` with upserts and a window": run_file(path, 2, **upserts),
    }


def _write_workbook(path, frame):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in frame.columns, *frame.iter_rows():
        sheet.append(row)
    book.save(path)


def algorithms(bench):
    size = bench.objects // 10
    yield f"`--algorithm`, on {size:,} planted", "Time against `reduce`", "Time", "Attributes"
    default = command("reduce", bench.csv(size), "--json")
    for name in *WHOLE_TABLE, *INCREMENTAL:
        timing = command("reduce", bench.csv(size), "--algorithm", name, "--json", repeats=2)
        ratio = f"**{timing.seconds / default.seconds:.1f} ×**"
        yield f"`{name}`", ratio, _cell(timing), len(timing.reduct)


def proofs(bench):
    """`smallest` and `--all`. Each says how far it got, since the time limit may stop it."""
    yield "Command", "Table", "Time", "Result"
    options = "--algorithm smallest", "--all --limit 100", f"--all --limit 100 --alpha {ALPHA}"
    sizes = [bench.objects // share for share in (100, 10)]
    runs = [(f"{size:,} planted", bench.csv(size), one) for one in options for size in sizes]
    for name, one in LISTED_TABLES if bench.data else ():
        runs.append(((bench.data / name).name.split(".")[0], bench.data / name, one))
    for described, path, one in runs:
        timing = _timed("reduce", path, *one.split(), "--json")
        yield f"`reduce {one}`", described, _cell(timing), _reach(timing.result)


def _reach(result):
    if proof := result.get("optimality"):
        return f"{proof['cost']:g} attributes, and none has fewer than {proof['bound']:g}"
    lengths = [len(reduct) for reduct in result["reducts"]]
    end = "complete" if result["complete"] else f"cut by {result['cut_by']}"
    return f"{len(lengths):,} reducts of {lengths[0]} to {lengths[-1]} attributes, {end}"


def stored(bench):
    """The commands on a table that a daemon has stored."""
    sizes = [bench.objects // share for share in (100, 10, 1)]
    yield "Command", *(f"{size:,} held" for size in sizes)
    with Broker() as broker:
        _on_table(bench, broker, sizes[0])  # compiles the kernels
        yield from _side_by_side([_on_table(bench, broker, size) for size in sizes])


def _on_table(bench, broker, size):
    route = {"input": {"topic": broker.topic("objects")}, "output": {"topic": unique("reducts")}}
    table = {**route, "attributes": planted.names(24), "id": "id"}
    config = bench.folder / "stored.yaml"
    kafka = {"bootstrap_servers": broker.address}
    config.write_text(yaml.safe_dump({"kafka": kafka, "tables": {"t": table}}))

    def once(*arguments):
        return command(*arguments, "--config", config, repeats=1)

    return {
        "`send --per-message 500`": once("send", bench.csv(size), "--per-message", 500),
        "`run --until-end`": command("run", config, "--until-end", repeats=1),
        "`status`": once("status"),
        "`export` to CSV": once("export", "--out", bench.folder / "held.csv"),
        "`export` to Parquet": once("export", "--out", bench.folder / "held.parquet"),
        "`verify --table`": once("verify"),
    }
