"""The one version of verl that the trainer supports. The reward manager needs only verl's public hooks."""

from importlib.metadata import PackageNotFoundError, version

from verl_puer.errors import ConfigError

VERL_VERSION = "0.9.1"


def check_verl_version() -> None:
    """Raise a ConfigError unless the trainer's verl is installed. Does not import it."""
    try:
        installed = version("verl")
    except PackageNotFoundError:
        raise ConfigError("verl is not installed. Install verl-puer with its 'verl' or 'gpu' extra.") from None
    if installed != VERL_VERSION:
        raise ConfigError(
            f"verl {installed} is installed, but the PUER trainer relies on private names of verl {VERL_VERSION}. "
            f"Install verl=={VERL_VERSION}, or use the reward manager alone, with +reward.reward_kwargs.adaptive=false."
        )
