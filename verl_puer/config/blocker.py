"""Settings of the Blocker."""

from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveInt

from verl_puer.config.validation import Positive, Share, TwoOrMore


@dataclass
class BlockerConfig:
    neighbors: TwoOrMore = 20  # K: candidates for each left record
    growth: PositiveInt = 4  # K is multiplied by this if the known pairs show that lists are saturated
    rival_penalty: Share = 0.4  # how much a candidate's similarity to another left record lowers its rank
    reverse_neighbors: NonNegativeInt = 3  # each right record's nearest left records are candidates too
    sample_rows: PositiveInt = 10_000  # a larger left table is trained on through a sample of this many rows
    encoder: str | None = None  # a sentence-transformers model; null leaves the sparse search alone
    dense_weight: Share = 0.3  # the encoder's share of the fused similarity
    random_negatives: bool = False  # the encoder's negatives are any records, not a record's far candidates
    self_supervised: NonNegativeInt = 0  # records on which the encoder first learns to find them with words left out
    temperature: Positive = 0.02  # tau
    learning_rate: Positive = 1e-5
    epochs: NonNegativeInt = 3
    batch_size: PositiveInt = 16
    max_tokens: TwoOrMore = 256
    max_confirmed: NonNegativeInt = 200  # pseudo-labelled matches that join the known ones in later rounds
