# The model is gated: accept its licence on Hugging Face, then run `hf auth login`.
extends: llm
llm:
  model: meta-llama/Llama-3.1-8B-Instruct
