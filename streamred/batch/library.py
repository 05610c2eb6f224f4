"""The commands on files, as functions.

`data` is a path, a pandas or polars frame, an array of (objects, attributes), or intervals: a pair
`(lo, hi)` of such arrays, or one of (objects, attributes, 2). `classes` has a class for each row;
without it the class is a column, as in a file. `names` names an array's columns. The other
arguments are the commands' options, such as `alpha`, `keep`, `decision` and `widen`.
"""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from streamred.batch.algorithms.catalogue import Algorithm
from streamred.batch.dataset import Dataset
from streamred.batch.discretization.result import Discretization
from streamred.batch.exceptions.result import Exceptions
from streamred.batch.listing import DEFAULT_LIMIT, AllReducts, Listing
from streamred.batch.loading import OPTIONS, load, warn_of_reading
from streamred.batch.reduction import Reduction
from streamred.batch.rules.finding import Method
from streamred.batch.rules.ruleset import FoundRules
from streamred.batch.verification import Verification, check, check_result, read_result
from streamred.model.errors import UsageError
from streamred.model.settings.declarations import texts, with_keywords
from streamred.model.settings.whole import MDL


@with_keywords(OPTIONS)
def reduce(
    data: Any,
    classes: Any = None,
    *,
    names: Iterable[str] | None = None,
    algorithm: str = "auto",
    group_size: int | None = None,
    base: int | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Reduction:
    """One reduct of a table. `group_size` and `base` serve giar and siar; `time_limit` smallest."""
    chosen = Algorithm(algorithm, group_size, base, time_limit)
    return Reduction(_load(data, classes, names, chosen, options), chosen)


@with_keywords(OPTIONS)
def all_reducts(
    data: Any,
    classes: Any = None,
    *,
    names: Iterable[str] | None = None,
    limit: int = DEFAULT_LIMIT,
    time_limit: float | None = None,
    algorithm: str = "auto",
    group_size: int | None = None,
    base: int | None = None,
    **options: Any,
) -> AllReducts:
    """Every reduct at the scale of `reduce`, or the `limit` shortest. A limit of 0 is none."""
    listing = Listing(limit, time_limit)
    chosen = listing.algorithm(algorithm, group_size, base)
    return listing.of(_load(data, classes, names, chosen, options), chosen)


@with_keywords(OPTIONS)
def rules(
    data: Any,
    classes: Any = None,
    *,
    names: Iterable[str] | None = None,
    algorithm: str | None = None,
    time_limit: float | None = None,
    max_rules: int | None = None,
    **options: Any,
) -> FoundRules:
    """A few rules that classify. An `alpha` or an `algorithm` asks for certain, minimal ones."""
    method = Method.of(options, algorithm, time_limit, max_rules)
    return method.find(_load(data, classes, names, method.algorithm, options), options)


@with_keywords(OPTIONS)
def verify(
    data: Any,
    classes: Any = None,
    *,
    names: Iterable[str] | None = None,
    reduct: str | Iterable[str] | None = None,
    result: Any = None,
    algorithm: str = "auto",
    **options: Any,
) -> Verification:
    """Check a set of attributes against the definition, for the measure that `algorithm` keeps.

    In place of `reduct`, `result` is a result or an event, which is checked at its own scale: the
    object, its JSON as a dict, or the path of a file of that.
    """
    if (reduct is None) == (result is None):
        raise UsageError("Give either `reduct`, a list of attributes, or `result`.")
    chosen = Algorithm(algorithm)
    dataset = _load(data, classes, names, chosen, options)
    if reduct is not None:
        return check(dataset, texts("reduct", reduct), chosen)
    return check_result(dataset, _opened(result))


@with_keywords(OPTIONS)
def exceptions(
    data: Any,
    classes: Any = None,
    *,
    names: Iterable[str] | None = None,
    reduct: str | Iterable[str] | None = None,
    result: Any = None,
    algorithm: str = "auto",
    time_limit: float | None = None,
    **options: Any,
) -> Exceptions:
    """The objects that a reduct cannot decide, and which labels to check first.

    The reduct is the one that `reduce` finds, unless `reduct` or `result` is given as to `verify`.
    """
    if reduct is not None and result is not None:
        raise UsageError("`reduct` and `result` both name the attributes. Give one.")
    chosen = Algorithm(algorithm, time_limit=time_limit)
    dataset = _load(data, classes, names, chosen, options)
    stated = None if reduct is None else texts("reduct", reduct)
    return Exceptions(dataset, chosen, stated, _opened(result))


@with_keywords(OPTIONS)
def discretize(
    data: Any, classes: Any = None, *, names: Iterable[str] | None = None, **options: Any
) -> Discretization:
    """Cut numbers into ranges by MDL, or at the cuts that `discretize` gives."""
    if options.get("discretize") is None:
        options["discretize"] = MDL
    return Discretization(_load(data, classes, names, Algorithm(), options))


def _opened(result: Any) -> Any:
    if isinstance(result, AllReducts):
        return result.default
    return read_result(result) if isinstance(result, str | PathLike) else result


def _load(
    data: Any, classes: Any, names: Any, algorithm: Algorithm, options: dict[str, Any]
) -> Dataset:
    alpha = algorithm.alpha_for(options.get("alpha"), options.get("size"))
    dataset = load(data, classes, options | {"names": names, "alpha": alpha})
    warn_of_reading(dataset, options)
    return dataset
