"""Refuses settings of the right type that make no sense."""

import math
import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from verl_puer.config.core import Config
from verl_puer.errors import ConfigError

_RANGES: list[tuple[str, Callable[[Any], object], str]] = [
    ("'compact' or 'llm'", lambda value: value in ("compact", "llm"), "roles"),
    (
        "one-to-one, one-to-many, many-to-one or many-to-many",
        re.compile("(one|many)-to-(one|many)").fullmatch,
        "decision.cardinality",
    ),
    (
        "1 or more",
        lambda value: value >= 1,
        "blocker.batch_size blocker.growth blocker.sample_rows ray.chunk_size "
        "workflow.rounds workflow.max_negatives compact.steps compact.batch_size",
    ),
    (
        "2 or more",
        lambda value: value >= 2,
        "blocker.neighbors blocker.max_tokens workflow.list_size compact.group_size",
    ),
    (
        "0 or more",
        lambda value: 0 <= value < math.inf,
        "seed tables.left_header tables.right_header "
        "blocker.reverse_neighbors blocker.epochs blocker.max_confirmed workflow.warmup_rounds "
        "workflow.window_step workflow.max_confirmed workflow.empty_lists compact.iterations compact.kl_coefficient",
    ),
    (
        "above 0",
        lambda value: 0 < value < math.inf,
        "blocker.temperature blocker.learning_rate compact.learning_rate compact.clip cascade.pairs_per_record",
    ),
    (
        "from 0 to 1",
        lambda value: 0 <= value <= 1,
        "blocker.dense_weight blocker.rival_penalty decision.selector_weight",
    ),
    (
        "above 0 and below 1",
        lambda value: 0 < value < 1,
        "workflow.validation_share workflow.confidence decision.cutoff decision.min_precision cascade.held_out",
    ),
]


def check_ranges(config: Config) -> None:
    """Raise a ConfigError for the first setting that is out of range."""
    for wanted, valid, keys in _RANGES:
        for key in keys.split():
            value = attrgetter(key)(config)
            if value is not None and not valid(value):
                raise ConfigError(f"{key} must be {wanted}, not {value!r}.")
    try:
        b"a".decode(config.tables.encoding or "utf-8", "ignore")
    except (LookupError, ValueError) as error:
        raise ConfigError(f"tables.encoding: {error}. Give a name such as cp1250, gbk or shift_jis.") from error
    if config.decision.cutoff and config.decision.min_precision:
        raise ConfigError("decision.cutoff and decision.min_precision both set the cut-off. Keep one of them.")
    if not (config.workflow.matcher or config.workflow.selector):
        raise ConfigError("workflow.matcher and workflow.selector are both false. Keep one of them.")
