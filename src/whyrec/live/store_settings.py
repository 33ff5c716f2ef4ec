"""Which live store a process is told to use."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from whyrec.errors import SettingsError

DEFAULT_NAME = "default"


@dataclass(frozen=True)
class StoreSettings:
    redis_url: str | None = field(default=None, repr=False)
    """Without it, SQLite in the artifacts folder."""
    name: str = DEFAULT_NAME
    """Keeps apart the services that share one Redis."""
    accept_data_loss: bool = False
    cache_seconds: int = 300

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", self.name):
            raise SettingsError(
                f"WHYREC_STORE_NAME is {self.name!r}. Use up to 64 letters, digits, - _ and dots."
            )

    @classmethod
    def from_environment(cls) -> Self:
        """For a command that does not serve, and so takes no writes that could be lost."""
        url, name = (os.environ.get(f"WHYREC_{v}", "").strip() for v in ("REDIS_URL", "STORE_NAME"))
        return cls(url or None, name or DEFAULT_NAME)
