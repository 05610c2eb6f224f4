"""A feature selector and a classifier for scikit-learn."""

try:
    import sklearn as _sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "streamred.sklearn needs scikit-learn. In a clone of streamred, run: "
        "pip install '.[sklearn]'"
    ) from error

from streamred.sklearn.classifier import RuleClassifier
from streamred.sklearn.selector import ReductSelector

__all__ = ["ReductSelector", "RuleClassifier"]
