"""What reading gives, before it is split."""

from dataclasses import dataclass

from whyrec.arrays import Flags
from whyrec.feedback import Events
from whyrec.training.data.item_values import ItemValues
from whyrec.training.data.summary import Summary
from whyrec.training.dataset import Interactions, Inventory


@dataclass(frozen=True)
class Dataset:
    """Everything that was read. Each table is sorted by user and then by item."""

    inventory: Inventory
    summary: Summary
    events: Interactions
    """The one table or the `train` file, with live feedback, before repeats are merged."""
    rows: Interactions
    """`events` with one row per user and item."""
    valid: Interactions | None = None
    test: Interactions | None = None
    repeats: bool = False
    log: Events | None = None
    """`events` with their sessions and values, and with the copies, returns and undos too."""
    from_files: Flags | None = None
    """For each of `rows`, whether a file has that user and item. None stands for all of them."""
    item_values: ItemValues | None = None
