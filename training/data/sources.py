"""Finds which file, folder, query or frame holds which table."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from whyrec.errors import DataError
from whyrec.remote.bucket import without_secrets
from whyrec.training.data import names
from whyrec.training.data.database import Database, is_query
from whyrec.training.data.formats import preview
from whyrec.training.data.inputs import (
    RDF_SUFFIXES,
    RECBOLE_SUFFIXES,
    File,
    Source,
    frame_source,
    locate,
    source_of,
)
from whyrec.training.data.names import WORDS, words
from whyrec.training.data.options import TABLE_OPTIONS, Input, ReadOptions, Role, is_url
from whyrec.training.data.roles import INTERACTIONS, ITEMS, named_column
from whyrec.training.data.table import AmbiguousDataError

_SPLITS = ("train", "valid", "test")


@dataclass
class Sources:
    interactions: list[Source] = field(default_factory=list)
    """The tables to learn from, which may be orders and their lines."""
    is_train: bool = False
    """Whether the interactions are the `train` part of a given split."""
    others: dict[str, Source] = field(default_factory=dict)
    """Any of `valid`, `test`, `items`, `kg`, `links` and `names`."""
    unread: list[str] = field(default_factory=list)


def find_sources(data: Input, options: ReadOptions) -> Sources:
    """The tables that `options` names, and for the rest, what `data` is or holds."""
    database, sources = Database.at(data), Sources()
    for table in TABLE_OPTIONS:
        if (given := getattr(options, table)) is None:
            continue
        found = [each for one in _listed(given) for each in _named(one, table, database)]
        if table == "interactions":
            sources.interactions = found
        elif found:
            sources.others[table] = _as_one(found, table)
    if database is not None:
        if not sources.interactions:
            raise _ask_for_a_table(database)
    elif (
        len(files := _existing(data, "DATA") if isinstance(data, str | Path) else []) == 1
        and files[0].is_folder
    ):
        _search_folder(files[0], sources, options)
    elif not sources.interactions:
        sources.interactions = [
            each for one in _listed(data) for each in _named(one, "interactions")
        ]
    if not sources.interactions:
        raise DataError("No interactions were given.")
    return sources


def event_of(source: Source) -> str | None:
    """The event that a table's name says its rows are, such as `view` for `page_views.csv`."""
    own = [word for word in _key(source.label) if word not in _SPLITS]
    if len(own) > 1 and own[-1] in WORDS["lines"] | {"history", "events"}:
        own.pop()
    return names.event_meaning("".join(own))


def _listed(given: Input) -> list[Input]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _existing(location: str | Path, what: str) -> list[File]:
    if files := locate(location):
        return files
    shown = without_secrets(str(location)) if is_url(location) else str(location)
    shown = re.sub(r"(?<=:)[^/\s]+(?=@)|(?<=password=)\S+", "***", shown)  # A mistyped database.
    raise DataError(f"{shown} is not a file or a folder, and no file matches it. Check {what}.")


def _named(given: Input, table: str, database: Database | None = None) -> list[Source]:
    """The tables that one value of a flag stands for."""
    if not isinstance(given, str | Path):
        return [frame_source(given, table)]
    if other := Database.at(given):
        raise DataError(
            f"--{table} names the database {other.name}. Give the database as DATA, and the name "
            f"of a table or a query as --{table}."
        )
    if database is not None and (is_query(str(given)) or not _is_beside_a_database(given)):
        return [database.source(str(given))]
    files = _existing(given, f"--{table}")
    if len(files) == 1:
        found = [source_of(files[0])]
    else:
        found = _grouped([each for each in files if each.is_folder or each.is_table] or files)
    if not all(each.parts for each in found):
        raise DataError(f"--{table} names {files[0].name}, which holds no table.")
    return found


def _is_beside_a_database(given: str | Path) -> bool:
    """Whether a flag's value is a file, where it could also be one of the database's tables."""
    is_path = isinstance(given, Path) or "/" in given
    return is_path or any(file.is_table for file in locate(given))


def _as_one(found: list[Source], table: str) -> Source:
    if len(found) == 1:
        return found[0]
    if not all(each.parts for each in found):
        raise DataError(f"--{table} takes one frame or query, or any number of files.")
    parts = tuple(file for each in found for file in each.parts)
    return Source(f"{parts[0].name} and {len(parts) - 1:,} more", found[0].label, parts)


def _ask_for_a_table(database: Database) -> DataError:
    tables = database.table_names()
    if not tables:
        return DataError(f"{database.name} has no table.")
    likely = [name for name in tables if _kind(Source(name, name)) in ("interactions", "event")]
    orders = [name for name in likely if event_of(Source(name, name)) == "purchase"]
    choices = [[name] for name in likely if name not in orders] + [orders] * bool(orders)
    return AmbiguousDataError(
        f"{database.name} is a database. "
        f"Give --interactions a query or one of its tables: {', '.join(tables[:30])}.",
        *([part for name in own for part in ("--interactions", name)] for own in choices),
    )


def _key(label: str) -> tuple[str, ...]:
    """The words of a name that tell tables apart, and not the parts of one table."""
    label = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|^\w+=.*", "", label)
    own = (word for word in words(label) if not re.fullmatch(r"[0-9a-f]*\d[0-9a-f]*", word))
    own = (re.sub(r"\d+$", "", word) for word in own)
    return tuple(word for word in own if word not in WORDS["filler"])


def _grouped(files: list[File]) -> list[Source]:
    """A table for each file or folder, but one for numbered parts such as `events-2024-01.csv`."""
    groups: dict[object, list[Source]] = {}
    for file in files:
        if (source := source_of(file)).parts:
            is_part = re.search(r"[\d=]", source.label) and not re.search(r"\(\d+\)", source.label)
            key = (_key(source.label), source.parts[0].plain_name.suffix)
            # Under `views/` and `orders/`, parts have the same names.
            folder = _key(file.name.rpartition("/")[0].rpartition("/")[2])
            groups.setdefault((key, folder) if is_part else file.name, []).append(source)
    found = []
    for group in groups.values():
        source = _as_one(group, "interactions")
        folder_name = source.parts[0].name.rpartition("/")[0].rpartition("/")[2]
        label = source.label if _key(source.label) else folder_name
        found.append(Source(source.name, label, source.parts))
    return found


def _kind(source: Source) -> str | None:
    """Which table a name stands for. `event` is a table of one kind of event, such as views."""
    file = source.parts[0].plain_name if source.parts else Path(source.label)
    own = _key(source.label)
    if file.name in ("u.data", "u.item"):
        return names.TABLES[names.folded(file.name)]
    if file.suffix in RDF_SUFFIXES:
        return "kg"
    split = names.TABLES.get(own[-1]) if own else None
    if split in _SPLITS and (len(own) == 1 or file.suffix == ".inter"):
        return split
    if file.suffix in RECBOLE_SUFFIXES:
        return RECBOLE_SUFFIXES[file.suffix]
    rest = Source("", " ".join(own[:-1] if split in _SPLITS else own))
    kind = names.TABLES.get("".join(words(rest.label)))
    if kind is None and event_of(rest) not in (None, "ignore"):
        kind = "event"
    return split if split in _SPLITS and kind in ("interactions", "event") else kind


def _search_folder(folder: File, sources: Sources, options: ReadOptions) -> None:
    """Fill in the tables that no flag named: by the files' names, and then by their columns."""
    children = folder.children()
    named = [*sources.interactions, *sources.others.values()]
    given = {Path(file.key).resolve() for source in named for file in source.parts}
    entries = [each for each in children if each.is_table and Path(each.key).resolve() not in given]
    top_kinds = {_kind(source_of(each)) for each in entries}
    has_events = bool(sources.interactions or top_kinds & {"interactions", "event", "train"})
    for each in children:
        kind = _kind(Source(each.name, each.plain_name.name)) if each.is_folder else None
        is_part = each.is_folder and not _key(each.plain_name.name) and not has_events
        is_wanted = kind not in top_kinds | {None} and (kind in TABLE_OPTIONS[1:] or not has_events)
        if is_part or is_wanted:
            entries.append(each)
    by_kind: dict[str | None, list[Source]] = {}
    for source in _grouped(entries):
        by_kind.setdefault(_kind(source), []).append(source)

    if not sources.interactions:
        sources.interactions = _find_interactions(folder, by_kind, options)
        if "train" in by_kind:
            sources.is_train = True
            for split in filter(by_kind.get, ("valid", "test")):
                sources.others[split] = _only(folder, split, by_kind[split])
    for table in ("items", "kg", "links", "names"):
        is_wanted = table in ("items", "kg") or "kg" in sources.others
        if table in by_kind and table not in sources.others and is_wanted:
            sources.others[table] = _only(folder, table, by_kind[table])
    if "items" not in sources.others:
        unused = [each for each in by_kind.get(None, []) if each not in sources.interactions]
        if len(found := [each for each in unused if _lists_items(each, options)]) == 1:
            sources.others["items"] = found[0]

    read = [
        Path(file.key).resolve()
        for each in (*sources.interactions, *sources.others.values())
        for file in each.parts
    ]
    touched = {*read, *(parent for path in read for parent in path.parents)}
    sources.unread = [
        each.name.rpartition("/")[2] + "/" * each.is_folder
        for each in children
        if Path(each.key).resolve() not in touched
    ]


def _find_interactions(
    folder: File, by_kind: dict[str | None, list[Source]], options: ReadOptions
) -> list[Source]:
    """One table, or one for each kind of event, with orders and their lines counted as one."""
    general = by_kind.get("train", []) + by_kind.get("interactions", [])
    named, unnamed = general + by_kind.get("event", []), by_kind.get(None, [])
    if len(named) + len(unnamed) == 1:
        return named + unnamed
    roles = cache(lambda source: _roles_in(source, options))
    # Where the columns are unknown, the file's name is trusted, and reading it asks for them.
    found = [each for each in named if "item" in roles(each) or not roles(each)]
    orders = [each for each in named if each not in found]
    if "train" in by_kind and len(general) == 1 and general[0] in found:
        return general
    if orders:
        lines = [each for each in unnamed if roles(each) >= {"item", "basket"}]
        found += [each for each in lines if WORDS["lines"] & {*words(each.label)}] or lines[:1]
    if not found:
        found = general = orders or [each for each in unnamed if roles(each) >= {"user", "item"}]
    events = [event_of(each) for each in found if each in named]
    may_overlap = any(each in general for each in found) or len({*events}) < len(events)
    has_lines = any(roles(each) >= {"item", "basket"} for each in found)
    together = found + [each for each in orders if has_lines and event_of(each) == "purchase"]
    if len(found) == 1 or (found and not may_overlap):
        return together
    if not (candidates := found or unnamed):
        raise DataError(f"{folder.name} holds no table of interactions, such as interactions.csv.")
    whole = [[each] for each in candidates[:8] if roles(each) != {"item", "basket"}]
    listed = ", ".join(each.name.rpartition("/")[2] for each in candidates[:20])
    raise AmbiguousDataError(
        f"In {folder.name}, any of {listed} could be the interactions.",
        *(
            [part for each in choice for part in ("--interactions", _address(each))]
            for choice in (*whole, together)
            if choice
        ),
    )


def _address(source: Source) -> str:
    """What a flag takes to name the table again: its path, or a pattern for its parts."""
    if not source.name.endswith(" more"):
        return source.name
    folder, _, name = source.name.rpartition(" and ")[0].rpartition("/")
    pattern = re.sub(r"\d.*?(\.[a-z]\w*(\.gz)?)?$", r"[0-9]*\1", name, count=1)
    return f"{folder}/{pattern}" if folder else pattern


def _roles_in(source: Source, options: ReadOptions) -> set[Role]:
    """Which of the user, the item and the order a table has a column named for."""
    table = preview(source, INTERACTIONS, options)
    roles: tuple[Role, ...] = ("user", "item", "basket")
    header = table.names if table is not None and table.has_header else []
    return {role for role in roles if named_column(role, header, options) is not None}


def _lists_items(source: Source, options: ReadOptions) -> bool:
    """Whether a table has a row for each item, and either titles or a name such as `articles`."""
    table = preview(source, ITEMS, options)
    if table is None or named_column("user", table.names, options) is not None:
        return False
    is_named = any(word.removesuffix("s") in WORDS["item"] for word in words(source.label))
    key, title = (named_column(role, table.names, options) for role in ("item", "title"))
    if is_named and (key is None or key == title):
        key = named_column("item_key", table.names, options)
    if key is None or not (is_named or title not in (None, key)):
        return False
    is_long = all(
        named_column(role, table.names, options) is not None for role in ("relation", "tail")
    )
    return is_long or table.frame[str(key)].n_unique() >= 0.9 * len(table.frame)


def _only(folder: File, table: str, candidates: list[Source]) -> Source:
    if len(candidates) == 1:
        return candidates[0]
    # A name with nothing added, such as `items.csv`, outranks `items_2023.csv`.
    if len(plain := [each for each in candidates if names.folded(each.label) in names.TABLES]) == 1:
        return plain[0]
    listed = ", ".join(each.name.rpartition("/")[2] for each in candidates[:20])
    cause = f"In {folder.name}, each of {listed} could be the {table} table."
    if table not in TABLE_OPTIONS:
        raise DataError(f"{cause} Keep one.")
    raise AmbiguousDataError(cause, *([f"--{table}", _address(each)] for each in candidates[:8]))
