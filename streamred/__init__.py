"""Which attributes of a labelled stream are needed, kept up to date and with proof."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamred.released import FormerModules

if TYPE_CHECKING:
    from streamred.batch.discretization.result import Discretization as Discretization
    from streamred.batch.exceptions.result import Exceptions as Exceptions
    from streamred.batch.library import all_reducts as all_reducts
    from streamred.batch.library import discretize as discretize
    from streamred.batch.library import exceptions as exceptions
    from streamred.batch.library import reduce as reduce
    from streamred.batch.library import rules as rules
    from streamred.batch.library import verify as verify
    from streamred.batch.listing import AllReducts as AllReducts
    from streamred.batch.reduction import Reduction as Reduction
    from streamred.batch.rules.ruleset import RuleSet as RuleSet
    from streamred.batch.stream import ReadingReducer as ReadingReducer
    from streamred.batch.verification import Verification as Verification
    from streamred.engine.reducer import Reducer as Reducer
    from streamred.model.errors import StreamredError as StreamredError
    from streamred.model.results import Change as Change
    from streamred.model.results import Summary as Summary
    from streamred.model.settings.reduct import Window as Window

# Loaded on first use, so that `streamred --help` does not wait for numba.
_HOMES = {
    "AllReducts": "streamred.batch.listing",
    "Change": "streamred.model.results",
    "Discretization": "streamred.batch.discretization.result",
    "Exceptions": "streamred.batch.exceptions.result",
    "ReadingReducer": "streamred.batch.stream",
    "Reducer": "streamred.engine.reducer",
    "Reduction": "streamred.batch.reduction",
    "RuleSet": "streamred.batch.rules.ruleset",
    "StreamredError": "streamred.model.errors",
    "Summary": "streamred.model.results",
    "Verification": "streamred.batch.verification",
    "Window": "streamred.model.settings.reduct",
    "all_reducts": "streamred.batch.library",
    "discretize": "streamred.batch.library",
    "exceptions": "streamred.batch.library",
    "reduce": "streamred.batch.library",
    "rules": "streamred.batch.library",
    "verify": "streamred.batch.library",
}
__all__ = list(_HOMES)

sys.meta_path.append(FormerModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamred' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
