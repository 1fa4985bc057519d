"""Other ways in which a source might have written a record, for training neural models on few matches."""

import numpy as np

from verl_puer.data.table import Record

MAX_DROPPED_SHARE, MAX_SPAN = 0.4, 4


def drop_words(record: Record, rng: np.random.Generator) -> Record:
    """Leave out some words, as DeepBlocker does to make a record's match (Thirumuruganathan et al., 2021)."""
    share = rng.uniform(0, MAX_DROPPED_SHARE)
    kept = {name: [word for word in cell.split() if rng.random() >= share] for name, cell in record.items()}
    return {name: " ".join(words) for name, words in kept.items() if words} or record


def augment(record: Record, rng: np.random.Generator) -> Record:
    """Delete a field, or delete or shuffle a few adjacent words, as Ditto does (Li et al., 2020)."""
    if not record:
        return record
    name, operator = list(record)[rng.integers(len(record))], rng.choice(["field", "delete", "shuffle"])
    if operator == "field" and len(record) > 1:
        return {other: cell for other, cell in record.items() if other != name}
    words = record[name].split()
    start = rng.integers(max(len(words), 1))
    span = slice(start, start + rng.integers(1, MAX_SPAN + 1))
    words[span] = [] if operator == "delete" else rng.permutation(words[span]).tolist()
    return record | {name: " ".join(words) or record[name]}
