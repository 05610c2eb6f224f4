"""Which attributes of a labelled stream are needed, kept up to date and with proof."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamred.engine.reducer import Reducer as Reducer
    from streamred.engine.results import Change as Change
    from streamred.engine.results import Summary as Summary
    from streamred.engine.settings import Window as Window
    from streamred.errors import StreamredError as StreamredError

# Loaded on first use, so that `streamred --help` does not wait for numba.
_HOMES = {
    "Change": "streamred.engine.results",
    "Reducer": "streamred.engine.reducer",
    "StreamredError": "streamred.errors",
    "Summary": "streamred.engine.results",
    "Window": "streamred.engine.settings",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamred' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
