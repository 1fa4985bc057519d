"""The LLM Matcher: a LoRA adapter that answers with one token."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.config.llm import MatcherConfig
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.engines import Prompt
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.roles import Floats, Pairs


@dataclass(frozen=True)
class LlmMatcher:
    config: MatcherConfig
    backbone: Backbone
    seed: int
    settings: object

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        summariser = Summariser.fit(examples.views[0], out)
        if self.config.fine_tune:
            frame = self._sample(examples.frame)
            answers = [self.config.labels[0 if label else 1] for label in frame["label"]]
            prompts = self._prompts(Pairs(examples.views, frame), summariser)
            self.backbone.fine_tune(list(zip(prompts, answers, strict=True)), start_from, out)
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        if not len(items):
            return np.empty(0)
        prompts = self._prompts(items, Summariser.load(model))
        labels = [self.backbone.label(text) for text in self.config.labels]
        return self.backbone.choose(self.backbone.model(model if self.config.fine_tune else None), prompts, labels)[
            :, 0
        ]

    def _sample(self, frame: pd.DataFrame) -> pd.DataFrame:
        first = (frame["origin"] == "known").to_numpy()
        return frame.iloc[balanced(frame["label"].to_numpy() == 1, self.config.max_examples, self.seed, first)]

    def _prompts(self, pairs: Pairs, summariser: Summariser) -> list[Prompt]:
        budget = self.config.max_prompt_tokens
        prompt = self.backbone.prompter(partial(matcher_chat, labels=self.config.labels), budget)
        return [prompt(summariser.shorten(records, budget)) for records in pairs.records()]
