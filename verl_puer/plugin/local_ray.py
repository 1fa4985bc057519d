"""Starting Ray so that it contacts nothing outside. Needs neither Ray nor verl.

usage: python -m verl_puer.plugin.local_ray [--cluster] COMMAND ...

Runs a command that starts Ray. With --cluster, Ray listens on the network so that other nodes can join.
"""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from verl_puer.processes import run_attached

_BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
_NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # After `ray start`, Ray would still report that its reports are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_LOOPBACK = {
    # Despite its name, this makes Ray use the loopback address on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
}


def vllm_environment() -> dict[str, str]:
    """Return the variables for any process that starts vLLM."""
    # FlashInfer's sampler compiles a kernel as vLLM starts, which fails on a node without a CUDA toolkit.
    sampler = os.environ.get("VLLM_USE_FLASHINFER_SAMPLER", "0")
    return {"VLLM_NO_USAGE_STATS": "1", "VLLM_USE_FLASHINFER_SAMPLER": sampler}


@contextmanager
def ray_environment(*, cluster: bool = False) -> Iterator[dict[str, str]]:
    """Yield the environment variables for a process that starts Ray. They hold until the block ends.

    Even with its reports off, Ray asks the cloud metadata addresses where it is running, unless it finds a cluster
    file in the home folder. So it gets a temporary home with an empty one, and links to all that the real home holds.
    """
    real = Path.home()
    with tempfile.TemporaryDirectory(prefix="puer-home-") as home:
        Path(home, _BOOTSTRAP_FILE).write_text("{}\n")
        for entry in real.glob("*"):
            # A private Ray makes itself an access token in .ray, whereas a cluster needs the user's.
            if entry.name != _BOOTSTRAP_FILE and (cluster or entry.name != ".ray"):
                Path(home, entry.name).symlink_to(entry)
        yield {
            "HOME": home,
            # Downloads must outlast the temporary home, even where these folders do not exist yet.
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(real / ".cache")),
            "PYTHONUSERBASE": site.getuserbase(),
            **_NO_REPORTS,
            **vllm_environment(),
            **({} if cluster else _LOOPBACK),
        }


def main(arguments: list[str]) -> int:
    """Run the command in `arguments`, and return its exit status."""
    cluster = arguments[:1] == ["--cluster"]
    command = arguments[1:] if cluster else arguments
    if not command or command[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    with ray_environment(cluster=cluster) as environment:
        return run_attached(command, env=environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
