"""Loops that whole-array operations cannot express. Numba compiles each at its first use, and keeps it on disk."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a function of arrays and numbers. It checks no index, and other threads run while it does."""

    @cache
    def load() -> Any:
        from numba import njit

        try:
            return njit(function, cache=True, **OPTIONS)
        except RuntimeError:
            # There is no folder that this user may write to.
            return njit(function, **OPTIONS)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        # A strided or read-only array is another type to Numba, which would compile the function again.
        return load()(*(np.require(one, requirements=["C", "W"]) if np.ndim(one) else one for one in arguments))

    return call  # type: ignore[return-value]
