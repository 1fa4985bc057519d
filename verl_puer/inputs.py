"""What a run sees: its tables, and what the user has said of their pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd

from verl_puer.data.dataset import Dataset, Link
from verl_puer.data.pairs import Labels
from verl_puer.data.table import Table
from verl_puer.features.store import FeatureStore


@dataclass(frozen=True, eq=False)
class AsRead:
    """How a table came from its source."""

    stem: str  # of its file
    id_column: str
    ignored: dict[str, str]  # why, by column
    cells: pd.DataFrame  # every cell as it was, in the table's order, indexed by its row's place in the file


@dataclass(frozen=True, eq=False)
class Task:
    """One link, and the user's labels for it."""

    store: FeatureStore
    given: Labels  # the known pairs
    answers: Labels = field(default_factory=Labels.empty)  # from a review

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
        """The only task of `match` or `dedupe`."""
        [task] = self.tasks
        return task

    def with_answers(self, answers: Labels) -> Self:
        return replace(self, tasks=[replace(self.task, answers=answers)])
