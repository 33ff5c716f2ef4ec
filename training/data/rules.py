"""For each role, the rule that says whether a column's values bear it out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from whyrec.training.data import names
from whyrec.training.data.columns import Column, sample_of
from whyrec.training.data.names import HINTED, WORDS, folded
from whyrec.training.data.options import Role
from whyrec.training.data.table import Table

UNNAMED = HINTED + 1
"""The rank of a column whose name says nothing about the role."""


class Fit(IntEnum):
    """What a column's values say about a role."""

    YES = 0
    WEAKLY = 1
    """Good enough, unless a column with a worse name fits well."""
    DOUBT = 2
    """The user has to say, unless another column fits."""
    NO = 3


@dataclass
class Evidence:
    """A table's columns, and the roles that have been given out so far."""

    table: Table
    columns: list[Column]
    chosen: dict[Role, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> "Evidence":
        sample = sample_of(table.frame)
        columns = [Column(n, name, sample[str(n)]) for n, name in enumerate(table.names)]
        return cls(table, columns, {role: columns[n] for role, n in table.roles.items()})

    def has(self, *roles: Role) -> bool:
        return any(role in self.chosen for role in roles)

    def follows(self, column: Column, role: Role, min_repeats: int = 1) -> bool:
        """Whether the column varies, but has one value for each user, or for each item."""
        if not self.has(role) or column.n_distinct < 2:
            return False
        other = self.chosen.get("item" if role == "user" else "user")
        agreement = column.agreement(self.chosen[role], across=other)
        return agreement.n_repeats >= min_repeats and agreement.share >= 0.95

    def varies_within_items(self, column: Column) -> bool:
        """Whether the rows of one item often differ in this column."""
        agreement = column.agreement(self.chosen["item"])
        return agreement.n_repeats > 0 and agreement.share < 0.8

    def is_personal(self, column: Column) -> bool:
        """Whether the column is about the user, so that it must never be shown with an item."""
        if not self.has("user"):
            return False
        words = {*names.words(column.name), folded(column.name)}
        if words & (WORDS["user"] | WORDS["personal"]) and not words & WORDS["item"]:
            return not self.follows(column, "item", 8) or self.follows(column, "user")
        # In a few rows a column can follow both, and then its name decides.
        is_about_items = words & {"title", *WORDS["item"]} and self.follows(column, "item")
        return self.follows(column, "user") and not is_about_items

    def describes_someone_or_something(self, column: Column) -> bool:
        """Whether the column clearly belongs to the user or the item, and not to the event."""
        return self.follows(column, "item", 8) or self.follows(column, "user", 8)


def _yes_if(condition: object, otherwise: Fit = Fit.NO) -> Fit:
    return Fit.YES if condition else otherwise


def _by_name(column: Column, rank: float, evidence: Evidence) -> Fit:
    return _yes_if(rank < HINTED)


def is_id_name(column: Column) -> bool:
    """Whether the name ends in a word such as `id` or `number`."""
    return not WORDS["id"].isdisjoint(names.words(column.name)[-1:])


def _ids(column: Column, rank: float, evidence: Evidence) -> Fit:
    """Ids are not dates or answers, and a long table has more than a handful of them."""
    if rank == UNNAMED or (rank == HINTED and not is_id_name(column)):
        return Fit.NO
    if column.holds_dates or column.matches("(?i)^(true|false|yes|no)$"):
        return Fit.DOUBT
    if column.n_distinct < 5 and len(column.cells) >= 100:
        is_plain = is_id_name(column) or folded(column.name) in ("user", "item")
        return Fit.WEAKLY if is_plain and rank < HINTED else Fit.DOUBT
    return Fit.YES


def _groups(column: Column, rank: float, evidence: Evidence) -> Fit:
    is_named = rank < HINTED or (rank == HINTED and is_id_name(column))
    return _yes_if(is_named and not column.holds_dates)


def _baskets(column: Column, rank: float, evidence: Evidence) -> Fit:
    """A basket has one buyer. Shopify calls an order's number, such as `#1001`, its name."""
    is_order_name = folded(column.name) == "name" and column.matches(r"^\S*\d{3}\S*$")
    if not (rank < HINTED or is_order_name):
        return Fit.NO
    buyers = evidence.chosen.get("user", column).agreement(column)
    return _yes_if(buyers.share >= 0.9 or not buyers.n_repeats)


def _times(column: Column, rank: float, evidence: Evidence) -> Fit:
    """A date that follows the user or the item, such as a birthday, is not when it happened."""
    if rank < HINTED:
        if not column.holds_times:  # Positions in a sequence will do, but not minutes watched.
            return Fit.DOUBT if rank >= 2 and column.holds_counts else Fit.WEAKLY
        if rank >= 2 and evidence.follows(column, "item", 8):
            return Fit.DOUBT
        return Fit.WEAKLY if rank >= 2 and evidence.follows(column, "user", 8) else Fit.YES
    if names.is_ruled_out("time", column.name):
        return Fit.NO
    if not (
        column.holds_times if rank == HINTED else column.holds_dates or column.holds_unix_times
    ):
        return Fit.NO
    if not evidence.table.has_header:
        return Fit.YES
    if evidence.follows(column, "item", 3):
        return Fit.NO
    if evidence.follows(column, "user", 3):
        return Fit.DOUBT
    return _yes_if(rank == HINTED or column.holds_dates, Fit.DOUBT)


def _events(column: Column, rank: float, evidence: Evidence) -> Fit:
    is_verdict = any(
        names.known_rank(role, column.name) is not None for role in ("rating", "label")
    )
    if column.event_share >= 0.8 and rank < 3:
        return Fit.YES
    if is_verdict:  # A rating column that says `like` and `dislike`.
        return _yes_if(column.event_share >= 0.8 and not column.is_numeric)
    if rank < 3:
        return Fit.WEAKLY
    if names.rank("status", column.name) or column.holds_statuses:
        return Fit.NO
    if not evidence.table.has_header:
        return _yes_if(column.event_share or not column.matches(r"\d"))
    if names.is_ruled_out("event", column.name) or (rank >= HINTED and not column.event_share):
        return Fit.NO
    if evidence.follows(column, "item", 8 if column.event_share else 1):
        return Fit.NO
    if column.event_share >= 0.5:
        return _yes_if(rank < UNNAMED, Fit.DOUBT)
    return Fit.DOUBT if rank < UNNAMED and not evidence.follows(column, "user", 8) else Fit.NO


def _statuses(column: Column, rank: float, evidence: Evidence) -> Fit:
    if rank >= HINTED and names.is_ruled_out("status", column.name):
        return Fit.NO
    if column.holds_statuses:
        # Where each customer has one order, its status follows the user too.
        is_of_an_order = rank < HINTED or evidence.has("basket")
        is_of_the_user = not is_of_an_order and evidence.follows(column, "user", 8)
        return _yes_if(not (is_of_the_user or evidence.follows(column, "item", 8)))
    if column.n_distinct < 2 or rank == UNNAMED or evidence.describes_someone_or_something(column):
        return Fit.NO
    # Unknown statuses are asked about by name once the column is read.
    has_void = column.n_distinct < 50 and "void" in map(
        names.status_meaning, column.values.unique()
    )
    return Fit.WEAKLY if rank < HINTED or has_void else Fit.NO


def _marks(column: Column, rank: float, evidence: Evidence) -> Fit:
    """A yes or a date that marks a row, unless it marks every row of an item."""
    is_mark = rank <= HINTED and (column.holds_truths or column.holds_times)
    return _yes_if(is_mark and not evidence.follows(column, "item", 8))


def _may_hide_a_verdict(column: Column, role: Role, evidence: Evidence) -> bool:
    """Whether nothing else says what the rows mean, so that a column of any name might."""
    return not (
        evidence.has("rating", "label", "event", "quantity", "basket")
        or any(names.is_ruled_out(each, column.name) for each in (role, "rating"))
        or any(names.rank(other, column.name) is not None for other in ("count", "price"))
        or evidence.describes_someone_or_something(column)
    )


def _labels(column: Column, rank: float, evidence: Evidence) -> Fit:
    if rank < HINTED:
        return (
            Fit.NO if not column.holds_truths and evidence.follows(column, "item", 8) else Fit.YES
        )
    is_rated = any(names.rank("rating", other.name) is not None for other in evidence.columns)
    if is_rated or not evidence.table.has_header or not column.holds_truths:
        return Fit.NO
    if column.n_distinct != 2 or (rank == UNNAMED and len(evidence.columns) > 4):
        return Fit.NO
    return Fit.DOUBT if _may_hide_a_verdict(column, "label", evidence) else Fit.NO


def _ratings(column: Column, rank: float, evidence: Evidence) -> Fit:
    """Ratings lie on a short scale, and differ between the users of one item."""
    has_header = evidence.table.has_header
    if rank == UNNAMED and has_header:
        is_suspect = column.holds_stars and not column.holds_counts
        return (
            Fit.DOUBT if is_suspect and _may_hide_a_verdict(column, "rating", evidence) else Fit.NO
        )
    if column.n_distinct > 2 and evidence.follows(column, "item", 8):
        return Fit.NO
    if not column.is_numeric:
        return Fit.WEAKLY if rank < HINTED else Fit.NO
    if column.holds_counts or (column.numbers.median() or 0) > 100:  # type: ignore[operator]
        return Fit.DOUBT if rank < HINTED else Fit.NO
    if not has_header:
        is_in_place = column.index == 2 or evidence.chosen.get("time") is evidence.columns[2]
        if column.n_distinct == 1 and column.index != 2:
            return Fit.NO
        return _yes_if(is_in_place and len(evidence.columns) <= 4, Fit.DOUBT)
    if rank == HINTED:
        if evidence.has("label") or evidence.follows(column, "user", 8):
            return Fit.NO
        return _yes_if(column.holds_stars and not evidence.has("event", "quantity"), Fit.DOUBT)
    return Fit.DOUBT if column.n_distinct > 2 and evidence.follows(column, "user", 20) else Fit.YES


def _counts(column: Column, rank: float, evidence: Evidence) -> Fit:
    if rank == UNNAMED and (evidence.table.has_header or evidence.has("rating")):
        return Fit.NO
    if not column.is_numeric or column.holds_unix_times:
        return Fit.NO
    if rank == UNNAMED:
        return _yes_if(column.holds_counts and len(evidence.columns) <= 4)
    return _yes_if(not evidence.describes_someone_or_something(column))


def _numbers(column: Column, rank: float, evidence: Evidence) -> Fit:
    return _yes_if(rank < HINTED and column.is_numeric)


def _quantities(column: Column, rank: float, evidence: Evidence) -> Fit:
    is_named = rank < HINTED or (rank == HINTED and not evidence.follows(column, "item", 8))
    return _yes_if(is_named and column.is_numeric)


def _event_ids(column: Column, rank: float, evidence: Evidence) -> Fit:
    return _yes_if(rank < HINTED and column.n_distinct > len(column.values) / 10)


def _titles(column: Column, rank: float, evidence: Evidence) -> Fit:
    """Among interactions a title follows the item. A customer's name or a review's does not."""
    if rank >= HINTED:
        return Fit.NO
    if not evidence.has("user"):
        return Fit.YES
    if evidence.is_personal(column):
        return Fit.NO
    agreement = column.agreement(evidence.chosen["item"], across=evidence.chosen["user"])
    if agreement.n_repeats:
        return _yes_if(agreement.share >= 0.5)
    return _yes_if(folded(column.name) != "name")


@dataclass(frozen=True)
class Rule:
    name: Role
    fit: Callable[[Column, float, Evidence], Fit] = _by_name
    is_decisive: bool = False
    """Whether a wrong choice changes the model, so that two equal candidates stop the reading."""
    takes_all: bool = False
    """Whether every column that fits has the role, as several statuses of one order do."""
    rival: Role | None = None
    """The role that a doubtful column may have instead."""


RULES = {
    rule.name: rule
    for rule in (
        Rule("user", _ids, is_decisive=True),
        Rule("item", _ids, is_decisive=True),
        Rule("visitor", _groups),
        Rule("session", _groups),
        Rule("basket", _baskets),
        Rule("time", _times, is_decisive=True, rival="count"),
        Rule("event", _events, is_decisive=True),
        Rule("status", _statuses, takes_all=True),
        Rule("cancelled", _marks, takes_all=True),
        Rule("disliked", _marks),
        Rule("skipped", _marks),
        Rule("quantity", _quantities, is_decisive=True),
        Rule("label", _labels, is_decisive=True),
        Rule("rating", _ratings, is_decisive=True, rival="count"),
        Rule("event_id", _event_ids),
        Rule("title", _titles),
        Rule("count", _counts),
        Rule("value", _numbers),
        Rule("price", _numbers),
        *(Rule(role, is_decisive=True) for role in ("item_key", "head", "relation", "tail")),
    )
}
