"""Shortens the start of a process that is our own. A program that imports this package is left as it is."""

import atexit
import gc
import sys
from importlib import import_module

OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_garbage_seldom() -> None:
    """Imports and large tables make millions of objects that stay, which the collector would keep searching."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def import_lightgbm_alone() -> None:
    """If scikit-learn is installed, LightGBM imports it for classes that no command uses, which takes half a second."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("lightgbm")
        finally:
            del sys.modules["sklearn"]
