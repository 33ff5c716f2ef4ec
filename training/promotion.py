"""The promotion check: may a newly trained model replace the one that serves?

It looks for signs of a broken export or a broken run, by comparing the two models' data and their
quality on validation. The data is compared on the rows that came from files, so that live feedback
neither hides a broken file nor, when it is junk that gets deleted, blocks the next model.
`docs/versions.md` gives the limits, and `benchmarks/promotion.py` the margins around them.
"""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.errors import BundleError
from whyrec.feedback import Kind
from whyrec.live.archive import Archive
from whyrec.live.records import Event
from whyrec.storage import versions
from whyrec.storage.bundle import Bundle
from whyrec.storage.manifest import verify_files
from whyrec.storage.metrics import (
    LIVE_TRENDS,
    POPULARITY,
    RULE_NAMES,
    Metrics,
    ndcg_beside,
    strongest_rule,
)
from whyrec.training.data.loaded import Dataset
from whyrec.training.dataset import Interactions, among, pair_codes
from whyrec.training.progress import say

MIN_SIZE = 0.5
"""The files must hold this share of the serving model's rows, of its users and of its items."""
MIN_USERS_KEPT = 0.5
MIN_AGREEMENT = 0.75
MIN_QUALITY, MIN_LEAD = 2 / 3, 1 / 3
"""A model must keep the first share of NDCG@20, or the second of the lead over the popular list."""
MIN_SHARE_OF_POPULAR = 0.95
"""Where popularity is all there is to learn, chance puts a sound model a little below it."""
MIN_STANDING = 0.9
"""A model behind the strongest rule must keep this share of the serving one's ratio to a rule."""
_COUNTED = ("rows", "users", "items")


@dataclass(frozen=True)
class DataChange:
    """How the new files differ from those of the serving model."""

    counts_before: dict[str, int]
    counts_now: dict[str, int]
    users_kept: float
    """Of the serving model's users in the period that the new files cover, the share in them."""
    agreement: float
    """For those kept, the mean share of a user's shorter history that is in the other one too."""
    is_swapped: bool
    """Most new users have the ids of former items, and most new items those of former users."""

    def objections(self) -> list[str]:
        """Return a sentence for each change that ordinary new data does not explain."""
        found = []
        if self.is_swapped:
            found.append("The user and item columns look swapped.")
        for name in _COUNTED:
            now, before = self.counts_now[name], self.counts_before[name]
            if now < MIN_SIZE * before:
                found.append(f"The number of {name} in the files fell from {before:,} to {now:,}.")
        if self.users_kept < MIN_USERS_KEPT:
            found.append(
                f"Only {self.users_kept:.0%} of the serving model's users are still in the files."
            )
        if self.agreement < MIN_AGREEMENT:
            found.append(
                f"Known users' histories changed: only {self.agreement:.0%} of a user's feedback "
                "is the same as before. The user or item ids may be mixed up."
            )
        return found


def check_promotion(
    artifacts: Path, dataset: Dataset, metrics: Metrics, n_users: int, *, force: bool
) -> versions.Promotion:
    """Compare a new model's data and metrics with those of the version that serves.

    `n_users` is how many users the validation metrics were measured on. The check protects a model
    that is serving, so there is no objection to a folder's first.
    """
    if versions.pointed_at(artifacts) is None:
        return versions.Promotion()
    serving = _serving_bundle(artifacts)
    with closing(Archive(artifacts)) as archive:
        posted, _ = archive.all_events()
    objections = compare_data(serving, dataset, posted).objections() if serving else []
    objections += quality_objections(serving.manifest.metrics if serving else {}, metrics, n_users)
    return versions.Promotion(
        serving=serving and serving.version, objections=objections, forced=force
    )


def file_counts(dataset: Dataset) -> dict[str, int]:
    """Count the rows, users and items of the files alone, as entries for a manifest's `counts`."""
    rows = _file_rows(dataset)
    return {f"file_{name}": n for name, n in _counts(rows.users, rows.items).items()}


def compare_data(serving: Bundle, dataset: Dataset, posted: Sequence[Event] = ()) -> DataChange:
    """Measure how a dataset's file rows differ from the histories in the serving bundle.

    `posted` is the feedback that was sent to the service, which the files need not hold.
    """
    rows = _file_rows(dataset)
    user_ids, item_ids = dataset.inventory.user_ids, dataset.inventory.item_ids
    old = serving.histories
    owners = np.repeat(np.arange(len(old), dtype=np.int32), np.diff(old.offsets))
    new_users = _positions(serving.users.ids, user_ids)
    pairs = pair_codes(new_users[owners], _positions(serving.items.ids, item_ids)[old.items])
    posted_pairs = pair_codes(
        _positions([event.user for event in posted], serving.users.ids),
        _positions([event.item for event in posted], serving.items.ids),
    )
    was_posted = among(pair_codes(owners, old.items), np.sort(posted_pairs))
    from_files = ~was_posted | among(pairs, rows.pairs)
    # Releases up to 0.2.0 did not record the files' counts.
    estimates = _counts(owners[from_files], old.items[from_files])
    recorded = serving.manifest.counts
    # An export of a recent period leaves out older rows on purpose.
    is_compared = from_files & ~(old.times < np.fmin.reduce(rows.times, initial=np.nan))
    is_like = old.kinds == Kind.LIKE.value
    is_same = np.where(
        is_like, among(pairs, rows.pairs[rows.is_like]), among(pairs, rows.pairs[~rows.is_like])
    )
    n_before = np.bincount(owners[is_compared], minlength=len(old))
    n_same = np.bincount(owners[is_compared & is_same], minlength=len(old))
    n_now = np.bincount(rows.users, minlength=len(user_ids) + 1)[new_users]
    n_shorter = np.minimum(n_before, n_now)
    is_kept = n_shorter > 0
    return DataChange(
        {name: recorded.get(f"file_{name}", estimates[name]) for name in _COUNTED},
        _counts(rows.users, rows.items),
        users_kept=_mean(is_kept[n_before > 0]),
        agreement=_mean(n_same[is_kept] / n_shorter[is_kept]),
        is_swapped=_took_over(user_ids, rows.users, serving.items.ids, serving.users.ids)
        and _took_over(item_ids, rows.items, serving.users.ids, serving.items.ids),
    )


def quality_objections(before: Metrics, now: Metrics, n_users: int) -> list[str]:
    """Compare two manifests' `metrics`. The new ones were measured on `n_users` users."""
    rule = strongest_rule(now, "valid")
    if rule == LIVE_TRENDS:
        # Such a model is judged in the replay. If the serving one has none, only a collapse counts.
        shared = rule if ndcg_beside(before, "valid", rule) else POPULARITY
        found = _collapse(before, now, shared, n_users) or _overtaken(before, now, rule, n_users)
    else:
        found = (
            _below_popularity(now, n_users)
            or _collapse(before, now, POPULARITY, n_users)
            or _overtaken(before, now, rule, n_users)
        )
    return [found] if found else []


def _below_popularity(now: Metrics, n_users: int) -> str | None:
    ours, popular = ndcg_beside(now, "valid", POPULARITY) or (0, 0)
    if ours < MIN_SHARE_OF_POPULAR * popular and popular - ours > _noise(popular, n_users):
        return f"Its NDCG@20 on validation, {ours:.4f}, is below the popular list's {popular:.4f}."
    return None


def _collapse(before: Metrics, now: Metrics, rule: str, n_users: int) -> str | None:
    """`rule` must not be a personal one: noise in place of data brings those down as well."""
    new, old = ndcg_beside(now, "valid", rule), ndcg_beside(before, "valid", rule)
    if new is None or old is None:
        return None
    (ours, theirs), (former, former_theirs) = new, old
    has_fallen = ours < MIN_QUALITY * former and former - ours > 2 * _noise(former, n_users)
    # A season that is harder to predict lowers the rule's figure along with the model's.
    lead, former_lead = ours - theirs, former - former_theirs
    # A model's lead over live trends is small, so chance alone can take it away.
    allowed = 2 * _noise(theirs, n_users) if rule == LIVE_TRENDS else 0
    if not has_fallen or lead + allowed >= min(former_lead, MIN_LEAD * former_lead):
        return None
    name = "the popular list" if rule == POPULARITY else f"the {RULE_NAMES[rule]} rule"
    return (
        f"NDCG@20 on validation fell from {former:.4f} to {ours:.4f}, while {name}'s "
        f"went from {former_theirs:.4f} to {theirs:.4f}."
    )


def _overtaken(before: Metrics, now: Metrics, rule: str, n_users: int) -> str | None:
    """Objects to a model that is clearly behind `rule`, and has lost ground to the serving one.

    Where the serving model was as far behind, a refusal would only keep an older model in place.
    """
    ours, theirs = ndcg_beside(now, "valid", rule) or (0, 0)
    if ours >= MIN_SHARE_OF_POPULAR * theirs or theirs - ours <= 2 * _noise(theirs, n_users):
        return None
    shared = rule if rule == LIVE_TRENDS or ndcg_beside(before, "valid", rule) else POPULARITY
    new, old = ndcg_beside(now, "valid", shared), ndcg_beside(before, "valid", shared)
    if new is None or old is None or new[0] * old[1] >= MIN_STANDING * old[0] * new[1]:
        return None
    return (
        f"Its NDCG@20 on validation, {ours:.4f}, is below the {RULE_NAMES[rule]} rule's "
        f"{theirs:.4f}. The serving model had {old[0]:.4f}."
    )


def refusal(promotion: versions.Promotion, version: str, artifacts: Path | str) -> str:
    """Return the message for a refused version: what changed, and how to serve it anyway."""
    return "\n".join(
        [
            f"The new model {version} failed the promotion check. It was saved, and is not served.",
            *(f"- {objection}" for objection in promotion.objections),
            f"Check the data. To serve it anyway, run: {versions.use_command(artifacts, version)}",
        ]
    )


def _serving_bundle(artifacts: Path) -> Bundle | None:
    """The current version or, if its histories are damaged, the newest accepted one before it."""
    try:
        listed = versions.list_versions(artifacts)
    except BundleError:
        return None
    for version, _, manifest, status in sorted(listed, key=lambda one: one.is_current)[::-1]:
        if manifest and status == "accepted":
            folder = versions.version_folder(artifacts, version)
            needed = {k: v for k, v in manifest.checksums.items() if versions.is_history_file(k)}
            try:
                verify_files(folder, manifest.model_copy(update={"checksums": needed}))
                return Bundle(folder, verify=False)
            except BundleError as error:
                say(f"The promotion check cannot compare with version {version}. {error}")
    return None


def _file_rows(dataset: Dataset) -> Interactions:
    return dataset.rows if dataset.from_files is None else dataset.rows[dataset.from_files]


def _counts(users: Ints, items: Ints) -> dict[str, int]:
    n_users, n_items = (int(np.count_nonzero(np.bincount(column))) for column in (users, items))
    return {"rows": len(users), "users": n_users, "items": n_items}


def _positions(ids: Sequence[str], known: Sequence[str]) -> Ints:
    """Each id's position in `known`. A missing id gets the position after the last."""
    positions = {id_: position for position, id_ in enumerate(known)}
    return np.array([positions.get(id_, len(known)) for id_ in ids], np.int32)


def _took_over(ids: Sequence[str], column: Ints, others: list[str], own: list[str]) -> bool:
    """Whether most rows of a column name an id that only the other column used to hold."""
    is_foreign = _is_in(ids, others) & ~_is_in(ids, own)
    return bool(2 * is_foreign[column].sum() > len(column))


def _is_in(ids: Sequence[str], known: list[str]) -> Flags:
    return _positions(ids, known) < len(known)


def _mean(values: Flags | Floats) -> float:
    """With nothing to compare, there is no disagreement."""
    return float(values.mean()) if len(values) else 1.0


def _noise(ndcg: float, n_users: int) -> float:
    """The largest standard error that a mean of `n_users` values between 0 and 1 can have."""
    return math.sqrt(ndcg * (1 - ndcg) / n_users)
