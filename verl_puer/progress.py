"""A progress bar over a run's stages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

logger = logging.getLogger(__name__)


@contextmanager
def stage_progress(total: int, *, shown: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function to call as each stage starts. Where no bar can be drawn, it logs a line instead."""
    console = Console(stderr=True)
    drawn = shown and (console.is_terminal or console.is_jupyter)
    columns = SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not drawn) as bar:
        task = bar.add_task("", total=total)

        def announce(name: str) -> None:
            bar.update(task, advance=1, description=name)
            if not drawn:
                logger.info("[%d/%d] %s", bar.tasks[0].completed, total, name)

        yield announce
