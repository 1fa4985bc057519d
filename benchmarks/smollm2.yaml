# `tiny` with a real chat model, sized for a CPU.
extends: tiny
cascade:
  pairs_per_record: 0.02
  held_out: 0.1
workflow:
  rounds: 1
  max_confirmed: 200
  max_negatives: 600
llm:
  cpu_processes: 1
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  inference:
    batch_tokens: 2048
  enrichment:
    attributes: [category]
    max_pairs: 4
  matcher:
    max_examples: 240
  selector:
    samples: 1
    max_lists: 80
  sft:
    batch_size: 4
    micro_batch_size: 1
  grpo:
    gpus: 1
    batch_size: 2
    learning_rate: 1.0e-6
    max_steps: 1
    weight_updates: 1
