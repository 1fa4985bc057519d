"""The one version of verl that the plugin supports."""

from importlib.metadata import PackageNotFoundError, version

from verl_puer.errors import ConfigError

VERL_VERSION = "0.9.1"


def check_verl_version() -> None:
    """Raise a ConfigError unless the supported verl is installed. Does not import it."""
    try:
        installed = version("verl")
    except PackageNotFoundError:
        raise ConfigError("verl is not installed. Install verl-puer with its 'verl' or 'gpu' extra.") from None
    if installed != VERL_VERSION:
        raise ConfigError(
            f"verl {installed} is installed, but the PUER plugin relies on private names of verl {VERL_VERSION}. "
            f"Install verl=={VERL_VERSION}."
        )
