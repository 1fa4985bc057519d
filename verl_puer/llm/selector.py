"""The LLM Selector: SFT for the cold start, then GRPO in verl."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.llm import SelectorConfig
from verl_puer.config.reward import RewardConfig
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.engines import Model, Request
from verl_puer.llm.grpo import GrpoJob, GrpoResult
from verl_puer.llm.picks import parse_picks, picks_pattern
from verl_puer.llm.sampling import balanced
from verl_puer.llm.summaries import Summariser
from verl_puer.plugin.history import RewardState
from verl_puer.prompts import record_text, selector_chat
from verl_puer.reward import Weights, format_answer
from verl_puer.roles import SCRATCH, Floats, Pairs
from verl_puer.tables import Record

WHOLE_MODEL = "model"  # where GRPO leaves it, beside the reward weights


@dataclass(frozen=True)
class _List:
    rows: NDArray[np.intp]  # of the frame, in the order shown
    records: list[Record]  # the left record, then the candidates


@dataclass(frozen=True)
class LlmSelector:
    config: SelectorConfig
    grpo: GrpoConfig
    reward: RewardConfig
    backbone: Backbone
    reinforce: Callable[[GrpoJob], GrpoResult]
    seed: int
    settings: object

    def fit(self, examples: Pairs, start_from: Path | None, out: Path) -> Path:
        summariser = Summariser.fit(examples.views[0], out)
        if not self.config.fine_tune:
            return out
        labels, held_out = examples.frame["label"].to_numpy() == 1, examples.frame["validation"].to_numpy(bool)
        lists = self._lists(examples, summariser)
        limit = self.config.max_lists
        training = self._sample([one for one in lists if not held_out[one.rows[0]]], labels, limit)
        validation = self._sample([one for one in lists if held_out[one.rows[0]]], labels, limit and -(-limit // 4))
        if start_from:
            start, weights = self._model(start_from).base, self.weights(start_from)
        else:
            start, weights = str(self._cold_start(training, labels, out)), Weights()

        files = out / SCRATCH / "train.jsonl", out / SCRATCH / "validation.jsonl"
        # With very few known pairs nothing can be held out, and the weights then follow the training errors.
        for file, part in zip(files, (training, validation or training), strict=True):
            _write_lists(part, labels, examples.frame["similarity"].to_numpy(), file)
        result = self.reinforce(GrpoJob(start, *files, out, weights, self.reward, self.grpo, self.seed))
        self.backbone.usage.update(tokens_read=result.tokens_read, tokens_written=result.tokens_written)
        return out

    def predict(self, model: Path, items: Pairs) -> Floats:
        """Return the share of sampled answers that pick each candidate. An unreadable answer picks none."""
        lists = self._lists(items, Summariser.load(model))
        prompter = self.backbone.prompter(selector_chat, self.grpo.max_prompt_tokens)
        requests = [
            Request(
                prompt := prompter(one.records),
                self.grpo.max_answer_tokens,
                pattern=picks_pattern(len(one.rows)),
                temperature=self.grpo.temperature if self.config.samples > 1 else 0.0,
                samples=self.config.samples,
                seed=prompt.seed(self.seed),
            )
            for one in lists
        ]
        votes = np.zeros(len(items))
        for one, completion in zip(lists, self.backbone.complete(self._model(model), requests), strict=True):
            for text in completion.texts:
                if (picked := parse_picks(text, len(one.rows))) is None:
                    self.backbone.usage["unparsable"] += 1
                else:
                    votes[one.rows] += picked
        return votes / self.config.samples

    def weights(self, model: Path) -> Weights:
        return RewardState.load(model).weights if self.config.fine_tune else Weights()

    def _model(self, folder: Path) -> Model:
        return Model(str(folder.absolute() / WHOLE_MODEL)) if self.config.fine_tune else self.backbone.model()

    def _cold_start(self, lists: Sequence[_List], labels: NDArray[np.bool_], out: Path) -> Path:
        prompt = self.backbone.prompter(selector_chat, self.grpo.max_prompt_tokens)
        lessons = [(prompt(one.records), format_answer(labels[one.rows].tolist())) for one in lists]
        # verl trains a whole model, so the adapter is folded in.
        return self.backbone.trainer.merge(self.backbone.fine_tune(lessons, None, out), out / SCRATCH).absolute()

    def _lists(self, pairs: Pairs, summariser: Summariser) -> list[_List]:
        records, lists = pairs.records(), []
        for rows in pairs.frame.groupby("list", sort=False).indices.values():
            left = records[rows[0]][0]
            # The best candidate comes first, which a model would learn. Hashing shuffles a list alike in any batch.
            salt = f"{self.seed} {record_text(left)}"
            rows = rows[np.argsort([_hash(salt + record_text(records[row][1])) for row in rows], kind="stable")]
            shown = [left, *(records[row][1] for row in rows)]
            lists.append(_List(rows, summariser.shorten(shown, self.grpo.max_prompt_tokens)))
        return lists

    def _sample(self, lists: Sequence[_List], labels: NDArray[np.bool_], limit: int | None) -> list[_List]:
        holds_match = np.array([labels[one.rows].any() for one in lists], dtype=bool)
        return [lists[position] for position in balanced(holds_match, limit, self.seed)]


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _write_lists(lists: Sequence[_List], labels: NDArray[np.bool_], similarities: Floats, file: Path) -> None:
    rows = (
        {
            "record": one.records[0],
            "candidates": one.records[1:],
            "labels": labels[one.rows].astype(int).tolist(),
            "similarities": similarities[one.rows].tolist(),
        }
        for one in lists
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
