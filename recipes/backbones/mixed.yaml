# A backbone per role. The Selector trains every weight, so a smaller one saves the most memory and disk.
extends: llm
blocker:
  encoder: Alibaba-NLP/gte-modernbert-base
llm:
  selector:
    model: Qwen/Qwen3-4B-Instruct-2507
