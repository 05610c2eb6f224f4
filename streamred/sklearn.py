"""A reduct as a feature selector for scikit-learn."""

# ruff: noqa: N803, N806 (scikit-learn calls its table X)

from collections import Counter
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.loading import load, numbered, warn_of_reading
from streamred.batch.reduction import Reduction
from streamred.engine.reducer import Reducer
from streamred.formats.cells import tidy
from streamred.formats.widening import widening_radii
from streamred.model.arrays import Bools
from streamred.model.declarations import keyword_default, refuse_unknown, settings_of, with_keywords
from streamred.model.errors import DataError, UsageError
from streamred.model.group import Group
from streamred.model.options import TableOptions
from streamred.model.results import Summary

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "ReductSelector needs scikit-learn. In a clone of streamred, run: pip install '.[sklearn]'"
    ) from error

# `X` and `y` are no file, and have no times to go by, so of the other settings only a window fits.
_SETTINGS = settings_of(TableOptions, "reduct", "columns")
_SETTINGS["window"] = settings_of(TableOptions)["window"]
_DEFAULTS = {name: keyword_default(declared) for name, declared in _SETTINGS.items()}


class ReductSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Selects the columns of one reduct.

    The parameters are those of `streamred.reduce`, and `window` is the number of objects that
    `partial_fit` remembers. A frame is read as a file is: `a_lo` and `a_hi` are one attribute `a`,
    and are selected together. An array's columns are `x0`, `x1`, and so on.

    Fitted attributes are `reduct_` (attribute names), `status_`, `dependency_`, `kept_`,
    `witnesses_`, `evidence_` and `warnings_`.
    """

    @with_keywords(_SETTINGS)
    def __init__(
        self, *, algorithm: str = "auto", time_limit: float | None = None, **settings: Any
    ) -> None:
        refuse_unknown(settings, _SETTINGS)
        self.algorithm, self.time_limit = algorithm, time_limit
        for name, value in (_DEFAULTS | settings).items():
            setattr(self, name, value)  # unchecked until `fit`, as scikit-learn asks

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the settings that came later."""
        super().__setstate__(_DEFAULTS | state)

    def fit(self, X: Any, y: Any) -> Self:
        algorithm = Algorithm(self.algorithm, time_limit=self.time_limit)
        if self.window is not None and self.algorithm != "auto":
            raise UsageError(f"window: {self.algorithm} reads a whole table. Use auto.")
        self._reducer: Reducer | None = None
        data = self._first_batch(X, y)
        if self.algorithm != "auto":
            return self._show(Reduction(data, algorithm))
        reducer = Reducer.from_settings(replace(data.settings, window=self.window))
        window = reducer.settings.window
        if window and (window.objects or 0) < len(data.table):
            # Some rows leave at once, and only a reducer knows which.
            reducer.apply(_in_floats(data))
            reducer.trim()
            found: Summary | Reduction = reducer.summary()
        else:
            found = Reduction(data, algorithm)
            reducer.replay(_in_floats(data))  # only a copy: it is indexed if `partial_fit` comes
            reducer.adopt(found.reduct, found.witnesses)
        self._reducer = reducer
        return self._show(found)

    @available_if(lambda self: self.algorithm == "auto")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add objects to those seen so far. New classes may come, so `classes` is not needed."""
        if (reducer := getattr(self, "_reducer", None)) is None:
            return self.fit(X, y)
        reducer.apply(_in_floats(self._later_batch(X, y)))
        summary = reducer.summary()
        if summary.evidence is None and summary.reduct == self.reduct_:
            # The stream has yet to predict enough objects, and what `fit` found still holds.
            summary = replace(summary, evidence=self.evidence_, warnings=self.warnings_)
        return self._show(summary)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS if name != "window"}

    def _first_batch(self, X: Any, y: Any) -> Dataset:
        """It settles how every batch is read. `widen` becomes a radius, so that its σ stays."""
        X, y = self._validated(X, y, reset=True)
        self._started_with = self._checked_settings()
        options = self._options() | {"widen": None}
        data = load(X, y, options)
        if self.widen:
            radii = Counter(data.settings.radius)
            radii.update(widening_radii(data.source.layout, [data.source.group], self.widen))
            data = load(X, y, options | {"radius": radii})
        warn_of_reading(data, options)
        self._layout = data.source.layout
        return data

    def _later_batch(self, X: Any, y: Any) -> Dataset:
        now = self._checked_settings()
        for name, value in getattr(self, "_started_with", now).items():
            if now[name] != value:
                raise UsageError(
                    f"{name}: the first batch had {value!r}. Set it back, or start anew with `fit`."
                )
        columns, schema = self._layout.columns, self._layout.schema
        as_at_first = {
            "attributes": schema.attributes,
            "categories": schema.categories,
            "intervals": {a: (columns[a][0], columns[a][-1]) for a in self._layout.intervals},
            "widen": None,
            "radius": None,  # the reducer widens
        }
        data = load(*self._validated(X, y, reset=False), self._options() | as_at_first)
        if texts := [a for a in data.source.layout.schema.categories if a not in schema.categories]:
            raise DataError(f"{texts[0]!r} held numbers, and now text. Name it in `categories`.")
        warn_of_reading(data, as_at_first, layout_too=False)
        return data

    def _checked_settings(self) -> dict[str, Any]:
        table = TableOptions(**self._options(), window=self.window)
        return {name: getattr(table, name) for name in _SETTINGS}

    def _validated(self, X: Any, y: Any, *, reset: bool) -> tuple[Any, Any]:
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            validate_data(self, X, y, reset=reset, skip_check_array=True)
            return X, y if hasattr(y, "iloc") else np.asarray(y)
        return validate_data(  # type: ignore[no-any-return]
            self, X, y, reset=reset, dtype=None, ensure_all_finite="allow-nan"
        )

    def _show(self, found: Summary | Reduction) -> Self:
        self.reduct_, self.status_, self.kept_ = list(found.reduct), found.status, found.kept
        self.dependency_, self.witnesses_ = found.dependency, found.witnesses
        self.evidence_, self.warnings_ = found.evidence, found.warnings
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "reduct_")
        names = getattr(self, "feature_names_in_", numbered(self.n_features_in_))
        chosen = {column for name in self.reduct_ for column in self._layout.columns[name]}
        return np.array([(tidy(n) or f"column{at}") in chosen for at, n in enumerate(names, 1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _in_floats(data: Dataset) -> Group:
    """A long table of integers is loaded as it stands, and a reducer takes floats."""
    group = data.source.group
    return replace(group, lo=np.asarray(group.lo, np.float64), hi=np.asarray(group.hi, np.float64))
