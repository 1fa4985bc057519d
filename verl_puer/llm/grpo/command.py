"""The command line of verl's trainer for a job."""

import os
import re
import sys
from dataclasses import asdict
from pathlib import Path

from verl_puer import verl_cpu
from verl_puer.config.grpo import GrpoConfig
from verl_puer.llm.grpo.job import GrpoJob
from verl_puer.llm.grpo.sizes import Plan, plan
from verl_puer.plugin.local_ray import vllm_environment
from verl_puer.plugin.settings import MANAGER, REGISTER_MODULE, TRAINER
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS
from verl_puer.reward import check_settings

Overrides = dict[str, object]

_CPU_OPTIMISER_THREADS = 8
_UNPLANNED_ROLLOUT_MEMORY = 0.4
# The other ranks wait while the first writes the whole model, perhaps to a slow network disk. verl 0.9.1's FSDP workers
# do not read their setting for this, and wait as long through torch's default.
_WAIT_SECONDS = 1800


def build_command(job: GrpoJob, rows: int) -> list[str]:
    """Return the command that trains on `rows` training rows. Reads and writes no file."""
    check_settings(job.reward)
    sizes = plan(job.grpo, rows)
    ours = _task(job) | _grpo(job, sizes) | _checkpoints(job, sizes)
    ours |= _hardware(job.grpo, sizes) | _memory(job.grpo) | _ray(job.grpo, sizes)
    # Hydra refuses to add a key twice, so each of the user's keys replaces ours.
    theirs = {override.partition("=")[0].lstrip("+~") for override in job.grpo.overrides}
    overrides = [f"{key}={_quote(value)}" for key, value in ours.items() if key.lstrip("+") not in theirs]
    return [sys.executable, "-m", "verl.trainer.main_ppo", *overrides, *job.grpo.overrides]


def worker_environment(config: GrpoConfig) -> dict[str, str]:
    """Return the variables that every process of the run needs."""
    # verl hides the errors of a plugin that it finds by itself, but not those of a module named here.
    modules = [*([verl_cpu.REGISTER_MODULE] if config.device == "cpu" else []), REGISTER_MODULE]
    # TransferQueue would resize torch's thread pool around every small batch that it moves.
    return {"VERL_USE_EXTERNAL_MODULES": ",".join(modules), "TQ_NUM_THREADS": "1", **vllm_environment()}


def _task(job: GrpoJob) -> Overrides:
    reward = asdict(job.reward) | asdict(job.weights)
    return {
        "actor_rollout_ref.model.path": Path(job.model) if Path(job.model).exists() else job.model,
        "data.train_files": job.train,
        "data.val_files": job.validation,
        "data.custom_cls.path": "pkg://verl_puer.plugin.dataset",
        "data.custom_cls.name": "SelectorDataset",
        "data.max_prompt_length": job.grpo.max_prompt_tokens,
        "data.max_response_length": job.grpo.max_answer_tokens,
        "data.dataloader_num_workers": 0,
        **{f"++data.apply_chat_template_kwargs.{key}": value for key, value in CHAT_TEMPLATE_KWARGS.items()},
        "reward.reward_manager.name": MANAGER,
        "trainer.v1.trainer_mode": TRAINER,
        **{f"++reward.reward_kwargs.{key}": value for key, value in reward.items()},
    }


def _grpo(job: GrpoJob, sizes: Plan) -> Overrides:
    config, lora_rank = job.grpo, job.grpo.lora_rank or 0
    return {
        "algorithm.adv_estimator": "grpo",
        "data.train_batch_size": sizes.batch_size,
        "data.seed": job.seed,
        "trainer.total_epochs": config.epochs,
        "trainer.total_training_steps": sizes.steps,
        "actor_rollout_ref.rollout.n": config.group_size,
        "actor_rollout_ref.rollout.temperature": config.temperature,
        "actor_rollout_ref.rollout.seed": job.seed,
        "actor_rollout_ref.actor.optim.lr": config.effective_learning_rate,
        "actor_rollout_ref.actor.use_kl_loss": config.kl_coefficient > 0,
        "actor_rollout_ref.actor.kl_loss_coef": config.kl_coefficient,
        # The paper averages over each answer first, and verl by default over all tokens.
        "actor_rollout_ref.actor.loss_agg_mode": "seq-mean-token-mean",
        "actor_rollout_ref.actor.ppo_mini_batch_size": sizes.batch_size,
        "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu": sizes.micro_batch_size,
        "actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu": sizes.micro_batch_size,
        "actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu": sizes.micro_batch_size,
        "actor_rollout_ref.model.lora_rank": lora_rank,
        "actor_rollout_ref.model.lora_alpha": 2 * lora_rank,
        "actor_rollout_ref.model.lora.merge": lora_rank > 0,
    }


def _checkpoints(job: GrpoJob, sizes: Plan) -> Overrides:
    return {
        "trainer.default_local_dir": job.checkpoints,
        "hydra.run.dir": job.checkpoints / "hydra",
        "trainer.logger": ["console"],
        "trainer.project_name": "puer",
        "trainer.experiment_name": "selector",
        "trainer.test_freq": sizes.steps_per_update,
        "trainer.save_freq": sizes.steps_per_update,
        # hf_model is in full precision. verl's model merger writes bf16, which rounds small updates away.
        "actor_rollout_ref.actor.checkpoint.save_contents": ["model", "optimizer", "extra", "hf_model"],
    }


def _hardware(config: GrpoConfig, sizes: Plan) -> Overrides:
    shared: Overrides = {
        "trainer.nnodes": config.nodes,
        "trainer.n_gpus_per_node": sizes.gpus,
        "actor_rollout_ref.actor.strategy": "fsdp2",
        "actor_rollout_ref.nccl_timeout": _WAIT_SECONDS,
        # verl's defaults for these two need flash-attn, which must be compiled.
        "++actor_rollout_ref.model.override_config.attn_implementation": "sdpa",
        "actor_rollout_ref.model.use_remove_padding": False,
        # verl reserves a core for each unit, and waits for ever on a node with too few.
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
    }
    if config.device == "cpu":
        return shared | verl_cpu.REQUIRED | {"reward.num_workers": config.nodes}
    return shared | {
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.rollout.max_model_len": config.max_prompt_tokens + config.max_answer_tokens,
        "actor_rollout_ref.rollout.gpu_memory_utilization": config.rollout_memory or _UNPLANNED_ROLLOUT_MEMORY,
        "actor_rollout_ref.rollout.agent.num_workers": 2 * config.nodes,
        "reward.num_workers": 2 * config.nodes,
    }


def _memory(config: GrpoConfig) -> Overrides:
    """Return what the plan for the node decides. A CPU takes the same values, so that they can be tested there."""
    overrides: Overrides = {
        "actor_rollout_ref.rollout.tensor_model_parallel_size": config.rollout_gpus or 1,
        "actor_rollout_ref.actor.fsdp_config.param_offload": config.offload == "between_steps",
        "actor_rollout_ref.actor.fsdp_config.optimizer_offload": config.offload == "between_steps",
        "actor_rollout_ref.actor.fsdp_config.offload_policy": config.offload == "always",
    }
    if config.offload == "always":
        # Ray gives a worker one thread, which is too few for an optimiser on the CPU.
        threads = min(_CPU_OPTIMISER_THREADS, max((os.cpu_count() or 1) // (config.gpus or 1), 1))
        overrides["++ray_kwargs.ray_init.runtime_env.env_vars.OMP_NUM_THREADS"] = str(threads)
    if not config.in_bfloat16:
        return overrides | verl_cpu.FULL_PRECISION
    # verl would hold weights that never change in float32 too, though it computes with them in bfloat16.
    return overrides | {
        "actor_rollout_ref.ref.fsdp_config.model_dtype": "bf16",
        "actor_rollout_ref.actor.fsdp_config.model_dtype": "bf16" if config.lora_rank else "fp32",
    }


def _ray(config: GrpoConfig, sizes: Plan) -> Overrides:
    variables = worker_environment(config).items()
    ray: Overrides = {f"++ray_kwargs.ray_init.runtime_env.env_vars.{name}": value for name, value in variables}
    # "local" starts a Ray of our own, even where another is running.
    ray["++ray_kwargs.ray_init.address"] = config.ray_address or "local"
    if config.ray_address:
        return ray
    ray["++ray_kwargs.ray_init.include_dashboard"] = False
    if config.device == "cpu":
        return ray | verl_cpu.ray_resources(sizes.gpus)
    # verl reserves three cores for each GPU and a few more. These are only slots, so a small node can offer them too.
    return ray | {"ray_kwargs.ray_init.num_cpus": 4 * sizes.gpus + 8}


def _quote(value: object) -> str:
    """Write a value in Hydra's grammar, so that text stays text whatever it holds."""
    if isinstance(value, list):
        return f"[{','.join(map(_quote, value))}]"
    if not isinstance(value, str | Path):
        return str(value)
    text = str(value.absolute()) if isinstance(value, Path) else value
    if re.fullmatch(r"[A-Za-z/][\w./:-]*", text, re.ASCII):
        return text
    return "'" + text.replace("${", r"\${").replace("'", r"\'") + "'"
