"""Finds which file holds which table."""

from dataclasses import dataclass, field
from pathlib import Path

from whyrec.errors import DataError
from whyrec.training.data.options import ReadOptions

_NAMES = {
    "interactions": ("interactions", "ratings", "events", "transactions", "orders", "purchases"),
    "train": ("train",),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test",),
    "items": ("items", "movies", "products", "books", "catalog", "catalogue"),
    "kg": ("kg", "kg_final", "facts", "triples"),
}
_TABLES = {name: table for table, names in _NAMES.items() for name in names}
_RECBOLE = {".inter": "interactions", ".item": "items", ".kg": "kg", ".link": "links"}
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", *JSON_SUFFIXES, *EXCEL_SUFFIXES, *_RECBOLE)


@dataclass(frozen=True)
class Sources:
    paths: dict[str, Path]
    """By table: `interactions` or `train`, and any of `valid`, `test`, `items`, `kg`, `links`."""
    unread: list[Path] = field(default_factory=list)


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz"))


def find_sources(data: Path, options: ReadOptions) -> Sources:
    named = {"interactions": options.interactions, "items": options.items, "kg": options.kg}
    paths = {table: path for table, path in named.items() if path is not None}
    if not data.exists():
        raise DataError(f"{data} does not exist. Give a data folder or an interactions file.")
    for table, path in paths.items():
        if not path.exists() or path.is_dir():
            raise DataError(f"--{table} names {path}, which is not a file.")
    if not data.is_dir():
        return Sources({"interactions": data} | paths)

    given = {path.resolve() for path in paths.values()}
    files = [path for path in sorted(data.iterdir()) if _is_table(path)]
    files = [path for path in files if path.resolve() not in given]
    found: dict[str | None, list[Path]] = {}
    for path in files:
        found.setdefault(_table_of(path), []).append(path)
    others = found.pop(None, [])
    if "interactions" in paths:
        found = {table: found[table] for table in found.keys() - {"train", "valid", "test"}}
    elif "train" in found:
        found["train"] += found.pop("interactions", [])
    elif "interactions" not in found:
        if len(others) != 1:
            raise DataError(
                f"{data} has no interactions file under a usual name, such as interactions.csv, "
                f"ratings.csv or train.csv. Its tables are: {_listed(files) or 'none'}. "
                "Name the file with --interactions."
            )
        found["interactions"] = others
    for kind, candidates in found.items():
        if kind is not None and kind not in paths:
            paths[kind] = _only(data, kind, candidates)
    return Sources(paths, [path for path in files if path not in paths.values()])


def _is_table(path: Path) -> bool:
    is_aside = path.name.lower().startswith((".", "~$", "readme", "license"))
    return path.is_file() and not is_aside and plain_name(path).suffix in _SUFFIXES


def _table_of(path: Path) -> str | None:
    name = plain_name(path)
    part = _TABLES.get(name.stem.rpartition(".")[2] if name.suffix == ".inter" else name.stem)
    if name.suffix == ".inter" and part in ("train", "valid", "test"):
        return part
    return _RECBOLE.get(name.suffix, part)


def _only(data: Path, table: str, candidates: list[Path]) -> Path:
    if len(candidates) == 1:
        return candidates[0]
    flag = {"train": "interactions"}.get(table, table)
    fix = f"Choose with --{flag}" if flag in ("interactions", "items", "kg") else "Keep one"
    raise DataError(f"In {data}, each of {_listed(candidates)} could be the {flag} file. {fix}.")


def _listed(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths[:20])
