"""Lets an unmodified verl train very small models on a CPU. It is no part of the plugin, and loads only on request:

    VERL_USE_EXTERNAL_MODULES=verl_puer.verl_cpu.register python -m verl.trainer.main_ppo \\
        $(python -m verl_puer.verl_cpu) ...
"""

REGISTER_MODULE = "verl_puer.verl_cpu.register"
ROLLOUT = "transformers_cpu"

REQUIRED: dict[str, object] = {
    "trainer.device": "cpu",
    # torch's first FSDP cannot run on a CPU.
    "actor_rollout_ref.actor.strategy": "fsdp2",
    "++actor_rollout_ref.model.override_config.attn_implementation": "sdpa",
    "actor_rollout_ref.model.use_remove_padding": False,
    "actor_rollout_ref.model.lora.merge": True,
    "actor_rollout_ref.rollout.name": ROLLOUT,
    "actor_rollout_ref.rollout.tensor_model_parallel_size": 1,
    # Every further worker is a process that spends seconds importing verl.
    "actor_rollout_ref.rollout.agent.num_workers": 1,
    "reward.num_workers": 1,
    "data.dataloader_num_workers": 0,
    "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
}
# bfloat16 and recomputing activations save a GPU's memory, and only cost time on a CPU.
FULL_PRECISION: dict[str, object] = {
    "++actor_rollout_ref.actor.fsdp_config.mixed_precision.param_dtype": "fp32",
    "++actor_rollout_ref.ref.fsdp_config.mixed_precision.param_dtype": "fp32",
    "actor_rollout_ref.rollout.dtype": "float32",
    "actor_rollout_ref.model.enable_gradient_checkpointing": False,
}


def ray_resources(ranks: int) -> dict[str, object]:
    """Return the overrides that let a private Ray schedule `ranks` processes. verl counts them as GPUs."""
    return {
        "trainer.n_gpus_per_node": ranks,
        "ray_kwargs.ray_init.num_cpus": 3 * ranks + 5,
        "++ray_kwargs.ray_init.num_gpus": ranks,
        "++ray_kwargs.ray_init.object_store_memory": 2**30,
    }
