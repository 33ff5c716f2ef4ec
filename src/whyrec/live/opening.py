"""Which store a command reads. Each is imported only if chosen, so that commands start quickly."""

import os
from pathlib import Path

from whyrec.live.store import Store


def open_store(artifacts: Path) -> Store:
    """Redis if WHYREC_REDIS_URL is set, else SQLite."""
    if url := os.environ.get("WHYREC_REDIS_URL"):
        from whyrec.live.redis_store import RedisStore

        return RedisStore(url)
    from whyrec.live.sqlite_store import SqliteStore

    return SqliteStore(artifacts)
