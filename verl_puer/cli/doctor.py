"""Checks of the installation, for `puer doctor`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import requires

from packaging.requirements import Requirement

from verl_puer.errors import ConfigError, PuerError
from verl_puer.llm.grpo import visible_gpus
from verl_puer.llm.node.software import check_accelerate, check_compiler, check_cuda, installed
from verl_puer.plugin.settings import MANAGER, REGISTER_MODULE, TRAINER
from verl_puer.plugin.version import VERL_VERSION, check_verl_version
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
    if installed("vllm") and visible_gpus():
        checks += [
            _passes("CUDA", check_cuda, "torch can use the GPUs"),
            _passes("C compiler", check_compiler, "found"),
        ]
    if installed("verl"):
        checks += [_passes("accelerate", check_accelerate, "verl can load a model on several GPUs"), _plugin()]
    return checks


def _passes(name: str, check: Callable[[], None], detail: str) -> Check:
    try:
        check()
    except PuerError as error:
        return Check(name, False, str(error))
    return Check(name, True, detail)


def _packages(extra: str) -> Check:
    name = f"extra '{extra}'" if extra else "base install"
    if extra and not installed(_EXTRAS[extra]):
        return Check(name, True, "not installed")
    if extra == "verl" and installed("verl") != VERL_VERSION:
        return Check(name, True, f"not installed; verl {installed('verl')} is your own")
    faults = []
    for need in map(Requirement, requires("verl-puer") or []):
        applies = need.marker.evaluate({"extra": extra}) if need.marker else not extra
        found = installed(need.name) or (need.name == "faiss-cpu" and installed("faiss-gpu"))
        if applies and not (found and need.specifier.contains(found, prereleases=True)):
            faults.append(f"needs {need.name}{need.specifier}, found {found or 'none'}")
    main = _EXTRAS.get(extra, "verl-puer")
    return Check(name, not faults, "; ".join(faults) or f"{main} {installed(main)}")


def _gpus() -> Check:
    names = visible_gpus()
    if not names:
        return Check("GPUs", True, "none visible")
    return Check("GPUs", True, ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)))


def _plugin() -> Check:
    try:
        return Check("verl plugin", True, in_own_process(_load_as_verl_does))
    except PuerError as error:
        return Check("verl plugin", False, str(error))


def _load_as_verl_does() -> str:
    from verl.experimental.reward_loop.reward_manager import get_reward_manager_cls

    try:
        get_reward_manager_cls(MANAGER)
    except ValueError:
        # If the plugin is broken, this raises the error that verl hid.
        import_module(REGISTER_MODULE)
        raise ConfigError(
            "verl skips the plugin. Unset VERL_USE_EXTERNAL_PLUGINS, or reinstall verl-puer. "
            f"Before verl 0.9, set VERL_USE_EXTERNAL_MODULES={REGISTER_MODULE}."
        ) from None
    try:
        check_verl_version()
    except ConfigError as other_version:
        return f"verl loads the reward manager '{MANAGER}' alone. {other_version}"
    # Where the trainer fails to load, verl has still registered the manager.
    import_module(REGISTER_MODULE)
    return f"verl loads the reward manager '{MANAGER}' and the trainer '{TRAINER}'"
