"""What the options of `raddle serve` decide."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    api_key: bytes | None = field(repr=False)
    model_name: str
    max_body_bytes: int
    max_prompt_tokens: int | None
    max_queue: int
    client_timeout_seconds: float
    drain_timeout_seconds: int
