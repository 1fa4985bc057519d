"""Puts language models in the roles, and checks beforehand that they can play them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from verl_puer.api.stand_ins import IdentityEnricher
from verl_puer.blocker import FusedBlocker
from verl_puer.compact import CompactCorrector, PretrainedMatcher
from verl_puer.config.core import Config
from verl_puer.config.grpo import GrpoConfig
from verl_puer.config.llm import LlmConfig, RoleConfig
from verl_puer.llm import checks, grpo
from verl_puer.llm.backbone import Backbone
from verl_puer.llm.devices import Devices
from verl_puer.llm.engines import Engine
from verl_puer.llm.engines.hugging_face import TransformersEngine
from verl_puer.llm.engines.replicas import Replicas
from verl_puer.llm.engines.vllm_offline import VllmEngine
from verl_puer.llm.enricher import LlmEnricher
from verl_puer.llm.hub import OutOfReachError, read_config
from verl_puer.llm.llama_factory import LlamaFactory
from verl_puer.llm.matcher import LlmMatcher
from verl_puer.llm.playing import playing_roles
from verl_puer.llm.selector import LlmSelector
from verl_puer.llm.tokens import load_tokenizer
from verl_puer.llm.trainer import Trainer
from verl_puer.prompts import preface
from verl_puer.roles import Roles


def llm_roles(
    config: Config,
    blocker: FusedBlocker,
    *,
    logs: Path | None = None,
    engine: Engine | None = None,
    trainer: Trainer | None = None,
    reinforce: Callable[[grpo.GrpoJob], grpo.GrpoResult] = grpo.train,
    open_tokenizer: Callable[[str], Any] = load_tokenizer,
) -> Roles:
    """Return the roles that `config.llm` describes.

    Local engines write their output in `logs`. The other keywords replace the parts that it would choose.
    """
    llm, seed, usage = config.llm, config.seed, Counter[str]()

    def backbone(role: RoleConfig) -> Backbone:
        sft = trainer or LlamaFactory(llm.sft, _devices(llm), seed, cpu_bfloat16=llm.dtype == "bfloat16")
        parts = llm.model_of(role), engine or _engine(llm, role, logs), sft, usage
        return Backbone(*parts, open_tokenizer=open_tokenizer, preface=preface(**asdict(llm.prompts)))

    def settings(role: RoleConfig, *more: object) -> object:
        # What decides only speed or memory is left out, so that changing it after a failure keeps the finished stages.
        sft = replace(llm.sft, executable="", micro_batch_size=0) if role.fine_tune else None
        server = llm.inference.server
        served = (server.url, server.model, server.extra_body) if llm.engine_of(role) == "server" else None
        return replace(role, model=llm.model_of(role), engine=None), llm.prompts, sft, served, seed, more

    enricher = LlmEnricher(llm.enrichment, backbone(llm.enrichment), seed, settings(llm.enrichment))
    matcher = LlmMatcher(llm.matcher, backbone(llm.matcher), seed, settings(llm.matcher))
    hashed = settings(llm.selector, _without_placement(llm.grpo), config.reward)
    selector = LlmSelector(
        llm.selector, llm.grpo, config.reward, backbone(llm.selector), reinforce, seed, hashed, config.workflow.rounds
    )
    enriching = enricher if llm.enrichment.enabled else IdentityEnricher()
    return Roles(enriching, blocker, matcher, selector, CompactCorrector(), PretrainedMatcher(), usage)


def check_llm(config: Config, *, dry_run: bool, columns: Sequence[str] = ()) -> None:
    """Raise a ConfigError for whatever would stop a run on tables with these columns.

    A dry run may be planned on another machine than the run, so it asks for no GPU or package, and checks only the
    models that it can reach.
    """
    llm, playing = config.llm, playing_roles(config)
    if not dry_run:
        checks.check_machine(config)
    excused = suppress(OutOfReachError) if dry_run else nullcontext()
    for name in playing:
        with excused:
            checks.check_backbone(llm, name, columns, config.workflow.list_size)
    if encoder := config.blocker.encoder:
        with excused:
            # sentence-transformers looks for a bare name among its own models.
            bare = "/" not in encoder and not Path(encoder).is_dir()
            read_config(f"sentence-transformers/{encoder}" if bare else encoder, "blocker.encoder")


def _without_placement(config: GrpoConfig) -> dict[str, Any]:
    placement = ("gpus", "nodes", "ray_address", "micro_batch_size", "offload", "rollout_gpus", "rollout_memory")
    return {name: value for name, value in asdict(config).items() if name not in placement}


def _devices(config: LlmConfig) -> Devices:
    return Devices.visible() if config.device == "cuda" else Devices(cpu_processes=config.cpu_processes)


def _engine(config: LlmConfig, role: RoleConfig, logs: Path | None) -> Engine:
    inference, name = config.inference, config.engine_of(role)
    if name == "server":
        from verl_puer.llm.engines.server import ServerEngine

        return ServerEngine(inference.server)
    vllm = VllmEngine(inference.tensor_parallel, inference.overrides)
    local = vllm if name == "vllm" else TransformersEngine(inference.batch_tokens, config.dtype or "float32")
    return Replicas(local, _devices(config).split(inference.tensor_parallel), logs)
