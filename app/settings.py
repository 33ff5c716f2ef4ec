"""The service's settings. Each comes from the variable WHYREC_<NAME>, or from a flag."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from whyrec.errors import SettingsError
from whyrec.live.store_settings import DEFAULT_NAME, StoreSettings


class Settings(BaseSettings):
    """The host and port are not here: Kubernetes sets WHYREC_PORT for a Service named whyrec."""

    model_config = SettingsConfigDict(
        env_prefix="WHYREC_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    redis_url: SecretStr | None = Field(None, description="Without it, SQLite and memory.")
    store_name: str = Field(DEFAULT_NAME, description="Keeps apart services that share a Redis.")
    accept_data_loss: bool = Field(False, description="Serve on a Redis that may lose writes.")
    api_key: SecretStr | None = Field(None, min_length=1, description="Opens the ordinary routes.")
    admin_key: SecretStr | None = Field(None, min_length=1, description="Opens every route.")
    open: bool = Field(False, description="Listen beyond loopback with no API key.")
    allowed_hosts: str = Field("", description="More host names for a service with no API key.")
    root_path: str = Field("", pattern=r"^(/[\w.~-]+)*/?$", description="A prefix, such as /recs.")
    wait_for_model: bool = Field(False, description="With no usable model, wait and do not exit.")
    templates: Path | None = Field(None, description="A file of sentences for explanations.")
    drain_seconds: int = Field(0, ge=0, description="How long to keep serving after SIGTERM.")
    cache_seconds: int = Field(300, ge=0, description="A cached answer's lifetime; 0 for no cache.")
    store_timeout_seconds: float = Field(
        0.12, gt=0, le=60, description="How long a read waits for Redis before it is degraded."
    )
    access_log: bool = Field(True, description="Log one line for each request.")

    @property
    def store(self) -> StoreSettings:
        """The part that says which live store to use."""
        url = self.redis_url.get_secret_value() if self.redis_url else None
        return StoreSettings(url, self.store_name, self.accept_data_loss, self.cache_seconds)

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """The environment's settings, under those flags that are not None."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise SettingsError(f"WHYREC_{str(first['loc'][0]).upper()}: {first['msg']}.") from None
