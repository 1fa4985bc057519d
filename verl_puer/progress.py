"""A progress bar over a run's stages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

# Whether to draw a bar, or else a function to call with each stage's number, the total and its name.
Progress = bool | Callable[[int, int, str], None]

logger = logging.getLogger(__name__)


@contextmanager
def stage_progress(total: int, *, shown: Progress) -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each stage starts. Where no bar can be drawn, it logs a line instead."""
    console = Console(stderr=True)
    drawn = shown is True and (console.is_terminal or console.is_jupyter)
    columns = SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Bar(*columns, console=console, transient=True, disable=not drawn) as bar:
        task = bar.add_task("", total=total)

        def announce(name: str) -> None:
            bar.update(task, advance=1, description=name)
            if callable(shown):
                shown(int(bar.tasks[0].completed), total, name)
            elif not drawn:
                logger.info("[%d/%d] %s", bar.tasks[0].completed, total, name)

        yield announce
