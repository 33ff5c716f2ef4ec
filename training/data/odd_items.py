"""Points out the items that a shop would probably not want in a list."""

import numpy as np
import polars as pl

from whyrec.arrays import Flags
from whyrec.training.data.loaded import Dataset

UNSOLD_DAYS = 180
N_EXAMPLES, N_LISTED = 8, 1_000
_NON_PRODUCT = (
    r"(?i)^((\w+ ){0,2}(postage|shipping|fees?|surcharges?|commission)"
    r"|(\w+ ){1,2}charges|(\w+ )?(shipping|delivery|service|handling|manual) (charge|costs?)"
    r"|(postage|shipping) (and|&) (packing|packaging|handling)"
    r"|(next day|standard|express) (carriage|delivery)"
    r"|manual|carriage|delivery|freight|discount|samples|(bottle )?deposit|tips?|(sales )?tax|vat"
    r"|adjust(ment)?( bad debt)?|rounding|test( product| item)?|coupons?\b.*|gift ?wrap(ping)?"
    r"|.*\bgift ?(card|voucher|certificate)s?( \W?[\d.]+)?)$"
)


def point_out_items(dataset: Dataset) -> None:
    """Add to the summary the items that have left, likely non-products, and long-unsold items."""
    inventory, summary, events = dataset.inventory, dataset.summary, dataset.events
    ids = pl.Series(inventory.item_ids, dtype=pl.String)
    titles = pl.Series(inventory.titles, dtype=pl.String)
    is_like = events.is_like
    n_likes = np.bincount(events.items[is_like], minlength=len(ids))
    on_offer = ~inventory.hidden
    if inventory.unavailable is not None:
        on_offer &= ~inventory.unavailable

    def named(flags: Flags) -> tuple[list[str], str]:
        """The flagged items' ids, the most liked first, and the first few in words."""
        items = np.flatnonzero(flags)
        items = items[np.argsort(-n_likes[items], kind="stable")[:N_LISTED]].tolist()
        few = [
            repr(ids[i][:40]) + (f" ({titles[i][:40]})" if titles[i] else "")
            for i in items[:N_EXAMPLES]
        ]
        return ids.gather(items).to_list(), ", ".join(few)

    if inventory.departed is not None and len(inventory.departed):
        has_left = np.isin(np.arange(len(ids)), inventory.departed)
        (summary.warnings if has_left.mean() > 0.5 else summary.notes).append(
            f"{has_left.sum():,} items have left the items file, and are not recommended, such as "
            f"{named(has_left)[1]}. If the file is not the whole catalogue, use --partial-items."
        )
    if (is_odd := titles.fill_null(ids).str.contains(_NON_PRODUCT).to_numpy() & on_offer).any():
        summary.non_products, few = named(is_odd)
        summary.notes.append(
            f"{is_odd.sum():,} items may not be products, such as {few}. To keep them out of "
            "lists, mark them in a `hidden` column of the items file."
        )
    latest = np.full(len(ids), -np.inf)
    if len(dated := np.flatnonzero(is_like & ~np.isnan(events.times))):
        np.maximum.at(latest, events.items[dated], events.times[dated])
    is_old = np.isfinite(latest) & (latest < latest.max() - UNSOLD_DAYS * 86_400) & on_offer
    if is_old.any():
        summary.long_unsold, few = named(is_old)
        summary.notes.append(
            f"{is_old.sum():,} items were not bought or liked in the data's last {UNSOLD_DAYS} "
            f"days, such as {few}. They can be recommended until the items file drops them or "
            "marks them as out of stock."
        )
