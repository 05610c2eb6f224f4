"""What `rules` found, for people."""

from itertools import islice

from streamred.batch.rules.ruleset import RuleSet, value_text
from streamred.cli.analysis.printing import counted, explain_status, names_text, print_table, say


def print_rules(found: RuleSet, limit: int) -> None:
    say(f"Reduct: {names_text(found.reduct)}", "bold green")
    explain_status(found.status)
    if found.reduct:
        print_core_values(found, limit)
    title = (
        f"{counted(len(found.rules), 'minimal rule')}, for {found.decided:,} of "
        f"{counted(found.objects, 'object')}"
    )
    rows = [[f"{rule.support:,}", str(rule)] for rule in found.rules[:limit]]
    print_table(title, ["support", "rule"], rows, len(found.rules))


def print_core_values(found: RuleSet, limit: int) -> None:
    rows = [
        [row.name, *(value_text(cell) or "." for cell in found.cells(row.values)), row.decision]
        for row in islice(found.core_table(), limit)
    ]
    title = "Core values (without one, its object's class is no longer certain)"
    print_table(title, ["object", *found.reduct, found.decision], rows, found.objects)
