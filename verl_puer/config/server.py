"""Settings of a chat server, and of the judge that one can be."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from verl_puer.config.validation import Positive
from verl_puer.errors import ConfigError

OPENAI, OPENAI_KEY = "https://api.openai.com/", "OPENAI_API_KEY"


@dataclass
class ServerConfig:
    """An OpenAI-compatible server."""

    url: str | None = None  # such as http://127.0.0.1:8000/v1
    model: str | None = None  # the server's name for the model
    api_key_env: str | None = None  # the name of the variable that holds the key
    timeout: Positive = 120.0  # seconds per request
    retries: NonNegativeInt = 5
    concurrency: PositiveInt = 8
    extra_body: dict[str, Any] = field(default_factory=dict)  # fields of every request; null leaves one out

    def check_url(self, section: str) -> None:
        """Raise a ConfigError that does not repeat the address, since it may hold a secret."""
        try:
            url = urlsplit(self.url or "")
            is_address = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            raise ConfigError(f"{section}.url must be a server's address, such as http://localhost:11434/v1.")
        if "@" in url.netloc or url.query:
            raise ConfigError(
                f"{section}.url holds a password or a query, which would be saved with the run. "
                f"Put the key in a variable, and name that in {section}.api_key_env."
            )

    def key(self, section: str) -> str | None:
        """Return the key, if there is one. OpenAI's usual variable is sent to OpenAI alone."""
        self.check_url(section)
        has_usual_key = str(self.url).startswith(OPENAI) and os.environ.get(OPENAI_KEY, "").strip()
        if self.api_key_env is None and not has_usual_key:
            return None
        key = os.environ.get(OPENAI_KEY if self.api_key_env is None else self.api_key_env, "").strip()
        # A header cannot hold other characters, and the error that says so would quote the key.
        if not (key and key.isascii() and key.isprintable()):
            raise ConfigError(f"{section}.api_key_env must be the name of a variable that is set, and holds the key.")
        return key


@dataclass
class JudgeConfig(ServerConfig):
    """A served model, or its recorded answers, which grade the doubtful pairs."""

    # A laptop's server answers one request at a time, and slowly.
    timeout: Positive = 300.0
    concurrency: PositiveInt = 4
    max_pairs: NonNegativeInt = 2000  # that one command may ask about
    grades: str | None = None  # a file of answers, in place of a server
    instruction: str = ""  # what counts as the same

    @property
    def enabled(self) -> bool:
        return bool(self.url or self.grades)

    @field_validator("grades")
    @classmethod
    def _from_anywhere(cls, grades: str | None) -> str | None:
        """Later commands read the file too, and may run in another folder."""
        return grades and str(Path(grades).expanduser().absolute())

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.url and self.grades:
            raise ConfigError("judge.url and judge.grades both name a judge. Keep one of them.")
        if not self.grades and bool(self.url) != bool(self.model):
            raise ConfigError("A judge needs both judge.url, such as http://localhost:11434/v1, and judge.model.")
        if self.url:
            self.check_url("judge")
        return self
