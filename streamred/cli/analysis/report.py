"""`streamred report`: one page about a file, or a stored table."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamred.cli import terminal
from streamred.cli.analysis.subject import File, Subject, with_subject
from streamred.cli.options import JsonOption, check_target
from streamred.model.errors import StreamredError

commands = typer.Typer()

Page = Annotated[Path, typer.Option(metavar="PAGE", help="The HTML file to write.")]


@commands.command()
@with_subject
def report(
    subject: Subject,
    out: Page = Path("report.html"),
    json: JsonOption = False,
) -> None:
    """Write a page that shows which attributes can go, and the evidence for it."""
    from streamred.report import wording
    from streamred.report.findings import investigate
    from streamred.report.page import render

    check_target("--out", out, *subject.files)
    data = subject.read()
    with terminal.progress("Reducing"):
        findings = investigate(data)
    name = data.source.layout.source
    if isinstance(subject, File):
        name = Path(name).name  # the page gets shared; its folder is private
    reading = terminal.describe_layout(replace(data.source.layout, source=name))
    reading += [f"Skipped {row}" for row in data.source.rejections[: terminal.SHOWN_REJECTIONS]]
    try:
        out.write_text(render(findings, name, reading), "utf-8", "backslashreplace")
    except OSError as error:
        raise StreamredError(f"--out: cannot write {str(out)!r}: {error.strerror}.") from None

    if json:
        terminal.print_json({"out": terminal.safe(out), **findings.as_dict()})
    else:
        for line in wording.outline(findings.found):
            terminal.out.print(terminal.safe(line), soft_wrap=True)
        terminal.out.print(f"Wrote {terminal.safe(out)}", soft_wrap=True)
    for warning in findings.found.warnings:
        terminal.print_note(warning)
