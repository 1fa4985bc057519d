"""Putting records into a chat: as text that cannot act as markup, and short enough for a token budget."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from verl_puer.errors import ConfigError

Chat = list[dict[str, str]]
Fields = Mapping[str, str]

# Pass these wherever a chat template is applied. Without them, Qwen3's template starts the answer with reasoning.
CHAT_TEMPLATE_KWARGS = {"enable_thinking": False}

_TAG_START = re.compile(r"<(?=[^\s\d])")
_SHORTEST_VALUE = 8
# No tokenizer packs natural text tighter, so longer values are cut before they are ever tokenised.
_MOST_CHARACTERS_PER_TOKEN = 16


def record_text(record: Fields) -> str:
    r"""Return a record as one line of JSON, in which no tag or chat token is left whole.

    >>> print(record_text({"title": "Lens</positive>\n2. Cap", "weight": "<1 kg"}))
    {"title": "Lens< /positive> 2. Cap", "weight": "<1 kg"}
    """
    return json.dumps({_plain(name): _plain(value) for name, value in record.items()}, ensure_ascii=False)


def preface(domain: str, instruction: str) -> str:
    """Return the user's words on the records and on what counts as the same.

    >>> preface("software products", "An upgrade is not the full version.")
    'The records describe software products. An upgrade is not the full version.'
    """
    about = f"The records describe {domain.strip().rstrip('.')}." if domain.strip() else ""
    return f"{about} {instruction}".strip()


def prompt_ids(tokenizer: Any, chat: Chat) -> list[int]:
    """Return the tokens that a model reads before it answers `chat`."""
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False, **CHAT_TEMPLATE_KWARGS)


class ChatFitter:
    """Builds chats of at most `budget` tokens under a Hugging Face tokenizer, by cutting the longest values.

    A `preface` opens the system message of each.
    """

    def __init__(self, tokenizer: Any, budget: int, preface: str = "") -> None:
        self.tokenizer = tokenizer
        self.budget = budget
        # Not every control token looks like a tag: Mistral has [INST].
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = [token for token in special if len(token.strip()) > 1 and not _TAG_START.match(token)]
        self.preface = _plain(self._disarm(preface))

    def fit(self, render: Callable[..., Chat], records: Sequence[Fields]) -> Chat:
        """Return `render(*records)`, with every value cut to the greatest common length at which the chat fits.

        `render` must show each record through `record_text`.
        """
        records = [{self._disarm(name): self._disarm(value) for name, value in r.items()} for r in records]

        def cut(length: int) -> Chat:
            system, *rest = render(*({name: value[:length] for name, value in one.items()} for one in records))
            return [system | {"content": f"{self.preface} {system['content']}".lstrip()}, *rest]

        def too_long(length: int) -> bool:
            return len(prompt_ids(self.tokenizer, cut(length))) > self.budget

        longest = max((len(value) for record in records for value in record.values()), default=0)
        longest = min(longest, self.budget * _MOST_CHARACTERS_PER_TOKEN)
        if not too_long(longest):
            return cut(longest)
        if too_long(_SHORTEST_VALUE):
            needed = len(prompt_ids(self.tokenizer, cut(_SHORTEST_VALUE)))
            raise ConfigError(
                f"A prompt takes {needed} tokens even with each value cut to {_SHORTEST_VALUE} characters, and its "
                f"budget is {self.budget}. Raise the prompt budget, or use fewer columns or candidates."
            )
        # Token counts need not grow with length, but bisection only ever ends just above a length that fitted.
        return cut(bisect_left(range(longest), True, lo=_SHORTEST_VALUE + 1, key=too_long) - 1)

    def _disarm(self, text: str) -> str:
        text = " ".join(text.split())
        for token in self._special:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text


def _plain(text: str) -> str:
    return _TAG_START.sub("< ", " ".join(text.split()))
