"""Finding a model by its name."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from verl_puer.errors import ConfigError

BUILTIN = "builtin:"
TINY = f"{BUILTIN}tiny"


class OutOfReachError(ConfigError):
    """A model may well exist, but cannot be read from this machine as it is."""


def locate(name: str) -> str:
    """Return the name in a form that loads from any working folder."""
    if name.startswith(BUILTIN):
        from verl_puer.llm.tiny import tiny_model

        return str(tiny_model(name.removeprefix(BUILTIN)))
    folder = Path(name).expanduser()
    return str(folder.absolute()) if folder.is_dir() else name


def download(name: str) -> Path:
    """Return a folder with a model's weights, settings and tokenizer."""
    from huggingface_hub import snapshot_download

    if (folder := Path(locate(name))).is_dir():
        return folder
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]))


def is_downloaded(name: str) -> bool:
    """Tell whether a model's weights are already on this machine, as far as that can be seen."""
    if name.startswith(BUILTIN) or Path(name).expanduser().is_dir():
        return True
    if find_spec("huggingface_hub") is None:
        return False
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    return isinstance(config, str) and any(Path(config).parent.glob("*.safetensors"))


def read_config(name: str, setting: str) -> dict[str, Any]:
    """Return a model's config.json, fetching nothing else. `setting` is the key to blame for a bad name."""
    if find_spec("transformers") is None:
        raise OutOfReachError(f"{setting}: reading {name} needs the 'sft' extra: pip install '.[sft]'")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

    place = locate(name)
    try:
        file = Path(place, "config.json") if Path(place).is_dir() else Path(hf_hub_download(place, "config.json"))
        return json.loads(file.read_text())
    except GatedRepoError as error:
        raise OutOfReachError(f"{setting}: {name} is gated. Accept its licence, then run `hf auth login`.") from error
    except LocalEntryNotFoundError as error:
        raise OutOfReachError(
            f"{setting}: {name} could not be fetched from Hugging Face. Check the name and the connection, "
            "or give the path of a downloaded copy."
        ) from error
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"{setting}: {name!r} is neither a folder with a config.json nor a model on Hugging Face. Check the name."
        ) from error


@cache
def is_reachable(name: str) -> bool:
    """Tell whether a model's settings and tokenizer can be read from here."""
    try:
        return bool(read_config(name, "llm.model"))
    except OutOfReachError:
        return False
