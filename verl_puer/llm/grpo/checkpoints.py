"""Pruning verl's checkpoints, and turning one into a plain Hugging Face model."""

import json
import shutil
from pathlib import Path
from typing import Any

from verl_puer.llm.hub import download
from verl_puer.plugin.history import STATE_FILE, RewardState
from verl_puer.plugin.resuming import checkpoint_folder
from verl_puer.processes import in_own_process

_QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
_PEFT_PREFIX = "base_model.model."
_LORA_DOWN, _LORA_UP = ".lora_A.default.weight", ".lora_B.default.weight"


def best_step(root: Path, state: RewardState) -> int:
    """Return the step with the best F1, the latest among equals. Rewards would not do: the weights move them.

    Step 0 is the starting model, and any other counts only if its model was saved.
    """
    steps = ((entry.f1, entry.step) for entry in state.history if entry.step == 0 or has_model(root, entry.step))
    return max(steps, default=(0, 0))[1]


def has_model(root: Path, step: int) -> bool:
    return any(checkpoint_folder(root, step).glob("actor/huggingface/*.safetensors"))


def ranks_of(checkpoint: Path) -> int:
    """Return the number of processes that a checkpoint is sharded for."""
    return json.loads((checkpoint / "actor/fsdp_config.json").read_text())["world_size"]


def prune(root: Path, step: int) -> None:
    """Once `step` is saved and validated, delete the earlier checkpoints, all but the model of the best."""
    folder = checkpoint_folder(root, step)
    if not (folder / STATE_FILE).exists() or not (state := RewardState.load(folder)).has(step):
        return
    best = best_step(root, state)
    for earlier in root.glob("global_step_*"):
        if (number := int(earlier.name.rpartition("_")[2])) >= step:
            continue
        if number == best:
            for shard in earlier.glob("actor/*.pt"):
                shard.unlink()
        else:
            shutil.rmtree(earlier)


def export(root: Path, step: int, start: str | Path, target: Path, *, bfloat16: bool) -> None:
    """Write the policy of a step to `target`, with any LoRA folded into `start`.

    Full precision keeps the small updates for later training to build on. `bfloat16` takes half the disk.
    """
    actor = checkpoint_folder(root, step) / "actor"
    if target.exists():
        shutil.rmtree(target)
    dtype = "bfloat16" if bfloat16 else "float32"
    if step and (actor / "lora_train_meta.json").exists():
        in_own_process(_fold_lora, actor, str(start), target, dtype, env=_QUIET)
        return
    source = actor / "huggingface" if step else download(str(start))
    if bfloat16:
        in_own_process(_convert, source, target, dtype, env=_QUIET)
        return
    shutil.copytree(source, target)
    # verl labels its float32 weights as bfloat16, and transformers would round them to that as it loads.
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(config | {"dtype": dtype}, indent=2))


def _convert(source: Path, target: Path, dtype: str) -> None:
    from transformers import AutoModelForCausalLM

    _save(AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=False), source, target)


def _fold_lora(actor: Path, start: str, target: Path, dtype: str) -> None:
    import torch
    from safetensors import safe_open
    from transformers import AutoModelForCausalLM

    lora = {}
    for shard in (actor / "huggingface").glob("*.safetensors"):
        with safe_open(shard, framework="pt") as file:
            names = file.keys()
            lora.update({name: file.get_tensor(name).float() for name in names if ".lora_" in name})
    settings = json.loads((actor / "lora_train_meta.json").read_text())
    model = AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32, trust_remote_code=False)
    for layer in (name.removesuffix(_LORA_DOWN) for name in lora if name.endswith(_LORA_DOWN)):
        change = lora[layer + _LORA_UP] @ lora[layer + _LORA_DOWN] * settings["lora_alpha"] / settings["r"]
        model.get_submodule(layer.removeprefix(_PEFT_PREFIX)).weight.data += change
    _save(model.to(getattr(torch, dtype)), start, target)


def _save(model: Any, tokenizer: str | Path, target: Path) -> None:
    from transformers import AutoTokenizer

    model.save_pretrained(target)
    AutoTokenizer.from_pretrained(tokenizer, trust_remote_code=False).save_pretrained(target)
