"""What a run makes of some new rows: their matches, and their clusters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from verl_puer.api.predict import Given, added_rows, as_given, predict
from verl_puer.api.settings import rules_of
from verl_puer.data.pairs import SIDES, Matches, Pairs, Rows
from verl_puer.inputs import ID, TABLE, AsRead, Rules
from verl_puer.readers.new_rows import NewRows
from verl_puer.report.listing import with_given_types
from verl_puer.scoring.context import Context
from verl_puer.scoring.scorer import Scorer
from verl_puer.store.runs import StoredRun


@dataclass(frozen=True, eq=False)
class Prediction:
    run: StoredRun
    scorer: Scorer
    context: Context
    given: Given

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The given rows' matches, as in `matches.csv`."""
        unique_sides = self.run.results[0].model.decision.enforced_sides
        listed = as_given(self._matches, self.run.inputs.task, self.given, self._rules, unique_sides)
        return with_given_types(listed, self._sides)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """The given rows, as in `clusters.csv`. One that matches no stored row has no `cluster_id`."""
        inputs, parts = self.run.inputs, []
        for side, rows in self.given.items():
            table = rows.table.sources or inputs.task.link.tables[side].name
            ids = self._cluster_by_row(side).reindex(rows.places).array
            parts.append(pd.DataFrame({"cluster_id": ids, TABLE: table, ID: rows.table.ids}))
        clusters = pd.concat(parts, ignore_index=True)
        sides = self._sides if inputs.job == "match" else [self._sides[0]] * len(SIDES)
        return with_given_types(clusters.drop(columns=TABLE) if inputs.job == "dedupe" else clusters, sides)

    @cached_property
    def _matches(self) -> Matches:
        task, stored = self.run.inputs.task, self.run.results[0].matches
        return predict(self.scorer, self.context, task, stored, self.given, self._rules)

    @property
    def _sides(self) -> list[AsRead]:
        return [self.given[side].as_read if side in self.given else self.run.inputs.sides[side] for side in SIDES]

    @cached_property
    def _rules(self) -> Rules:
        """The run's rules, over its stored rows and the new ones after them."""
        inputs, link = self.run.inputs, self.run.inputs.task.link
        if not self.run.config.has_rules:
            return Rules()
        left, right = map(_with_new_rows, inputs.sides, added_rows(link, self.given))
        return rules_of([left, left if link.within_one_table else right], self.run.config)

    def _stored_clusters(self, side: int) -> Rows:
        table = self.run.inputs.task.link.tables[side]
        return self.run.entities.ids[self.run.inputs.dataset.first_record(table) :][: len(table)]

    def _cluster_by_row(self, side: int) -> pd.Series:
        """A new row gets the cluster with which its matches weigh the most, of those that no rule bars it from."""
        own, other, matches = self._stored_clusters(side), self._stored_clusters(1 - side), self._matches
        found = matches[(matches.ends[side] >= len(own)) & (matches.ends[1 - side] < len(other))]
        votes = pd.DataFrame({"row": found.ends[side], "cluster": other[found.ends[1 - side]]})
        votes = votes.assign(weight=found.probability).groupby(["row", "cluster"], as_index=False).sum()
        crossed = votes.merge(pd.DataFrame({"cluster": other, "member": range(len(other))}))
        ends = crossed["row"], crossed["member"]
        crossed["is_barred"] = self._rules.forbids(Pairs.at(ends[side], ends[1 - side]))
        allowed = crossed[~crossed.groupby(["row", "cluster"])["is_barred"].transform("any")]
        best = allowed.sort_values(["weight", "cluster"], ascending=[False, True]).drop_duplicates("row")
        return pd.Series(np.r_[own, best["cluster"]], np.r_[np.arange(len(own)), best["row"]], "Int64")


def _with_new_rows(read: AsRead, rows: NewRows | None) -> AsRead:
    if rows is None:
        return read
    new = rows.as_read.cells[rows.places >= len(read.cells)].reindex(columns=read.cells.columns, fill_value="")
    return replace(read, cells=pd.concat([read.cells, new]), layouts=[*read.layouts, *rows.as_read.layouts])
