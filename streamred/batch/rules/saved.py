"""Rules as a JSON file. It holds no rows, and reading it runs no code."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated

import msgspec

from streamred.batch.rules.conditions import OneOf, Range, Similar, Test
from streamred.batch.rules.reading import Reading
from streamred.batch.rules.rule import Rule, conditions_of
from streamred.batch.rules.voting import Voter
from streamred.formats.writing import replacing
from streamred.model.errors import ConfigError, DataError, NewerReleaseError
from streamred.model.settings.reduct import MAX_CLASSES
from streamred.model.settings.whole import checked_cuts

FORMAT, VERSION = "streamred-rules", 1
_REMEDY = "Make the file with `streamred rules FILE --save RULES.json`."

_Positive = Annotated[float, msgspec.Meta(gt=0)]


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0


class _Rule(msgspec.Struct, forbid_unknown_fields=True):
    tests: tuple[Test, ...]
    decision: str
    support: Annotated[int, msgspec.Meta(ge=0)]
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)]
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e15)]


class _File(_Header, forbid_unknown_fields=True, kw_only=True):
    certain: bool
    classes: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]
    rules: list[_Rule]
    spreads: dict[str, _Positive]
    reading: Reading


def save(path: str | PathLike[str], voter: Voter, reading: Reading) -> None:
    """A failure leaves any earlier file as it was."""
    content = _File(
        FORMAT,
        VERSION,
        certain=voter.certain,
        classes=list(voter.classes),
        rules=[_Rule(r.tests, r.decision, r.support, r.confidence, r.weight) for r in voter.rules],
        spreads=dict(voter.spreads),
        reading=reading,
    )
    with replacing(Path(path)) as file:
        file.write(msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def load(path: str | PathLike[str]) -> tuple[Voter, Reading]:
    with Path(path).open("rb") as file:
        start = file.read(1024).removeprefix(BOM_UTF8).lstrip()
        # A large table, named by mistake, is refused unread.
        text = start + file.read() if start.startswith(b"{") else b""
    try:
        header = msgspec.json.decode(text or b"{}", type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise DataError(f"{path} holds no saved rules. {_REMEDY}")
        if header.version > VERSION:
            raise NewerReleaseError(
                f"{path} has version {header.version} of the format, and this release reads "
                f"up to {VERSION}. Upgrade streamred."
            )
        content = msgspec.json.decode(text, type=_File)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"{path} is no sound file of rules: {error}. {_REMEDY}") from None
    if flaw := next(_flaws(content), None):
        raise DataError(f"{path} is no sound file of rules: {flaw}. {_REMEDY}")
    rules = [
        Rule(conditions_of(r.tests), r.decision, r.support, None, r.confidence, r.weight, r.tests)
        for r in content.rules
    ]
    return Voter(rules, content.classes, content.spreads, content.certain), content.reading


def _flaws(content: _File) -> Iterator[str]:
    """Where its parts disagree."""
    reading, classes = content.reading, set(content.classes)
    if not reading.columns or any(len(own) not in (1, 2) for own in reading.columns.values()):
        yield "`reading.columns` must give each attribute one or two columns"
    nominal = {*reading.categories, *reading.cuts}
    try:
        if checked_cuts("`reading.cuts`", reading.cuts) != reading.cuts:
            yield "`reading.cuts` must rise"
    except ConfigError as error:
        yield str(error).rstrip(".")
    if stray := reading.stray_options():
        yield f"`reading` has the unknown option {stray[0]!r}"
    for number, rule in enumerate(content.rules, 1):
        if rule.decision not in classes:
            yield f"rule {number} gives {rule.decision!r}, which is not among the `classes`"
        for test in rule.tests:
            where = f"rule {number} tests {test.attribute!r}"
            if test.attribute not in reading.columns:
                yield f"{where}, which is not in `reading.columns`"
            if isinstance(test, Range | Similar if test.attribute in nominal else OneOf):
                yield f"{where} as the wrong kind of attribute"
            if isinstance(test, Range | Similar) and test.subject not in content.spreads:
                yield f"{where}, and `spreads` lacks {test.subject!r}"
            if isinstance(test, Range) and test.bottom >= test.top:
                yield f"{where} against an empty range"
            if isinstance(test, Similar) and not (
                test.lo <= test.hi and 0 <= test.alpha < 1 and test.radius >= 0
            ):
                yield f"{where} with `lo` above `hi`, or a bad `alpha` or `radius`"
