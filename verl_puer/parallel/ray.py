"""Workers on a Ray cluster. Ray places the tasks, and runs those of a lost node again."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from verl_puer.config.core import RayConfig
from verl_puer.data.pairs import Pairs
from verl_puer.errors import ConfigError, StageError
from verl_puer.features.store import FeatureStore
from verl_puer.parallel.workers import Chunk, Result, Shared, Workers, workers_here
from verl_puer.plugin.local_ray import ray_environment

# Chunks in flight, for each CPU of the cluster. More would only fill its memory.
QUEUED = 2


@dataclass(frozen=True)
class RayWorkers(Workers):
    def _results(
        self,
        function: Callable[[Shared, Any], Result],
        shared: Shared,
        prepare: Callable[[slice], Any],
        parts: list[slice],
    ) -> Iterator[Result]:
        import ray

        task, stored = ray.remote(scheduling_strategy="SPREAD")(function), ray.put(shared)
        running: deque[Any] = deque()
        try:
            for part in parts:
                running.append(task.remote(stored, prepare(part)))
                while len(running) > QUEUED * ray.cluster_resources().get("CPU", 1):
                    yield ray.get(running.popleft())
            yield from ray.get(list(running))
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise StageError(
                f"A task failed on the Ray cluster: {cause}\nEvery node needs this release of verl-puer. "
                "The same command continues from here."
            ) from error

    def pack(self, store: FeatureStore, pairs: Pairs) -> Chunk:
        return store.gather(pairs)


@contextmanager
def workers_of(config: RayConfig, cores: int | None) -> Iterator[Workers]:
    """Yield the cluster's workers if the settings name one, and else this process."""
    if config.address is None:
        yield workers_here(cores)
        return
    if not find_spec("ray"):
        raise ConfigError("ray.address needs the 'ray' extra. Run `pip install \".[ray]\"` in the checkout.")
    with ExitStack() as stack:
        try:
            if config.address != "auto":
                # Ray itself would keep trying for minutes.
                host, _, port = config.address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            with ray_environment(cluster=True) as environment, _set(environment):
                import ray

                # A caller's own connection is used, and left open.
                if not ray.is_initialized():
                    stack.enter_context(ray.init(config.address, logging_level=logging.ERROR))
        except (OSError, ValueError, OverflowError) as error:
            raise ConfigError(
                f"Cannot reach Ray at {config.address} ({error}). "
                "Set ray.address to the HOST:PORT of a running cluster's head, or to auto on one of its nodes."
            ) from error
        yield RayWorkers(config.chunk_size, workers_here(cores).cores)


@contextmanager
def _set(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
