"""The Selector's answer at inference: its list of matches alone, since the other list follows from that."""

import re
from functools import cache

from verl_puer.reward import format_answer


@cache
def picks_pattern(size: int) -> str:
    r"""Return a regular expression for any rising list of the numbers 1 to `size`.

    >>> picks_pattern(2)
    '<positive>\\[(1(, 2)?|2)?\\]</positive>'
    """
    starts = (f"{first}" + "".join(f"(, {n})?" for n in range(first + 1, size + 1)) for first in range(1, size + 1))
    return rf"<positive>\[({'|'.join(starts)})?\]</positive>"


def format_picks(picked: list[bool]) -> str:
    """Return the part of a full answer that `picks_pattern` describes."""
    return format_answer(picked).partition("<negative>")[0]


def parse_picks(text: str, size: int) -> list[bool] | None:
    """Return one flag per candidate, or None if `text` does not follow `picks_pattern`."""
    if not re.fullmatch(picks_pattern(size), text.strip()):
        return None
    numbers = set(map(int, re.findall(r"\d+", text)))
    return [number in numbers for number in range(1, size + 1)]
