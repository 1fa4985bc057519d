"""Switches this process's verl to the CPU. verl imports it when VERL_USE_EXTERNAL_MODULES names it."""

import os
from importlib import import_module
from typing import Any

import torch
from verl.plugin.platform.platform_manager import set_platform

from verl_puer.verl_cpu import ROLLOUT
from verl_puer.verl_cpu.platform import CpuPlatform

_ROLLOUT_MODULE = "verl_puer.verl_cpu.rollout"
_init_process_group = torch.distributed.init_process_group


def _init_gloo(backend: str | None = None, **options: Any) -> None:
    # verl asks for "cpu:gloo,cpu:gloo", which torch rejects.
    _init_process_group("gloo", **options)


def _register_rollout() -> None:
    # These modules read the platform as they load, so it must be set first.
    from verl.workers.rollout import base, replica

    replica.RolloutReplicaRegistry.register(ROLLOUT, lambda: import_module(_ROLLOUT_MODULE).Replica)
    base._ROLLOUT_REGISTRY[ROLLOUT, "async"] = f"{_ROLLOUT_MODULE}.WeightSender"


set_platform(CpuPlatform())
# verl files its FSDP engine under "cuda", though nothing in it needs a GPU.
os.environ["VERL_ENGINE_DEVICE"] = "cuda"
torch.distributed.init_process_group = _init_gloo
# The reference model's offloading pins memory, which fails without an accelerator.
torch.Tensor.pin_memory = lambda tensor, *_, **__: tensor
_register_rollout()
