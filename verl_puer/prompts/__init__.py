"""The chats that the language models see. Training and inference build them with the same functions."""

from verl_puer.prompts.fitting import CHAT_TEMPLATE_KWARGS, Chat, ChatFitter, preface, prompt_ids, record_text
from verl_puer.prompts.selector import answer_tokens, selector_chat

__all__ = [
    "CHAT_TEMPLATE_KWARGS",
    "Chat",
    "ChatFitter",
    "answer_tokens",
    "preface",
    "prompt_ids",
    "record_text",
    "selector_chat",
]
