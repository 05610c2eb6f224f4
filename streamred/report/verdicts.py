"""A running table's verdicts in words. It loads no engine, since `status` needs none."""

from streamred.model.verdicts import AttributeVerdict, Substitute


def grounds(one: AttributeVerdict) -> str:
    """What follows the attribute's name and its verdict."""
    if one.verdict == "unused" and not one.tested:
        return "but the data does not show that it can go"
    if one.verdict in ("unused", "silent"):
        return f"since {one.since[:16].replace('T', ' ')} UTC" if one.since else ""
    if not one.tested:
        return "substitutes are untested"
    instead = "nothing else will do"
    if one.substitutes:
        instead = " or ".join(map(_substitute, one.substitutes))
    elif one.refused:
        instead += f", at best {_substitute(one.refused)}"
    return f"needed by {', '.join(one.needed_by)}; {instead}" if one.needed_by else instead


def _substitute(one: Substitute) -> str:
    accuracy = "" if one.accuracy is None else f" ({one.accuracy:.0%} accurate)"
    return (" + ".join(one.attributes) or "the rest alone") + accuracy
