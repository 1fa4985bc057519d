"""A small transformer as the Matcher: it reads both records at once, as in Ditto (Li et al., 2020)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from verl_puer.config.core import CrossEncoderConfig
from verl_puer.data.pairs import Candidates, Examples, Flags, Floats
from verl_puer.data.table import Record
from verl_puer.errors import ConfigError
from verl_puer.features.augmentation import augment
from verl_puer.features.store import FeatureStore, Views, records_in
from verl_puer.features.text import serialise
from verl_puer.processes import in_own_process

RecordPairs = list[tuple[Record, Record]]

AUGMENTED_SHARE = 0.3  # of the records that training shows
WARMUP_SHARE = 0.1  # of the steps


@dataclass(frozen=True)
class CrossEncoderMatcher:
    config: CrossEncoderConfig
    seed: int = 0

    @property
    def settings(self) -> object:
        return self.config, self.seed

    def fit(self, views: Views, examples: Examples, start_from: Path | None, out: Path) -> Path:
        records, start = records_in(views, examples, examples.view), str(start_from or self.config.model)
        in_own_process(_train, records, examples.is_match, start, out, self.config, self.seed)
        return out

    def predict(self, model: Path, store: FeatureStore, candidates: Candidates) -> Floats:
        return in_own_process(_predict, [store.link.records(*pair) for pair in candidates.tuples()], model, self.config)


def _load(name: str, config: CrossEncoderConfig) -> Any:
    from sentence_transformers import CrossEncoder
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return CrossEncoder(
            name,
            num_labels=1,
            max_length=config.max_tokens,
            local_files_only=Path(name).is_dir(),
            model_kwargs={"weights_only": True},
        )
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot load the cross-encoder {name}. Check cross_encoder.model. {error}") from error


def _train(records: RecordPairs, is_match: Flags, start: str, out: Path, config: CrossEncoderConfig, seed: int) -> None:
    import torch
    from sentence_transformers.util import batch_to_device
    from transformers import get_linear_schedule_with_warmup

    def written(pair: tuple[Record, Record]) -> list[str]:
        shown = [augment(record, rng) if rng.random() < AUGMENTED_SHARE else record for record in pair]
        return [serialise(shown[side]) for side in rng.permutation(2)]

    torch.manual_seed(seed)
    rng, model = np.random.default_rng(seed), _load(start, config).float().train()
    order = np.concatenate([rng.permutation(len(records)) for _ in range(config.epochs)])
    batches = np.array_split(order, -(-len(order) // config.batch_size))
    optimiser = torch.optim.AdamW(model.parameters(), lr=config.learning_rate)
    schedule = get_linear_schedule_with_warmup(optimiser, int(WARMUP_SHARE * len(batches)), len(batches))
    for batch in batches:
        features = batch_to_device(model.preprocess([written(records[at]) for at in batch]), model.device)
        labels = torch.as_tensor(is_match[batch], dtype=torch.float32, device=model.device)
        torch.nn.functional.binary_cross_entropy_with_logits(model(features)["scores"].view(-1), labels).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.save(str(out), create_model_card=False)


def _predict(records: RecordPairs, folder: Path, config: CrossEncoderConfig) -> Floats:
    import torch

    texts = [(serialise(left), serialise(right)) for left, right in records]
    scores = _load(str(folder), config).predict(texts, activation_fn=torch.nn.Sigmoid(), show_progress_bar=False)
    return np.asarray(scores, float)
