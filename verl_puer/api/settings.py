"""The settings that speak of the tables' own columns and names."""

from collections.abc import Sequence

from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.inputs import AsRead, Inputs, Rules
from verl_puer.report.golden import Merger


def rules_of(sides: Sequence[AsRead], config: Config) -> Rules:
    """Return the hard rules of the settings. DuckDB is loaded only if there are any."""
    if not config.has_rules:
        return Rules()
    from verl_puer.rules.hard import HardRules

    return HardRules(sides, config)


def checked_against(inputs: Inputs, config: Config) -> Inputs:
    """Refuse settings that do not fit these tables, and return the inputs with their hard rules."""
    names = [layout.name for layout in inputs.sides[0].layouts]
    clean, dirty = config.tables.duplicate_free, config.tables.with_duplicates
    for name in (*clean, *dirty):
        setting = "tables.duplicate_free" if name in clean else "tables.with_duplicates"
        if name not in names:
            choices = f"There are: {', '.join(names)}." if names else "It is for `puer resolve` alone."
            raise ConfigError(f"{setting}: there is no table {name!r}. {choices}")
        if name in clean and name in dirty:
            raise ConfigError(f"{name!r} is in both tables.duplicate_free and tables.with_duplicates. Keep one.")
    if config.golden:
        Merger(inputs, config.golden)
    rules = rules_of(inputs.sides, config)
    rules.check()
    return inputs.with_rules(rules)
