"""The `verl.plugins` entry point, which runs at the end of `import verl` in every process."""

import logging

from verl_puer.plugin.version import check_verl_version

try:
    check_verl_version()
    # Either module may be the one whose import of verl led here, so neither may take names from the other.
    import verl_puer.plugin.manager
    import verl_puer.plugin.trainer  # noqa: F401
except Exception as error:
    # verl hides what an entry point raises, and would only report an unknown trainer later.
    logging.getLogger(__name__).error("The PUER plugin is not loaded: %s", error)
    raise
