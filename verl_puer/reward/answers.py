"""Writing and reading the Selector's answer: two lists of candidate numbers, counted from 1."""

import re
from collections.abc import Callable, Sequence

# Takes the model's text and the number of options. Returns one flag per option, or None for an invalid answer.
Parser = Callable[[str, int], Sequence[bool] | None]

_NUMBER = re.compile(r"[1-9][0-9]{0,8}")


def format_answer(picked: Sequence[bool]) -> str:
    """Return the answer that picks the flagged candidates.

    >>> format_answer([False, True, False])
    '<positive>[2]</positive><negative>[1, 3]</negative>'
    """
    positives = [number for number, flag in enumerate(picked, 1) if flag]
    negatives = [number for number, flag in enumerate(picked, 1) if not flag]
    return f"<positive>{positives}</positive><negative>{negatives}</negative>"


def parse_answer(text: str, size: int, *, strict: bool = True) -> list[bool] | None:
    """Return one flag per candidate, or None if `text` is not a valid answer. No text makes it raise.

    Anything up to `</think>` is ignored. After it each list must appear once, and together they must name every
    candidate once. `strict=False` is the paper's check, which asks only for `size` numbers in range.

    >>> parse_answer("<positive>[2]</positive> <negative>[1, 3]</negative>", 3)
    [False, True, False]
    >>> parse_answer("<positive>[1, 1]</positive><negative>[]</negative>", 2) is None
    True
    """
    answer = text.rpartition("</think>")[2]
    positives, negatives = _numbers(answer, "positive"), _numbers(answer, "negative")
    if positives is None or negatives is None:
        return None
    named = positives + negatives
    if len(named) != size or any(number > size for number in named) or (strict and len(set(named)) != size):
        return None
    picked = set(positives)
    return [number in picked for number in range(1, size + 1)]


def _numbers(answer: str, tag: str) -> list[int] | None:
    opening, closing = f"<{tag}>", f"</{tag}>"
    if answer.count(opening) != 1 or answer.count(closing) != 1:
        return None
    body, closed, _ = answer.partition(opening)[2].partition(closing)
    body = body.strip()
    if not (closed and body.startswith("[") and body.endswith("]")):
        return None
    inside = body[1:-1].strip()
    items = [item.strip() for item in inside.split(",")] if inside else []
    return [int(item) for item in items] if all(map(_NUMBER.fullmatch, items)) else None
