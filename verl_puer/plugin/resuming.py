"""Finding the checkpoint that verl will resume, and refusing another run's. Needs neither verl nor torch."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from verl_puer.errors import ConfigError, InputError
from verl_puer.plugin.history import STATE_FILE, RewardState
from verl_puer.plugin.settings import PluginSettings


def checkpoint_folder(root: Path, step: int) -> Path:
    """Return where verl saves a step."""
    return root / f"global_step_{step}"


def latest_checkpoint(root: Path) -> Path | None:
    """Return the last checkpoint that verl completed under `root`."""
    tracker = root / "latest_checkpointed_iteration.txt"
    folder = checkpoint_folder(root, int(tracker.read_text())) if tracker.exists() else None
    return folder if folder and folder.exists() else None


def starting_state(config: Any, settings: PluginSettings) -> tuple[RewardState, Path | None]:
    """Return the updater's state at the start of a run, and the checkpoint that it comes from, if any."""
    fresh = RewardState(_describe(config, settings), settings.start)
    if config.trainer.resume_mode == "resume_path":
        # A checkpoint asked for by name may well be of another run, or of verl's own trainer.
        folder = Path(config.trainer.resume_from_path)
        if not (folder / STATE_FILE).exists():
            return fresh, None
        state = RewardState.load(folder)
        state.run = fresh.run
        return state, None
    latest = latest_checkpoint(Path(config.trainer.default_local_dir)) if config.trainer.resume_mode == "auto" else None
    if latest is None:
        return fresh, None
    saved = RewardState.load(latest) if (latest / STATE_FILE).exists() else None
    changed = [key for key in fresh.run if saved.run.get(key) != fresh.run[key]] if saved else ["trainer"]
    if saved is None or changed:
        raise ConfigError(
            f"{latest} is a checkpoint of another run, which differs in: {', '.join(changed)}. "
            "Train in a new folder (trainer.default_local_dir), or delete that one."
        )
    return saved, latest


def _describe(config: Any, settings: PluginSettings) -> dict[str, str]:
    """Return what a resumed run cannot change, since verl would ignore the change or mix two runs."""
    described = {
        "model": config.actor_rollout_ref.model.path,
        "LoRA rank": config.actor_rollout_ref.model.lora_rank,
        "learning rate": config.actor_rollout_ref.actor.optim.lr,
        "training rows": _digests(config.data.train_files),
        "validation rows": _digests(config.data.val_files),
        "batch size": config.data.train_batch_size,
        "number of GPUs": config.trainer.n_gpus_per_node * config.trainer.nnodes,
        **asdict(settings),
    }
    return {key: str(value) for key, value in described.items()}


def _digests(files: Any) -> list[str]:
    digests = []
    for name in [files] if isinstance(files, str) else files:
        try:
            with Path(name).expanduser().open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    return digests
