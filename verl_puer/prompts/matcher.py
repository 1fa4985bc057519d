"""The Matcher's chat."""

from collections.abc import Sequence

from verl_puer.prompts.fitting import Chat, Fields, record_text


def matcher_chat(left: Fields, right: Fields, *, labels: Sequence[str] = ("Yes", "No")) -> Chat:
    """Return the chat that asks whether two records match.

    The right record comes last, so that a left record's prompts share a prefix that the engine can cache.
    """
    system = f"Do the two records describe the same real-world entity? Reply {labels[0]} or {labels[1]}."
    question = f"A: {record_text(left)}\nB: {record_text(right)}"
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]
