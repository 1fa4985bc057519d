"""Which GPUs a child process may use."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Devices:
    """GPUs by the names that CUDA_VISIBLE_DEVICES takes. None at all means the CPU."""

    gpus: tuple[str, ...] = ()
    cpu_processes: int = 1  # that share the work if there is no GPU

    @classmethod
    def visible(cls) -> "Devices":
        """Return the GPUs that this process can see. CountingTokenizer them takes none of their memory."""
        import torch

        count = torch.cuda.device_count()
        # A scheduler may have granted GPUs 4 to 7, which a child must not renumber from 0.
        granted = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = [name.strip() for name in granted.split(",")] if granted else map(str, range(count))
        return cls(tuple(names)[:count])

    @property
    def ranks(self) -> int:
        return len(self.gpus) or self.cpu_processes

    @property
    def environment(self) -> dict[str, str]:
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus)}
        if not self.gpus and self.cpu_processes > 1:
            threads = max((os.cpu_count() or 1) // self.cpu_processes, 1)
            variables |= {"OMP_NUM_THREADS": str(threads), "GLOO_SOCKET_IFNAME": "lo"}
        return variables

    def split(self, size: int) -> list["Devices"]:
        """Return as many groups of `size` GPUs as there are, or the CPU once for each process."""
        groups = [Devices(self.gpus[at : at + size]) for at in range(0, len(self.gpus) - size + 1, size)]
        return groups or [self] * self.cpu_processes
