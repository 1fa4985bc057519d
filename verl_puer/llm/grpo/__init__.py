"""Training the Selector by GRPO, in verl's own trainer. Importing this loads neither verl nor torch.

    job = GrpoJob(model, train_file, validation_file, out, Weights(), RewardConfig(), GrpoConfig(), seed)
    build_command(job, rows=800)  # -> list[str], for that many training rows; reads and writes no file
    count_steps(job.grpo, rows=800)  # -> int
    train(job, on_step=lambda step, steps: ...)  # -> GrpoResult

The two files are JSON lines, one list per row:

    {"record": {"title": "Canon EOS 50D"},
     "candidates": [{"title": "Canon 50D body"}, {"title": "Nikon D90"}],
     "labels": [1, 0],
     "similarities": [0.91, 0.42]}

Field values are text. `labels` has a 0 or 1 for each candidate, and the optional `similarities` a cosine for each. The
dataset shuffles the candidates, and builds each prompt with `ChatFitter.fit(selector_chat, [record, *candidates])`.
With fewer training rows than `batch_size`, a batch is all of them.
"""

from verl_puer.llm.grpo.command import build_command
from verl_puer.llm.grpo.job import GrpoJob, GrpoResult
from verl_puer.llm.grpo.launcher import check_machine, train
from verl_puer.llm.grpo.sizes import Plan, count_steps, plan, visible_gpus

__all__ = [
    "GrpoJob",
    "GrpoResult",
    "Plan",
    "build_command",
    "check_machine",
    "count_steps",
    "plan",
    "train",
    "visible_gpus",
]
