"""`builtin:tiny`: a very small chat model that is built on first use, for trying the pipeline on a CPU.

It is taught the formats of the answers on made-up words, and nothing about matching.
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

from verl_puer.processes import in_own_process
from verl_puer.prompts import Chat, prompt_ids, selector_chat
from verl_puer.prompts.enrichment import enrichment_chat, format_values, proposal_chat
from verl_puer.prompts.matcher import matcher_chat
from verl_puer.reward import format_answer
from verl_puer.tables import Record

STEPS = 300
BATCH = 8
LIST_SIZE = 3
ATTRIBUTES = ("category", "kind")
SAME = " ".join(["twin"] * 12)
END = "<|im_end|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def tiny_model() -> Path:
    """Return the model's folder, under $XDG_CACHE_HOME or ~/.cache."""
    # A change to this file or to a prompt makes a new model.
    recipe = Path(__file__).read_text() + repr([_lesson(random.Random(0), task) for task in range(BATCH)])
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = caches / "verl-puer" / f"tiny-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            in_own_process(_build, draft)
            draft.rename(folder)
    return folder


def _build(folder: Path) -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM, get_cosine_schedule_with_warmup
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = random.Random(0)
    tokenizer = _train_tokenizer([_lesson(rng, task) for task in range(400)])
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=2048, **shape, **ends))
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
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _train_tokenizer(lessons: list[tuple[Chat, str]]) -> Any:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    texts = [text for chat, answer in lessons for text in (answer, *(part for turn in chat for part in turn.values()))]
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, 1024, show_progress=False, special_tokens=["<|pad|>", "<|im_start|>", END])
    return PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token=END, pad_token="<|pad|>", chat_template=TEMPLATE)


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
