"""Pruning verl's checkpoints, and turning one into a plain Hugging Face model."""

import json
import shutil
from pathlib import Path

from verl_puer.plugin.history import STATE_FILE, RewardState
from verl_puer.plugin.resuming import checkpoint_folder
from verl_puer.processes import in_own_process

_PEFT_PREFIX = "base_model.model."
_LORA_DOWN, _LORA_UP = ".lora_A.default.weight", ".lora_B.default.weight"


def best_step(root: Path, state: RewardState) -> int | None:
    """Return the saved step with the best F1, the latest among equals. Rewards would not do: the weights move them."""
    saved = [e for e in state.history if any(checkpoint_folder(root, e.step).glob("actor/huggingface/*.safetensors"))]
    return max((entry.f1, entry.step) for entry in saved)[1] if saved else None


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


def export(checkpoint: Path, start: str | Path, target: Path) -> None:
    """Write the policy of a checkpoint to `target` in full precision, with any LoRA folded into `start`."""
    actor = checkpoint / "actor"
    if target.exists():
        shutil.rmtree(target)
    if (actor / "lora_train_meta.json").exists():
        in_own_process(_fold_lora, actor, str(start), target)
        return
    shutil.copytree(actor / "huggingface", target)
    # verl labels its float32 weights as bfloat16, and transformers would round them to that as it loads.
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(config | {"dtype": "float32"}, indent=2))


def _fold_lora(actor: Path, start: str, target: Path) -> None:
    import torch
    from safetensors import safe_open
    from transformers import AutoModelForCausalLM, AutoTokenizer

    lora = {}
    for shard in (actor / "huggingface").glob("*.safetensors"):
        with safe_open(shard, framework="pt") as file:
            names = file.keys()
            lora.update({name: file.get_tensor(name).float() for name in names if ".lora_" in name})
    settings = json.loads((actor / "lora_train_meta.json").read_text())
    model = AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32)
    for layer in (name.removesuffix(_LORA_DOWN) for name in lora if name.endswith(_LORA_DOWN)):
        change = lora[layer + _LORA_UP] @ lora[layer + _LORA_DOWN] * settings["lora_alpha"] / settings["r"]
        model.get_submodule(layer.removeprefix(_PEFT_PREFIX)).weight.data += change
    model.save_pretrained(target)
    AutoTokenizer.from_pretrained(start).save_pretrained(target)
