"""Answer parsers that disturb a run at a known moment. They look at verl's checkpoints in $CHECKPOINTS."""

import os
import time
from pathlib import Path

from verl_puer.reward import parse_answer


def _saved(step):
    return Path(os.environ["CHECKPOINTS"], f"global_step_{step}", "data.pt").exists()


def hold(text, size):
    """While $HOLD is set, never finish the validation that follows the checkpoint of step 2."""
    while "HOLD" in os.environ and _saved(2):
        Path(os.environ["HOLD"]).touch()
        time.sleep(1)
    return parse_answer(text, size)


def fail_once(text, size):
    """Raise for a single answer, the first after the checkpoint of step 1."""
    marker = Path(os.environ["CHECKPOINTS"], "failed")
    if _saved(1) and not marker.exists():
        marker.touch()
        raise ValueError("this parser has a bug")
    return parse_answer(text, size)
