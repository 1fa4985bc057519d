"""The `puer` command."""

import atexit
import gc
import logging
import sys

import typer

from verl_puer.cli import commands
from verl_puer.cli.printing import printable
from verl_puer.errors import PuerError, StageError

OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps the stream to keep its line clear.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    # Imports and large tables make millions of objects that stay, which the collector would otherwise keep searching.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    run_app(commands.app, "puer")


def run_app(app: typer.Typer, name: str) -> None:
    """Run a command line. Bad input exits with status 2, and a failed trainer or a full disk with 1."""
    logger = logging.getLogger("verl_puer")
    logger.handlers, logger.propagate = [_Stderr()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name=name)
    except (PuerError, OSError) as error:
        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1 if isinstance(error, StageError | OSError) else 2)
