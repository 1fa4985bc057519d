"""The LLM Selector: SFT for the cold start, then GRPO in verl."""

import hashlib
import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.llm import SelectorConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.data.pairs import Flags, Floats, Lists, Rows, TrainingLists
from verl_puer.data.table import Record
from verl_puer.features.store import Views, records_in
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.demonstrations import Demonstration, load_demonstrations, save_demonstrations
from verl_puer.llm.engines import Model, Prompt, Request
from verl_puer.llm.grpo import GrpoJob, GrpoResult
from verl_puer.llm.picks import parse_picks, picks_pattern
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.plugin.history import RewardState
from verl_puer.prompts import record_text, selector_chat
from verl_puer.prompts.selector import comparison
from verl_puer.reward import Weights, format_answer, parse_answer
from verl_puer.roles import SCRATCH, GrpoOutcome

WHOLE_MODEL = "model"  # where GRPO leaves it, beside the reward weights
STATE = "selector.json"
# Added to the votes for and against a candidate. A few unanimous samples would otherwise count as certainty.
VOTE_SMOOTHING = 0.5
VALIDATION_SHARE = 0.25  # of `max_lists`, as further lists
MOST_WORDS_COMPARED = 3  # per candidate, in the reasoning that the cold start teaches

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _List:
    rows: Rows  # the places of its pairs, in the order shown
    records: list[Record]  # the left record, then the candidates


@dataclass(frozen=True)
class _State:
    """What a model folder says of itself. A run's decision is fitted to its smoothing, which so stays with it."""

    round: int = 0
    smoothing: float = 0.0

    @classmethod
    def load(cls, model: Path | None) -> "_State":
        return cls(**json.loads((model / STATE).read_text())) if model and (model / STATE).exists() else cls()


@dataclass(frozen=True)
class LlmSelector:
    config: SelectorConfig
    grpo: GrpoConfig
    reward: RewardConfig
    backbone: Backbone
    reinforce: Callable[[GrpoJob], GrpoResult]
    seed: int
    settings: object
    rounds: int | None = None  # how many times it will be fitted, if that is known

    def fit(self, views: Views, lists: TrainingLists, start_from: Path | None, out: Path) -> Path:
        summariser, config = Summariser.fit(views[0].link, out), self.config
        state = _State(_State.load(start_from).round + 1, VOTE_SMOOTHING)
        (out / STATE).write_text(json.dumps(vars(state)))
        if config.fine_tune:
            final = config.cold_start_every_round or state.round == self.rounds
            start_from = None if config.cold_start_every_round else start_from
            self._train(lists, self._shown(views, lists, summariser), start_from, out, final)
        elif config.demonstrations:
            labels = lists.is_match
            shown = self._sample(self._shown(views, lists, summariser), labels, config.demonstrations)
            save_demonstrations([Demonstration(one.records, self._answer(one, labels)) for one in shown], out)
        return out

    def predict(self, model: Path, views: Views, lists: Lists) -> Floats:
        """Return the smoothed share of readable answers that pick each candidate, or NaN if there is none."""
        shown, prompter = self._shown(views, lists, Summariser.load(model)), self._prompter(load_demonstrations(model))
        # A constraint could forbid the very tokens that spell `<think>` in training, so reasoning gets none.
        thinks = self.config.think_tokens > 0
        requests = [
            Request(
                prompt := prompter(one.records),
                self._answer_tokens,
                pattern=None if thinks else picks_pattern(len(one.rows)),
                temperature=self.grpo.temperature if self.config.samples > 1 else 0.0,
                samples=self.config.samples,
                seed=prompt.seed(self.seed),
            )
            for one in shown
        ]
        parse = partial(parse_answer, strict=self.reward.strict) if thinks else parse_picks
        shares, smoothing = np.full(len(lists), np.nan), _State.load(model).smoothing
        for one, completion in zip(shown, self.backbone.complete(self._model(model), requests), strict=True):
            answers = [parse(text, len(one.rows)) for text in completion.texts]
            self.backbone.usage["unparsable"] += answers.count(None)
            if readable := [picked for picked in answers if picked is not None]:
                shares[one.rows] = (np.sum(readable, axis=0) + smoothing) / (len(readable) + 2 * smoothing)
        return shares

    def weights(self, model: Path) -> Weights:
        return RewardState.load(model).weights if self.config.fine_tune else Weights()

    def outcome(self, model: Path) -> GrpoOutcome | None:
        history = RewardState.load(model).history if self.config.fine_tune else []
        if len(history) < 2 or history[0].step:
            return None
        return GrpoOutcome(history[0].f1, max(entry.f1 for entry in history[1:]))

    @property
    def _answer_tokens(self) -> int:
        return self.grpo.max_answer_tokens + self.config.think_tokens

    def _train(self, pairs: TrainingLists, lists: list[_List], start_from: Path | None, out: Path, final: bool) -> None:
        labels, held_out, limit = pairs.is_match, pairs.held_out, self.config.max_lists
        validation_limit = limit and math.ceil(limit * VALIDATION_SHARE)
        training = self._sample([one for one in lists if not held_out[one.rows[0]]], labels, limit)
        validation = self._sample([one for one in lists if held_out[one.rows[0]]], labels, validation_limit)
        if start_from:
            start, weights = self._model(start_from).base, self.weights(start_from)
        else:
            start, weights = str(self._cold_start(training, labels, out)), Weights()

        files = out / SCRATCH / "train.jsonl", out / SCRATCH / "validation.jsonl"
        # With very few known pairs nothing can be held out, and the weights then follow the training errors.
        for file, part in zip(files, (training, validation or training), strict=True):
            self._write_lists(part, labels, pairs.similarity, file)
        grpo = replace(self.grpo, max_answer_tokens=self._answer_tokens)
        result = self.reinforce(GrpoJob(start, *files, out, weights, self.reward, grpo, self.seed, final))
        self.backbone.usage.update(tokens_read=result.tokens_read, tokens_written=result.tokens_written)
        if outcome := self.outcome(out):
            logger.info("The Selector's validation F1: %s.", outcome)

    def _model(self, folder: Path) -> Model:
        return Model(str(folder.absolute() / WHOLE_MODEL)) if self.config.fine_tune else self.backbone.model()

    def _prompter(self, demonstrations: Sequence[Demonstration] = ()) -> Callable[[Sequence[Record]], Prompt]:
        render = partial(selector_chat, think=self.config.think_tokens > 0)
        return self.backbone.prompter(render, self.grpo.max_prompt_tokens, demonstrations)

    def _cold_start(self, lists: Sequence[_List], labels: Flags, out: Path) -> Path:
        prompt = self._prompter()
        lessons = [(prompt(one.records), self._answer(one, labels)) for one in lists]
        # verl trains a whole model, so the adapter is folded in.
        return self.backbone.trainer.merge(self.backbone.fine_tune(lessons, None, out), out / SCRATCH).absolute()

    def _answer(self, shown: _List, labels: Flags) -> str:
        """Return the right answer, after the longest comparison of the records that `think_tokens` has room for."""
        record, *candidates = shown.records
        thoughts = (comparison(record, candidates, words) for words in range(MOST_WORDS_COMPARED, -1, -1))
        room = self.config.think_tokens
        thought = next((text for text in thoughts if len(self.backbone.encode(text)) <= room), "") if room else ""
        return thought + format_answer(labels[shown.rows].tolist())

    def _write_lists(self, lists: Sequence[_List], labels: Flags, similarities: Floats, file: Path) -> None:
        rows = (
            {
                "record": one.records[0],
                "candidates": one.records[1:],
                "labels": labels[one.rows].astype(int).tolist(),
                "similarities": similarities[one.rows].tolist(),
                "instruction": self.backbone.preface,
                "think": self.config.think_tokens > 0,
            }
            for one in lists
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def _shown(self, views: Views, pairs: Lists, summariser: Summariser) -> list[_List]:
        records, lists = records_in(views, pairs, pairs.view), []
        for rows in pairs.members():
            left = records[rows[0]][0]
            # The best candidate comes first, which a model would learn. Hashing shuffles a list alike in any batch.
            salt = f"{self.seed} {record_text(left)}"
            rows = rows[np.argsort([_hash(salt + record_text(records[row][1])) for row in rows], kind="stable")]
            shown = [left, *(records[row][1] for row in rows)]
            lists.append(_List(rows, summariser.shorten(shown, self.grpo.max_prompt_tokens)))
        return lists

    def _sample(self, lists: Sequence[_List], labels: Flags, limit: int | None) -> list[_List]:
        holds_match = np.array([labels[one.rows].any() for one in lists], dtype=bool)
        return [lists[position] for position in balanced(holds_match, limit, self.seed)]


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
