"""The Enricher's two chats, the JSON schemas of their answers, and how those are written and read."""

import json
import re
from collections.abc import Sequence
from typing import Any

from verl_puer.prompts.fitting import Chat, Fields, record_text

LONGEST_NAME = 24
_NAME = f"[a-z][a-z0-9_]{{1,{LONGEST_NAME - 1}}}"
_BLANKS = {"n/a", "none", "null", "unknown", "not specified", "not applicable"}


def proposal_chat(left: Fields, right: Fields, *, most: int) -> Chat:
    """Return the chat that asks which attributes would be worth adding to records like these."""
    system = (
        f"Name up to {most} attributes that these records lack, that can be worked out from them, and that would help "
        "to tell whether two such records describe the same entity. Use short, common names in snake_case. "
        'Reply in JSON: {"attributes":["..."]}'
    )
    return _chat(system, [left, right])


def proposal_schema(most: int) -> dict[str, Any]:
    """Return the schema of an answer to `proposal_chat`."""
    names = {"type": "array", "items": {"type": "string", "pattern": f"^{_NAME}$"}, "minItems": 1, "maxItems": most}
    return _object({"attributes": names})


def parse_proposal(text: str) -> list[str] | None:
    """Return the distinct, well-formed names in an answer to `proposal_chat`, or None if it cannot be read."""
    names = _load(text).get("attributes")
    if not isinstance(names, list):
        return None
    return list(dict.fromkeys(name for name in names if isinstance(name, str) and re.fullmatch(_NAME, name)))


def enrichment_chat(*records: Fields, attributes: Sequence[str]) -> Chat:
    """Return the chat that asks for the attributes of one record, or of both records of a pair."""
    blank = format_values([dict.fromkeys(attributes, "")] * len(records))
    return _chat(f'Fill in each record\'s attributes, briefly. Leave "" where unsure. Reply in JSON: {blank}', records)


def enrichment_schema(attributes: Sequence[str], records: int, max_length: int) -> dict[str, Any]:
    """Return the schema of an answer to `enrichment_chat`."""
    values = _object({name: {"type": "string", "maxLength": max_length} for name in attributes})
    return _object({str(number): values for number in range(1, records + 1)})


def format_values(values: Sequence[Fields]) -> str:
    """Return the answer that gives these values, spaced as constrained decoding spaces it."""
    numbered = {str(number): dict(one) for number, one in enumerate(values, 1)}
    return json.dumps(numbered, ensure_ascii=False, separators=(",", ":"))


def parse_values(text: str, attributes: Sequence[str], records: int) -> list[dict[str, str]] | None:
    """Return each record's values from an answer to `enrichment_chat`, or None if it cannot be read."""
    answer = _load(text)
    found = [answer.get(str(number)) for number in range(1, records + 1)]
    values = [{name: one.get(name) if isinstance(one, dict) else None for name in attributes} for one in found]
    if not all(isinstance(value, str) for one in values for value in one.values()):
        return None
    return [{name: _tidy(str(value)) for name, value in one.items()} for one in values]


def _chat(system: str, records: Sequence[Fields]) -> Chat:
    lines = (f"{number}. {record_text(record)}" for number, record in enumerate(records, 1))
    return [{"role": "system", "content": system}, {"role": "user", "content": "\n".join(lines)}]


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _load(text: str) -> dict[str, Any]:
    try:
        answer = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _tidy(value: str) -> str:
    # JSON can spell half a surrogate pair, which no file can hold.
    value = " ".join(value.encode(errors="ignore").decode().split())
    # Two records that both say "unknown" would seem to agree.
    return "" if value.casefold() in _BLANKS else value
