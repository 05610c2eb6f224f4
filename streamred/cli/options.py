"""The options that every command on files shares.

@commands.command()
@with_table_options()
def reduce(file: FileArgument, table: TableOptions, trace: bool = False) -> None:
    data = read_table(file, table.read_options())
    settings = table.settings(data.layout)
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from streamred.model.errors import ConfigError, UsageError
from streamred.model.settings import RelationName, Settings

if TYPE_CHECKING:
    from streamred.formats.schema import Layout, ReadOptions

Command = Callable[..., None]
Repeated = list[str] | None

FileArgument = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet, xlsx or ARFF; - is JSON Lines on standard input.",
    ),
]


def _reduct(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The reduct")


def _columns(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Columns")


def _reading(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Reading (inferred if unset)")


@dataclass(frozen=True)
class TableOptions:
    """A table's settings as they were typed."""

    alpha: Annotated[float, _reduct("0..1", "The threshold of similarity.")] = 0.8
    relation: Annotated[str, _reduct("NAME", "Similarity: jaccard or dominance.")] = "jaccard"
    tolerance: Annotated[float, _reduct("0..1", "Share of the positive region to give up.")] = 0.0
    keep: Annotated[Repeated, _reduct("A,B", "Attributes that must be in the reduct.")] = None
    exclude: Annotated[Repeated, _reduct("A,B", "Attributes to treat as absent.")] = None
    cost: Annotated[Repeated, _reduct("A=3", "An attribute's cost; 1 if unset.")] = None
    radius: Annotated[Repeated, _reduct("A=0.5", "Widen an attribute on both sides.")] = None
    decision: Annotated[
        str | None, _columns("NAME", "The class. Default: 'decision', else the last column.")
    ] = None
    id: Annotated[str | None, _columns("NAME", "Names the objects. Default: 'id'.", "--id")] = None
    attributes: Annotated[
        Repeated, _columns("A,B", "Default: the intervals, else every other column.")
    ] = None
    categories: Annotated[Repeated, _columns("A,B", "Attributes to read as nominal.")] = None
    interval: Annotated[
        Repeated, _columns("NAME=LO,HI", "An interval's columns, or one column of ranges.")
    ] = None
    widen: Annotated[float | None, _columns("W", "Make each number v the interval v ± W·σ.")] = None
    max_missing: Annotated[
        float, _columns("0..1", "Skip rows that lack more than this share of the attributes.")
    ] = 0.5
    missing: Annotated[Repeated, _reading("TEXT", "Another spelling of a missing value.")] = None
    encoding: Annotated[str | None, _reading("NAME", "Such as utf-8, cp1252 or gbk.")] = None
    separator: Annotated[str | None, _reading("CHAR", "One character, or tab or space.")] = None
    decimal: Annotated[str | None, _reading("CHAR", "The decimal mark: . or ,")] = None
    header: Annotated[int | None, _reading("LINE", "The header's line; 0 for none.")] = None
    sheet: Annotated[str | None, _reading("NAME", "A workbook's sheet.")] = None
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False

    def read_options(self) -> "ReadOptions":
        from streamred.formats.schema import ReadOptions

        return ReadOptions(
            attributes=split_names(self.attributes),
            categories=split_names(self.categories),
            decision=self.decision,
            id=self.id,
            max_missing=self.max_missing,
            exclude=split_names(self.exclude),
            intervals=dict(map(_interval, self.interval or ())),
            widen=self.widen,
            radius=tuple(_amounts("radius", self.radius)),
            missing=tuple(self.missing or ()),
            encoding=self.encoding,
            separator=self.separator,
            decimal=self.decimal,
            header=self.header,
            sheet=self.sheet,
        )

    def settings(self, layout: "Layout") -> Settings:
        """The settings for the attributes that were found in a file."""
        radius = _amounts("radius", self.radius)
        if nominal := [name for name in radius if name in layout.schema.categories]:
            raise UsageError(f"--radius: {nominal[0]!r} is a category. Only numbers can widen.")
        try:
            return Settings(
                layout.schema.attributes,
                alpha=self.alpha,
                relation=cast(RelationName, self.relation),
                radius=radius,
                tolerance=self.tolerance,
                keep=split_names(self.keep),
                exclude=layout.schema.exclude,
                cost=_amounts("cost", self.cost),
            )
        except ConfigError as error:
            raise UsageError(f"--{error}") from None


def with_table_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Show a command's parameter `table` to typer as one option for each of its fields."""
    shared = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(TableOptions).parameters.values()
        if parameter.name not in without
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            table = TableOptions(**{option.name: given.pop(option.name) for option in shared})
            command(table=table, **given)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*(parameter for parameter in own if parameter.name != "table"), *shared]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def split_names(lists: Repeated) -> tuple[str, ...]:
    """The names in options such as `a,b`. One that holds a comma goes in double quotes."""
    import csv

    rows = csv.reader((text.replace("\n", " ") for text in lists or ()), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def _amounts(option: str, lists: Repeated) -> dict[str, float]:
    amounts = {}
    for item in split_names(lists):
        name, _, amount = item.rpartition("=")
        try:
            amounts[name.strip()] = float(amount if name else "")
        except ValueError:
            raise UsageError(f"--{option}: cannot read {item!r}. Write NAME=NUMBER.") from None
    return amounts


def _interval(text: str) -> tuple[str, tuple[str, str]]:
    name, _, columns = text.partition("=")
    bounds = split_names([columns or name])
    if not name.strip() or len(bounds) not in (1, 2) or (len(bounds) == 2 and not columns):
        raise UsageError(f"--interval: cannot read {text!r}. Write NAME=LO,HI with two columns.")
    return name.strip(), (bounds[0], bounds[-1])
