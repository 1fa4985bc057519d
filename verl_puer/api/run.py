"""A finished run, reopened from its folder."""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from verl_puer.api.casting import cast, first_pass
from verl_puer.api.consent import FOR_INFERENCE, FOR_TRAINING, check_consent
from verl_puer.api.explain import Explanation, explain
from verl_puer.api.fit import check, produce
from verl_puer.api.migration import retrained
from verl_puer.api.predict import predict
from verl_puer.api.result import DECIMALS, matches_of, overruled, with_ids
from verl_puer.compact import CompactCorrector
from verl_puer.config.core import Config
from verl_puer.config.load import load_saved_config
from verl_puer.errors import ConfigError, InputError
from verl_puer.metrics import Scores, blocking_quality
from verl_puer.roles import Pairs, Roles
from verl_puer.tables import View
from verl_puer.tables.graph import SIDES, among, look_up, union
from verl_puer.tables.load import Inputs, read_gold, read_pairs
from verl_puer.tables.sheet import Source
from verl_puer.workflow.answers import append_answer, check_consistent, read_answers
from verl_puer.workflow.asking import for_corrector
from verl_puer.workflow.fitted import Fitted
from verl_puer.workflow.folder import ALGORITHM, CONFIG, EARLIER, read_summary
from verl_puer.workflow.judge import Judge, Pass
from verl_puer.workflow.stages import check_weights, damaged_file
from verl_puer.workflow.views import load_saved_inputs


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """It needs only its folder, which may have been moved."""

    folder: Path
    summary: dict[str, Any]
    config: Config
    inputs: Inputs
    passes: list[Fitted]
    root: Path  # holds the stages
    trusted: bool

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, trust: bool = False) -> Self:
        """Reopen the run in `folder`.

        With `trust`, it may use the programs and servers that its settings name, even if you did not make it there.
        """
        own, summary = Path(folder).absolute(), read_summary(Path(folder))
        # An earlier result shares the stages of the run that it is in.
        root = own.parents[1] if own.parent.name == EARLIER and not (own / "stages").exists() else own

        def intact(path: Path) -> Path:
            if ".." in path.relative_to(root).parts:
                raise ValueError(f"{path} is outside it")
            if file := damaged_file(root.joinpath(*path.relative_to(root).parts[:2])):
                raise ValueError(f"{file} is missing or has changed")
            return path

        try:
            inputs = load_saved_inputs(intact(root / summary["stages"][0]["folder"]))
            passes = [Fitted.load(intact(root / name), root) for name in summary["passes"]]
            for model in (model for fitted in passes for model in fitted.models.values()):
                intact(model)
            return cls(own, summary, load_saved_config(own / CONFIG), inputs, passes, root, trust)
        except (OSError, ValueError, LookupError, TypeError, ConfigError) as error:
            raise InputError(
                f"The run in {folder} is damaged ({error}). Run the command that made it again."
            ) from error

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, matches={self.summary['counts']['matches']})"

    @property
    def view(self) -> View:
        return self.inputs.view

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The rows of `matches.csv`: `left_id`, `right_id`, `probability` and `source`."""
        return matches_of(self.passes[-1], self.inputs).drop(columns=SIDES)

    def predict(self, left: Source | None = None, right: Source | None = None) -> pd.DataFrame:
        """Match new rows, with no training. A side that is left out is the run's own table."""
        return predict(self._judge, self.inputs, left, right, self._encoding)

    def score(self, pairs: Source) -> pd.DataFrame:
        """Judge the given pairs, blocked or not, in their order: `left_id`, `right_id`, `probability` and `match`."""
        located = read_pairs(pairs, "pairs", self.inputs, self._encoding, labels="ignored")
        fitted, asked = self.passes[-1], self.view.oriented(located)
        scores = overruled(fitted.scores[among(fitted.scores, asked)], self.inputs.labels)
        if len(unseen := self.view.without_self(union(asked[~among(asked, scores)]))):
            judged = self._judge.judge(unseen)
            scores = union(scores, judged.assign(match=fitted.decision.accept(judged, fitted.matches, self.view)))
        # What is left over is a row with itself.
        probability, match = (np.nan_to_num(look_up(asked, scores, name), nan=1) for name in ("probability", "match"))
        return with_ids(located, self.view).assign(probability=probability.round(DECIMALS), match=match.astype(int))

    def explain(self, left_id: object, right_id: object) -> Explanation:
        """Say why a pair matched or did not."""
        return explain(self._judge, self.inputs, *self._rows(left_id, right_id))

    def evaluate(self, *, gold: Source | None = None, pairs: Source | None = None) -> Scores:
        """Measure the matches against a complete `gold` list, or against labelled `pairs`.

        Against `gold`, the known and reviewed matches are left out. Of `pairs`, one that is not among the matches
        counts as rejected.
        """
        found, labels = self.view.once(self.passes[-1].matches), self.inputs.labels
        if gold is not None and pairs is None:
            known = labels[labels["label"] == 1]
            actual = read_gold(gold, self.inputs, self._encoding)
            actual, found = (rows[~among(rows, known)] for rows in (actual, found))
            return Scores(int(among(found, actual).sum()), len(found), len(actual))
        if pairs is not None and gold is None:
            labelled = read_pairs(pairs, "labelled pairs", self.inputs, self._encoding, labels="required")
            labelled = self.view.without_self(self.view.oriented(labelled))
            return Scores.from_flags(among(labelled, found), labelled["label"])
        raise InputError("Give exactly one of --gold (every true match) and --pairs (pairs labelled 1 or 0).")

    def blocking(self, gold: Source) -> pd.DataFrame:
        """Return the Blocker's PC, PQ and RR at each K, against a list of true matches."""
        fitted, sizes = self.passes[-1], (len(self.view.left), len(self.view.right))
        return blocking_quality(fitted.scores, read_gold(gold, self.inputs, self._encoding), sizes, self.config.blocker)

    def questions(self, count: int = 100) -> pd.DataFrame:
        """Return the unanswered pairs that would teach the most: `left_id`, `right_id` and `probability`."""
        answers = read_answers(self.folder, self.inputs)
        pairs = for_corrector(self.passes[-1].scores, self.view, answers).frame
        pairs = pairs[~among(pairs, self.inputs.given) & (pairs["label"] != -1)]
        pairs = pairs.iloc[CompactCorrector(self.inputs.alignment).choose(Pairs([self.view], pairs), count)]
        return with_ids(pairs, self.view).assign(probability=pairs["probability"].to_numpy().round(DECIMALS))

    def answer(self, left_id: object, right_id: object, answer: str) -> None:
        """Save `yes`, `no` or `skip` for a pair. The next fit in this folder learns from it, and obeys it."""
        left, right = self._rows(left_id, right_id)
        pair = self.view.oriented(pd.DataFrame({"left": [left], "right": [right]}))
        if among(pair, self.inputs.given).any():
            raise InputError(f"{left_id!r} with {right_id!r} is one of the known pairs. Change it in their file.")
        if answer in ("yes", "no"):
            answers = union(pair.assign(label=int(answer == "yes")), read_answers(self.folder, self.inputs))
            check_consistent(answers, self.inputs)
        append_answer(self.folder, self.inputs, left, right, answer)

    def refit(self, *, progress: bool = False) -> Self:
        """Train again with the answers, and return the new run. The earlier result is kept under `earlier/`."""
        self._check_consent(FOR_TRAINING)
        check(self.inputs, self.config)
        produce(self.inputs, self.config, self.folder, progress=progress)
        return self.load(self.folder, trust=self.trusted)

    def _rows(self, left_id: object, right_id: object) -> tuple[int, int]:
        left, right = self.view.left.row_of(str(left_id)), self.view.right.row_of(str(right_id))
        if left is None or right is None:
            side, id_ = ("left", left_id) if left is None else ("right", right_id)
            raise InputError(f"The id {id_!r} is not in the run's {side} table. Give the left id, then the right one.")
        if self.view.single and left == right:
            raise InputError(f"Both ids are {left_id!r}. Give two different rows.")
        return left, right

    def _check_consent(self, used: tuple[str, ...]) -> None:
        if not self.trusted:
            check_consent(self.root, self.config, used)

    @property
    def _encoding(self) -> str | None:
        return self.config.tables.encoding

    @cached_property
    def _judge(self) -> Judge:
        def roles(fitted: Fitted, config: Config) -> Roles:
            if config.roles == "llm" or config.blocker.encoder:
                self._check_consent(FOR_INFERENCE)
            for model in fitted.models.values():
                check_weights(model)
            return cast(config, self.inputs.alignment)

        passes, scores = self.passes, self.passes[-1].scores
        if self.summary["algorithm"] != ALGORITHM:
            if first_pass(self.config).blocker.encoder:
                self._check_consent(FOR_INFERENCE)
            new = retrained(self.root, Path(self.summary["passes"][-1]).name, self.inputs, self.config, passes)
            passes, scores = new.passes, new.scores
        with_roles = [
            Pass(fitted, partial(roles, fitted, config), config.workflow.list_size)
            for fitted, config in zip(passes, [first_pass(self.config), self.config], strict=False)
        ]
        return Judge(self.view, self.inputs.alignment, with_roles, scores)


load = Run.load
