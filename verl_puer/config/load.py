"""Builds a Config from a preset or YAML file and `key=value` overrides."""

import csv
import difflib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from verl_puer.config.core import Config
from verl_puer.config.validation import validate
from verl_puer.errors import ConfigError

PRESETS = Path(str(files("verl_puer") / "presets"))
# YAML and OmegaConf raise Python's own errors for some input, such as a key of `[` or a number too large for a float.
_UNREADABLE = (yaml.YAMLError, csv.Error, TypeError, ValueError, LookupError, OverflowError)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load_config(source: str | os.PathLike[str] | Config = "compact", overrides: Sequence[str] = ()) -> Config:
    """Return the defaults, changed by `source` and what it extends, then by `overrides`."""
    merged, place = OmegaConf.structured(Config), str(source)
    try:
        if isinstance(source, Config):
            merged = OmegaConf.merge(merged, _with_text(asdict(source), _literal))
        for path, layer in [] if isinstance(source, Config) else _layers(str(source), Path()):
            place = str(path)
            merged = OmegaConf.merge(merged, layer)
        for place in overrides:
            if "=" not in place:
                raise ConfigError(f"Cannot read {place!r}: write a setting as key=value, such as blocker.neighbors=30.")
            merged = OmegaConf.merge(merged, _override(place, merged))
        config = cast(Config, OmegaConf.to_object(merged))
    except (ConfigKeyError, ConfigAttributeError) as error:
        raise _refusal(place, _unknown(str(error.full_key))) from error
    except OmegaConfBaseException as error:
        raise _refusal(place, f"bad value for {error.full_key or 'a section'}. {str(error).splitlines()[0]}") from error
    except _UNREADABLE as error:
        raise _refusal(place, f"cannot read the setting. {error}") from error
    return validate(config)


def to_yaml(config: Config) -> str:
    """Return every setting, in a form that `load_config` reads back."""
    return OmegaConf.to_yaml(_with_text(asdict(config), _literal))


def load_saved_config(path: Path) -> Config:
    """Return the settings of a run folder. It may be someone else's, so it can read no other file and no variable."""

    def without_references(text: str) -> str:
        return re.sub(r"(?<!\\)((?:\\\\)*)\$\{", r"\1\\${", text)

    try:
        saved = _with_text(OmegaConf.to_container(OmegaConf.load(path)), without_references)
        config = cast(Config, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), saved)))
    except (OmegaConfBaseException, *_UNREADABLE) as error:
        raise ConfigError(f"{path}: {str(error).splitlines()[0]}") from error
    return validate(config)


def _refusal(place: str, reason: str) -> ConfigError:
    return ConfigError(" ".join(f"{place}: {reason}".split()))


def _with_text(value: Any, change: Callable[[str], str]) -> Any:
    """Return nested settings with every string changed."""
    if isinstance(value, dict):
        return {key: _with_text(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _literal(text: str) -> str:
    """Escape `${`, which OmegaConf would take for a reference to another setting or to a variable."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _override(text: str, so_far: DictConfig) -> DictConfig:
    key, _, value = text.partition("=")
    # These are the settings that an analyst needs, so they have a short form.
    key = f"decision.{key}" if key in ("min_precision", "cardinality", "cutoff") else key
    if key.startswith("llm.prompts."):
        # A sentence is text, even if YAML would read its colon or its `#` as something else.
        text = "" if value == "null" else _literal(value)
        return OmegaConf.create({"llm": {"prompts": {key.removeprefix("llm.prompts."): text}}})
    section, _, name = key.partition(".")
    if key in ("rules.always", "rules.never"):
        # A rule joins the others, so that none is lost unseen. Only an empty value drops them.
        added = _conditions(value)
        rules = dict.fromkeys([*so_far.rules[name], *added] if added else [])
        return OmegaConf.create({section: {name: list(map(_literal, rules))}})
    if key in ("judge.url", "judge.model", "judge.grades", "judge.instruction"):
        return OmegaConf.create(
            {section: {name: _literal(value) if value != "null" else getattr(Config().judge, name)}}
        )
    if section == "golden" and name:
        return OmegaConf.create({section: {name: _literal(value)}})
    if section != "tables" or value == "null":
        return OmegaConf.from_dotlist([f"{key}={value}"])
    # A column's name is text, even if YAML would read `no`, `010` or `#` as something else.
    if name not in ("align", "ignore", "keep", "ids", "duplicate_free", "with_duplicates"):
        return OmegaConf.create({section: {name: _literal(value)}})
    listed = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    names = [_literal(cell.strip()) for row in csv.reader([listed], skipinitialspace=True) for cell in row]
    return OmegaConf.create({section: {name: names}})


def _conditions(value: str) -> list[str]:
    """Return one condition as it is, or those of a YAML list."""
    value = value.strip()
    if value.startswith("["):
        return list(map(str, yaml.safe_load(value)))
    return [] if value in ("", "null") else [value]


def _layers(name: str, folder: Path, seen: tuple[Path, ...] = ()) -> Iterator[tuple[Path, DictConfig]]:
    """Yield the files that `name` extends, the most basic first, then the file itself."""
    path = PRESETS / f"{name}.yaml" if name in preset_names() else folder / name
    if not path.is_file():
        raise ConfigError(f"{name} is neither a YAML file nor a preset. The presets: {', '.join(preset_names())}.")
    if path.resolve() in seen:
        raise ConfigError(f"{path} extends itself. Remove one `extends` line.")
    try:
        # Given bytes, the YAML reader handles a BOM and UTF-16 itself.
        with path.open("rb") as file:
            layer = OmegaConf.load(file)
    except (yaml.YAMLError, OSError) as error:
        raise ConfigError(f"Cannot read {path} as YAML: {error}") from error
    if not isinstance(layer, DictConfig):
        raise ConfigError(f"{path} must hold `key: value` lines, not a list.")
    if base := layer.pop("extends", None):
        yield from _layers(str(base), path.parent, (*seen, path.resolve()))
    yield path, layer


def _unknown(key: str) -> str:
    def closeness(known: str) -> float:
        # The last part counts too, so that a right name in the wrong section is found.
        forms = (key, known), (key.rpartition(".")[2], known.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, *form).ratio() for form in forms)

    return f"there is no setting {key!r}. Did you mean {max(setting_names(), key=closeness)!r}?"


def setting_names() -> list[str]:
    """Return the dotted name of every section and setting."""

    def walk(node: dict[str, Any], prefix: str) -> Iterator[str]:
        for key, value in node.items():
            yield prefix + key
            if isinstance(value, dict):
                yield from walk(value, f"{prefix}{key}.")

    return list(walk(asdict(Config()), ""))
