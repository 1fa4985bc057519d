"""Running tests' Ray clusters in a network namespace that has nothing but loopback."""

import shutil
import subprocess
from functools import cache

_LOOPBACK_UP = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@cache
def _namespace():
    # The first form needs root, and the second unprivileged user namespaces.
    for options in (["--net"], ["--net", "--map-root-user"]):
        prefix = ["unshare", *options, *_LOOPBACK_UP]
        if shutil.which("unshare") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


def isolated(command):
    """Return `command` wrapped to run without a network, on machines that allow that, and otherwise as it is."""
    return [*_namespace(), *map(str, command)]
