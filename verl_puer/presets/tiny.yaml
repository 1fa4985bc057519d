# `llm` with very small models and a few steps, so that every stage runs on a CPU. It shows that the pipeline works,
# and matches no better than `compact`. Its lists of 3 and its 2 attributes are what the built-in model was taught.
extends: llm
blocker:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  epochs: 1
  max_tokens: 48
workflow:
  list_size: 3
  max_confirmed: 32
  max_negatives: 600  # with fewer, most lists are shorter than 3
llm:
  model: builtin:tiny-qwen2
  device: cpu
  cpu_processes: 2
  inference:
    engine: transformers
  enrichment:
    views: 2
    max_attributes: 2
    max_value_length: 16
    max_pairs: 12
  matcher:
    max_examples: 64
  selector:
    samples: 4
    max_lists: 48
  sft:
    learning_rate: 1.0e-3
    epochs: 1
  grpo:
    device: cpu
    gpus: 2
    batch_size: 4
    group_size: 4
    learning_rate: 1.0e-4
    max_steps: 2
    weight_updates: 2
    max_prompt_tokens: 768
    max_answer_tokens: 32
