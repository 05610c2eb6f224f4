"""Well-known ways to choose attributes.

Each takes standardised features of shape (objects, attributes, bounds), the classes, and how many
attributes to return.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score, recall_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import minmax_scale

BINS = 8
RELIEF_NEIGHBOURS = 10


def matrix(features, attributes=None):
    chosen = features if attributes is None else features[:, list(attributes)]
    return chosen.reshape(len(features), -1)


def top(scores, size):
    return np.argsort(-scores, kind="stable")[:size].tolist()


def greedy(score, width, size):
    """`score(attribute, chosen)` says how good the attribute is as the next one."""
    chosen = []
    for _ in range(size):
        others = [attribute for attribute in range(width) if attribute not in chosen]
        chosen.append(others[np.argmax([score(attribute, chosen) for attribute in others])])
    return chosen


def k_best(features, labels, size):
    """An interval scores the higher mutual information of its bounds."""
    bounds = np.moveaxis(features, 2, 0)
    return top(np.max([mutual_info_classif(b, labels, random_state=0) for b in bounds], 0), size)


def forest(features, labels, size):
    trees = RandomForestClassifier(class_weight="balanced", random_state=0)
    importances = trees.fit(matrix(features), labels).feature_importances_
    return top(importances.reshape(features.shape[1:]).sum(axis=1), size)


def relief_f(features, labels, size):
    points, shares = minmax_scale(matrix(features)), np.bincount(labels) / len(labels)
    weights = np.zeros(points.shape[1])
    for label in np.flatnonzero(np.bincount(labels) > 1):
        own = labels == label
        search = NearestNeighbors(p=1).fit(points[own])
        near = min(RELIEF_NEIGHBOURS, own.sum() - 1)
        hits = search.kneighbors(n_neighbors=near)[1]
        misses = search.kneighbors(points[~own], near)[1]
        weights -= abs(points[own][hits] - points[own, None]).mean(axis=1).sum(axis=0)
        priors = shares[label] / (1 - shares[labels[~own]])
        weights += priors @ abs(points[own][misses] - points[~own, None]).mean(axis=1)
    return top(weights.reshape(features.shape[1:]).sum(axis=1), size)


def by_information(features, labels, size, pair_term):
    """Greedy by relevance plus the mean of a term with each chosen attribute, on binned values."""

    def binned(bounds):
        edges = np.quantile(bounds, np.arange(1, BINS) / BINS, axis=0)
        codes = (np.searchsorted(e, bound) for e, bound in zip(edges.T, bounds.T, strict=True))
        return max(codes, key=lambda code: mutual_info_score(code, labels))

    columns, terms = [binned(bounds) for bounds in features.swapaxes(0, 1)], {}
    relevance = [mutual_info_score(column, labels) for column in columns]

    def score(new, chosen):
        if chosen:
            terms.setdefault(new, []).append(pair_term(columns[new], columns[chosen[-1]]))
        return relevance[new] + np.mean(terms.get(new, 0))

    return greedy(score, len(columns), size)


def mrmr(features, labels, size):
    return by_information(features, labels, size, lambda new, old: -mutual_info_score(new, old))


def jmi(features, labels, size):
    def complement(new, old):
        return mutual_info_score(new * BINS + old, labels) - mutual_info_score(new, labels)

    return by_information(features, labels, size, complement)


def forward(features, labels, size):
    """By the leave-one-out score of the very 5-NN that will judge it: slow, and hard to beat."""

    def score(new, chosen):
        judge = KNeighborsClassifier().fit(matrix(features, [*chosen, new]), labels)
        return recall_score(labels, judge.predict(None), average="macro")

    return greedy(score, features.shape[1], size)


RIVALS = {
    "SelectKBest": k_best,
    "mRMR": mrmr,
    "JMI": jmi,
    "ReliefF": relief_f,
    "forest": forest,
    "forward": forward,
}
