"""The LLM Matcher: a LoRA adapter that answers with one token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from verl_puer.config.llm import MatcherConfig
from verl_puer.data.pairs import Candidates, Examples, Floats, Origin
from verl_puer.data.table import Record
from verl_puer.features.store import FeatureStore, Views, records_in
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.demonstrations import Demonstration, load_demonstrations, save_demonstrations
from verl_puer.llm.engines import Prompt
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.prompts.matcher import matcher_chat


@dataclass(frozen=True)
class LlmMatcher:
    config: MatcherConfig
    backbone: Backbone
    seed: int
    settings: object

    def fit(self, views: Views, examples: Examples, start_from: Path | None, out: Path) -> Path:
        summariser, config = Summariser.fit(views[0].link, out), self.config
        if not (config.fine_tune or config.demonstrations):
            return out
        limit = config.max_examples if config.fine_tune else config.demonstrations
        chosen = examples[balanced(examples.is_match, limit, self.seed, first=examples.origin == Origin.KNOWN)]
        shown = self._shortened(records_in(views, chosen, chosen.view), summariser)
        answers = [config.labels[0 if is_match else 1] for is_match in chosen.is_match]
        if config.fine_tune:
            self.backbone.fine_tune(list(zip(map(self._prompter(), shown), answers, strict=True)), start_from, out)
        else:
            # Shuffled, since a model leans towards the last answers that it has seen.
            order = np.random.default_rng(self.seed).permutation(len(shown))
            save_demonstrations([Demonstration(shown[place], answers[place]) for place in order], out)
        return out

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        if not len(candidates):
            return np.empty(0)
        shown = self._shortened([store.link.records(*pair) for pair in candidates.tuples()], Summariser.load(model))
        prompts = list(map(self._prompter(load_demonstrations(model)), shown))
        labels = [self.backbone.label(text) for text in self.config.labels]
        tuned = self.backbone.model(model if self.config.fine_tune else None)
        # Even odds add nothing to the evidence on a pair whose answer could not be read.
        return np.nan_to_num(self.backbone.choose(tuned, prompts, labels)[:, 0], nan=0.5)

    def _shortened(self, pairs: list[tuple[Record, Record]], summariser: Summariser) -> list[list[Record]]:
        return [summariser.shorten(records, self.config.max_prompt_tokens) for records in pairs]

    def _prompter(self, demonstrations: Sequence[Demonstration] = ()) -> Callable[[Sequence[Record]], Prompt]:
        render = partial(matcher_chat, labels=self.config.labels)
        return self.backbone.prompter(render, self.config.max_prompt_tokens, demonstrations)
