"""What a search for predictive attributes is asked, and what it answers."""

from dataclasses import dataclass

from streamred.model.arrays import Attributes, Floats, Ints


@dataclass(frozen=True)
class Task:
    values: Floats  # (rows, attributes, 2), NaN if missing; it may be huge, so it is only sampled
    labels: Ints  # codes from 0, maybe with gaps
    rows: Ints  # the living rows, in order of arrival
    attributes: Attributes  # the candidates
    categories: frozenset[int]  # their values are codes, of which only equality means anything
    keep: Attributes
    costs: Floats  # by column
    size: int | None  # at most so many attributes, `keep` included
    runs: int | None  # a column that names each row's run or machine, to hold out by


@dataclass(frozen=True)
class Selection:
    chosen: Attributes  # the best first; it includes `keep`
    ranking: Attributes  # the chosen, then the other candidates by what each would add to them
    scores: Floats  # by column; they never rise along the ranking
