"""A progress bar over a run's stages, and the rows done and the time left within a long one."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

Result = TypeVar("Result")

# Whether to draw a bar, or else a function to call with each stage's number, the total and its name.
Progress = bool | Callable[[int, int, str], None]
# Takes the name of what starts now, and how many stages that stands for.
Announce = Callable[[str, int], None]

SECONDS_TO_ESTIMATE, SECONDS_BETWEEN_LINES = 1, 10

logger = logging.getLogger(__name__)
_show_on_bar: ContextVar[Callable[[str], None] | None] = ContextVar("show_on_bar", default=None)


@contextmanager
def stage_progress(total: int, *, shown: Progress) -> Iterator[Announce]:
    """Yield a function to call as each stage starts. Where no bar can be drawn, it logs a line instead."""
    console = Console(stderr=True)
    drawn = shown is True and (console.is_terminal or console.is_jupyter)
    columns = (
        SpinnerColumn(),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description} {task.fields[done]}"),
    )
    with Bar(*columns, console=console, transient=True, disable=not drawn) as bar:
        task = bar.add_task("", total=total, done="")

        def announce(name: str, stages: int) -> None:
            bar.update(task, advance=stages, description=name, done="")
            if callable(shown):
                shown(int(bar.tasks[0].completed), total, name)
            elif not drawn:
                logger.info("[%d/%d] %s", bar.tasks[0].completed, total, name)

        earlier = _show_on_bar.set((lambda text: bar.update(task, done=text)) if drawn else None)
        try:
            yield announce
        finally:
            _show_on_bar.reset(earlier)


def counted(results: Iterable[Result], parts: Sequence[slice], unit: str) -> Iterator[Result]:
    """Yield the result of each part of a job, and say how far it has come."""
    started = logged = time.monotonic()
    for result, part in zip(results, parts, strict=True):
        now, total = time.monotonic(), parts[-1].stop
        text = f"{part.stop:,} of {total:,} {unit}" if part.stop < total else ""
        # The first part also pays for what is prepared once, so it says little about the others.
        started = started if part.start else now
        if text and now - started >= SECONDS_TO_ESTIMATE:
            left = (now - started) * (total - part.stop) / (part.stop - parts[0].stop)
            text += f", {timedelta(seconds=round(left))} left"
        if show := _show_on_bar.get():
            show(text)
        elif text and now - logged >= SECONDS_BETWEEN_LINES:
            logger.info("  %s", text)
            logged = now
        yield result
