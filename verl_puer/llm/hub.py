"""Finding a model by its name."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from verl_puer.errors import ConfigError

TINY = "builtin:tiny"


def locate(name: str) -> str:
    """Return the name in a form that loads from any working folder."""
    if name == TINY:
        from verl_puer.llm.tiny import tiny_model

        return str(tiny_model())
    folder = Path(name).expanduser()
    return str(folder.absolute()) if folder.is_dir() else name


def download(name: str) -> Path:
    """Return a folder with a model's weights, settings and tokenizer."""
    from huggingface_hub import snapshot_download

    if (folder := Path(locate(name))).is_dir():
        return folder
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.model", "*.safetensors", "merges.txt"]))


def read_config(name: str, setting: str) -> dict[str, Any]:
    """Return a model's config.json, fetching nothing else. `setting` is the key to blame for a bad name."""
    from huggingface_hub import hf_hub_download

    place = locate(name)
    try:
        file = Path(place, "config.json") if Path(place).is_dir() else Path(hf_hub_download(place, "config.json"))
        return json.loads(file.read_text())
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"{setting}: {name!r} is neither a model folder nor a Hugging Face model that can be reached. "
            f"Check the name, and for a gated model run `hf auth login`. ({type(error).__name__})"
        ) from error


@cache
def is_reachable(name: str) -> bool:
    """Tell whether a model can be found from here, with the package that would read its tokenizer."""
    if find_spec("transformers") is None:
        return False
    try:
        return bool(read_config(name, ""))
    except ConfigError:
        return False
