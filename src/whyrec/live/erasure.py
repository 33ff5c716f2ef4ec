"""Finds the model versions that must go before a deleted user is gone from the disk."""

from contextlib import closing
from pathlib import Path

from whyrec.live.archive import Archive, Position
from whyrec.live.state import State
from whyrec.storage.bundle import Bundle
from whyrec.storage.versions import list_versions, version_folder


def versions_with_deleted_users(artifacts: Path) -> set[str]:
    """The versions that hold the history of a user whom the current model has left out as deleted.

    Where that cannot be read, as in an object store, it is every version from before the deletion.
    """
    listed = list_versions(artifacts)
    current = next((one.manifest for one in listed if one.is_current), None)
    if not (applied := Position.of(current).deleted if current else 0):
        return set()
    with closing(Archive(artifacts)) as archive:
        state = State.of(one for one in archive.changes() if one.stamp <= applied)

    def holds_one(version: str) -> bool:
        if state.latest_deletion < applied:
            return True
        try:
            return bool(
                state.deleted_users(Bundle(version_folder(artifacts, version), verify=False))
            )
        except (OSError, ValueError):
            return True

    return {
        one.version
        for one in listed
        if one.manifest is None
        or (Position.of(one.manifest).deleted < applied and holds_one(one.version))
    }
