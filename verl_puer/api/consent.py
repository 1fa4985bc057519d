"""A run folder may be someone else's, so its language models, programs and servers need the user's consent."""

import json
from operator import attrgetter
from pathlib import Path

from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.store.receipts import has_receipt, write_receipt

# The overrides go to other programs unchanged, and a model's own files can name code for its library to load.
FOR_INFERENCE = (
    "roles",
    "blocker.encoder",
    "llm.inference.server.url",
    "llm.inference.server.api_key_env",
    "llm.inference.overrides",
)
FOR_JUDGING = ("judge.url", "judge.api_key_env")
FOR_TRAINING = (
    *FOR_INFERENCE,
    *FOR_JUDGING,
    "cross_encoder.model",
    "llm.model",
    "llm.sft.executable",
    "llm.sft.overrides",
    "llm.grpo.overrides",
    "llm.grpo.ray_address",
    "ray.address",
)


def record_consent(root: Path, config: Config) -> None:
    """Record that the user's own command gave this run its settings."""
    if outward := _outward(config, FOR_TRAINING):
        write_receipt("fit", root, json.dumps(outward).encode())


def check_consent(root: Path, config: Config, used: tuple[str, ...]) -> None:
    """Refuse to use a program or a server of the settings `used`, unless the user made this run here with it."""
    outward = _outward(config, used)
    if outward and not has_receipt("fit", root, json.dumps(_outward(config, FOR_TRAINING)).encode()):
        listed = "".join(f"\n  {name}: {value!r}" for name, value in outward.items())
        raise ConfigError(
            f"The settings in {root} would load its models, run programs or send your rows to servers, and you did "
            f"not make this run here:{listed}\nTo allow that, add --trust, or call verl_puer.load(folder, trust=True)."
        )


def _outward(config: Config, names: tuple[str, ...]) -> dict[str, object]:
    """Return those of these settings that take effect and are not at their defaults."""
    in_effect = [name for name in names if config.roles == "llm" or not name.startswith("llm.")]
    return {name: value for name in in_effect if (value := attrgetter(name)(config)) != attrgetter(name)(Config())}
