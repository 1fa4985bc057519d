"""What a run sees: its tables, and what the user has said of their pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import Self

import numpy as np
import pandas as pd

from verl_puer.data.dataset import Dataset, Link
from verl_puer.data.pairs import Flags, Labels, Pairs, Rows
from verl_puer.data.table import Table, key_of
from verl_puer.errors import InputError
from verl_puer.features.store import FeatureStore

TABLE, ID = "table", "id"
FEW_ANSWERS = 100


def distinct_names(names: Sequence[str]) -> list[str]:
    """Tell repeated names of columns apart, whatever their case, since SQL ignores that."""
    distinct: dict[str, str] = {}
    for name in names:
        spellings = chain([name], (f"{name} ({number})" for number in count(2)))
        own = next(spelling for spelling in spellings if spelling.casefold() not in distinct)
        distinct[own.casefold()] = own
    return list(distinct.values())


@dataclass(frozen=True)
class Layout:
    """How one table of `resolve` fits the shared fields."""

    name: str
    id_column: str
    fields: dict[str, str]  # by column
    formats: dict[str, str] = field(default_factory=dict)  # by field; these settle what a few later rows cannot


@dataclass(frozen=True, eq=False)
class AsRead:
    """How a table came from its source."""

    stem: str  # of its file
    id_column: str
    ignored: dict[str, str]  # why, by column
    cells: pd.DataFrame  # every cell as it was, in the table's order, indexed by its row's place in the file
    layouts: Sequence[Layout] = ()  # in `resolve`, whose cells are each row's table, its id and its fields
    integer_ids: bool = False  # its source held them as integers, so Python gets them back as such

    @property
    def record_columns(self) -> list[str]:
        """The columns of the cells, but for those that name a row."""
        return list(self.cells.columns.drop([TABLE, ID] if self.layouts else self.id_column))


class Rules:
    """The user's hard rules. These are none, and `rules/hard.py` has those of the settings."""

    def check(self) -> None:
        """Raise a ConfigError for any rule that cannot be run."""

    def required(self, candidates: Pairs) -> Pairs:
        """Return the pairs that must match."""
        return Pairs.empty()

    def requires(self, pairs: Pairs) -> Flags:
        return np.zeros(len(pairs), bool)

    def forbids(self, pairs: Pairs) -> Flags:
        return np.zeros(len(pairs), bool)

    def forbidden_within(self, left_group: Rows, right_group: Rows) -> Pairs:
        """Return the pairs that must not match, among the rows that share a group."""
        return Pairs.empty()


@dataclass(frozen=True, eq=False)
class Task:
    """One link, and the user's labels for it."""

    store: FeatureStore
    given: Labels  # the known pairs
    answers: Labels = field(default_factory=Labels.empty)  # from a review
    rules: Rules = field(default_factory=Rules)  # only the decision heeds them, so they teach nothing

    @property
    def link(self) -> Link:
        return self.store.link

    @cached_property
    def known(self) -> Labels:
        """The known matches. Unlike a review's answers, they are taken as a sample of all matches."""
        return self.given.matches

    @cached_property
    def labels(self) -> Labels:
        return Labels.union(self.given, self.answers)

    @property
    def in_rounds(self) -> Self:
        """The task as co-training sees it. A few answers gain little there, and without them a refit reuses it."""
        are_few = 0 < len(self.answers) <= min(len(self.known), FEW_ANSWERS)
        return replace(self, answers=Labels.empty()) if are_few else self


@dataclass(frozen=True, eq=False)
class Inputs:
    tables: Sequence[Table]
    as_read: dict[str, AsRead]  # by the table's name
    tasks: Sequence[Task]
    notes: list[str] = field(default_factory=list)  # what the user should know of how the inputs were read

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.tables, [task.link for task in self.tasks])

    @property
    def task(self) -> Task:
        """The only task of each of the commands."""
        [task] = self.tasks
        return task

    @property
    def job(self) -> str:
        return "resolve" if self.tables[0].sources else "dedupe" if len(self.tables) == 1 else "match"

    @property
    def sides(self) -> list[AsRead]:
        """How the left table and the right one were read."""
        return [self.as_read[table.name] for table in self.task.link.tables]

    @property
    def file_order(self) -> Rows:
        """The records, as the files list them."""
        by_table = zip(self.tables, self.as_read.values(), strict=True)
        return np.concatenate(
            [self.dataset.first_record(table) + read.cells.index.argsort() for table, read in by_table]
        )

    def find(self, id_: str) -> int:
        """Return the record that has this id, which needs its table before it only if several tables have it."""
        dataset = self.dataset
        if (record := dataset.record_of(id_)) is not None:
            return record
        found = {dataset.record_of(dataset.key_in(table, id_)) for table in self.tables} - {None}
        if len(found) == 1 and (record := found.pop()) is not None:
            return record
        tables = [layout.name for layout in self.sides[0].layouts] or ["left", "right"] * (self.job == "match")
        hint = f" If several have it, put its table before it, as in {key_of(tables[0], '17')}." if tables else ""
        raise InputError(f"{id_!r} is not the id of one row of this run.{hint}")

    def with_rules(self, rules: Rules) -> Self:
        return replace(self, tasks=[replace(self.task, rules=rules)])

    def with_answers(self, answers: Labels) -> Self:
        return replace(self, tasks=[replace(self.task, answers=answers)])
