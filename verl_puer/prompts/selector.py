"""The Selector's chat."""

import re
from collections.abc import Sequence
from typing import Any

from verl_puer.prompts.fitting import Chat, Fields, record_text
from verl_puer.reward import format_answer

_TASK = (
    "Decide which numbered candidates describe the same real-world entity as the record. Any number may, or none. "
    "Put each number in exactly one list, matches first"
)
_LISTS = "<positive>[...]</positive><negative>[...]</negative>"
_AT_ONCE = f"{_TASK}, and reply with nothing else: {_LISTS}"
_THINKING = f"{_TASK}. Before that, note in a few words how the candidates differ: <think>...</think>{_LISTS}"


def selector_chat(record: Fields, *candidates: Fields, think: bool = False) -> Chat:
    """Return the chat that asks which candidates match a record, with or without reasoning first.

    For a model, build it with `ChatFitter.fit(selector_chat, [record, *candidates])`.
    """
    lines = [f"{number}. {record_text(candidate)}" for number, candidate in enumerate(candidates, 1)]
    question = "\n".join([f"Record: {record_text(record)}", "Candidates:", *lines])
    return [{"role": "system", "content": _THINKING if think else _AT_ONCE}, {"role": "user", "content": question}]


def comparison(record: Fields, candidates: Sequence[Fields], words: int) -> str:
    """Return reasoning to start a model on: for each candidate, up to `words` words that the record does not have.

    Nobody has labelled any reasoning. This shows its form and where to look, and GRPO takes it from there.

    >>> comparison({"title": "Visio 2007"}, [{"name": "visio 2007 upgrade"}, {"name": "Visio (2007)"}], words=2)
    '<think>1 adds upgrade. 2 adds nothing.</think>'
    """

    def words_of(one: Fields) -> list[str]:
        return list(dict.fromkeys(re.findall(r'[^\s<>\[\](){}",;:]+', " ".join(one.values()).casefold())))

    own = set(words_of(record))
    added = ([word for word in words_of(candidate) if word not in own] for candidate in candidates)
    notes = (f"{number} adds {', '.join(new[:words]) or 'nothing'}." for number, new in enumerate(added, 1))
    return f"<think>{' '.join(notes) if words else ''}</think>"


def answer_tokens(tokenizer: Any, size: int) -> int:
    """Return the tokens needed to answer a list of `size` candidates and end the turn."""
    answers = (format_answer([place < matches for place in range(size)]) for matches in range(size + 1))
    return 1 + max(len(tokenizer.encode(answer, add_special_tokens=False)) for answer in answers)
