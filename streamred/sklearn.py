"""A reduct as a feature selector for scikit-learn."""

# ruff: noqa: N803, N806 (scikit-learn calls its table X)

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.loading import load, numbered, warn_of_reading
from streamred.batch.reduction import Reduction
from streamred.engine.reducer import Reducer
from streamred.formats.cells import tidy
from streamred.model.arrays import Bools
from streamred.model.errors import DataError, UsageError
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

_OWN_PARAMETERS = "algorithm", "time_limit", "window", "widen"


class ReductSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Selects the columns of one reduct.

    The parameters are those of `streamred.reduce`, and `window` is the number of objects that
    `partial_fit` remembers. A frame is read as a file is: `a_lo` and `a_hi` are one attribute `a`,
    and are selected together. An array's columns are `x0`, `x1`, and so on.

    Fitted attributes are `reduct_` (attribute names), `status_`, `dependency_`, `kept_`,
    `witnesses_`, `evidence_` and `warnings_`.
    """

    def __init__(
        self,
        *,
        alpha: float = 0.8,
        relation: str = "jaccard",
        algorithm: str = "auto",
        tolerance: float = 0.0,
        keep: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        cost: Mapping[str, float] | None = None,
        radius: Mapping[str, float] | None = None,
        widen: float | None = None,
        attributes: Sequence[str] | None = None,
        categories: Sequence[str] | None = None,
        intervals: Mapping[str, tuple[str, str]] | None = None,
        max_missing: float = 0.5,
        window: int | None = None,
        time_limit: float | None = None,
    ) -> None:
        self.alpha, self.relation, self.algorithm = alpha, relation, algorithm
        self.tolerance, self.keep, self.exclude, self.cost = tolerance, keep, exclude, cost
        self.radius, self.widen = radius, widen
        self.attributes, self.categories, self.intervals = attributes, categories, intervals
        self.max_missing, self.window, self.time_limit = max_missing, window, time_limit

    def fit(self, X: Any, y: Any) -> Self:
        algorithm = Algorithm(self.algorithm, time_limit=self.time_limit)
        if self.window is not None and self.algorithm != "auto":
            raise UsageError(f"window: {self.algorithm} reads a whole table. Use auto.")
        data = self._first_batch(X, y)
        if self.algorithm != "auto":
            return self._adopt(Reduction(data, algorithm))
        reducer = self._add(data)
        reducer.trim()
        return self._adopt(reducer.summary())

    @available_if(lambda self: self.algorithm == "auto")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add objects to those seen so far. New classes may come, so `classes` is not needed."""
        started = getattr(self, "_reducer", None) is not None
        data = self._later_batch(X, y) if started else self._first_batch(X, y)
        return self._adopt(self._add(data).summary())

    def _first_batch(self, X: Any, y: Any) -> Dataset:
        """It settles how every batch is read, and the σ of `widen`."""
        self._reducer: Reducer | None = None
        X, y = self._validated(X, y, reset=True)
        options = {k: v for k, v in self.get_params().items() if k not in _OWN_PARAMETERS}
        data = load(X, y, options)
        layout, radius = data.source.layout, dict(data.settings.radius)
        if self.widen:
            fixed = {*layout.intervals, *layout.schema.categories}
            for name, values in zip(layout.schema.attributes, data.source.group.lo.T, strict=True):
                if name not in fixed and not np.isnan(values).all():
                    radius[name] = radius.get(name, 0) + self.widen * float(np.nanstd(values))
            data = load(X, y, options | {"radius": radius})
        warn_of_reading(data)
        self._layout = layout
        return data

    def _later_batch(self, X: Any, y: Any) -> Dataset:
        columns, schema = self._layout.columns, self._layout.schema
        options = {
            "attributes": schema.attributes,
            "categories": schema.categories,
            "intervals": {a: (columns[a][0], columns[a][-1]) for a in self._layout.intervals},
            "exclude": schema.exclude,
            "max_missing": schema.max_missing,
        }
        data = load(*self._validated(X, y, reset=False), options)
        if texts := [a for a in data.source.layout.schema.categories if a not in schema.categories]:
            raise DataError(f"{texts[0]!r} held numbers, and now text. Name it in `categories`.")
        warn_of_reading(data, layout_too=False)
        return data

    def _validated(self, X: Any, y: Any, *, reset: bool) -> tuple[Any, Any]:
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            validate_data(self, X, y, reset=reset, skip_check_array=True)
            return X, y if hasattr(y, "iloc") else np.asarray(y)
        return validate_data(  # type: ignore[no-any-return]
            self, X, y, reset=reset, dtype=None, ensure_all_finite="allow-nan"
        )

    def _add(self, data: Dataset) -> Reducer:
        if self._reducer is None:
            settings: dict[str, Any] = {**vars(data.settings), "window": self.window}
            self._reducer = Reducer(**settings)
        reducer, group = self._reducer, data.source.group
        reducer.add(group.lo, group.hi, group.classes, group.ids)
        return reducer

    def _adopt(self, found: Summary | Reduction) -> Self:
        self.reduct_, self.status_ = list(found.reduct), found.status
        self.dependency_, self.kept_, self.witnesses_ = (
            found.dependency,
            found.kept,
            found.witnesses,
        )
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
