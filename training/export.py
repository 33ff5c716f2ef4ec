"""Writing a trained model as a bundle."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from whyrec.arrays import offsets_of
from whyrec.errors import TrainingError
from whyrec.feedback import Events, counting_events, fates, withheld_pairs
from whyrec.history import EventLog, Likers
from whyrec.items.catalogue import Departed
from whyrec.items.columns import PrivateFacts
from whyrec.items.filters import Numbers
from whyrec.storage.bundle import Listing, write_part, write_texts
from whyrec.storage.manifest import Manifest, write_manifest
from whyrec.training.dataset import Interactions, Inventory

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


def write_bundle(
    folder: Path,
    manifest: Manifest,
    inventory: Inventory,
    rows: Interactions,
    parts: Mapping[str, "DataclassInstance"],
    log: Events | None = None,
) -> None:
    """Write the data that serving needs, the model's `parts` and the manifest.

    `rows` are what the model learned from, and `log` is every event behind them, sorted by user.
    """
    entries = rows
    if log is not None and log.is_posted.any():  # The model may have left some of these out.
        entries = Interactions.of(counting_events(log))
    histories = entries.by_user(inventory.n_users)
    if log is not None and len(withheld := withheld_pairs(log, fates(log))):
        offsets = offsets_of(withheld >> 32, inventory.n_users)
        histories = replace(histories, withheld_offsets=offsets, withheld=withheld.astype(np.int32))
    likes = rows[rows.is_like]
    likers = likes.users[np.lexsort((likes.users, likes.items))]
    from_data: dict[str, DataclassInstance] = {
        "listing": Listing(inventory.hidden),
        "graph": inventory.graph,
        "histories": histories,
        "likers": Likers(offsets_of(likes.items, inventory.n_items), likers),
    }
    if log is not None:
        stored = EventLog.of(log, inventory.n_users)
        if len(log) != len(entries) or stored.has_details:  # If not, the histories say it all.
            from_data["events"] = stored
    if (in_files := inventory.hidden_in_files) is not None and (in_files != inventory.hidden).any():
        from_data["unedited"] = Listing(in_files)
    if inventory.numbers:
        from_data["numbers"] = Numbers(np.array(list(inventory.numbers.values())))
        write_texts(folder, "numbers", list(inventory.numbers))
    if private := inventory.private:
        items, values, places = zip(*private.values(), strict=True)
        offsets = np.cumsum([0, *map(len, items)])
        from_data["private"] = PrivateFacts(offsets, np.concatenate(items), np.concatenate(places))
        write_texts(folder, "private", list(zip(private, values, strict=True)))
    if inventory.departed is not None and len(inventory.departed):
        from_data["departed"] = Departed(inventory.departed)
    if inventory.mutes:
        mutes = [(user, list(map(tuple, own))) for user, own in inventory.mutes.items()]
        write_texts(folder, "mutes", mutes)
    for name, part in {**from_data, **parts}.items():
        write_part(folder, name, part)
    write_texts(folder, "users", inventory.user_ids)
    write_texts(folder, "items", inventory.item_ids)
    write_texts(folder, "titles", inventory.titles)
    write_texts(folder, "entities", inventory.entity_ids)
    write_texts(folder, "relations", inventory.relation_names)
    write_manifest(folder, manifest)


def add_indices(folder: Path) -> None:
    """Build the FAISS indices in another process: on macOS, FAISS and torch cannot share one."""
    # -P keeps a user's own packages in the working directory from hiding ours.
    command = [sys.executable, "-P", "-m", "whyrec.indexing", str(folder)]
    if status := subprocess.run(command, check=False).returncode:
        raise TrainingError(f"Building the search indices failed with exit status {status}.")
