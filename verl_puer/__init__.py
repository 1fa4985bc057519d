"""Entity resolution from two tables and a few known matches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from verl_puer.errors import PuerError

if TYPE_CHECKING:
    from verl_puer.api.fit import match
    from verl_puer.api.run import Run, load

__all__ = ["PuerError", "Run", "load", "match"]

_MODULES = {"match": "verl_puer.api.fit", "Run": "verl_puer.api.run", "load": "verl_puer.api.run"}


def __getattr__(name: str) -> Any:
    # Loaded at first use, since every verl worker imports this package and needs only the reward.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
