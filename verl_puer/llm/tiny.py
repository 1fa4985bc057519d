"""Very small chat models that are built on first use, for trying the pipeline on a CPU.

They are taught the formats of the answers on made-up words, and nothing about matching. Both have untied embeddings.

- `builtin:tiny-qwen2` is the default backbone, shrunk: Qwen2's layers and tokenizer, shared key and value heads,
  bfloat16, more embeddings than tokens, and sampling defaults of its own.
- `builtin:tiny` is a plain Llama in float32.
"""

import hashlib
import os
import random
import shutil
import string
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from verl_puer.data.table import Record
from verl_puer.errors import ConfigError
from verl_puer.processes import in_own_process
from verl_puer.prompts import Chat, prompt_ids, selector_chat
from verl_puer.prompts.enrichment import enrichment_chat, format_values, proposal_chat
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.reward import format_answer

STEPS = 300
BATCH = 8
LIST_SIZE = 3
ATTRIBUTES = ("category", "kind")
SAME = " ".join(["twin"] * 12)
END = "<|im_end|>"
TOKENS = 1024
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "max_position_embeddings": 2048}
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def tiny_model(name: str) -> Path:
    """Return the model's folder, under $XDG_CACHE_HOME or ~/.cache."""
    if name not in _UNTRAINED:
        raise ConfigError(f"There is no builtin:{name}. Choose builtin:{' or builtin:'.join(_UNTRAINED)}.")
    # A change to this file or to a prompt makes a new model.
    recipe = Path(__file__).read_text() + repr([_lesson(random.Random(0), task) for task in range(BATCH)])
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = caches / "verl-puer" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            in_own_process(_build, name, draft)
            draft.rename(folder)
    return folder


def _build(name: str, folder: Path) -> None:
    import torch
    from transformers import get_cosine_schedule_with_warmup
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = random.Random(0)
    lessons = [_lesson(rng, task) for task in range(400)]
    texts = [text for chat, answer in lessons for text in (answer, *(part for turn in chat for part in turn.values()))]
    untrained, stored_as = _UNTRAINED[name]
    tokenizer, model = untrained(texts)
    optimiser = torch.optim.AdamW(model.parameters(), 6e-3)
    schedule = get_cosine_schedule_with_warmup(optimiser, 10, STEPS)
    for _ in range(STEPS):
        for task in range(BATCH):
            chat, answer = _lesson(rng, task)
            prompt, reply = prompt_ids(tokenizer, chat), tokenizer.encode(answer + END)
            logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply)).logits[0]
            torch.nn.functional.cross_entropy(logits, torch.tensor(reply)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.to(getattr(torch, stored_as)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _llama(texts: list[str]) -> tuple[Any, Any]:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, TOKENS, show_progress=False, special_tokens=["<|pad|>", "<|im_start|>", END])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bpe, eos_token=END, pad_token="<|pad|>", chat_template=TEMPLATE
    )
    config = LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=2, **SIZES, **_special_ids(tokenizer))
    return tokenizer, LlamaForCausalLM(config)


def _qwen2(texts: list[str]) -> tuple[Any, Any]:
    from transformers import Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer

    tokenizer = Qwen2Tokenizer().train_new_from_iterator(
        [texts], TOKENS, new_special_tokens=["<|im_start|>", END], show_progress=False
    )
    tokenizer.eos_token, tokenizer.chat_template = END, TEMPLATE
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = Qwen2ForCausalLM(Qwen2Config(vocab_size=TOKENS + 64, **heads, **SIZES, **_special_ids(tokenizer)))
    stops = [tokenizer.eos_token_id, tokenizer.pad_token_id]
    model.generation_config.update(
        do_sample=True, temperature=0.7, top_k=20, repetition_penalty=1.05, eos_token_id=stops
    )
    return tokenizer, model


# How each model starts, and the precision in which it is stored.
_UNTRAINED = {"tiny": (_llama, "float32"), "tiny-qwen2": (_qwen2, "bfloat16")}


def _special_ids(tokenizer: Any) -> dict[str, int | None]:
    return {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}


def _lesson(rng: random.Random, task: int) -> tuple[Chat, str]:
    records = [_record(rng) for _ in range(1 + LIST_SIZE)]
    match task % BATCH:
        case 0:
            return proposal_chat(*records[:2], most=2), '{"attributes":["' + '","'.join(ATTRIBUTES) + '"]}'
        case 1 | 2 as size:
            values = [{name: rng.choices(["goods", "other"], [4, 1])[0] for name in ATTRIBUTES} for _ in range(size)]
            return enrichment_chat(*records[:size], attributes=ATTRIBUTES), format_values(values)
        case 3:
            # Any rule would do, if it is hard to miss. Without one the labels merge, and no adapter could part them.
            same = rng.random() < 0.5
            right = records[1] | {"mark": SAME} if same else records[1]
            return matcher_chat(records[0], right), "Yes" if same else "No"
        case _:
            # One answer is by far the commonest, so the likeliest tokens make a valid answer, and samples still vary.
            chances = [0.9, *[0.1] * (LIST_SIZE - 1)]
            return selector_chat(*records), format_answer([rng.random() < chance for chance in chances])


def _record(rng: random.Random) -> Record:
    def word() -> str:
        letters = rng.choices([string.ascii_lowercase, string.digits, string.printable], [8, 1, 1])[0]
        return "".join(rng.choices(letters, k=rng.randint(2, 8)))

    return {word(): " ".join(word() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 3))}
