"""Finding a missing package or an unfit backbone before anything is trained."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from operator import attrgetter

from verl_puer.config.core import Config
from verl_puer.config.llm import EnrichmentConfig, LlmConfig, MatcherConfig, RoleConfig, SelectorConfig
from verl_puer.errors import ConfigError
from verl_puer.llm import grpo
from verl_puer.llm.devices import Devices
from verl_puer.llm.enricher import longest_answer
from verl_puer.llm.hub import read_config
from verl_puer.llm.llama_factory import LlamaFactory
from verl_puer.llm.node.software import check_compiler, check_cuda
from verl_puer.llm.playing import playing_roles, uses_grpo, uses_vllm
from verl_puer.llm.tokens import Tokens
from verl_puer.prompts import CHAT_TEMPLATE_KWARGS, Chat, answer_tokens, preface, selector_chat
from verl_puer.prompts.enrichment import enrichment_chat
from verl_puer.prompts.matcher import matcher_chat


def check_machine(config: Config) -> None:
    """Check that the packages, programs and GPUs that the settings call for are here."""
    llm, roles = config.llm, playing_roles(config).values()
    engines = {llm.engine_of(role) for role in roles}
    on_gpus = llm.device == "cuda" and engines != {"server"}
    require(["torch", "transformers"], "gpu" if on_gpus else "sft")
    gpus = len(Devices.visible().gpus)
    if on_gpus and not gpus:
        raise ConfigError(
            "This configuration needs a GPU (llm.device is cuda), and none is visible. "
            "Without one, use --config compact, or --config tiny to try the pipeline, or --dry-run."
        )
    if on_gpus and llm.inference.tensor_parallel > gpus:
        raise ConfigError(f"llm.inference.tensor_parallel must be at most {gpus}, the number of visible GPUs.")
    if "vllm" in engines:
        require(["vllm"], "gpu")
    if "transformers" in engines:
        require(["llguidance", "peft"], "sft")
    if "server" in engines:
        llm.inference.server.key("llm.inference.server")
    if any(role.fine_tune for role in roles):
        LlamaFactory(llm.sft, Devices()).executable()
        require(["datasets"], "sft")
    if uses_grpo(config):
        grpo.check_machine(llm.grpo)
    if uses_vllm(config):
        check_compiler()
    if on_gpus:
        check_cuda()


def require(modules: Sequence[str], extra: str) -> None:
    """Raise unless all of `modules` are installed, naming the extra that brings them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise ConfigError(f"This configuration needs {missing[0]}. Install the extra: pip install '.[{extra}]'")


def check_backbone(config: LlmConfig, name: str, columns: Sequence[str], list_size: int) -> None:
    """Check one role's model, chat template, labels and budgets, for records with these columns."""
    role = config.roles()[name]
    backbone = Tokens(config.model_of(role), preface=preface(config.prompts.domain, config.prompts.instruction))
    setting = f"llm.{name}.model" if role.model else "llm.model"
    shape = read_config(backbone.name, setting)
    _check_template(backbone, setting)
    budget_key, budget, answer = _check_budgets(config, role, backbone, columns, list_size)
    context = shape.get("text_config", shape).get("max_position_embeddings")
    if context and budget + answer >= context:
        raise ConfigError(
            f"llm.{budget_key} is {budget}, but {backbone.name} reads only {context} tokens, "
            f"and the answer takes up to {answer} of them. Lower it."
        )
    shown = role.demonstrations if isinstance(role, MatcherConfig | SelectorConfig) and not role.fine_tune else 0
    if context and (1 + shown) * (budget + answer) >= context:
        raise ConfigError(
            f"{backbone.name} reads only {context} tokens, too few for a question and {shown} demonstrations of "
            f"{budget} each. Lower llm.{name}.demonstrations or llm.{budget_key}."
        )
    heads = shape.get("text_config", shape).get("num_attention_heads", 0)
    if config.engine_of(role) == "vllm" and heads % config.inference.tensor_parallel:
        raise ConfigError(f"llm.inference.tensor_parallel must divide the {heads} attention heads of {backbone.name}.")


def _check_template(backbone: Tokens, setting: str) -> None:
    chat = matcher_chat({}, {})
    try:
        text = backbone.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=False, **CHAT_TEMPLATE_KWARGS
        )
    except Exception as error:  # a template is a program, and may raise anything
        raise ConfigError(
            f"{setting}: {backbone.name} has no chat template that takes a system message. "
            f"Choose an instruction-tuned model. ({str(error).partition('. ')[0][:200]})"
        ) from error
    if not all(turn["content"] in text for turn in chat):
        raise ConfigError(f"{setting}: the chat template of {backbone.name} drops a message. Choose another model.")
    if text.rfind("<think>") > text.rfind("</think>"):
        raise ConfigError(
            f"{setting}: {backbone.name} always reasons before it answers, so its first token says nothing. "
            "Choose a model that can answer at once."
        )


def _check_budgets(
    config: LlmConfig, role: RoleConfig, backbone: Tokens, columns: Sequence[str], list_size: int
) -> tuple[str, int, int]:
    """Return the prompt budget's key and value, and the tokens of the longest answer."""
    enrichment = config.enrichment
    attributes = enrichment.attributes or [f"attribute_{number}" for number in range(enrichment.max_attributes)]
    names = [*columns, *attributes] if enrichment.enabled and role is not enrichment else columns
    render: Callable[..., Chat]
    if isinstance(role, EnrichmentConfig):
        key, render, records = "enrichment.max_prompt_tokens", partial(enrichment_chat, attributes=attributes), 2
        answer = longest_answer(role, backbone)
    elif isinstance(role, MatcherConfig):
        key, render, records = "matcher.max_prompt_tokens", partial(matcher_chat, labels=role.labels), 2
        answer = len([backbone.label(text) for text in role.labels])
    else:
        render = partial(selector_chat, think=config.selector.think_tokens > 0)
        key, records, answer = "grpo.max_prompt_tokens", 1 + list_size, config.selector_answer_tokens
        if (needed := answer_tokens(backbone.tokenizer, list_size)) > config.grpo.max_answer_tokens:
            raise ConfigError(
                f"An answer for {list_size} candidates takes {needed} tokens in {backbone.name}, "
                f"and llm.grpo.max_answer_tokens is {config.grpo.max_answer_tokens}. Raise it, or shorten the lists."
            )
    budget = attrgetter(key)(config)
    try:
        # Values can be cut to eight characters. These eight take more tokens than words do.
        backbone.prompter(render, budget)([dict.fromkeys(names, "size 4-b")] * records)
    except ConfigError as error:
        raise ConfigError(f"llm.{key}: {error}") from error
    return key, budget, answer
