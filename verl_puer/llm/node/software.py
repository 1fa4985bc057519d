"""What GPU training needs of the system and of other packages, beyond their being installed."""

import os
import shutil
import sysconfig
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from packaging.version import Version

from verl_puer.errors import ConfigError
from verl_puer.processes import in_own_process

OLDEST_ACCELERATE = "1.13"


def installed(package: str) -> str | None:
    """Return a package's version, or None if it is absent."""
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def check_accelerate() -> None:
    """Refuse an accelerate with which verl's second rank cannot load a model whose embeddings are untied."""
    if (found := installed("accelerate")) and Version(found) < Version(OLDEST_ACCELERATE):
        raise ConfigError(
            f"With accelerate {found}, verl cannot load most models on more than one GPU. "
            f"Run: pip install 'accelerate=={OLDEST_ACCELERATE}.*' (pip's warning about LLaMA-Factory does no harm)."
        )


def check_compiler() -> None:
    """Triton compiles a launcher in C for each kernel that vLLM runs."""
    if not any(map(shutil.which, filter(None, [os.environ.get("CC"), "gcc", "clang"]))):
        raise ConfigError("vLLM needs a C compiler, and there is none. Install gcc, or name one in $CC.")
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        raise ConfigError("vLLM needs Python's C headers, and Python.h is missing. Install them, as with python3-dev.")


def check_cuda() -> None:
    """Refuse a torch that cannot use the GPUs. It counts them even under a driver that is too old."""
    if not in_own_process(_torch_has_cuda):
        raise ConfigError(
            f"torch {installed('torch')} cannot use the GPUs. Match the driver to its CUDA: "
            "the pinned packages need driver 580 or newer."
        )


def _torch_has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
