"""The `verl.plugins` entry point, which runs at the end of `import verl` in every process."""

import logging
from contextlib import suppress
from typing import Any, NoReturn

from verl_puer.errors import ConfigError
from verl_puer.plugin.settings import TRAINER
from verl_puer.plugin.version import check_verl_version


def _register_refusal(reason: ConfigError) -> None:
    """Answer a request for the trainer with the reason that it is absent, on a verl that has named trainers."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise reason

    with suppress(ImportError):
        from verl.trainer.ppo.v1 import PPOTrainerSync, register_trainer

        register_trainer(TRAINER)(type("AbsentTrainer", (PPOTrainerSync,), {"__init__": refuse}))


try:
    # Either module may be the one whose import of verl led here, so neither may take names from the other.
    import verl_puer.plugin.manager

    try:
        check_verl_version()
    except ConfigError as other_version:
        _register_refusal(other_version)
    else:
        import verl_puer.plugin.trainer  # noqa: F401
except Exception as error:
    # verl hides what an entry point raises, and would only report an unknown trainer later.
    logging.getLogger(__name__).error("The PUER plugin is not loaded: %s", error)
    raise
