"""Decides which column has which role, from names and values together.

A column's name proposes it for a role (see `names.toml`), and the role's rule says whether its
values bear that out (see `rules.py`). Where they do not settle who the user is, what the item is,
when it happened or whether it was liked, reading stops with the flags that settle it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from whyrec.training.data import names
from whyrec.training.data.columns import Column
from whyrec.training.data.names import HINTED, folded
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.rules import RULES, UNNAMED, Evidence, Fit, Rule, is_id_name
from whyrec.training.data.table import Table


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
        *("disliked", "skipped", "quantity", "label", "rating", "count", "value", "price"),
        *("event_id", "title"),
    ),
    4,
)
ITEMS = Layout(("item_key",), ("item_key", "title", "hidden", "description"), 3)
FACTS = Layout(
    ("head", "relation", "tail"), ("head", "relation", "tail", "head_type", "tail_type"), 3
)
LINKS = Layout(("head", "tail"), ("head", "tail"), 2)
ENTITY_NAMES = Layout(("entity", "entity_name"), ("entity", "entity_name"), 2)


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
            _infer(evidence, RULES.get(role, Rule(role)), options)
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
            fit = Fit.WEAKLY if rank < HINTED and role not in INTERACTIONS.roles[2:] else Fit.NO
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
    if rank < HINTED and rule.rival and column.holds_counts:
        choices.insert(0, table.column_flag(rule.rival, column.index))
    if role in INTERACTIONS.needed:
        others = [each for each in evidence.columns if each is not column and is_id_name(each)]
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
        is_id = is_id_name(column) or column.n_distinct >= 20 or column.matches(r"\d|@")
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
    free.sort(key=lambda column: not is_id_name(column))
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
