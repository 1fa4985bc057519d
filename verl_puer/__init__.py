"""Entity resolution from tables and a few known matches or none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from verl_puer.errors import PuerError

if TYPE_CHECKING:
    from verl_puer.api.matching import dedupe, match, resolve
    from verl_puer.api.run import Run, load

__all__ = ["PuerError", "Run", "dedupe", "load", "match", "resolve"]

_MODULES = {"match": "matching", "dedupe": "matching", "resolve": "matching", "Run": "run", "load": "run"}


def __getattr__(name: str) -> Any:
    # Loaded at first use, since every verl worker imports this package and needs only the reward.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"verl_puer.api.{_MODULES[name]}"), name)
