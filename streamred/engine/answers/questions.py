"""What each attribute of the reduct does for a table, and what would follow if some failed."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamred.engine.answers.view import TableView, without
from streamred.engine.evaluation.evidence import PLACES, SHOWN_CLASSES
from streamred.engine.evaluation.objects import Objects, task_of
from streamred.engine.evaluation.stand_ins import Exam
from streamred.engine.regions import Regions
from streamred.engine.repair import Repair, allowed_loss
from streamred.engine.selection.search import review
from streamred.engine.silence import Silence
from streamred.engine.storage.store import Store
from streamred.model.arrays import NO_PAIRS, NO_ROWS, Attributes
from streamred.model.errors import UsageError, suggestion
from streamred.model.results import Work
from streamred.model.verdicts import Assessment, Need, Substitute, WhatIf

# Each step of a table's journal carries the assessment, so it has to stay small.
SHOWN_SUBSTITUTES, SHOWN_NEEDS = 5, 8
MOST_TESTED = 32  # attributes of a reduct; the time grows with their square


def assess(view: TableView) -> Assessment:
    reduct, needs = view.columns, {}
    exam = Exam(view.objects, reduct, view.classes)
    spares = sorted(set(view.objects.attributes.tolist()) - set(reduct))
    for name, column in zip(view.reduct[:MOST_TESTED], reduct, strict=False):
        if exam.audition and not exam.is_doubted:
            good, refused = exam.substitutes(exam.audition.search(column, spares))
            losses = list(exam.audition.needs(column).items())[:SHOWN_NEEDS]
            needed_by = {view.classes[label]: round(loss, PLACES) for label, loss in losses}
            needs[name] = Need(needed_by, good[:SHOWN_SUBSTITUTES], refused)
        elif view.is_exact and len(view.objects.rows) == view.held:
            needs[name] = _exact_need(view, name)
    return Assessment(view.reduct, needs, exam.is_doubted)


def what_if(view: TableView, failed: Iterable[str]) -> WhatIf:
    settings, names = view.settings, list(dict.fromkeys(failed))
    for name in names:
        if name not in settings.attributes:
            hint = suggestion(str(name), map(str, settings.attributes))
            raise UsageError(f"{name!r} is not an attribute. {hint}")
    before = after = view.columns
    if set(names) & set(view.reduct):
        after = sorted(_successor(view, names))
    reduct, exam = view.names(after), Exam(view.objects, before, view.classes)
    added = [name for name in reduct if name not in view.reduct]
    removed = [name for name in view.reduct if name not in reduct]
    if not exam.audition:
        return WhatIf(names, reduct, added, removed, None, None, {})
    now, then = exam.audition.score(before), exam.audition.score(after)
    labels = np.flatnonzero(now.counts)
    recalls = np.array([now.recalls[0, labels], then.recalls[0, labels]]).round(PLACES)
    worst_first = np.argsort(recalls[1] - recalls[0], kind="stable")[:SHOWN_CLASSES]
    classes = {view.classes[labels[at]]: tuple(recalls[:, at].tolist()) for at in worst_first}
    accuracies = exam.accuracy_after(now.accuracy - then.accuracy), exam.accuracy_after(0)
    return WhatIf(names, reduct, added, removed, *accuracies, classes)


def _successor(view: TableView, failed: list[str]) -> Attributes:
    """As the table itself goes on: it keeps what is left, and adds to that."""
    if not (objects := _surviving(view, failed)):
        return ()
    rest = tuple(view.settings.column("", name) for name in view.reduct if name not in failed)
    if view.is_exact:
        return _regrown(view, objects, rest).reduct
    task = task_of(np.asarray(objects.values), objects.labels, objects.rows, objects.settings)
    return review(task, rest, NO_ROWS, 0).chosen


def _surviving(view: TableView, failed: list[str]) -> Objects | None:
    settings = view.objects.settings
    if not set(settings.attributes) - {*settings.exclude, *failed}:
        return None
    return replace(view.objects, settings=without(settings, failed))


def _regrown(view: TableView, objects: Objects, rest: Attributes) -> Regions:
    rows, settings = objects.rows, objects.settings
    saved = {"values": np.asarray(objects.values), "labels": objects.labels, "numbers": rows + 1}
    store = Store(settings, saved, view.classes, len(rows), view.scale)
    regions = Regions(store, rest, Work(), {})
    regions.catch_up(store.size)
    repair = Repair(store, regions, NO_PAIRS, Silence(settings, {}))
    repair.grow(allowed_loss(view.scale.tolerance, regions.positive))
    return regions


def _exact_need(view: TableView, name: str) -> Need:
    """Where prediction shows nothing, a substitute is what restores the positive region."""
    if objects := _surviving(view, [name]):
        rest = tuple(view.settings.column("", other) for other in view.reduct if other != name)
        whole = _regrown(view, view.objects, tuple(view.columns))
        regions = _regrown(view, objects, rest)
        if regions.positive - regions.lost >= whole.positive - whole.lost:
            added = view.names([a for a in regions.reduct if a not in rest])
            return Need({}, [Substitute(added)])
    return Need({}, [])
