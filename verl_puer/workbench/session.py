"""The run that the workbench shows, and the work on it that goes on in the background."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from verl_puer.api.run import Run
from verl_puer.data.pairs import SIDE_NAMES, Labels, Rows
from verl_puer.errors import InputError, PuerError
from verl_puer.report.catalogue import Catalogue
from verl_puer.report.search import SearchIndex
from verl_puer.report.summary import summarise
from verl_puer.store.folder import ALGORITHM, FORMAT_VERSION, read_summary
from verl_puer.store.review import ReviewState
from verl_puer.workbench.comparison import Comparison

QUESTIONS = 40

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Snapshot:
    """One result, with all that makes its pages quick."""

    run: Run
    catalogue: Catalogue
    index: SearchIndex
    questions: pd.DataFrame | None = None  # the last that were chosen for the queue

    @classmethod
    def of(cls, run: Run, index: SearchIndex | None = None) -> Self:
        """`index` is that of the same tables, if there is one."""
        catalogue = Catalogue(run.inputs, run.result, run.entities.ids, run.golden)
        # Each of these computes what later pages reuse.
        _ = catalogue.doubt, catalogue.unmatched, catalogue.matches, run.explain(run.inputs.dataset.key(0))
        if not run.config.is_neural and run.summary["algorithm"] == ALGORITHM and len(catalogue.matches):
            [pair] = catalogue.pairs(catalogue.matches[:1])
            run.explain(*run.ids_of_pair(*(run.inputs.dataset.key(pair[side]) for side in SIDE_NAMES)))
        return cls(run, catalogue, index or run.search_index)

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


@dataclass
class Work:
    """What is being done, or waits to be."""

    refit_is_wanted: bool = False
    is_busy: bool = False
    stage: tuple[int, int, str] | None = None  # of a refit: its number, the total and its name
    error: str = ""
    comparison: Comparison | None = None  # of the last refit's result with the one before it
    wake: threading.Event = field(default_factory=threading.Event)


class Session:
    """Answers are saved as they come. One thread brings the result up to date with them, and refits when asked."""

    def __init__(self, run: Run) -> None:
        if run.folder != run.root:
            raise InputError(f"{run.folder} is an earlier result. Open its report.html, or review {run.root}.")
        self.snapshot, self.work = Snapshot.of(run), Work()
        self._lock, self._obeying = threading.Lock(), threading.Lock()
        self._start_work()
        # A refit that is broken off continues later, so it need not hold up the exit.
        threading.Thread(target=self._keep_working, daemon=True).start()

    def change(self, perform: Callable[["Session"], None]) -> None:
        """Save something, and have the result obey it."""
        with self._lock:
            perform(self)
            self._start_work()

    def notice_other_commands(self) -> None:
        """Another command may have written a newer result in the folder."""
        run = self.snapshot.run
        if not self.work.is_busy and read_summary(run.folder)["stages"] != run.summary["stages"]:
            self.change(lambda _: None)

    def close(self) -> None:
        """Let the files obey the last answers, unless a refit is under way."""
        if self.work.stage is None:
            self.work.refit_is_wanted = False
            self._reporting_errors(self._obey)

    def _start_work(self) -> None:
        self.work.is_busy, self.work.error = True, ""
        self.work.wake.set()

    def _keep_working(self) -> None:
        while self.work.wake.wait():
            self.work.wake.clear()
            self._reporting_errors(self._catch_up)
            with self._lock:
                self.work.is_busy = self.work.wake.is_set()
            if not self.work.is_busy:
                # Chosen now, so that the queue need not wait for them.
                self._reporting_errors(self.snapshot.choose_questions)

    def _catch_up(self) -> None:
        self._obey()
        if self.work.refit_is_wanted:
            try:
                self._refit()
            finally:
                self.work.refit_is_wanted, self.work.stage = False, None
            self._obey()

    def _obey(self) -> None:
        with self._obeying:
            run = self.snapshot.run
            if read_summary(run.folder)["stages"] != run.summary["stages"]:
                self.snapshot = Snapshot.of(run := Run.load(run.folder, trust=run.trusted))
            if not ReviewState.in_summary(run.summary).obeys(run.saved_answers()):
                obeyed = Snapshot.of(run.obey_answers(), self.snapshot.index)
                self.snapshot = replace(obeyed, questions=self.snapshot.questions)

    def _refit(self) -> None:
        def note(number: int, total: int, name: str) -> None:
            self.work.stage = number, total, name

        before = self.snapshot
        note(0, 1, "starting")
        # A run of its own, since fitting clears the features that the pages are using.
        run = Run.load(before.run.folder, trust=before.run.trusted).refit(progress=note)
        after = Snapshot.of(run, before.index)
        self.snapshot, self.work.comparison = after, Comparison.of(before.catalogue, after.catalogue)

    def _reporting_errors(self, task: Callable[[], object]) -> None:
        try:
            task()
        except Exception as error:
            logger.error("%s", error, exc_info=not isinstance(error, PuerError | OSError))
            self.work.error = str(error) or type(error).__name__
