"""The parameters and the tables that both estimators take."""

# ruff: noqa: N803, N806 (scikit-learn calls its table X)

import re
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from streamred.batch.loading import numbered
from streamred.formats.files.frames import column_names, flat_classes
from streamred.model.errors import DataError
from streamred.model.settings.declarations import settings_of
from streamred.model.settings.table import TableOptions

SETTINGS = settings_of(TableOptions, "reduct", "columns")  # `X` and `y` are no file
del SETTINGS["size"]  # scikit-learn calls it max_features
NO_CLASSES = "no_validation"  # scikit-learn's word for a `y` that is not given


def in_estimator(message: str) -> str:
    return re.sub("^size", "max_features", message)


def validated(estimator: Any, X: Any, y: Any, *, reset: bool) -> tuple[Any, Any]:
    """`X` as a frame with names or as a dense array, and `y` as one column."""
    if y is not None and y is not NO_CLASSES:
        y = flat_classes(y)
        _refuse_measurements(np.asarray(y))
    if hasattr(X, "columns"):  # each keeps its own type
        validate_data(estimator, X, y, reset=reset, skip_check_array=True)
        if y is not NO_CLASSES:
            assert_all_finite(np.asarray(y), input_name="y")
        return _with_names(X), y
    checked = validate_data(
        estimator, X, y, reset=reset, accept_sparse=True, dtype=None, ensure_all_finite="allow-nan"
    )
    X, y = (checked, y) if y is NO_CLASSES else checked
    return X.toarray() if hasattr(X, "toarray") else X, y


def _refuse_measurements(y: Any) -> None:
    """As scikit-learn's classifiers do, and in their words."""
    y = np.array(y.tolist()) if y.dtype == object else y  # a list keeps its values' own types
    if y.dtype.kind == "f" and len(fractions := y[np.isfinite(y) & (y != np.floor(y))]):
        raise DataError(
            f"Unknown label type: continuous. y has values such as {fractions[0]:g}, and classes "
            "are needed. Bin it first, as pandas.qcut does, or give the classes as text."
        )


def _with_names(frame: Any) -> Any:
    """Numbered columns are called as an array's are."""
    if all(isinstance(name, str) for name in frame.columns):
        return frame
    is_numbered = not any(isinstance(name, str | tuple) for name in frame.columns)
    return frame.set_axis(numbered(frame.shape[1]) if is_numbered else column_names(frame), axis=1)
