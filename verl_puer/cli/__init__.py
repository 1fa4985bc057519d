"""The `puer` command."""

import logging
import sys

import typer

from verl_puer.cli import commands
from verl_puer.cli.printing import printable
from verl_puer.errors import PuerError, StageError
from verl_puer.startup import collect_garbage_seldom


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps the stream to keep its line clear.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    collect_garbage_seldom()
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
