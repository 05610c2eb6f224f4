"""The definitions, followed literally. This module imports nothing from streamred.

A table is a list of (values, label). A value is (lo, hi), or None where it is missing.
Attributes are column numbers.
"""

from itertools import combinations

TIE = 1e-9


def similar(a, b, alpha, relation="jaccard"):
    if a is None or b is None or tuple(a) == tuple(b):
        return True
    (a_lo, a_hi), (b_lo, b_hi) = a, b
    if relation == "dominance":
        return abs((a_lo - b_lo) + (a_hi - b_hi)) <= (alpha + TIE) * ((a_hi - a_lo) + (b_hi - b_lo))
    overlap = min(a_hi, b_hi) - max(a_lo, b_lo)
    return overlap > (alpha + TIE) * (max(a_hi, b_hi) - min(a_lo, b_lo))


def apart(x, y, attributes, alpha, relation="jaccard"):
    """The attributes that tell two objects apart."""
    return [a for a in attributes if not similar(x[0][a], y[0][a], alpha, relation)]


def positive(table, attributes, alpha, relation="jaccard"):
    """The rows whose tolerance class holds one label only."""
    return {
        row
        for row, x in enumerate(table)
        if not any(
            x[1] != y[1] and all(similar(x[0][a], y[0][a], alpha, relation) for a in attributes)
            for y in table
        )
    }


def every_attribute(table):
    return range(len(table[0][0]) if table else 0)


def is_reduct(table, attributes, alpha, relation="jaccard", tolerance=0):
    """It loses at most that share of the positive region, and without any attribute more."""
    whole = positive(table, every_attribute(table), alpha, relation)

    def suffices(subset):
        return len(whole - positive(table, subset, alpha, relation)) <= tolerance * len(whole) + TIE

    subsets = ([a for a in attributes if a != dropped] for dropped in attributes)
    return suffices(attributes) and not any(map(suffices, subsets))


def all_reducts(table, alpha, relation="jaccard"):
    """Every reduct, as a tuple of column numbers."""
    columns = every_attribute(table)
    subsets = (s for size in range(len(columns) + 1) for s in combinations(columns, size))
    return [subset for subset in subsets if is_reduct(table, subset, alpha, relation)]
