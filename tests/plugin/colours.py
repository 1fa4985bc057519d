"""A synthetic matching task, and a model small enough to learn it in seconds: a candidate matches by its colour."""

import itertools
import json
import random

from tests.backbones import SHRUNK, real_config
from verl_puer.prompts import prompt_ids, selector_chat
from verl_puer.reward import format_answer

COLOURS = ["red", "blue", "green", "black", "white", "pink", "grey", "gold", "teal", "plum"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def split():
    """Return 200 lists for validation and the others for training. No two hold the same colours."""
    lists = [
        {
            "record": {"colour": colour},
            "candidates": [{"colour": other} for other in sorted(others, key=lambda other: other != colour)],
            "labels": sorted((int(other == colour) for other in others), reverse=True),
            "similarities": [0.9, 0.5, 0.1],
        }
        for colour in COLOURS
        for others in itertools.combinations(COLOURS, 3)
    ]
    generator = random.Random(0)
    matched = [row for row in lists if any(row["labels"])]
    lists = matched + generator.sample([row for row in lists if not any(row["labels"])], 140)
    generator.shuffle(lists)
    return lists[:200], lists[200:]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def demonstration(row, generator, keep):
    """Return a shuffled list's chat and answer. Each match is labelled with probability `keep`, as in PU data."""
    order = generator.sample(range(3), 3)
    chat = selector_chat(row["record"], *(row["candidates"][place] for place in order))
    return chat, format_answer([row["labels"][place] and generator.random() < keep for place in order])


def build_tokenizer(examples, phrases):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    texts = [text for chat, answer in examples for text in (chat[-1]["content"], answer, "system\nuser\nassistant\n")]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=450, initial_alphabet=alphabet, show_progress=False))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bpe,
        eos_token="<|im_end|>",
        pad_token="<|pad|>",
        extra_special_tokens=["<|im_start|>"],
        chat_template=TEMPLATE,
    )
    tokenizer.add_tokens(phrases)
    return tokenizer


def selector_tokenizer():
    generator = random.Random(0)
    examples = [demonstration(row, generator, keep=1) for row in split()[1]]
    # One token for each fixed phrase keeps the sequences, and so the tests, short.
    phrases = [examples[0][0][0]["content"], '. {"colour": "', '"}\n', "<positive>[", "]</positive><negative>["]
    return build_tokenizer(examples, [*phrases, "]</negative>", 'Record: {"colour": "', "Candidates:\n"])


def unsure_model(folder, family, **sizes):
    """Return a bfloat16 model that mostly answers validly, and picks at random."""
    import torch
    from transformers import AutoModelForCausalLM

    generator = random.Random(0)
    examples = [demonstration(row, generator, keep=0.5) for row in split()[1]]
    model = AutoModelForCausalLM.from_pretrained(build_model(folder, selector_tokenizer(), [(100, examples)], family))
    if sizes:
        model.resize_token_embeddings(sizes["vocab_size"], mean_resizing=False)
        # Unused embeddings are never the answer, as in a trained model.
        model.lm_head.weight.data[len(selector_tokenizer()) :] = model.lm_head.weight.data[0]
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


def build_model(folder, tokenizer, lessons, family="llama"):
    """Train a shrunk backbone of that family on each lesson in turn: (chat, answer) examples, and when to stop.

    A lesson ends after its steps, or sooner once the loss has all but vanished.
    """
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    tokens = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config = real_config(family, vocab_size=len(tokenizer), initializer_range=0.1, **SHRUNK, **tokens)
    model = AutoModelForCausalLM.from_config(config)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for steps, examples in lessons:
        pairs = [(prompt_ids(tokenizer, chat), tokenizer.encode(text + tokenizer.eos_token)) for chat, text in examples]
        ids = [torch.tensor(prompt + answer) for prompt, answer in pairs]
        labels = [torch.tensor([-100] * len(prompt) + answer) for prompt, answer in pairs]
        ids = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True)
        labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
        losses = []
        while len(losses) < steps and (len(losses) < 20 or sum(losses[-20:]) / 20 > 0.005):
            batch = torch.randint(len(ids), (32,))
            loss = model(input_ids=ids[batch], labels=labels[batch]).loss
            losses.append(loss.item())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            optimiser.zero_grad()
        optimiser.param_groups[0]["lr"] /= 10
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
