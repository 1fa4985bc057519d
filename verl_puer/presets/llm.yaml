# Language models in every role, on GPUs. `compact` runs first, and they read only the pairs that it is unsure of.
roles: llm
cascade:
  enabled: true
blocker:
  encoder: BAAI/bge-large-en-v1.5
workflow:
  rounds: 2
  max_confirmed: 600
  max_negatives: 1500
  empty_lists: 1.0
llm:
  model: Qwen/Qwen2.5-7B-Instruct
  grpo:
    epochs: 1
