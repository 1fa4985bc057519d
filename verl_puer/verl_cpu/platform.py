"""The CPU as one of verl's hardware platforms."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from verl.plugin.platform.platform_base import PlatformBase


def _nothing(*_: Any, **__: Any) -> None:
    """Stand in for a call that only an accelerator needs."""


def _device_module() -> SimpleNamespace:
    """Return `torch.cpu` with the members of `torch.cuda` that verl calls on every platform."""
    counters = ("memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved")
    return SimpleNamespace(
        **{name: getattr(torch.cpu, name) for name in torch.cpu.__all__},
        **dict.fromkeys(counters, lambda *_: 0),
        mem_get_info=lambda *_: (0, 0),
        get_device_name=lambda *_: "CPU",
        set_rng_state=torch.set_rng_state,
        empty_cache=_nothing,
    )


class CpuPlatform(PlatformBase):
    """One device per process, gloo between processes, and Ray's GPUs as mere slots."""

    device_name = "cpu"
    vendor_name = "generic"
    device_module = _device_module()
    set_device = synchronize = set_allocator_settings = empty_cache = _nothing
    profiler_start = profiler_stop = cudart = _nothing

    def is_available(self) -> bool:
        return True

    def current_device(self) -> str:
        # verl hands this to Tensor.to, which would take a number for a GPU.
        return "cpu"

    def device_count(self) -> int:
        return 1

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def communication_backend_name(self) -> str:
        return "gloo"

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def nvtx_range(self, msg: str) -> AbstractContextManager[None]:
        return nullcontext()

    def ray_resource_name(self) -> str:
        return "GPU"

    def ray_noset_envvars(self) -> list[str]:
        return []

    def is_ipc_supported(self) -> bool:
        return False
