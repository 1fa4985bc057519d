"""LoRA fine-tuning through `llamafactory-cli`.

Examples are handed over as tokens. LLaMA-Factory's own templates add system prompts and reasoning tags, cut the end
off long prompts and drop rows, all silently, so none of them is used.
"""

import hashlib
import json
import math
import os
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from verl_puer.config.llm import SftConfig
from verl_puer.errors import ConfigError, StageError
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Model
from verl_puer.llm.hub import download
from verl_puer.llm.trainer import Example
from verl_puer.processes import run_child

WEIGHTS = "adapter_model.safetensors"
KEPT = (WEIGHTS, "adapter_config.json", "trainer_state.json")
NO_LOSS = -100


@dataclass(frozen=True)
class LlamaFactory:
    config: SftConfig
    devices: Devices
    seed: int = 0
    cpu_bfloat16: bool = False  # train on the CPU as on GPUs

    @property
    def bfloat16(self) -> bool:
        return bool(self.devices.gpus) or self.cpu_bfloat16

    def fine_tune(self, model: Model, examples: Sequence[Example], out: Path, scratch: Path) -> float:
        settings = self.settings(model, max(len(example.prompt) + len(example.answer) for example in examples))
        rows = {
            "input_ids": [[*example.prompt, *example.answer] for example in examples],
            "labels": [[*[NO_LOSS] * len(example.prompt), *example.answer] for example in examples],
        }
        start = (model.adapter / WEIGHTS).read_bytes() if model.adapter else b""
        # In a folder that holds another job's checkpoint, LLaMA-Factory trains nothing and reports success.
        job = json.dumps([rows, settings | {"adapter_name_or_path": None}]).encode()
        folder = scratch / f"sft-{hashlib.sha256(job + start).hexdigest()[:12]}"
        trained = folder / settings["output_dir"]
        if not (folder / "done").exists():
            _save_rows(rows, folder / settings["tokenized_path"])
            _drop_unfinished_checkpoints(trained)
            self._run("train", settings, folder)
        state = json.loads((trained / "trainer_state.json").read_text())
        if not (state["global_step"] and math.isfinite(state["log_history"][-1]["train_loss"])) or _is_idle(
            trained, start
        ):
            raise StageError(f"Fine-tuning learnt nothing. Check llm.sft, and see {folder / 'train.log'}.")
        out.mkdir(parents=True, exist_ok=True)
        for name in KEPT:
            # Not `copy`: the weights are written for their owner's eyes only.
            shutil.copyfile(trained / name, out / name)
        shutil.copyfile(folder / "train.log", out.with_name("sft.log"))
        return float(state["epoch"])

    def merge(self, model: Model, scratch: Path) -> Path:
        folder = scratch / "merge"
        if not (folder / "done").exists():
            self._run("export", _model_settings(model) | {"export_dir": "model"}, folder)
        return folder / "model"

    def settings(self, model: Model, longest: int) -> dict[str, Any]:
        """Return the YAML settings of a training run whose longest example has that many tokens."""
        config = self.config
        # Each GPU takes a batch of its own, so the work is divided to keep a step's size.
        share = math.ceil(config.batch_size / self.devices.ranks)
        micro = max(size for size in range(1, config.micro_batch_size + 1) if share % size == 0)
        return _model_settings(model) | {
            "stage": "sft",
            "do_train": True,
            "lora_rank": config.lora_rank,
            "lora_target": "all",
            "dataset": "tokens",  # required, though `tokenized_path` replaces it
            "tokenized_path": "tokens",
            "cutoff_len": longest,
            "output_dir": "adapter",
            "learning_rate": config.learning_rate,
            "num_train_epochs": config.epochs,
            "per_device_train_batch_size": micro,
            "gradient_accumulation_steps": share // micro,
            "bf16": self.bfloat16,
            "use_cpu": not self.devices.gpus,
            "disable_gradient_checkpointing": not self.bfloat16,
            "seed": self.seed,
            "logging_steps": 1,
            "logging_nan_inf_filter": False,
            "save_steps": 100,
            "save_total_limit": 2,
            "report_to": "none",
            **config.overrides,
        }

    def executable(self) -> Path:
        """Return the program's path, looking in this environment before PATH."""
        places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        if not (found := shutil.which(self.config.executable, path=places)):
            raise ConfigError(
                f"{self.config.executable} was not found. Install the 'sft' extra (pip install '.[sft]'), "
                "or name the program in llm.sft.executable."
            )
        return Path(found).absolute()

    def _run(self, action: str, settings: dict[str, Any], folder: Path) -> None:
        program = self.executable()
        folder.mkdir(parents=True, exist_ok=True)
        if not self.bfloat16:
            settings = settings | {"model_name_or_path": _in_float32(settings["model_name_or_path"], folder / "base")}
        (folder / f"{action}.yaml").write_text(yaml.safe_dump(settings))
        # With several GPUs it starts the first torchrun on PATH, and splits that command at spaces.
        path = os.pathsep.join([str(program.parent), *os.get_exec_path()])
        environment = self.devices.environment | {"PATH": path}
        if self.devices.ranks > 1:
            environment |= {"FORCE_TORCHRUN": "1", "NPROC_PER_NODE": str(self.devices.ranks)}
        run_child([str(program), action, f"{action}.yaml"], log=folder / f"{action}.log", env=environment, cwd=folder)
        (folder / "done").touch()


def _model_settings(model: Model) -> dict[str, Any]:
    settings: dict[str, Any] = {"model_name_or_path": model.base, "finetuning_type": "lora", "template": "empty"}
    if model.adapter:
        settings["adapter_name_or_path"] = str(model.adapter.absolute())
    return settings


def _in_float32(base: str, folder: Path) -> str:
    """Link a model's files into `folder`, labelled as float32.

    LLaMA-Factory always loads the precision that a model declares, and bfloat16 trains many times slower on most CPUs.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file in download(base).iterdir():
        (folder / file.name).symlink_to(file)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "float32", "torch_dtype": "float32"}))
    return str(folder.absolute())


def _save_rows(rows: dict[str, list[list[int]]], folder: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    masks = [[1] * len(row) for row in rows["input_ids"]]
    datasets.Dataset.from_dict(rows | {"attention_mask": masks}).save_to_disk(str(folder))


def _drop_unfinished_checkpoints(trained: Path) -> None:
    # The newest checkpoint is resumed even if a kill cut it short. Its state is written last.
    for checkpoint in trained.glob("checkpoint-*"):
        try:
            json.loads((checkpoint / "trainer_state.json").read_text())
        except (OSError, ValueError):
            shutil.rmtree(checkpoint)


def _is_idle(trained: Path, start: bytes) -> bool:
    from safetensors.torch import load

    weights = (trained / WEIGHTS).read_bytes()
    # A new adapter's B matrices start at zero.
    return weights == start or not any(matrix.any() for name, matrix in load(weights).items() if "lora_B" in name)
