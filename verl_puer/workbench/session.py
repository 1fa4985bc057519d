"""The run that the workbench shows, and the work on it that goes on in the background."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from verl_puer.api.run import Run
from verl_puer.errors import InputError, PuerError
from verl_puer.store.folder import is_in_use, read_summary
from verl_puer.store.review import ReviewState
from verl_puer.workbench.comparison import Comparison
from verl_puer.workbench.snapshot import Snapshot

logger = logging.getLogger(__name__)


class ConflictError(InputError):
    """A tab's view is out of date."""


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

    def change(self, perform: Callable[["Session"], None], tables: str) -> None:
        """Save something that was said of these `tables`, and have the result obey it."""
        with self._lock:
            # Another command may be giving the rows other ids.
            if not self.work.is_busy and is_in_use(self.snapshot.run.root):
                raise ConflictError("Another command is working in this run's folder. Answer again when it is done.")
            if tables != self.snapshot.tables or self._is_replaced():
                raise ConflictError("Another command has changed this run. Reload the page, and answer again.")
            perform(self)
            self._start_work()

    def notice_other_commands(self) -> None:
        """Another command may have written a newer result in the folder."""
        with self._lock:
            run = self.snapshot.run
            if not self.work.is_busy and read_summary(run.folder)["stages"] != run.summary["stages"]:
                self._start_work()

    def close(self) -> None:
        """Let the files obey the last answers, unless a refit is under way."""
        self.work.refit_is_wanted = False
        if self.work.stage is None:
            self._reporting_errors(self._obey)
        else:
            logger.warning("The refit is broken off. Your answers are saved, and `puer review --refit` continues it.")

    def _is_replaced(self) -> bool:
        """Tell whether the folder holds a fit or an update that is not this session's."""
        run, is_refitting = self.snapshot.run, self.work.stage is not None
        own, stored = (ReviewState.in_summary(summary).result for summary in (run.summary, read_summary(run.folder)))
        return own != stored and not is_refitting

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
                self.work.comparison = None
            if not ReviewState.in_summary(run.summary).obeys(run.saved_answers()):
                obeyed = Snapshot.of(run.obey_answers(), self.snapshot)
                self.snapshot = replace(obeyed, questions=self.snapshot.questions)

    def _refit(self) -> None:
        def note(number: int, total: int, name: str) -> None:
            self.work.stage = number, total, name

        before = self.snapshot
        note(0, 1, "starting")
        # A run of its own, since fitting clears the features that the pages are using.
        run = Run.load(before.run.folder, trust=before.run.trusted).refit(progress=note)
        after = Snapshot.of(run, before)
        self.snapshot, self.work.comparison = after, Comparison.of(before.catalogue, after.catalogue)

    def _reporting_errors(self, task: Callable[[], object]) -> None:
        try:
            task()
        except Exception as error:
            logger.error("%s", error, exc_info=not isinstance(error, PuerError | OSError))
            self.work.error = str(error) or type(error).__name__
