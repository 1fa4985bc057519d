# The paper's literal rules, wherever they can run, and no cascade. docs/method.md lists them.
extends: llm
cascade:
  enabled: false
blocker:
  dense_weight: 1.0
  reverse_neighbors: 0
  growth: 1
  rival_penalty: 0
  random_negatives: true
workflow:
  stop_when_settled: false
  warmup_rounds: 2
  confidence: 0.5
  max_confirmed: 100000000
  max_negatives: 100000000
  empty_lists: null
  pretrained: false
  hard_negatives: false
  confirm_top_only: false
  keep_confirmed: false
reward:
  rule: paper
  strict: false
decision:
  calibrate: false
  cutoff: 0.5
llm:
  enrichment:
    own_view: false
    min_vote_share: 0.5
  matcher:
    max_prompt_tokens: 2048
    max_examples: null
    demonstrations: 4
  selector:
    samples: 1
    max_lists: null
    demonstrations: 2
    think_tokens: 64
    cold_start_every_round: true
  grpo:
    epochs: 3
