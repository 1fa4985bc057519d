"""The LLM Matcher: a LoRA adapter that answers with one token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from verl_puer.config.llm import MatcherConfig
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.demonstrations import Demonstration, load_demonstrations, save_demonstrations
from verl_puer.llm.engines import Prompt
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.roles import Floats, Pairs
from verl_puer.data.table import Record


@dataclass(frozen=True)
class LlmMatcher:
    config: MatcherConfig
    backbone: Backbone
    seed: int
    settings: object

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        summariser, config = Summariser.fit(examples.views[0], out), self.config
        if not (config.fine_tune or config.demonstrations):
            return out
        frame = self._sample(examples.frame, config.max_examples if config.fine_tune else config.demonstrations)
        shown = self._records(Pairs(examples.views, frame), summariser)
        answers = [config.labels[0 if label else 1] for label in frame["label"]]
        if config.fine_tune:
            self.backbone.fine_tune(list(zip(map(self._prompter(), shown), answers, strict=True)), start_from, out)
        else:
            # Shuffled, since a model leans towards the last answers that it has seen.
            order = np.random.default_rng(self.seed).permutation(len(shown))
            save_demonstrations([Demonstration(shown[place], answers[place]) for place in order], out)
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        if not len(items):
            return np.empty(0)
        prompts = list(map(self._prompter(load_demonstrations(model)), self._records(items, Summariser.load(model))))
        labels = [self.backbone.label(text) for text in self.config.labels]
        tuned = self.backbone.model(model if self.config.fine_tune else None)
        return self.backbone.choose(tuned, prompts, labels)[:, 0]

    def _sample(self, frame: pd.DataFrame, limit: int | None) -> pd.DataFrame:
        first = (frame["origin"] == "known").to_numpy()
        return frame.iloc[balanced(frame["label"].to_numpy() == 1, limit, self.seed, first)]

    def _records(self, pairs: Pairs, summariser: Summariser) -> list[list[Record]]:
        return [summariser.shorten(records, self.config.max_prompt_tokens) for records in pairs.records()]

    def _prompter(self, demonstrations: Sequence[Demonstration] = ()) -> Callable[[Sequence[Record]], Prompt]:
        render = partial(matcher_chat, labels=self.config.labels)
        return self.backbone.prompter(render, self.config.max_prompt_tokens, demonstrations)
