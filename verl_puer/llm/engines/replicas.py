"""Running a local engine in processes of its own, one per group of GPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from verl_puer.data.pairs import Floats
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines.protocol import Completion, Engine, Keep, Label, Model, Prompt, Request
from verl_puer.processes import in_own_process

# Neighbours go to the same copy, since they tend to share a prefix, in runs short enough to spread the load.
RUN = 32

Result = TypeVar("Result")


@dataclass(frozen=True)
class Replicas:
    """Shares each call among copies of `engine`. The GPUs are free again when it returns."""

    engine: Engine
    groups: Sequence[Devices]
    logs: Path | None = None  # the folder for the copies' output, which otherwise goes to the terminal

    def choose(self, model: Model, prompts: Sequence[Prompt], labels: Sequence[Label]) -> Floats:
        return np.array(self._share("choose", model, prompts, labels)).reshape(len(prompts), len(labels))

    def complete(self, model: Model, requests: Sequence[Request], keep: Keep | None = None) -> list[Completion]:
        return self._share("complete", model, requests, keep)

    def in_one_process(self, work: Callable[[Engine], Result]) -> Result:
        """Return `work(engine)`, computed beside one copy of the engine, which so starts only once."""
        return self._call(0, work)

    def _share(self, method: str, model: Model, items: Sequence[Any], option: Any) -> list[Any]:
        owners = np.arange(len(items)) // RUN % len(self.groups)
        model = replace(model, adapter=model.adapter and model.adapter.absolute())

        def work(owner: int) -> Any:
            share = [items[position] for position in np.flatnonzero(owners == owner).tolist()]
            return iter(self._call(owner, methodcaller(method, model, share, option)))

        # Unlike an executor, this pool lets Ctrl-C through without waiting for the copies to finish.
        with ThreadPool(len(self.groups)) as pool:
            results = pool.map(work, np.unique(owners).tolist())
        return [next(results[owner]) for owner in owners]

    def _call(self, copy: int, work: Callable[[Engine], Result]) -> Result:
        log = self.logs and self.logs / f"inference-{copy}.log"
        environment = self.groups[copy].environment | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        return in_own_process(work, self.engine, log=log, env=environment)
