"""A result's records, pairs and clusters, as the pages show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from verl_puer.data.pairs import Flags, Floats, Matches, Pairs, Rows
from verl_puer.entities.linkage import NEGLIGIBLE
from verl_puer.inputs import Inputs
from verl_puer.report.golden import CLUSTER_ID, columns_by_field
from verl_puer.report.listing import DECIMALS, decided_by, overruled
from verl_puer.scoring.model import Result

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Catalogue:
    inputs: Inputs
    result: Result
    ids: Rows  # of each record's cluster
    golden: pd.DataFrame
    hides_ignored: bool = False  # the cells of ignored columns are then blank

    @cached_property
    def fields(self) -> list[str]:
        """In the order of the files, by each name that they have there."""
        return [" / ".join(dict.fromkeys(filter(None, names))) for names in columns_by_field(self.inputs).values()]

    def records(self, numbers: Sequence[int] | Rows) -> list[Json]:
        """Return each record's `id`, its `cluster` and its `cells`, which are as they were read."""
        numbers, dataset = np.asarray(numbers, np.int64), self.inputs.dataset
        cells = np.full((len(numbers), len(self.fields)), "", object)
        for place, (table, read) in enumerate(zip(self.inputs.tables, self.inputs.as_read.values(), strict=True)):
            rows = numbers - dataset.first_record(table)
            own = np.flatnonzero((rows >= 0) & (rows < len(table)))
            columns = {
                at: names[place] for at, names in enumerate(columns_by_field(self.inputs).values()) if names[place]
            }
            cells[np.ix_(own, np.array([*columns], np.int64))] = read.cells.iloc[rows[own]][
                list(columns.values())
            ].to_numpy(object)
        cells[:, self._hidden] = ""
        described = zip(numbers.tolist(), self.ids[numbers].tolist(), cells.tolist(), strict=True)
        return [{"id": dataset.key(number), "cluster": cluster, "cells": row} for number, cluster, row in described]

    def pairs(self, pairs: Pairs) -> list[Json]:
        """Return each pair's `left` and `right` record numbers, and what was decided of it and by whom."""
        task, link = self.inputs.task, self.inputs.task.link
        pairs = link.oriented(Pairs(*pairs.ends))
        near = self.result.around(link, pairs)
        ends, known = self.inputs.dataset.records(link, pairs), Matches.union(near.matches, near.scores.as_matches())
        described = pd.DataFrame(
            {
                "left": ends.left,
                "right": ends.right,
                "match": near.are_matches(link, pairs),
                "probability": pairs.look_up(known, known.probability).round(DECIMALS),
                "grade": pairs.look_up(near.scores, near.scores.grade).round(),
                "by": decided_by(pairs, near.scores, task, near.model),
            }
        )
        return described.astype(object).where(described.notna(), None).to_dict("records")

    def members(self, cluster: int) -> Rows:
        """Return a cluster's records, as the files list them."""
        records, ids = self._by_cluster
        return records[ids.searchsorted(cluster) : ids.searchsorted(cluster, "right")]

    def golden_cells(self, clusters: Rows) -> list[list[str]]:
        cells = self.golden.iloc[self.golden[CLUSTER_ID].searchsorted(clusters), 1:].to_numpy(object)
        return np.where(self._hidden, "", cells).tolist()

    @cached_property
    def doubt(self) -> pd.Series:
        """By cluster of several rows, the most doubtful first: the chance that a row is wrongly in it, or left out."""
        links, (ids, sizes) = self._links, np.unique(self.ids, return_counts=True)
        inside = links[self.ids[links.left] == self.ids[links.right]]
        total, count = (np.bincount(inside.left, weights, len(self.ids)) for weights in (1 - inside.probability, None))
        by_record = pd.Series(np.maximum(total / count.clip(1), self.nearest_outside))
        return by_record.groupby(self.ids).max()[ids[sizes > 1]].sort_values(ascending=False, kind="stable")

    @cached_property
    def nearest_outside(self) -> Floats:
        """Each record's highest probability with a record of another cluster."""
        links, best = self._outside, np.zeros(len(self.ids))
        np.maximum.at(best, links.left, links.probability)
        return best

    @cached_property
    def unmatched(self) -> Rows:
        """The records with no match, the nearest misses first."""
        records = self.inputs.file_order
        matched = self.inputs.dataset.records(self.inputs.task.link, self.result.matches)
        records = records[~np.isin(records, np.r_[matched.ends])]
        return records[np.argsort(-self.nearest_outside[records], kind="stable")]

    @cached_property
    def matches(self) -> Pairs:
        """The least sure first."""
        matches = self.result.matches
        return Pairs(*matches.ends)[np.argsort(overruled(matches, self.inputs.task.labels), kind="stable")]

    def neighbours(self, cluster: int) -> pd.Series:
        """Return the highest probability between this cluster and each other one, the highest first."""
        links = self._outside[self.ids[self._outside.left] == cluster]
        return pd.Series(links.probability).groupby(self.ids[links.right]).max().sort_values(ascending=False)

    @cached_property
    def _hidden(self) -> Flags:
        """By field."""
        ignored = {column for read in self.inputs.as_read.values() for column in read.ignored if self.hides_ignored}
        return np.array([not ignored.isdisjoint(names) for names in columns_by_field(self.inputs).values()])

    @cached_property
    def _by_cluster(self) -> tuple[Rows, Rows]:
        records = self.inputs.file_order
        records = records[np.argsort(self.ids[records], kind="stable")]
        return records, self.ids[records]

    @cached_property
    def _outside(self) -> Matches:
        links = self._links
        return links[(self.ids[links.left] != self.ids[links.right]) & (links.probability > 0)]

    @cached_property
    def _links(self) -> Matches:
        """The pairs that bear on a cluster, from both ends, by record. What labels or rules settle is 0 or 1."""
        task, dataset, scores = self.inputs.task, self.inputs.dataset, self.result.scores
        ends = dataset.records(task.link, Pairs(*scores.ends))
        pairs = scores.as_matches()[(scores.probability > NEGLIGIBLE) | (self.ids[ends.left] == self.ids[ends.right])]
        left, right = task.link.entities(task.labels.matches)

        def entities(own: Pairs) -> Pairs:
            return Pairs(*np.sort([left[own.left], right[own.right]], axis=0))

        settled = {
            0: entities(pairs).isin(entities(task.labels[~task.labels.is_match])) | task.rules.forbids(pairs),
            1: (left[pairs.left] == right[pairs.right]) | task.rules.requires(pairs),
        }
        probability = np.select([settled[1], settled[0]], [1, 0], pairs.probability)
        one, other = dataset.records(task.link, pairs).ends
        return Matches(np.r_[one, other], np.r_[other, one], np.r_[probability, probability])
