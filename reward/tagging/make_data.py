"""Writes the example's synthetic rows: support tickets to tag, mixed with sums for verl's own GSM8K scorer.

usage: make_data.py FOLDER
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from ticket_tags import TAGS

INSTRUCTION = f"Tag the ticket with any of: {', '.join(TAGS)}. Reply like 'Tags: billing, damage', or 'Tags: none'."
COMPLAINTS = {
    "billing": ["I was charged twice.", "The invoice is wrong.", "My refund is missing."],
    "delivery": ["The parcel is late.", "It went to another address.", "Tracking has stopped."],
    "account": ["I cannot log in.", "My password is refused.", "Please change my username."],
    "damage": ["The screen is cracked.", "The lid arrived bent.", "One handle is broken."],
}


def ticket(generator: random.Random) -> dict[str, Any]:
    """Return a row for the PUER reward. Its ground truth has a 0 or 1 for each tag."""
    labels = [int(generator.random() < 0.3) for _ in TAGS]
    sentences = [generator.choice(COMPLAINTS[tag]) for tag, label in zip(TAGS, labels, strict=True) if label]
    generator.shuffle(sentences)
    return _row("tickets", INSTRUCTION, " ".join(["Hello.", *sentences, "Thanks."]), labels)


def addition(generator: random.Random) -> dict[str, Any]:
    """Return a row of another task. verl picks its scorer by the name of the data source."""
    first, second = generator.randint(1, 4), generator.randint(1, 4)
    return _row("openai/gsm8k", "Reply like '#### 12'.", f"What is {first} + {second}?", str(first + second))


def _row(source: str, system: str, question: str, truth: object) -> dict[str, Any]:
    chat = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"data_source": source, "prompt": chat, "reward_model": {"style": "rule", "ground_truth": truth}}


def write(folder: Path) -> None:
    """Write train.jsonl and validation.jsonl, with one sum for every three tickets."""
    generator = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for name, count in (("train", 256), ("validation", 32)):
        rows = [ticket(generator) if number % 4 else addition(generator) for number in range(count)]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
