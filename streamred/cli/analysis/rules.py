"""`rules`: what decides the class, in a file or a stored table. `predict` applies them."""

import io
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streamred.cli.analysis.subject import File, Subject, with_subject
from streamred.cli.options import (
    FileArgument,
    JsonOption,
    TimeLimit,
    check_one_format,
    check_target,
)
from streamred.cli.terminal import (
    err,
    out,
    print_csv,
    print_json,
    print_note,
    print_rejections,
    progress,
    safe,
)
from streamred.formats.terms import on_command_line, worded
from streamred.model.errors import ConfigError, UsageError
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.readings import FLAT_NAMES
from streamred.model.settings.table import TableOptions

if TYPE_CHECKING:
    from streamred.batch.rules.ruleset import RuleSet
    from streamred.batch.rules.voting import Score
    from streamred.formats.schema import LoadedTable

commands = typer.Typer()

Fallback = Literal["nearest", "commonest", "none"]
_FALLBACK = "Where no rule matches: the nearest rule's class, the commonest class, or none."


@commands.command()
@with_subject
def rules(
    subject: Subject,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Measure the rules on these other rows.")
    ] = None,
    fallback: Annotated[Fallback | None, typer.Option(help=f"With --test. {_FALLBACK}")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="RULES.json", help="Write the rules, for `predict`.")
    ] = None,
    max_rules: Annotated[int | None, typer.Option(metavar="N", help="Stop at so many.")] = None,
    algorithm: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Find certain rules over this algorithm's reduct."),
    ] = None,
    time_limit: TimeLimit = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the rules as CSV.")] = False,
    core_values: Annotated[
        bool,
        typer.Option("--core-values", help="Print only the certain rules' core values, in full."),
    ] = False,
    limit: Annotated[
        int, typer.Option(min=0, metavar="N", help="Rows of each readable table; 0 for all.")
    ] = 25,
    json: JsonOption = False,
) -> None:
    """Find a few rules that classify. With --alpha or --algorithm, certain and minimal ones."""
    from streamred.batch.rules.certain import CertainRules
    from streamred.batch.rules.finding import Method
    from streamred.cli.analysis import rule_findings

    check_one_format(csv=csv, json=json)
    if fallback and not test:
        raise UsageError("--fallback: it is for the rows of --test. Give that, or leave it out.")
    if test and test != "-":
        Path(test).stat()  # before the work
    if save:
        check_target("--save", save, test, *subject.files)
    stated = _stated(subject)
    method = Method.of(stated, algorithm, time_limit, max_rules, core_values=core_values)
    data = subject.read(method.algorithm)
    with progress("Finding rules") as advance:
        found = method.find(data, stated, advance)
    if save:
        found.save(save)
    score = _score(found, test, stated, fallback or "nearest") if test else None
    if json:
        print_json(found.as_dict() | ({"test": asdict(score)} if score else {}))
        return
    if csv:
        print_csv(found.to_csv(core_values=core_values))
    elif not isinstance(found, CertainRules):
        rule_findings.print_range_rules(found, limit or found.objects)
    elif core_values:
        rule_findings.print_core_values(found, found.objects)
    else:
        rule_findings.print_certain_rules(found, limit or found.objects)
    if score:
        text = safe(rule_findings.score_text(score, str(test)))
        (err if csv else out).print(f"\n{text}", style="bold", soft_wrap=True)
    elif not (csv or found.certain):
        print_note("These figures flatter the rules. --test FILE measures them on other rows.")


def _stated(subject: Subject) -> dict[str, Any]:
    """The settings by their flat names. A stored table's radii are for its own reduct."""
    settings = subject.settings
    if not isinstance(subject, File):
        return {"alpha": settings.alpha, "cost": settings.cost, **subject.overrides}
    stated = {name: getattr(settings, name) for name in settings_of(TableOptions)}
    for flat_name, place in FLAT_NAMES.items():
        section, _, name = place.partition(".")
        stated[flat_name] = (
            getattr(getattr(settings, section), name, None) if name else stated[place]
        )
    return stated | {"labels": subject.log}


def _score(found: "RuleSet", file: str, stated: Mapping[str, Any], fallback: Fallback) -> "Score":
    """Raw readings get their classes from the same log."""
    log = {name: stated.get(name) for name, at in FLAT_NAMES.items() if at.startswith("labels")}
    with progress("Testing"):
        try:
            table = found.reading.read(file, found.tested, log)
        except UsageError as error:
            setting, _, cause = str(error).partition(": ")
            if setting != "decision":  # that option is the first file's too, so it is no remedy
                raise
            raise UsageError(
                f"--test: {cause} The class needs the same name in both files. "
                "For rows without one, use --save and `streamred predict`."
            ) from None
    _print_reading(found, table)
    if unknown := sorted({*map(str, {*table.group.classes.tolist()})} - {*found.classes}):
        print_note(f"{file} has classes that the rules have never seen, such as {unknown[0]!r}.")
    return found.score(table, fallback)


def _print_reading(found: "RuleSet", table: "LoadedTable") -> None:
    print_rejections(table.rejections)
    for name, theirs, ours in found.strangers(table):
        print_note(
            f"{name!r} has {theirs!r}, where the rules have {ours!r}, and no category in common "
            "with them. If it is spelled another way, the classes cannot be trusted."
        )


def _reading_option(name: str) -> Any:
    about = settings_of(TableOptions)[name].metadata
    panel = "The file (as for `rules`, if unset)"
    return typer.Option(metavar=about["metavar"], help=about["help"], rich_help_panel=panel)


@commands.command()
@worded(on_command_line)
def predict(
    saved: Annotated[Path, typer.Argument(metavar="RULES.json", help="From `rules --save`.")],
    file: FileArgument,
    target: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="Write CSV or Parquet here, and print no rows."),
    ] = None,
    fallback: Annotated[Fallback, typer.Option(help=_FALLBACK)] = "nearest",
    json: JsonOption = False,
    id: Annotated[str | None, _reading_option("id")] = None,
    missing: Annotated[list[str] | None, _reading_option("missing")] = None,
    encoding: Annotated[str | None, _reading_option("encoding")] = None,
    separator: Annotated[str | None, _reading_option("separator")] = None,
    decimal: Annotated[str | None, _reading_option("decimal")] = None,
    header: Annotated[int | None, _reading_option("header")] = None,
    sheet: Annotated[str | None, _reading_option("sheet")] = None,
) -> None:
    """Classify each row of a file by saved rules, and print CSV."""
    from streamred.batch.rules.ruleset import RuleSet
    from streamred.cli.analysis.printing import counted
    from streamred.cli.analysis.rule_findings import FALLBACKS, predictions_frame
    from streamred.formats.writing import check_suffix, write_csv, write_frame

    check_one_format(out=target, json=json)
    if target:
        check_suffix(target)
        check_target("--out", target, saved, file)
    found = RuleSet.load(saved)
    options = {"id": id, "missing": missing or None, "header": header, "sheet": sheet}
    options |= {"separator": separator, "decimal": decimal, "encoding": encoding}
    with progress("Classifying"):
        try:
            table = found.read(file, options)
        except ConfigError as error:
            raise UsageError(str(error)) from None
        prediction = found.apply(table, fallback)
    _print_reading(found, table)
    frame = predictions_frame(found, prediction)
    if target:
        write_frame(target, frame)
    elif json:
        print_json({"fallback": fallback, "predictions": frame.to_dicts()})
    else:
        text = io.BytesIO()
        write_csv(text, frame)
        print_csv(text.getvalue().decode())
    if unmatched := len(table.group) - int(prediction.matched.sum()):
        total = counted(len(table.group), "object")
        print_note(f"No rule matches {unmatched:,} of {total}. Those got {FALLBACKS[fallback]}.")
