"""One result of a run, made ready for the workbench's pages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from verl_puer.api.run import Run
from verl_puer.data.pairs import SIDE_NAMES, Labels, Rows
from verl_puer.report.catalogue import Catalogue
from verl_puer.report.search import SearchIndex
from verl_puer.report.summary import summarise
from verl_puer.store.folder import ALGORITHM, FORMAT_VERSION
from verl_puer.store.inputs import cells_digest

QUESTIONS = 40


@dataclass(eq=False)
class Snapshot:
    run: Run
    catalogue: Catalogue
    tables: str  # their digest
    index: SearchIndex
    questions: pd.DataFrame | None = None  # the last that were chosen for the queue

    @classmethod
    def of(cls, run: Run, same_tables: Self | None = None) -> Self:
        catalogue = Catalogue(run.inputs, run.result, run.entities.ids, run.golden)
        # Each of these computes what later pages reuse.
        _ = catalogue.doubt, catalogue.unmatched, catalogue.matches, run.explain(run.inputs.dataset.key(0))
        if not run.config.is_neural and run.summary["algorithm"] == ALGORITHM and len(catalogue.matches):
            [pair] = catalogue.pairs(catalogue.matches[:1])
            run.explain(*run.ids_of_pair(*(run.inputs.dataset.key(pair[side]) for side in SIDE_NAMES)))
        if same_tables:
            return cls(run, catalogue, same_tables.tables, same_tables.index)
        return cls(run, catalogue, cells_digest(run.inputs), run.search_index)

    @property
    def version(self) -> str:
        return str(self.run.summary["stages"][-1]["folder"])

    def awaits_answer_on(self, records: Rows) -> bool:
        """Tell whether an answer on any of these records is saved or undone, but not yet in this result."""
        task, saved = self.run.inputs.task, self.run.saved_answers().labels.without(self.run.inputs.task.given)
        both = Labels.concat(saved, task.answers)
        differs = both.look_up(saved, saved.is_match) != both.look_up(task.answers, task.answers.is_match)
        return bool(self.run.inputs.dataset.records(task.link, both[differs]).shares_a_row_with(records, records).any())

    @cached_property
    def summary(self) -> dict[str, Any]:
        """That of an earlier format lacks some of what the overview says, so it is worked out again."""
        run = self.run
        if run.summary["format_version"] == FORMAT_VERSION:
            return run.summary
        return summarise(run.inputs, run.config, run.result, run.entities, (Labels.empty(), Labels.empty()))

    def choose_questions(self) -> pd.DataFrame:
        self.questions = questions = self.run.questions(QUESTIONS)
        return questions
