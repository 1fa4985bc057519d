"""The reward manager that verl's reward loop calls, once per sampled answer."""

import logging
from functools import cache, partial
from typing import Any

import ray
from verl.experimental.reward_loop.reward_manager import register
from verl.experimental.reward_loop.reward_manager.naive import NaiveRewardManager

from verl_puer.errors import ConfigError
from verl_puer.plugin.rows import check_answer_budget
from verl_puer.plugin.settings import MANAGER, TRAINER, WEIGHTS_KEY, PluginSettings, check_group_size
from verl_puer.plugin.version import check_verl_version
from verl_puer.reward import compute_score

logger = logging.getLogger(__name__)


@register(MANAGER)
class PuerRewardManager(NaiveRewardManager):
    """Scores a choice among n options with the weights that the sample carries. Other rows go to verl's scorer."""

    def __init__(self, config: Any, tokenizer: Any, compute_score: Any, **others: Any) -> None:
        super().__init__(config, tokenizer, compute_score, **others)
        check_group_size(config)
        self.settings = PluginSettings.read(config)
        self.parser = self.settings.load_parser()
        self._check_budget = cache(partial(check_answer_budget, tokenizer, config.data.max_response_length))

    async def run_single(self, data: Any) -> dict[str, Any]:
        """Return the reward of one trajectory's last answer, with the counts that the updater sums."""
        sample = data[-1:][0]
        row = sample.non_tensor_batch
        try:
            if self.settings.covers(row["data_source"], row["reward_model"]["ground_truth"]):
                return self._score(row, sample.batch)
            return await super().run_single(data)
        except Exception:
            if WEIGHTS_KEY not in row and ray.is_initialized():
                logger.exception("The PUER reward failed, so the run is being stopped.")
                self._stop_reward_workers()
            raise

    def _score(self, row: dict[str, Any], tensors: Any) -> dict[str, Any]:
        if self.settings.adaptive and WEIGHTS_KEY not in row:
            check_verl_version()
            raise ConfigError(
                f"Nothing updates the reward weights. Add trainer.v1.trainer_mode={TRAINER}, "
                "or +reward.reward_kwargs.adaptive=false for fixed weights."
            )
        weights = row.get(WEIGHTS_KEY, {"w_pos": self.settings.w_pos, "w_neg": self.settings.w_neg})
        labels = row["reward_model"]["ground_truth"]
        if self.settings.parser is None:
            self._check_budget(len(labels))
        tokens = tensors["responses"]
        text = self.tokenizer.decode(tokens[tensors["attention_mask"][-len(tokens) :] > 0], skip_special_tokens=True)
        scores = compute_score(
            row["data_source"],
            text,
            labels,
            row.get("extra_info"),
            beta=self.settings.beta,
            parser=self.parser,
            **weights,
        )
        score = scores.pop("score")
        # The prefix keeps these apart from whatever another task's scorer reports.
        details = {f"puer_{key}": value for key, value in {**scores, **weights}.items()}
        return {"reward_score": score, "reward_extra_info": details}

    def _stop_reward_workers(self) -> None:
        # verl's own trainer drops a failed sample and goes on. It stops only when a whole batch fails.
        workers = [ray.get_actor(f"reward_loop_worker_{index}") for index in range(self.config.reward.num_workers)]
        this = ray.get_runtime_context().current_actor
        for worker in sorted(workers, key=lambda worker: worker == this):
            ray.kill(worker)
