"""verl's synchronous trainer, with the validation-driven weight updater of the paper's Figure 1."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import transfer_queue
from verl.trainer.ppo.v1 import PPOTrainerSync, register_trainer
from verl.utils.tensordict_utils import assign_non_tensor_data

from verl_puer.errors import ConfigError, StageError
from verl_puer.plugin.history import Validation
from verl_puer.plugin.resuming import checkpoint_folder, starting_state
from verl_puer.plugin.settings import DATA_SOURCE, TRAINER, WEIGHTS_KEY, PluginSettings, check_trainer_config

# verl waits 2 s between looks at the rollout, which is longer than these short answers take.
_POLL_SECONDS = 0.25


@register_trainer(TRAINER)
class PuerTrainer(PPOTrainerSync):
    """Updates the reward weights after each validation, sends them with every prompt and saves them."""

    def __init__(self, config: Any) -> None:
        self.settings = PluginSettings.read(config)
        check_trainer_config(config, self.settings)
        self.state, self._checkpoint = starting_state(config, self.settings)
        # Under any other name, the base class would build the asynchronous replay buffer.
        config.trainer.v1.trainer_mode = "sync"
        super().__init__(config)
        self.replay_buffer.poll_interval = _POLL_SECONDS
        self.replay_buffer.sample = self._watch(self.replay_buffer.sample)

    def fit(self, agent_loop_manager: Any) -> None:
        """Train, with the current weights on every batch of prompts."""
        generate = agent_loop_manager.generate_sequences

        def generate_with_weights(batch: Any) -> Any:
            assign_non_tensor_data(batch, WEIGHTS_KEY, asdict(self.state.weights))
            return generate(batch)

        agent_loop_manager.generate_sequences = generate_with_weights
        # verl saves before it validates, so a run killed in between still owes that step's update.
        if self.global_steps and self._update_is_due():
            self.config.trainer.val_before_train = True
        super().fit(agent_loop_manager)

    def _init_dataloader(self) -> None:
        super()._init_dataloader()
        if not self.steps_per_epoch:
            raise ConfigError(
                f"There are {len(self.train_dataset)} training rows, fewer than one batch. "
                f"Lower data.train_batch_size from {self.config.data.train_batch_size}, or add rows."
            )

    def _save_checkpoint(self) -> None:
        # The state goes first, so that a checkpoint that verl has marked as complete always has it.
        self._checkpoint = checkpoint_folder(Path(self.config.trainer.default_local_dir), self.global_steps)
        self.state.save(self._checkpoint)
        super()._save_checkpoint()

    def _val_metrics_update(
        self, data_sources: Any, sample_uids: Any, details: dict[str, list[Any]], *others: Any, **named: Any
    ) -> dict[str, float]:
        metrics = super()._val_metrics_update(data_sources, sample_uids, details, *others, **named)
        # Rows that another scorer handled hold None.
        tp, fp, fn, valid = (
            [value for value in details.get(f"puer_{key}", []) if value is not None]
            for key in ("tp", "fp", "fn", "valid")
        )
        if not valid:
            raise ConfigError(
                f"No validation row got the PUER reward. Give such rows the data source '{DATA_SOURCE}', "
                "or list their data sources in +reward.reward_kwargs.data_sources=[...]."
            )
        seen = Validation(self.global_steps, sum(tp), sum(fp), sum(fn), 1 - fmean(valid), **asdict(self.state.weights))
        if self._update_is_due():
            self.state.record(seen, self.settings)
            if self._checkpoint and self._checkpoint == checkpoint_folder(self._checkpoint.parent, self.global_steps):
                self.state.save(self._checkpoint)
        logged = {key: getattr(seen, key) for key in ("precision", "recall", "f1", "fp", "fn", "invalid_share")}
        return metrics | {f"puer/{key}": value for key, value in {**logged, **asdict(self.state.weights)}.items()}

    def _update_is_due(self) -> bool:
        """Tell whether this step's validation counts. The extra one that verl runs on resuming may not."""
        step, every = self.global_steps, self.config.trainer.test_freq
        scheduled = every > 0 and (step % every == 0 or step >= self.total_training_steps)
        return scheduled and not self.state.has(step)

    def _watch(self, sample: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap the replay buffer's `sample`, through which every training and validation batch passes."""

        def watched(global_steps: int, partition_id: str, batch_size: int) -> tuple[Any, dict[str, float]]:
            try:
                batch, metrics = sample(global_steps=global_steps, partition_id=partition_id, batch_size=batch_size)
            finally:
                # verl drops a failed answer and pads the batch. Only if all failed does it raise, naming no cause.
                if failed := len(self.replay_buffer.failure_keys[partition_id]):
                    raise StageError(
                        f"At step {global_steps}, answers to {failed} of {batch_size} prompts could not be generated "
                        "or scored. The cause is logged above, under 'Error in _run_prompt'."
                    )
            self.state.tokens_read += sum(tag["prompt_len"] for tag in batch.tags)
            self.state.tokens_written += sum(tag["response_len"] for tag in batch.tags)
            if partition_id == "train":
                metrics["puer/no_variance_share"] = _no_variance_share(batch)
            return batch, metrics

        return watched


def _no_variance_share(batch: Any) -> float:
    """Return the share of prompts whose answers all got one reward, and so teach nothing."""
    data = transfer_queue.kv_batch_get(keys=batch.keys, partition_id=batch.partition_id, select_fields=["rm_scores"])
    rewards = defaultdict(set)
    for key, per_token in zip(batch.keys, data["rm_scores"], strict=True):
        rewards[key.partition("_")[0]].add(per_token.sum().item())
    return fmean(len(distinct) == 1 for distinct in rewards.values())
