"""Rules as a classifier for scikit-learn."""

# ruff: noqa: N803, N806 (scikit-learn calls its table X)

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from streamred.batch.loading import load, numbered, warn_of_reading
from streamred.batch.rules.finding import Method
from streamred.batch.rules.ruleset import RuleSet, values_of
from streamred.batch.rules.voting import Fallback
from streamred.formats.files.frames import column_names
from streamred.formats.terms import in_python, worded
from streamred.model.arrays import Floats
from streamred.model.errors import UsageError
from streamred.model.labels import class_text
from streamred.model.settings.declarations import (
    keyword_default,
    refuse_unknown,
    settings_of,
    with_keywords,
)
from streamred.model.settings.whole import WholeOptions
from streamred.sklearn.inputs import NO_CLASSES, SETTINGS, in_estimator, validated

_SETTINGS = SETTINGS | settings_of(WholeOptions)
del _SETTINGS["hold_out"]  # it is for a reduct's evidence; scikit-learn has splitters for that


class RuleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies by the votes of a few readable rules.

    The parameters are those of `streamred.rules`, with `max_features` for `size`. A frame is read
    as a file is: `a_lo` and `a_hi` are one attribute `a`, and text is a category.

    Fitted attributes are `rules_` (a `RuleSet`, which holds no rows), `reduct_` and `classes_`.
    """

    @with_keywords(_SETTINGS)
    def __init__(
        self,
        *,
        algorithm: str | None = None,
        max_features: int | None = None,
        max_rules: int | None = None,
        fallback: Fallback = "nearest",
        time_limit: float | None = None,
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, _SETTINGS)
        self.algorithm, self.max_features, self.max_rules = algorithm, max_features, max_rules
        self.fallback, self.time_limit = fallback, time_limit
        for name, declared in _SETTINGS.items():  # unchecked until `fit`, as scikit-learn asks
            setattr(self, name, settings.get(name, keyword_default(declared)))

    @worded(in_estimator)
    def fit(self, X: Any, y: Any) -> Self:
        if self.fallback not in ("nearest", "commonest"):
            raise UsageError(f"fallback: {self.fallback!r} will not do. Use nearest or commonest.")
        X, y = validated(self, X, y if y is None else column_or_1d(y, warn=True), reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        texts = [*map(class_text, self.classes_)]
        self._texts = texts if len({*texts}) == len(texts) else [*map(str, self.classes_)]

        options = {name: getattr(self, name) for name in _SETTINGS} | {"size": self.max_features}
        method = Method.of(options, self.algorithm, self.time_limit, self.max_rules)
        alpha = method.algorithm.alpha_for(options["alpha"], self.max_features)
        # The reader gets numbers, since it would take a class such as "NA" for a missing one.
        data = load(X, labels, options | {"alpha": alpha})
        warn_of_reading(data, options)
        named = np.array(self._texts, object)[data.source.group.classes.astype(int)]
        source = replace(data.source, group=replace(data.source.group, classes=named))
        found = method.find(replace(data, source=source), options)
        anonymous = [replace(rule, example=None) for rule in found.rules]
        self.rules_ = RuleSet(replace(found.voter, rules=anonymous), found.reading)
        self.reduct_ = found.reduct
        self._columns = tuple(column_names(X)) if hasattr(X, "columns") else numbered(X.shape[1])
        return self

    def predict(self, X: Any) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @worded(in_python)
    def predict_proba(self, X: Any) -> Floats:
        """The default rules' votes are log odds. Certain rules share theirs by support."""
        check_is_fitted(self, "rules_")
        X, _ = validated(self, X, NO_CLASSES, reset=False)
        if hasattr(X, "columns") and tuple(column_names(X)) != self._columns:
            X = X.to_numpy()  # scikit-learn has warned that they go by position
        names = None if hasattr(X, "columns") else self._columns
        voter, values = self.rules_.voter, values_of(self.rules_.read_whole(X, {"names": names}))
        votes = voter.votes(values)
        if len(unmatched := np.flatnonzero(~votes.any(axis=1))):
            votes[unmatched, voter.tally(values[unmatched], self.fallback).label] = 1.0
        odds = votes if voter.certain else np.exp(votes - votes.max(axis=1, keepdims=True))
        places = {text: place for place, text in enumerate(self._texts)}
        chances = np.zeros((len(values), len(places)))
        chances[:, [places[text] for text in voter.classes]] = odds / odds.sum(1, keepdims=True)
        return chances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
