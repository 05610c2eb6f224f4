"""A reduct as a feature selector for scikit-learn."""

# ruff: noqa: N803, N806 (scikit-learn calls its table X)

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self
from zlib import crc32

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.loading import load, numbered, warn_of_reading
from streamred.batch.reduction import Reduction
from streamred.engine.reducer import Reducer
from streamred.formats.columns import unique_names
from streamred.formats.files.frames import column_names
from streamred.formats.terms import worded
from streamred.model.arrays import Bools
from streamred.model.errors import DataError, UsageError
from streamred.model.group import Group
from streamred.model.labels import class_text
from streamred.model.results import Summary
from streamred.model.schema import TEXT_ID
from streamred.model.settings.declarations import (
    keyword_default,
    refuse_unknown,
    settings_of,
    with_keywords,
)
from streamred.model.settings.reduct import AUTO
from streamred.model.settings.table import TableOptions
from streamred.sklearn.inputs import SETTINGS, in_estimator, validated

# `X` and `y` have no times to go by, so of a stream's settings only a window fits.
_SETTINGS = SETTINGS | {"window": settings_of(TableOptions)["window"]}
_DEFAULTS = {name: keyword_default(declared) for name, declared in _SETTINGS.items()}
_GROUPS = "(groups)"  # the column that `groups` becomes in a frame


class ReductSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Selects the columns of one reduct.

    The parameters are those of `streamred.reduce`, with `max_features` for `size`. A frame is read
    as a file is: `a_lo` and `a_hi` are one attribute `a`, and are selected together. An array's
    columns are `x0`, `x1`, and so on.

    `fit` keeps no rows, unless `keep_rows` or a `window` asks it to, for `partial_fit` to go on.

    Fitted attributes are `reduct_` (attribute names), `scores_` (by column), `scale_`, `status_`,
    `dependency_`, `kept_`, `witnesses_`, `evidence_` and `warnings_`.
    """

    @with_keywords(_SETTINGS)
    def __init__(
        self,
        *,
        algorithm: str = "auto",
        max_features: int | None = None,
        keep_rows: bool = False,
        time_limit: float | None = None,
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, _SETTINGS)
        self.algorithm, self.max_features = algorithm, max_features
        self.keep_rows, self.time_limit = keep_rows, time_limit
        for name, value in (_DEFAULTS | settings).items():
            setattr(self, name, value)  # unchecked until `fit`, as scikit-learn asks

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the parameters that came later."""
        super().__setstate__(_DEFAULTS | {"max_features": None, "keep_rows": False} | state)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` names each row's run or machine, so that accuracy is measured on others."""
        return self._start(X, y, groups, keeps_rows=self.keep_rows or self.window is not None)

    @available_if(lambda self: self.algorithm == "auto")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, groups: Any = None) -> Self:
        """Add objects to those seen so far. New classes may come, so `classes` is not needed."""
        if (reducer := getattr(self, "_reducer", None)) is None:
            if hasattr(self, "reduct_"):
                validated(self, X, y, reset=False)
                warnings.warn(
                    "`fit` kept no rows, so `partial_fit` starts anew. To go on from `fit`, "
                    "set keep_rows=True.",
                    stacklevel=2,
                )
            return self._start(X, y, groups, keeps_rows=True)
        reducer.apply(_in_floats(self._later_batch(X, y, groups)))
        summary = reducer.summary()
        if summary.evidence is None and summary.reduct == self.reduct_:
            # The stream has yet to predict enough objects, and what `fit` found still holds.
            summary = replace(summary, evidence=self.evidence_, warnings=self.warnings_)
        return self._show(summary, reducer.scores)

    def _start(self, X: Any, y: Any, groups: Any, *, keeps_rows: bool) -> Self:
        algorithm = Algorithm(self.algorithm, time_limit=self.time_limit)
        if keeps_rows and self.algorithm != "auto":
            parameter = "keep_rows" if self.keep_rows else "window"
            raise UsageError(f"{parameter}: {self.algorithm} reads a whole table. Use auto.")
        self._reducer: Reducer | None = None
        data = self._first_batch(X, y, groups)
        found: Summary | Reduction
        if keeps_rows:
            self._reducer = Reducer.from_settings(replace(data.settings, window=self.window))
            found, scores = _fill(self._reducer, data), self._reducer.scores
        else:
            found = Reduction(data, algorithm)
            scores = found.scores
        return self._show(found, scores or _merits(data))

    def _options(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in _SETTINGS if name != "window"}
        alpha = Algorithm(self.algorithm).alpha_for(named["alpha"], self.max_features)
        return named | {"alpha": alpha, "size": self.max_features}

    def _first_batch(self, X: Any, y: Any, groups: Any) -> Dataset:
        """It settles how every batch is read. `widen` becomes a radius, so that its σ stays."""
        X, y = validated(self, X, y, reset=True)
        self._started_with = self._checked_settings()
        X, holding_out = _with_groups(X, groups)
        options = self._options() | holding_out | {"id": TEXT_ID}
        data = load(X, y, options)
        warn_of_reading(data, options)
        self._columns = column_names(X)[: self.n_features_in_] if hasattr(X, "columns") else None
        self._layout, self._has_groups = data.source.layout, groups is not None
        return data

    def _later_batch(self, X: Any, y: Any, groups: Any) -> Dataset:
        now = self._checked_settings()
        for name, value in getattr(self, "_started_with", now).items():
            if now[name] != value:
                raise UsageError(
                    f"{name}: the first batch had {value!r}. Set it back, or start anew with `fit`."
                )
        if (groups is not None) != getattr(self, "_has_groups", False):
            raise UsageError("groups: give them with every batch, or with none.")
        X, y = validated(self, X, y, reset=False)
        X, holding_out = _with_groups(X, groups)
        columns, schema = self._layout.columns, self._layout.schema
        as_at_first = {
            "attributes": schema.attributes,
            "categories": schema.categories,
            "intervals": {a: (columns[a][0], columns[a][-1]) for a in self._layout.intervals},
            "id": None if schema.id else TEXT_ID,
            "widen": None,
            "radius": None,  # the reducer widens
        }
        data = load(X, y, self._options() | holding_out | as_at_first)
        if texts := [a for a in data.source.layout.schema.categories if a not in schema.categories]:
            raise DataError(f"{texts[0]!r} held numbers, and now text. Name it in `categories`.")
        warn_of_reading(data, as_at_first, layout_too=False)
        return data

    def _checked_settings(self) -> dict[str, Any]:
        with worded(in_estimator):
            table = TableOptions(**self._options(), window=self.window)
        return {name: getattr(table, name) for name in _SETTINGS} | {"max_features": table.size}

    def transform(self, X: Any) -> Any:
        """The selected columns. A frame's others are not converted, so they may be of any type."""
        if not hasattr(X, "columns"):
            return super().transform(X)
        selected = self.get_support(indices=True).tolist()
        validate_data(self, X, reset=False, skip_check_array=True)
        if not selected:
            warnings.warn("No features were selected; `status_` says why.", stacklevel=2)
            return np.empty((len(X), 0))
        X = getattr(X, "iloc", X)[:, selected]
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return X if (output or get_config()["transform_output"]) != "default" else X.to_numpy()

    def _show(self, found: Summary | Reduction, scores: Mapping[str, float]) -> Self:
        self.reduct_, self.status_, self.kept_ = list(found.reduct), found.status, found.kept
        self.dependency_, self.witnesses_ = found.dependency, found.witnesses
        self.scale_, self.evidence_, self.warnings_ = found.scale, found.evidence, found.warnings
        if scores:
            self.scores_ = np.array(self._by_column(scores, min(0.0, *scores.values())))
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "reduct_")
        return np.array(self._by_column(dict.fromkeys(self.reduct_, True), False))

    def _by_column(self, values: Mapping[str, Any], default: Any) -> list[Any]:
        """For each column of `X`, the value of its attribute."""
        names = getattr(self, "feature_names_in_", numbered(self.n_features_in_))
        names = getattr(self, "_columns", None) or names
        known = {column: v for name, v in values.items() for column in self._layout.columns[name]}
        return [known.get(name, default) for name in unique_names(names)[0]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fill(reducer: Reducer, data: Dataset) -> Summary | Reduction:
    """Give a new reducer the table, with the reduct that `reduce` finds for the rows that stay."""
    window = reducer.settings.window
    if reducer.settings.alpha == AUTO or (window and (window.objects or 0) < len(data.table)):
        reducer.apply(_in_floats(data), in_order=False)
        reducer.trim()
        return reducer.summary()
    found = Reduction(data, Algorithm())  # which may work on partitions, and so sooner
    reducer.replay(_in_floats(data), in_order=False)
    reducer.adopt(found.reduct, found.witnesses)
    return found


def _merits(data: Dataset) -> dict[str, float]:
    return dict(zip(data.names, data.table.merits(data.costs).tolist(), strict=True))


def _with_groups(X: Any, groups: Any) -> tuple[Any, dict[str, str]]:
    """`X` with `groups` as one more column, and the setting that names it."""
    if groups is None:
        return X, {}
    if np.shape(groups) != (len(X),):
        raise UsageError(f"groups: their shape is {np.shape(groups)}. Give one for each row.")
    # A hash gives a group the same number in every batch, and fits any array of numbers.
    codes = np.array([crc32(class_text(group).encode()) for group in np.asarray(groups).tolist()])
    if isinstance(X, np.ndarray):
        return np.column_stack([X, codes]), {"hold_out": numbered(X.shape[1] + 1)[-1]}
    added = getattr(X, "with_columns", None) or X.assign
    return added(**{_GROUPS: codes}), {"hold_out": _GROUPS}


def _in_floats(data: Dataset) -> Group:
    """A long table of integers is loaded as it stands, and a reducer takes floats."""
    group = data.source.group
    return replace(group, lo=np.asarray(group.lo, np.float64), hi=np.asarray(group.hi, np.float64))
