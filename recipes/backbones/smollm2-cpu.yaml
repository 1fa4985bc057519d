# A real chat model that a CPU can train, for `--trial` on a machine without GPUs. It is too small to match well.
extends: tiny
cascade:
  pairs_per_record: 0.2
llm:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  inference:
    batch_tokens: 2048
  selector:
    samples: 1
  sft:
    batch_size: 4
    micro_batch_size: 1
    learning_rate: 1.0e-4
  grpo:
    batch_size: 2
    micro_batch_size: 1
    learning_rate: 1.0e-6
