"""A rollout on transformers, in the place of vLLM's."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import ray
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from verl.workers.rollout.base import BaseRollout
from verl.workers.rollout.replica import RolloutReplica, TokenOutput

from verl_puer.errors import ConfigError

_GATHER_SECONDS = 0.05
_BATCH_SIZE = 64


class Sampling(NamedTuple):
    """What requests must share to be generated together."""

    temperature: float
    top_p: float
    top_k: int


class Server:
    """Answers verl's one-prompt requests, gathering those that arrive together into batches."""

    def __init__(self, model: str, dtype: str, answer_tokens: int, seed: int) -> None:
        torch.manual_seed(seed)
        self.tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self.model = AutoModelForCausalLM.from_pretrained(model, dtype=dtype, trust_remote_code=False).eval()
        own = self.model.generation_config.eos_token_id
        self.stops = list({self.tokenizer.eos_token_id, *(own if isinstance(own, list) else [own])} - {None})
        # A new config, since a model's own may hold a repetition penalty or other sampling of its own.
        self.model.generation_config = GenerationConfig(
            max_new_tokens=answer_tokens, eos_token_id=self.stops, pad_token_id=self.stops[0]
        )
        self.step: int | None = None
        self.waiting: dict[Sampling, list[tuple[list[int], asyncio.Future[TokenOutput]]]] = defaultdict(list)

    async def load(self, weights: dict[str, torch.Tensor], step: int | None) -> None:
        """Take over the policy's weights."""
        self.model.load_state_dict(weights)
        self.step = step

    async def generate(self, prompt_ids: list[int], sampling_params: dict[str, Any], **_: Any) -> TokenOutput:
        """Return one sampled answer."""
        sampling = Sampling(*(sampling_params[name] for name in Sampling._fields))
        answer: asyncio.Future[TokenOutput] = asyncio.get_running_loop().create_future()
        self.waiting[sampling].append((prompt_ids, answer))
        await asyncio.sleep(_GATHER_SECONDS)
        while not answer.done():
            batch, self.waiting[sampling] = self.waiting[sampling][:_BATCH_SIZE], self.waiting[sampling][_BATCH_SIZE:]
            try:
                outputs = self._sample([prompt for prompt, _ in batch], sampling)
            except Exception as error:
                for _prompt, future in batch:
                    future.set_exception(error)
            else:
                for (_prompt, future), output in zip(batch, outputs, strict=True):
                    future.set_result(output)
        return answer.result()

    async def sleep(self) -> None:
        """Do nothing: there is no GPU memory to hand to the trainer."""

    async def wake_up(self) -> None:
        """Do nothing, like `sleep`."""

    def _sample(self, prompts: list[list[int]], sampling: Sampling) -> list[TokenOutput]:
        width = max(map(len, prompts))
        ids = torch.tensor([[self.stops[0]] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        options = {
            "do_sample": True,
            "temperature": float(sampling.temperature),  # transformers refuses a whole number
            "top_p": sampling.top_p,
            "top_k": max(sampling.top_k, 0),  # verl turns it off with -1, and transformers with 0
        }
        result = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            output_scores=True,
            return_dict_in_generate=True,
            **(options if sampling.temperature else {}),
        )
        answers = result.sequences[:, width:]
        steps = zip(result.scores, answers.T, strict=True)
        log_probs = torch.cat([scores.log_softmax(-1).gather(1, tokens[:, None]) for scores, tokens in steps], dim=1)
        return [self._output(*row) for row in zip(answers.tolist(), log_probs.tolist(), strict=True)]

    def _output(self, tokens: list[int], log_probs: list[float]) -> TokenOutput:
        end = next((place + 1 for place, token in enumerate(tokens) if token in self.stops), len(tokens))
        return TokenOutput(
            token_ids=tokens[:end],
            log_probs=log_probs[:end],
            stop_reason="completed",
            extra_fields={"global_steps": self.step},
        )


class Replica(RolloutReplica):
    """Starts one Server for each group of training processes."""

    async def launch_servers(self) -> None:
        name = _server_name(self.replica_rank)
        actor = ray.remote(Server).options(name=name, num_cpus=0)
        config = self.config
        server = actor.remote(
            self.model_config.path, config.dtype, config.response_length, config.seed + self.replica_rank
        )
        await server.wake_up.remote()
        self.servers, self._server_handle, self._server_address = [server], server, name


class WeightSender(BaseRollout):
    """Lives in each training process, and sends the policy's weights to its Server after every step."""

    async def resume(self, tags: list[str]) -> None:
        """Do nothing: the Server never gives up its memory."""

    async def release(self) -> None:
        """Do nothing, like `resume`."""

    async def update_weights(
        self,
        weights: Iterable[tuple[str, torch.Tensor]],
        global_steps: int | None = None,
        peft_config: Any = None,
        **_: Any,
    ) -> None:
        if peft_config is not None:
            raise ConfigError("The CPU rollout takes no adapters. Set actor_rollout_ref.model.lora.merge=True.")
        # Reading the weights gathers them across processes, so all must read them, though only one sends them.
        whole = {name: tensor.detach().clone() for name, tensor in weights}
        if self.device_mesh["infer_tp"].get_local_rank() == 0:
            server = ray.get_actor(_server_name(self.device_mesh["dp"].get_local_rank()))
            await server.load.remote(whole, global_steps)


def _server_name(replica: int) -> str:
    return f"transformers_cpu_server_{replica}"
