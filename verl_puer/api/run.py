"""A finished run, reopened from its folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
import pandas as pd

from verl_puer.api.consent import FOR_INFERENCE, FOR_JUDGING, FOR_TRAINING, check_consent
from verl_puer.api.explain import Explanation, explain
from verl_puer.api.explain_record import RecordExplanation, explain_record
from verl_puer.api.fit import check, produce
from verl_puer.api.judge import build_grader
from verl_puer.api.migration import retrained
from verl_puer.api.obeying import obey_answers
from verl_puer.api.prediction import Prediction
from verl_puer.api.reviewing import ReviewedRun
from verl_puer.api.roles import build_roles
from verl_puer.api.settings import rules_of
from verl_puer.api.update import update
from verl_puer.config.core import Config
from verl_puer.data.pairs import Matches, Pairs, Scores
from verl_puer.entities.matches import pairs_sharing
from verl_puer.errors import InputError
from verl_puer.metrics import PairMetrics, blocking_quality
from verl_puer.progress import Progress
from verl_puer.readers.load import read_gold, read_labelled, read_pairs
from verl_puer.readers.new_rows import read_new_rows
from verl_puer.readers.sources import Source
from verl_puer.readers.stacking import Sources
from verl_puer.readers.true_entities import read_entities
from verl_puer.report.golden import Merger
from verl_puer.report.listing import DECIMALS, clusters_of, joined, matches_of, overruled, with_ids
from verl_puer.report.search import SearchIndex
from verl_puer.roles import Roles
from verl_puer.scoring.context import Context, RowsInUse
from verl_puer.scoring.judging import Grader, TrainedGrader
from verl_puer.scoring.model import CoTrained, Result
from verl_puer.scoring.scorer import Scorer
from verl_puer.store.folder import ALGORITHM
from verl_puer.store.runs import open_run
from verl_puer.store.stages import check_weights
from verl_puer.training.fitting import first_pass

if TYPE_CHECKING:
    from verl_puer.rules.learned import LearnedRules


@dataclass(frozen=True, eq=False, repr=False)
class Run(ReviewedRun):
    """A finished run. It needs only its folder, which may have been moved.

    A table or a list of pairs may be a path, or a pandas or Polars DataFrame.

    Example:
        run = verl_puer.load("runs/products")
        run.predict(left="new.csv")
    """

    trusted: bool = False

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, trust: bool = False) -> Self:
        """Reopen a run.

        Args:
            folder: What `match`, `dedupe` or `resolve` wrote, or an earlier result inside it.
            trust: Use the programs and servers that its settings name, even if you did not make it there.
        """
        stored = open_run(Path(folder))
        inputs = stored.inputs.with_rules(rules_of(stored.inputs.sides, stored.config))
        return cls(**vars(replace(stored, inputs=inputs)), trusted=trust)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, matches={self.summary['counts']['matches']})"

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The rows of `matches.csv`: `left_id`, `right_id`, `probability` and `source`."""
        return self._typed(matches_of(self.inputs, self.result)[0])

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """The rows of `clusters.csv`: `cluster_id`, `table` if there are several, and `id`."""
        return self._typed(clusters_of(self.inputs, self.entities.ids).reset_index(drop=True))

    @cached_property
    def golden(self) -> pd.DataFrame:
        """The rows of `golden.csv`: each cluster's `cluster_id`, and its merged record."""
        return Merger(self.inputs, self.config.golden).merge(self.entities.ids).records

    @cached_property
    def joined(self) -> pd.DataFrame:
        """The rows of `joined.parquet`: each match, and both its records as `left_NAME` and `right_NAME`."""
        return self._typed(joined(self.inputs, *matches_of(self.inputs, self.result)))

    def update(self, *tables: Source | Sources, overrides: Sequence[str] = (), force: bool = False) -> Self:
        """Bring the run up to date with no training, and return it. The earlier result is kept under `earlier/`.

        Args:
            tables: Each of the run's tables as it is now, whole: one by one, as a list, or as a dict by name.
            overrides: Settings of `rules` and `golden`, each as `key=value`.
            force: Go on even if most rows of a table are gone.
        """
        given: Any = tables[0] if len(tables) == 1 and isinstance(tables[0], list | tuple | Mapping) else tables
        update(self, self._current, self.scorer, given, overrides, force)
        return self.load(self.folder, trust=self.trusted)

    def rules(self) -> "LearnedRules":
        """Return a few SQL conditions that reproduce the matches, and blocking keys, as in `run.rules().rules`."""
        from verl_puer.rules.learned import learn_rules

        link, matches = self.link, Pairs(*self.result.matches.ends)
        matches = pairs_sharing(self.entities.ids) if link.within_one_table else matches
        return learn_rules(link, self.inputs.sides, matches, self.config.seed)

    def predict(self, left: Source | None = None, right: Source | None = None) -> pd.DataFrame:
        """Match new rows, with no training, and return them as in `matches`.

        Args:
            left: Rows for the left table, or for the one table of `dedupe`. By default, the run's own.
            right: Rows for the right table. By default, the run's own.
        """
        return self.prediction(left, right).matches

    def prediction(self, left: Source | None = None, right: Source | None = None) -> Prediction:
        """The same, with the new rows' `matches` and also their `clusters`. The run is not changed."""
        return Prediction(self, self.scorer, self.context, read_new_rows(left, right, self.inputs, self.config.tables))

    def score(self, pairs: Source) -> pd.DataFrame:
        """Return the `left_id`, `right_id`, `probability` and `match` of each given pair, blocked or not, in order.

        Args:
            pairs: The left id and the right id of each, as in `run.score(pd.DataFrame([["00007", "S7726"]]))`.
        """
        link, result, task = self.link, self.result, self.inputs.task
        listed = read_pairs(pairs, self.inputs, self.config.tables)
        asked = link.oriented(listed)
        scores, records = result.scores[result.scores.isin(asked)], RowsInUse(task.store)
        if len(unseen := link.distinct(asked).without(scores)):
            scores = Scores.concat(scores, self.scorer.score_unblocked(unseen, self.context, records))
        ungraded = scores[np.isnan(scores.grade)]
        if result.model.judge:
            scores = self.scorer.ask_judge(scores, ~scores.isin(task.labels), task.rules, self.context, records)
        is_judged = scores.isin(ungraded) & ~np.isnan(scores.grade)
        # An answer or a rule may have decided a pair that was never scored.
        undecided = unseen.without(task.labels).without(result.matches)
        # Within one table, a pair that the Judge has not just read matches if its rows are one cluster.
        new = scores[is_judged | (scores.isin(undecided) & (not link.within_one_table))]
        held, allowed = result.matches.without(new), new[~task.rules.forbids(new)]
        matches = Matches.concat(held, allowed[result.model.decision.accept(link, allowed, held)].as_matches())
        known = Matches.union(matches, scores.as_matches())
        # What is left over is a row with itself.
        probability = np.nan_to_num(asked.look_up(known, overruled(known, task.labels)), nan=1)
        match = np.where(asked.isin(new), asked.isin(matches), result.are_matches(link, asked))
        return self._typed(with_ids(link, listed, probability=probability.round(DECIMALS), match=match.astype(int)))

    @overload
    def explain(self, left_id: object) -> RecordExplanation: ...

    @overload
    def explain(self, left_id: object, right_id: object) -> Explanation: ...

    def explain(self, left_id: object, right_id: object = None) -> Explanation | RecordExplanation:
        """Say why the pair of these ids matched or did not, as in `run.explain("00007", "S7726").fields`.

        With one id, give that record's cluster and its best other candidates. An id may have its table before it, as in
        `crm:17` or `right:17`.
        """
        if right_id is None:
            return explain_record(self.inputs, self.result, self.entities, str(left_id))
        return explain(self.scorer, self.context, self.inputs.task, self.result, self._pair(left_id, right_id))

    def evaluate(
        self, *, gold: Source | None = None, pairs: Source | None = None, entities: Source | None = None
    ) -> PairMetrics:
        """Return the `precision`, `recall` and `f1` of the matches, as in `run.evaluate(gold="gold.csv").f1`.

        Args:
            gold: Every true match. The known and reviewed ones are left out of the measures.
            pairs: Instead, pairs with a label. One that is not among the matches counts as rejected.
            entities: Instead, each row's `id` and `entity`, and its `table` if there are several. The pairs within the
                clusters are then measured, known ones included, on the rows that it lists.
        """
        if sum(source is not None for source in (gold, pairs, entities)) != 1:
            raise InputError("Give exactly one of --gold (every true match), --pairs (labelled 1 or 0) and --entities.")
        if entities is not None:
            true = read_entities(entities, self.inputs, self.config.tables)
            return PairMetrics.from_groups(self.entities.ids[true >= 0], true[true >= 0])
        found, known = self.result.matches, self.inputs.task.labels.matches
        if gold is not None:
            actual, found = read_gold(gold, self.inputs, self.config.tables).without(known), found.without(known)
            return PairMetrics(int(found.isin(actual).sum()), len(found), len(actual))
        labelled = read_labelled(pairs, self.inputs, self.config.tables)
        return PairMetrics.from_flags(self.result.are_matches(self.link, labelled), labelled.is_match)

    def blocking(self, gold: Source) -> pd.DataFrame:
        """Return the Blocker's PC, PQ and RR at each K, against `gold`, a list of true matches."""
        matches = read_gold(gold, self.inputs, self.config.tables)
        return blocking_quality(self.link, self.result.scores, matches, self.config.blocker)

    def search(self, text: str) -> pd.DataFrame:
        """Return the rows of `clusters.csv` whose id or cells hold each word of `text`, whatever its case and marks."""
        listed = clusters_of(self.inputs, self.entities.ids).loc[self.search_index.find(text)]
        return self._typed(listed.reset_index(drop=True))

    def obey_answers(self) -> Self:
        """Make the result's files obey the saved answers, with no training, and return the new run."""
        return self.load(self.folder, trust=self.trusted) if obey_answers(self) else self

    def refit(self, *, progress: Progress = False) -> Self:
        """Train again with the answers, and return the new run. The earlier result is kept under `earlier/`.

        Args:
            progress: Show a progress bar, or call this with each stage's number, their total and its name.
        """
        self._check_consent(FOR_TRAINING)
        check(self.inputs, self.config)
        produce(self.inputs, self.config, self.folder, progress=progress, earlier=self.result)
        return self.load(self.folder, trust=self.trusted)

    @cached_property
    def search_index(self) -> SearchIndex:
        return SearchIndex(self.inputs)

    @cached_property
    def scorer(self) -> Scorer:
        model = self._current.model
        return Scorer(model, self._roles(first_pass(self.config), model.trained), cache(self._grader))

    @cached_property
    def context(self) -> Context:
        return Context(self.link, self._current.scores)

    @cached_property
    def _current(self) -> Result:
        """The result whose models fit today's features."""
        if self.summary["algorithm"] == ALGORITHM:
            return self.result
        if first_pass(self.config).blocker.encoder:
            self._check_consent(FOR_INFERENCE)
        return retrained(self)

    def _grader(self) -> Grader:
        if (judge := self._current.model.judge) and judge.trained:
            return TrainedGrader(cache(partial(self._roles, self.config, judge.trained)), judge.trained)
        self._check_consent(FOR_JUDGING)
        return build_grader(self.inputs, self.config, self.root)

    def _roles(self, config: Config, trained: CoTrained) -> Roles:
        if config.is_neural:
            self._check_consent(FOR_INFERENCE)
        for folder in trained.folders.values():
            check_weights(folder)
        return build_roles(config)

    def _check_consent(self, used: tuple[str, ...]) -> None:
        if not self.trusted:
            check_consent(self.root, self.config, used)


load = Run.load
