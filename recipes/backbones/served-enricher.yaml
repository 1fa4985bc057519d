# Enrichment by an OpenAI-compatible server. Records are sent to this address. The other roles train and run locally.
# A server on this node needs GPUs of its own: give it and the recipe different ones in CUDA_VISIBLE_DEVICES.
extends: llm
llm:
  enrichment:
    engine: server
    fine_tune: false
  inference:
    server:
      url: http://127.0.0.1:8000/v1
      model: Qwen/Qwen2.5-72B-Instruct
