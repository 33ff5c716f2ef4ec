"""Which store an artifacts folder may use.

A Redis store records the id of its folder, and the folder's archive records that it uses Redis. A
copy of a folder has the same id. SQLite needs neither, since its file is in the folder.
"""

import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from whyrec.errors import BundleError
from whyrec.live.archive import Archive
from whyrec.live.sqlite_store import FILE
from whyrec.live.store import StoreMismatchError
from whyrec.storage.versions import list_versions


class Folder:
    """What an artifacts folder says of itself, as it was when this was made."""

    def __init__(self, artifacts: Path, archive: Archive) -> None:
        self.path, self._archive = artifacts, archive
        self._facts = archive.folder_facts()
        self.addresses: list[str] | None = self._facts.get("redis")
        """Where its Redis store has been reached, or None if it uses SQLite."""
        # Format 1 recorded no store, but an archive with no SQLite store beside it came from Redis.
        if not (artifacts / FILE).exists() and archive.database.stored_format() == 1:
            self.addresses = []
        self.has_claimed_store = False
        """Whether the Redis that was checked already names this folder as its owner."""

    @property
    def ids(self) -> list[str]:
        """The owners whose store is this folder's, the preferred one first."""
        if "id" in self._facts:
            return [self._facts["id"]]
        # With no id in its archive or manifests, it is known by its versions' random names.
        named = [live["folder"] for live in self._positions.values() if "folder" in live]
        return [*named, *self._positions]

    def could_own_format_1(self, trimmed: int) -> bool:
        """Whether a store of format 1, which names no owner, may be this folder's.

        If it was ever trimmed, only its owner knows the run that it was trimmed to.
        """
        positions = self._positions.values()
        if not trimmed:
            return any("folder" not in live for live in positions)
        return self._archive.has_run(trimmed) or any(one.get("run") == trimmed for one in positions)

    @cached_property
    def _positions(self) -> dict[str, dict[str, Any]]:
        """Each version's `live` from its manifest: the current one, and then the newest first."""
        listed = []
        with suppress(BundleError):
            listed = sorted(list_versions(self.path), key=lambda one: one.is_current)[::-1]
        return {one.version: one.manifest.live if one.manifest else {} for one in listed}

    def record(self, id_: str, addresses: list[str] | None) -> None:
        """Note the folder's id and store in its archive, if that can be written."""
        facts = {"id": id_, "redis": addresses}
        if facts != self._facts and self._archive.database.is_writable:
            self._archive.record_folder_facts(facts)
            self._facts, self.addresses = facts, addresses

    def record_redis(self, id_: str, address: str) -> None:
        """Note one more address at which the folder's Redis has been reached."""
        known = self.addresses or []
        self.record(id_, known if address in known else [*known[-9:], address])

    def command(self, verb: str) -> str:
        return f"`whyrec store {verb} --artifacts {shlex.quote(str(self.path))}`"

    def check_sqlite(self) -> None:
        """Refuse to do without the Redis that holds this folder's edits, deletions and feedback."""
        if self.addresses is not None:
            where = f" at {self.addresses[-1]}" if self.addresses else ""
            raise StoreMismatchError(
                f"{self.path} keeps its live data in Redis{where}. Without it, hidden items and "
                "deleted users would show. Set WHYREC_REDIS_URL. If that Redis is gone for good, "
                f"run {self.command('adopt')} to go on with SQLite."
            )

    def check_redis(self, owner: str, address: str) -> None:
        """Refuse another folder's store, and an empty one that is not where this folder's was."""
        if owner and owner not in self.ids:
            raise self.stranger(address)
        if not owner and self.addresses and address not in self.addresses:
            raise StoreMismatchError(
                f"{self.path} keeps its live data in the Redis at {self.addresses[-1]}, and the "
                f"one at {address} has none. Check WHYREC_REDIS_URL and WHYREC_STORE_NAME. To "
                f"change stores, run {self.command('move URL')} with the old settings or, if the "
                f"old Redis is gone, {self.command('adopt')} with the new ones."
            )

    def stranger(self, address: str) -> StoreMismatchError:
        return StoreMismatchError(
            f"The Redis at {address} holds the live data of another artifacts folder, so "
            f"{self.path} cannot use it. Give this folder its own WHYREC_STORE_NAME, or unset "
            "WHYREC_REDIS_URL. If this folder replaces the other for good, run "
            f"{self.command('adopt --take-over')}."
        )


def new_folder_id() -> str:
    return secrets.token_hex(12)


def check_server(facts: Mapping[str, str], address: str, *, must_be_durable: bool) -> None:
    """Refuse a Redis that cannot work or, if asked, could lose a write. `facts` are from INFO."""
    problems = []
    if facts.get("cluster_enabled") == "1":
        raise StoreMismatchError(
            f"The Redis at {address} runs in cluster mode, which whyrec cannot use. "
            "Use a single server, with or without replicas (cluster-enabled no)."
        )
    if not facts:
        problems.append("it does not answer INFO, so its settings are unknown (allow INFO)")
    elif facts.get("aof_enabled") != "1" and facts.get("connected_slaves", "0") == "0":
        problems.append("it has no append-only file and no replica (set `appendonly yes`)")
    if (policy := facts.get("maxmemory_policy", "")).startswith("allkeys"):
        problems.append(f"{policy} may evict any key (set `maxmemory-policy volatile-lru`)")
    if problems and must_be_durable:
        raise StoreMismatchError(
            f"The Redis at {address} could lose feedback that whyrec has acknowledged: "
            f"{', and '.join(problems)}. To accept that risk, set WHYREC_ACCEPT_DATA_LOSS=true."
        )
