"""A trial of a node: the run's own backbone, GPUs and settings, with one step of each stage."""

import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from verl_puer.api.fit import prepare, produce
from verl_puer.config.core import Config
from verl_puer.errors import ConfigError
from verl_puer.llm.node.choice import plan_here
from verl_puer.llm.node.plan import local_roles
from verl_puer.readers.sources import Source
from verl_puer.store.folder import read_summary

ROWS, KNOWN_PAIRS = 24, 12
ENRICHED_PAIRS = 4
_LARGE_FILES = ("*.safetensors", "*.pt")

logger = logging.getLogger(__name__)


def run_trial(left: Source, right: Source, known: Source, config: Config, out: Path) -> list[dict[str, Any]]:
    """Try the stages of the run that would go in `out`, beside that folder, and return their records.

    It leaves nothing behind, but for its logs if it fails.
    """
    inputs = prepare(left, right, known, config)
    # The plan is the whole run's, which needs more disk than the trial does.
    whole = plan_here(config, out)
    short = whole and replace(whole, config=shortened(whole.config))
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{out.absolute().name}-trial-", dir=out.absolute().parent))
    try:
        produce(inputs, shortened(config), folder, progress=True, node_plan=short)
    except BaseException:
        for file in [file for pattern in _LARGE_FILES for file in folder.rglob(pattern)]:
            file.unlink()
        logger.warning("The trial did not finish. Its logs are in %s.", folder)
        raise
    stages = read_summary(folder)["stages"]
    shutil.rmtree(folder)
    return stages


def check_triable(config: Config) -> None:
    if not local_roles(config):
        raise ConfigError(
            "--trial tries a node's language models, and this configuration runs none here. "
            "Without a GPU, add --config tiny."
        )


def shortened(config: Config) -> Config:
    """Return the settings of one round, with one step of each training. Whatever decides memory stays as it is."""
    llm = config.llm
    llm = replace(
        llm,
        enrichment=replace(llm.enrichment, max_pairs=ENRICHED_PAIRS, min_vote_share=0),
        matcher=replace(llm.matcher, max_examples=llm.sft.batch_size),
        selector=replace(llm.selector, max_lists=max(llm.sft.batch_size, llm.grpo.batch_size)),
        sft=replace(llm.sft, overrides=llm.sft.overrides | {"max_steps": 1}),
        grpo=replace(llm.grpo, max_steps=1),
    )
    return replace(
        config, llm=llm, workflow=replace(config.workflow, rounds=1), blocker=replace(config.blocker, epochs=1)
    )
