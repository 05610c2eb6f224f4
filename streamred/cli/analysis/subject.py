"""What a command works on: a file, or with `--table` the objects that a stored table holds."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamred.cli.options import FILE_HELP, Command, parameter_of, with_table_options
from streamred.cli.terminal import err, listed, print_layout, print_note, print_rejections, progress
from streamred.cli.topics import DEFAULT_CONFIG, ConfigOption
from streamred.model.errors import ConfigError, UsageError
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.readings import FLAT_NAMES, with_sections
from streamred.model.settings.table import TableOptions
from streamred.model.settings.whole import WholeOptions

if TYPE_CHECKING:
    from streamred.batch.algorithms.catalogue import Algorithm
    from streamred.batch.dataset import Dataset
    from streamred.model.settings.reduct import ReductOptions
    from streamred.service.stored import HeldObjects

_OVERRIDABLE = {*settings_of(TableOptions, "reduct"), "attributes", "hold_out"}
_AS_READ = WholeOptions()


@dataclass(frozen=True)
class File:
    path: str
    settings: TableOptions
    whole: WholeOptions = _AS_READ

    @property
    def log(self) -> str | None:
        labels = self.settings.labels
        return labels.input.file if labels and labels.input else None

    @property
    def files(self) -> list[str | Path | None]:
        return [self.path, self.log]

    def read(self, algorithm: "Algorithm | None" = None) -> "Dataset":
        return read_dataset(self.path, self.settings, algorithm, self.whole)


@dataclass(frozen=True)
class StoredTable:
    config: Path
    name: str | None
    overrides: Mapping[str, Any]
    whole: WholeOptions = _AS_READ

    @property
    def files(self) -> list[str | Path | None]:
        return [self.config]

    @cached_property
    def held(self) -> "HeldObjects":
        from streamred.config.loader import load
        from streamred.service.stored import held_objects

        config = load(self.config)
        with progress("Reading"):
            return held_objects(config, config.choose(self.name)[0])

    @property
    def settings(self) -> "ReductOptions":
        from streamred.service.inspection.datasets import settings_for

        return settings_for(self.held, self.overrides)

    def read(self, algorithm: "Algorithm | None" = None) -> "Dataset":
        from streamred.service.inspection.datasets import dataset_of, settings_for

        data = dataset_of(self.held, settings_for(self.held, self.overrides, algorithm))
        print_layout(data.source.layout)
        if silent := [name for name in self.held.silent if name not in data.names]:
            print_note(f"silent, and so left out: {listed(silent)}. --attributes can name them.")
        return _cut(data, self.whole)


Subject = File | StoredTable


def with_subject(command: Command) -> Command:
    """Show a command's first parameter to typer as FILE, --table, --config and the settings."""

    def leading(
        context: typer.Context,
        given: Mapping[str, Any],
        whole: WholeOptions,
        file: Annotated[str | None, typer.Argument(metavar="FILE", help=FILE_HELP)] = None,
        stored: Annotated[
            str | None,
            typer.Option(
                "--table",
                metavar="NAME",
                help="In place of FILE: the objects that this table holds, under its settings.",
            ),
        ] = None,
        config: ConfigOption = DEFAULT_CONFIG,
    ) -> Subject:
        typed = {name for name in context.params if _is_typed(context, name)}
        if (file is None) != bool(typed & {"stored", "config"}):
            raise UsageError("Give either a FILE, or a stored table with --table and --config.")
        if file is not None:
            return File(file, TableOptions(**with_sections(given)), whole)
        if refused := [name for name in given if name in typed - _OVERRIDABLE]:
            raise ConfigError(
                f"{FLAT_NAMES.get(refused[0], refused[0])}: the table has read its objects "
                "already. To read them anew, write them to a file with `streamred export`."
            )
        overrides = {name: given[name] for name in typed & _OVERRIDABLE}
        return StoredTable(config, stored, overrides, whole)

    ours = {name: p for name, p in inspect.signature(leading).parameters.items() if name != "whole"}
    of_whole = settings_of(WholeOptions)
    _, *theirs = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        whole = WholeOptions(**{name: arguments.pop(name) for name in of_whole})
        subject = leading(whole=whole, **{name: arguments.pop(name) for name in ours})
        command(subject, **arguments)

    parameters = [*ours.values(), *theirs, *map(parameter_of, of_whole.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_table_options(run)


def _cut(data: "Dataset", whole: WholeOptions) -> "Dataset":
    from streamred.batch.discretization.ranges import cuts_text

    data = data.cut(whole.discretize)
    flat = [name for name, own in data.cuts.items() if own in ([], {"lo": [], "hi": []})]
    if cuts := [
        f"{name} ({cuts_text(own)})" for name, own in data.cuts.items() if name not in flat
    ]:
        err.print(f"  cut into ranges: {listed(cuts)}", style="dim", soft_wrap=True)
    if flat:
        print_note(
            f"These got no cut, and so tell nothing apart: {listed(flat)}. "
            "If their numbers are codes, name them in --categories."
        )
    return data


def _is_typed(context: typer.Context, name: str) -> bool:
    """An option that is given its default value still overrides a table's setting."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def read_dataset(
    file: str,
    table: TableOptions,
    algorithm: "Algorithm | None" = None,
    whole: WholeOptions = _AS_READ,
) -> "Dataset":
    from streamred.batch.loading import as_dataset, for_reader, read_objects

    if algorithm:
        table = replace(table, alpha=algorithm.alpha_for(table.alpha, table.size) or table.alpha)
    with progress("Reading"):
        source = read_objects(file, for_reader(table, whole))
    print_layout(source.layout)
    print_rejections(source.rejections)
    return _cut(as_dataset(source, table), whole)
