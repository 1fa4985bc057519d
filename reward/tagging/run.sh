#!/usr/bin/env bash
# Trains a model to tag support tickets, with the self-adaptive reward in verl's own trainer.
# usage: run.sh cuda|cpu MODEL OUT [verl overrides ...]
set -euo pipefail
if [[ $# -lt 3 || ! $1 =~ ^(cuda|cpu)$ ]]; then
  echo "usage: run.sh cuda|cpu MODEL OUT [verl overrides ...]" >&2 && exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
device=$1 model=$2 out=$(realpath -m "$3")
shift 3
export PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH} # so that the reward workers find the parser
python "$here/make_data.py" "$out"

gpus=1
for override in "$@"; do
  if [[ $override =~ ^\+*trainer\.n_gpus_per_node=([1-9][0-9]*)$ ]]; then gpus=${BASH_REMATCH[1]}; fi
done
batch=$(((8 + gpus - 1) / gpus * gpus)) # eight prompts, or as many more as divide among the GPUs

puer=(
  reward.reward_manager.name=puer
  trainer.v1.trainer_mode=puer_sync
  +reward.reward_kwargs.parser=ticket_tags:parse_tags
  trainer.test_freq=4 # the weights are updated after each validation
  # verl's own dataset cannot mix the two tasks, since their ground truths differ in type.
  data.custom_cls.path=pkg://verl_puer.plugin.dataset
  data.custom_cls.name=SelectorDataset
)
grpo=(
  algorithm.adv_estimator=grpo
  "actor_rollout_ref.model.path='$model'"
  "data.train_files='$out/train.jsonl'" "data.val_files='$out/validation.jsonl'"
  "data.train_batch_size=$batch" data.max_prompt_length=128 data.max_response_length=16 data.seed=0
  +data.apply_chat_template_kwargs.enable_thinking=false
  actor_rollout_ref.rollout.n=8
  actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=8
  "actor_rollout_ref.actor.ppo_mini_batch_size=$batch"
  actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=8
  trainer.total_epochs=1 trainer.save_freq=16 'trainer.logger=[console]'
  "trainer.default_local_dir='$out'" "hydra.run.dir='$out/hydra'"
  +ray_kwargs.ray_init.address=local +ray_kwargs.ray_init.include_dashboard=false
)
if [[ $device == cpu ]]; then
  export VERL_USE_EXTERNAL_MODULES=verl_puer.verl_cpu.register
  mapfile -t hardware < <(python -m verl_puer.verl_cpu "$gpus")
else
  hardware=(
    # verl reserves three cores for each GPU and one for each storage unit, and waits for ever if it lacks them.
    "trainer.n_gpus_per_node=$gpus" "ray_kwargs.ray_init.num_cpus=$((4 * gpus + 8))"
    transfer_queue.backend.SimpleStorage.num_data_storage_units=1
    actor_rollout_ref.actor.strategy=fsdp2
    actor_rollout_ref.rollout.name=vllm
    actor_rollout_ref.rollout.tensor_model_parallel_size=1
    actor_rollout_ref.rollout.max_model_len=144
    # These two do without flash-attn.
    +actor_rollout_ref.model.override_config.attn_implementation=sdpa
    actor_rollout_ref.model.use_remove_padding=false
  )
fi
exec python -m verl_puer.plugin.local_ray python -m verl.trainer.main_ppo "${puer[@]}" "${grpo[@]}" "${hardware[@]}" "$@"
