"""The Selector's chat."""

from typing import Any

from verl_puer.prompts.fitting import Chat, Fields, record_text
from verl_puer.reward import format_answer

_SYSTEM = (
    "Decide which numbered candidates describe the same real-world entity as the record. Any number may, or none. "
    "Put each number in exactly one list, matches first, and reply with nothing else: "
    "<positive>[...]</positive><negative>[...]</negative>"
)


def selector_chat(record: Fields, *candidates: Fields) -> Chat:
    """Return the chat that asks which candidates match a record.

    For a model, build it with `ChatFitter.fit(selector_chat, [record, *candidates])`.
    """
    lines = [f"{number}. {record_text(candidate)}" for number, candidate in enumerate(candidates, 1)]
    question = "\n".join([f"Record: {record_text(record)}", "Candidates:", *lines])
    return [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": question}]


def answer_tokens(tokenizer: Any, size: int) -> int:
    """Return the tokens needed to answer a list of `size` candidates and end the turn."""
    answers = (format_answer([place < matches for place in range(size)]) for matches in range(size + 1))
    return 1 + max(len(tokenizer.encode(answer, add_special_tokens=False)) for answer in answers)
