"""Checks of the installation, for `puer doctor`."""

from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from verl_puer.errors import ConfigError, PuerError
from verl_puer.llm.grpo import visible_gpus
from verl_puer.plugin.settings import MANAGER, TRAINER
from verl_puer.plugin.version import check_verl_version
from verl_puer.processes import in_own_process

# An extra counts as installed when the package that it exists for is.
_EXTRAS = {"dense": "sentence-transformers", "verl": "verl", "sft": "llamafactory", "gpu": "vllm"}


@dataclass(frozen=True)
class Check:
    """One finding. An extra that is simply not installed is not a failure."""

    name: str
    ok: bool
    detail: str


def diagnose() -> list[Check]:
    """Check the versions of the base install and each extra, the GPUs, and that verl loads the plugin."""
    checks = [_packages(extra) for extra in ("", *_EXTRAS)] + [_gpus()]
    return [*checks, _plugin()] if _installed("verl") else checks


def _packages(extra: str) -> Check:
    name = f"extra '{extra}'" if extra else "base install"
    if extra and not _installed(_EXTRAS[extra]):
        return Check(name, True, "not installed")
    faults = []
    for need in map(Requirement, requires("verl-puer") or []):
        applies = need.marker.evaluate({"extra": extra}) if need.marker else not extra
        found = _installed(need.name) or (need.name == "faiss-cpu" and _installed("faiss-gpu"))
        if applies and not (found and need.specifier.contains(found, prereleases=True)):
            faults.append(f"needs {need.name}{need.specifier}, found {found or 'none'}")
    main = _EXTRAS.get(extra, "verl-puer")
    return Check(name, not faults, "; ".join(faults) or f"{main} {_installed(main)}")


def _gpus() -> Check:
    names = visible_gpus()
    if not names:
        return Check("GPUs", True, "none visible")
    if _installed("vllm") and not in_own_process(_torch_has_cuda):
        return Check("GPUs", False, f"torch {_installed('torch')} cannot use them. Match the driver to its CUDA.")
    return Check("GPUs", True, ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)))


def _plugin() -> Check:
    try:
        check_verl_version()
        in_own_process(_load_as_verl_does)
    except PuerError as error:
        return Check("verl plugin", False, str(error))
    return Check("verl plugin", True, f"verl loads the reward manager '{MANAGER}' and the trainer '{TRAINER}'")


def _load_as_verl_does() -> None:
    from verl.experimental.reward_loop.reward_manager import get_reward_manager_cls
    from verl.trainer.ppo.v1 import get_trainer_cls

    try:
        get_reward_manager_cls(MANAGER)
        get_trainer_cls(TRAINER)
    except ValueError:
        # If the plugin is broken, this raises the error that verl hid.
        import_module("verl_puer.plugin.register")
        raise ConfigError("verl skips the plugin. Unset VERL_USE_EXTERNAL_PLUGINS, or reinstall verl-puer.") from None


def _torch_has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


def _installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
