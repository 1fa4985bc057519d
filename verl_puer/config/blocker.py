"""Settings of the Blocker."""

from dataclasses import dataclass


@dataclass
class BlockerConfig:
    neighbors: int = 20  # K: candidates for each left record
    growth: int = 4  # K is multiplied by this if the known pairs show that lists are saturated
    rival_penalty: float = 0.4  # how much a candidate's similarity to another left record lowers its rank
    reverse_neighbors: int = 3  # each right record's nearest left records are candidates too
    sample_rows: int = 10_000  # a larger left table is trained on through a sample of this many rows
    encoder: str | None = None  # a sentence-transformers model; null leaves the sparse view alone
    dense_weight: float = 0.3  # the dense view's share of the fused similarity
    random_negatives: bool = False  # the encoder's negatives are any records, not a record's far candidates
    temperature: float = 0.02  # tau
    learning_rate: float = 1e-5
    epochs: int = 3
    batch_size: int = 16
    max_tokens: int = 256
    max_confirmed: int = 200  # pseudo-labelled matches that join the known ones in later rounds
