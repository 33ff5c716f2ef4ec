"""Decides which column has which role, from names and values together.

Each role has one `Rule`. A column's name proposes it for the role (see `names.toml`), and the rule
says whether its values bear that out. Where names and values do not settle who the user is, what
the item is, when it happened or whether it was liked, reading stops with the flags that settle it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from whyrec.training.data import names
from whyrec.training.data.columns import Column, sample_of
from whyrec.training.data.names import HINTED, WORDS, folded
from whyrec.training.data.options import ReadOptions, Role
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


@dataclass(frozen=True)
class Layout:
    """The roles of one kind of table, in the order in which they are filled."""

    needed: tuple[Role, ...]
    roles: tuple[Role, ...]
    max_positional: int
    """The most columns that a file with no header can have for their order to be trusted."""


INTERACTIONS = Layout(
    ("user", "item"),
    (
        *("user", "item", "visitor", "session", "basket", "time", "event", "status", "cancelled"),
        *("quantity", "label", "rating", "count", "value", "price", "event_id", "title"),
    ),
    4,
)
ITEMS = Layout(("item_key",), ("item_key", "title", "hidden", "description"), 3)
FACTS = Layout(
    ("head", "relation", "tail"), ("head", "relation", "tail", "head_type", "tail_type"), 3
)
LINKS = Layout(("head", "tail"), ("head", "tail"), 2)
ENTITY_NAMES = Layout(("entity", "entity_name"), ("entity", "entity_name"), 2)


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


def _is_id_name(column: Column) -> bool:
    return not WORDS["id"].isdisjoint(names.words(column.name)[-1:])


def _ids(column: Column, rank: float, evidence: Evidence) -> Fit:
    """Ids are not dates or answers, and a long table has more than a handful of them."""
    if rank == UNNAMED or (rank == HINTED and not _is_id_name(column)):
        return Fit.NO
    if column.holds_dates or column.matches("(?i)^(true|false|yes|no)$"):
        return Fit.DOUBT
    if column.n_distinct < 5 and len(column.cells) >= 100:
        is_plain = _is_id_name(column) or folded(column.name) in INTERACTIONS.needed
        return Fit.WEAKLY if is_plain and rank < HINTED else Fit.DOUBT
    return Fit.YES


def _groups(column: Column, rank: float, evidence: Evidence) -> Fit:
    is_named = rank < HINTED or (rank == HINTED and _is_id_name(column))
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
        is_plain = rank < 2 or not evidence.follows(column, "item", 8)
        return _yes_if(column.holds_times and is_plain, Fit.WEAKLY)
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
        return Fit.YES
    if column.n_distinct < 2 or rank == UNNAMED or evidence.describes_someone_or_something(column):
        return Fit.NO
    # Unknown statuses are asked about by name once the column is read.
    has_void = column.n_distinct < 50 and "void" in map(
        names.status_meaning, column.values.unique()
    )
    return Fit.WEAKLY if rank < HINTED or has_void else Fit.NO


def _marks(column: Column, rank: float, evidence: Evidence) -> Fit:
    return _yes_if(rank < HINTED and (column.holds_truths or column.holds_times))


def _may_hide_a_verdict(column: Column, role: Role, evidence: Evidence) -> bool:
    """Whether nothing else says what the rows mean, so that a column of any name might."""
    return not (
        evidence.has("rating", "label", "event", "quantity", "basket")
        or any(names.is_ruled_out(each, column.name) for each in (role, "rating"))
        or any(names.rank(other.name, column.name) is not None for other in _AMOUNTS)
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
    return Fit.YES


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


_AMOUNTS = (Rule("count", _counts), Rule("value", _numbers), Rule("price", _numbers))
_RULES = {
    rule.name: rule
    for rule in (
        Rule("user", _ids, is_decisive=True),
        Rule("item", _ids, is_decisive=True),
        Rule("visitor", _groups),
        Rule("session", _groups),
        Rule("basket", _baskets),
        Rule("time", _times, is_decisive=True),
        Rule("event", _events, is_decisive=True),
        Rule("status", _statuses, takes_all=True),
        Rule("cancelled", _marks, takes_all=True),
        Rule("quantity", _numbers, is_decisive=True),
        Rule("label", _labels, is_decisive=True),
        Rule("rating", _ratings, is_decisive=True, rival="count"),
        Rule("event_id", _event_ids),
        Rule("title", _titles),
        *_AMOUNTS,
        *(Rule(role, is_decisive=True) for role in ("item_key", *FACTS.needed)),
    )
}


def flagged(role: Role, header: Sequence[str], options: ReadOptions) -> int | None:
    """The column that `--column` gives for the role, by name or by position, if it is here."""
    for wanted in options.wanted(role):
        for spelled in (str.strip, folded):
            found = [n for n, name in enumerate(header) if spelled(name) == spelled(wanted) != ""]
            if found:
                return found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(header):
            return int(wanted) - 1
    return None


def named_column(role: Role, header: Sequence[str], options: ReadOptions) -> int | None:
    """The column whose name alone is best for the role. It tells a header from a row of data."""
    is_named = not all(map(str.isdecimal, options.wanted(role)))
    if is_named and (column := flagged(role, header, options)) is not None:
        return column
    stand_ins: dict[Role, tuple[Role, ...]] = {"user": ("visitor", "session")}
    for each in (role, *stand_ins.get(role, ())):
        ranks = {n: names.known_rank(each, name) for n, name in enumerate(header)}
        if known := {n: rank for n, rank in ranks.items() if rank is not None}:
            return min(known, key=known.__getitem__)
    return None


def assign_roles(table: Table, layout: Layout, options: ReadOptions) -> Evidence:
    """Give the table's columns their roles, or raise an error with the flags that would."""
    evidence = Evidence.of(table)
    for role in layout.roles:
        column = flagged(role, table.names, options)
        if column is not None and role not in table:
            _choose(evidence, role, evidence.columns[column])
    if not table.has_header and not table.roles:
        _choose_by_position(evidence, layout)
    for role in layout.roles:
        if role == "basket" and not evidence.has("user"):
            _let_visitors_stand_in(evidence)
        if role not in (*layout.needed, "visitor", "session"):
            _require(evidence, layout, options)
        if not evidence.has(role):
            _infer(evidence, _RULES.get(role, Rule(role)), options)
    _require(evidence, layout, options)
    if layout is INTERACTIONS and not options.wanted("user"):
        _check_for_a_lasting_user(evidence, options)
    return evidence


def _choose(evidence: Evidence, role: Role, column: Column) -> None:
    evidence.chosen[role] = column
    evidence.table.assign(role, column.index)


def _free(evidence: Evidence, options: ReadOptions) -> list[Column]:
    return [evidence.columns[n] for n in evidence.table.other_columns(options)]


def _infer(evidence: Evidence, rule: Rule, options: ReadOptions) -> None:
    table, role, free = evidence.table, rule.name, _free(evidence, options)
    keys = {folded(name) for name in table.names}
    claims = []
    for column in free:
        rank = names.rank(role, column.name) if table.has_header else None
        # Beside `item_id`, a column `item` is a name.
        is_twin = role in ("user", "item", "item_key") and f"{folded(column.name)}id" in keys
        if is_twin or (rank is None and not len(column.values)):
            continue
        rank = UNNAMED if rank is None else rank
        if len(column.values):
            fit = rule.fit(column, rank, evidence)
        else:  # Better to report rows with no id than a missing column.
            fit = Fit.WEAKLY if rank < HINTED and rule.fit in (_ids, _by_name) else Fit.NO
        if fit is not Fit.NO:
            claims.append((fit, rank, column))
    if not claims:
        return
    claims.sort(key=lambda claim: claim[:2])
    fit, rank, _ = claims[0]
    best = [column for *key, column in claims if key == [fit, rank]]
    if role == "item_key":
        best = [each for each in best if each.cells.is_unique().all()] or best
    if role == "title":
        best.sort(key=lambda column: -column.n_distinct)
    if fit is Fit.DOUBT:
        raise _doubt(evidence, rule, best[0], rank)
    if role == "time":  # The known names are all of one moment, near enough.
        is_settled = rank < HINTED
    else:
        is_settled = role != "item_key" and all(map(best[0].is_one_to_one_with, best[1:]))
    if rule.is_decisive and len(best) > 1 and not is_settled:
        raise table.refusal(
            f"the {role} could be column {' or '.join(repr(each.name) for each in best)}.",
            *(table.column_flag(role, each.index) for each in best),
        )
    _choose(evidence, role, best[0])
    if rule.takes_all:
        table.more_columns[role] = [each.index for *_, each in claims if each is not best[0]]


def _doubt(evidence: Evidence, rule: Rule, column: Column, rank: float) -> Exception:
    table, role = evidence.table, rule.name
    shown = ", ".join(repr(value[:30]) for value in column.values.unique(maintain_order=True)[:4])
    choices = [table.column_flag(role, column.index)]
    if rank < HINTED and rule.rival:
        choices.insert(0, table.column_flag(rule.rival, column.index))
    if role in INTERACTIONS.needed:
        others = [each for each in evidence.columns if each is not column and _is_id_name(each)]
        taken = evidence.chosen.values()
        choices += [table.column_flag(role, each.index) for each in others if each not in taken]
    else:
        choices.append(table.ignore_flag(column.index))
    cause = (
        f"is named like the {role}, but its values ({shown}) do not look like it"
        if rank < HINTED
        else f"may be the {role}, but its name and its values ({shown}) do not settle that"
    )
    return table.refusal(f"{column.name!r} {cause}.", *choices)


def _choose_by_position(evidence: Evidence, layout: Layout) -> None:
    """With no header, the needed columns come first and in order, apart from a column of times."""
    columns = evidence.columns
    if len(columns) > layout.max_positional:
        return
    if layout is INTERACTIONS:
        columns = [each for each in columns if not each.holds_dates]
        if len(untimed := [each for each in columns if not each.holds_unix_times]) > 1:
            # Long numbers that repeat, and are followed by stars, are ids and not times.
            columns = columns if untimed[1].holds_stars and untimed[1].index == 2 else untimed
    for role, column in zip(layout.roles[: max(len(layout.needed), 2)], columns, strict=False):
        _choose(evidence, role, column)
    evidence.table.note("There is no header, so the columns are known by order and by value.")


def _let_visitors_stand_in(evidence: Evidence) -> None:
    """With no column for the user, a browser's id is the user, or failing that a session's."""
    if evidence.has("visitor"):
        evidence.table.release("visitor")
        _choose(evidence, "user", evidence.chosen.pop("visitor"))
    elif evidence.has("session"):
        _choose(evidence, "user", evidence.chosen["session"])


def _check_for_a_lasting_user(evidence: Evidence, options: ReadOptions) -> None:
    """Refuse a user who never outlasts one session or order, if another column's ids do."""
    table, user = evidence.table, evidence.chosen["user"]
    groups = [evidence.chosen[role] for role in ("session", "basket") if evidence.has(role)]
    if not any(group is user or group.is_one_to_one_with(user) for group in groups):
        return
    for column in _free(evidence, options):
        agreement = column.agreement(user)
        is_coarser = max(2, user.n_distinct / 50) <= column.n_distinct < user.n_distinct
        is_id = _is_id_name(column) or column.n_distinct >= 20 or column.matches(r"\d|@")
        is_other = names.is_ruled_out("user", column.name) or column.holds_times
        if is_coarser and is_id and not is_other and agreement.share >= 0.95:
            raise table.refusal(
                f"{user.name!r} lasts for only one session or order, and {column.name!r} may be "
                "the person behind several of them.",
                table.column_flag("user", column.index),
                table.column_flag("user", user.index),
            )


def _require(evidence: Evidence, layout: Layout, options: ReadOptions) -> None:
    table = evidence.table
    if not (missing := [role for role in layout.needed if role not in table]):
        return
    cause = f"no {' or '.join(missing)} column was found. {table.describe_columns()}"
    free = [each for each in _free(evidence, options) if not each.holds_dates]
    if len(free) < len(missing):
        raise table.error(f"{cause} It needs a column for each of: {', '.join(layout.needed)}.")
    free.sort(key=lambda column: not _is_id_name(column))
    orders = [[each] for each in free[:4]] if len(missing) == 1 else [free, free[1::-1] + free[2:]]
    raise table.refusal(
        cause,
        *(
            [
                part
                for role, column in zip(missing, order, strict=False)
                for part in table.column_flag(role, column.index)
            ]
            for order in orders
        ),
    )
