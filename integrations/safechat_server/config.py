"""The server's TOML file. It holds no secret, only the names of the variables that do."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
)

from safechat import OpenAIBackbone
from safechat.errors import SafeChatError, describe


class ConfigError(SafeChatError):
    pass


def secret(variable: str | None) -> str | None:
    return os.environ[variable].strip() if variable else None


def _is_set(variable: str) -> str:
    if not os.environ.get(variable, "").strip():
        # Not quoted: people paste the secret itself here.
        raise ValueError("it must be the name of an environment variable that is set")
    return variable


Variable = Annotated[str, AfterValidator(_is_set)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Limits(_Table):
    body_bytes: PositiveInt = 4 * 2**20
    batch_texts: PositiveInt = 1000
    waiting_checks: PositiveInt = 256
    waiting_jobs: PositiveInt = 32  # of each slow kind: rewrites, and large inputs
    local_chats: PositiveInt = 8
    upstream_calls: PositiveInt = 256  # of each kind: chats, and forwarded hooks


class Upstream(_Table):
    base_url: HttpUrl
    model: str  # for /v1/respond; a chat completion names its own
    api_key_env: Variable | None = None
    timeout: PositiveFloat = 120

    def backbone(self) -> OpenAIBackbone:
        key = secret(self.api_key_env)
        return OpenAIBackbone(str(self.base_url), self.model, key, timeout=self.timeout)


class HookConfig(_Table):
    preset: Literal["slack", "discord"] | None = None
    paths: tuple[str, ...] = ()
    role: Literal["user", "assistant"] = "user"
    target: HttpUrl | None = None
    target_env: Variable | None = None
    verify_secret_env: Variable | None = None
    sign_secret_env: Variable | None = None


class Config(_Table):
    public_url: HttpUrl | None = None
    redis_url_env: Variable | None = None
    limits: Limits = Limits()
    upstream: Upstream | None = None
    hooks: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], HookConfig] = {}


def read_config(path: Path | None) -> Config:
    try:
        return Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if path else {})
    except ValidationError as error:
        raise ConfigError(f"Fix {path}: {describe(error)}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"Could not read {path}: {error}") from error
