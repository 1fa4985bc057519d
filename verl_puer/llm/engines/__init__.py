"""Inference engines behind one protocol. Importing this loads none of them."""

from verl_puer.llm.engines.protocol import Completion, Engine, Keep, Label, Model, Prompt, Request

__all__ = ["Completion", "Engine", "Keep", "Label", "Model", "Prompt", "Request"]
