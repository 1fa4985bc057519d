"""The `puer` command."""

import logging
import sys

from verl_puer.cli.commands import app
from verl_puer.errors import PuerError, StageError


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps the stream to keep its line clear.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command line. Bad input exits with status 2, and a failed trainer or a full disk with 1."""
    logger = logging.getLogger("verl_puer")
    logger.handlers, logger.propagate = [_Stderr()], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="puer")
    except (PuerError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, StageError | OSError) else 2)
