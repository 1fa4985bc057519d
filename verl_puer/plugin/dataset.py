"""The Selector's dataset, for `data.custom_cls`."""

import random
from functools import cache, partial
from pathlib import Path
from typing import Any

from verl.utils.dataset.rl_dataset import RLHFDataset

from verl_puer.errors import ConfigError
from verl_puer.plugin.rows import Row, check_answer_budget, is_list, located, read_rows
from verl_puer.plugin.settings import DATA_SOURCE
from verl_puer.prompts import Chat, ChatFitter, prompt_ids, selector_chat


class SelectorDataset(RLHFDataset):
    """Turns `record`, `candidates`, `labels` and `similarities` into shuffled prompts that fit the token budget.

    Rows that already have a `prompt` pass through. Unlike verl's own dataset, it lets them differ in the type of their
    ground truth, so that one run can mix tasks. No row is ever cut or dropped.
    """

    def _read_files_and_tokenize(self) -> None:
        rows = [row for name in self.data_files for row in read_rows(Path(name).expanduser())]
        generator = random.Random(self.seed or 0)
        if 0 < self.max_samples < len(rows):
            rows = generator.sample(rows, self.max_samples) if self.shuffle else rows[: self.max_samples]
        fitter_for = cache(partial(ChatFitter, self.tokenizer, self.max_prompt_length))
        check_budget = cache(partial(check_answer_budget, self.tokenizer, self.config.max_response_length))
        if any(is_list(row) for _, row in rows):
            self._check_template()
        prepared = []
        for index, (place, row) in enumerate(rows):
            with located(place):
                if is_list(row):
                    check_budget(len(row["labels"]))
                    row = _prompt_row(row, fitter_for(row.get("instruction") or ""), generator)
                else:
                    self._check_length(row["prompt"])
            prepared.append({**row, "extra_info": {"index": index, **(row.get("extra_info") or {})}})
        # A batch needs the same columns in every row.
        blank = dict.fromkeys(column for row in prepared for column in row)
        self.dataframe = [blank | row for row in prepared]

    def _check_template(self) -> None:
        chat = selector_chat({}, {})
        if self._rollout_ids(chat) != prompt_ids(self.tokenizer, chat):
            raise ConfigError(
                "verl would prompt this model to think before it answers, unlike the Selector's inference. "
                "Set data.apply_chat_template_kwargs to enable_thinking=false and nothing else."
            )

    def _check_length(self, chat: Chat) -> None:
        if (length := len(self._rollout_ids(chat))) > self.max_prompt_length:
            raise ConfigError(
                f"The prompt takes {length} tokens, and verl would cut its start. "
                f"Raise data.max_prompt_length from {self.max_prompt_length}."
            )

    def _rollout_ids(self, chat: Chat) -> list[int]:
        options = self.apply_chat_template_kwargs
        return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False, **options)


def _prompt_row(row: Row, fitter: ChatFitter, generator: random.Random) -> Row:
    # A Blocker ranks the match first, and a policy would learn the position.
    order = generator.sample(range(len(row["labels"])), len(row["labels"]))
    records = [_as_text(record) for record in (row["record"], *(row["candidates"][place] for place in order))]
    cosines = row.get("similarities")
    return {
        "data_source": row.get("data_source") or DATA_SOURCE,
        "prompt": fitter.fit(partial(selector_chat, think=bool(row.get("think"))), records),
        "reward_model": {"style": "rule", "ground_truth": [int(row["labels"][place]) for place in order]},
        "extra_info": {"similarities": cosines and [cosines[place] for place in order]},
    }


def _as_text(record: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in record.items() if value not in (None, "")}
