# About half the size of the default backbone, under Apache-2.0, and it never reasons before it answers.
extends: llm
llm:
  model: Qwen/Qwen3-4B-Instruct-2507
