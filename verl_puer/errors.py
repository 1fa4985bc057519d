"""The errors that a user can fix. The command line prints their message, with no traceback."""


class PuerError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(PuerError):
    """A table, a pair list or a run folder cannot be used as it is."""


class ConfigError(PuerError):
    """A setting is wrong, or needs something that is not installed."""


class StageError(PuerError):
    """A trainer, an inference engine or another child process failed."""
