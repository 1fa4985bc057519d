"""Reading and checking the rows of a data file. Needs neither verl nor torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet

from verl_puer.errors import ConfigError, InputError, PuerError
from verl_puer.plugin.settings import DATA_SOURCE
from verl_puer.prompts import answer_tokens
from verl_puer.reward import read_labels, read_similarities

Row = dict[str, Any]


def read_rows(path: Path) -> list[tuple[str, Row]]:
    """Return the rows of a JSON lines or Parquet file, each after its place in the file.

    A row is a Selector list, or verl's usual kind with a `prompt`. Any other raises an InputError.
    """
    try:
        rows = list(_parse(path))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON lines or Parquet: {error}") from None
    if not rows:
        raise InputError(f"{path} has no rows.")
    for place, row in rows:
        with located(place):
            if not isinstance(row, dict):
                raise InputError("A row must be a JSON object.")
            (_check_list if is_list(row) else _check_prompt)(row)
    return rows


def is_list(row: Row) -> bool:
    """Tell a Selector list from a row that already has its prompt."""
    return row.get("prompt") is None


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a row's place before the message of any error of ours."""
    try:
        yield
    except PuerError as error:
        raise type(error)(f"{place}: {error}") from None


def check_answer_budget(tokenizer: Any, budget: int, size: int) -> None:
    """Refuse a budget that would cut off the answer to a list of `size`, which would then score 0."""
    if (needed := answer_tokens(tokenizer, size)) > budget:
        raise ConfigError(
            f"An answer about {size} candidates takes {needed} tokens, and its budget is {budget}. "
            "Raise the answer budget (data.max_response_length in verl), or shorten the lists."
        )


def _parse(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix == ".parquet":
        for number, row in enumerate(pyarrow.parquet.read_table(path).to_pylist(), 1):
            yield f"{path}, row {number}", row
        return
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield f"{path}, line {number}", json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{path}, line {number}: Each line must be a JSON object ({error.msg}).") from None


def _check_list(row: Row) -> None:
    if missing := [key for key in ("record", "candidates", "labels") if row.get(key) is None]:
        raise InputError(f"A row needs a 'prompt', or 'record', 'candidates' and 'labels'. It lacks {missing}.")
    labels = read_labels(row["labels"])
    if not isinstance(row["candidates"], list) or len(row["candidates"]) != len(labels):
        raise InputError(f"'candidates' must be a list of {len(labels)} records, one for each label.")
    for record in (row["record"], *row["candidates"]):
        if not isinstance(record, dict) or any(isinstance(value, dict | list) for value in record.values()):
            raise InputError(f"A record must map field names to text, unlike {record!r}.")
    read_similarities(row.get("similarities"), len(labels))
    if not (isinstance(row.get("instruction"), str | None) and isinstance(row.get("think"), bool | None)):
        raise InputError("'instruction' must be text, and 'think' true or false.")


def _check_prompt(row: Row) -> None:
    chat, scoring = row["prompt"], row.get("reward_model")
    if not (isinstance(chat, list) and chat and all(_is_message(message) for message in chat)):
        raise InputError("'prompt' must be a list of messages, each with a 'role' and a text 'content'.")
    if not (isinstance(row.get("data_source"), str) and isinstance(scoring, dict) and "ground_truth" in scoring):
        raise InputError("A row with a 'prompt' needs a 'data_source', and a 'reward_model' with a 'ground_truth'.")
    if not isinstance(row.get("extra_info") or {}, dict):
        raise InputError("'extra_info' must be an object.")
    if row["data_source"] == DATA_SOURCE:
        labels = read_labels(scoring["ground_truth"])
        read_similarities((row.get("extra_info") or {}).get("similarities"), len(labels))


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
