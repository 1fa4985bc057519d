# `compact`, with a small fine-tuned sentence encoder beside the n-grams. Needs the `dense` extra.
extends: compact
blocker:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  self_supervised: 1500
