"""Looks up the names of columns, events, statuses and files in `names.toml`."""

import itertools
import re
import tomllib
import unicodedata
from functools import lru_cache
from pathlib import Path

from whyrec.training.data.options import Role

HINTED = 100
"""The rank of a name that is not known, but holds one of the role's words."""

_KNOWN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def _expanded(text: str) -> set[str]:
    """The words of a list, with each `{user}` and the like replaced by every word it stands for."""
    return {
        "".join(parts)
        for word in text.split()
        for parts in itertools.product(
            *(
                _KNOWN["words"][part].split() if n % 2 else [part]
                for n, part in enumerate(re.split("[{}]", word))
            )
        )
    }


def _by_name(section: str) -> dict[str, str]:
    return {name: key for key, names in _KNOWN[section].items() for name in names.split()}


WORDS = {key: _expanded(text) for key, text in (_KNOWN["words"] | _KNOWN["file_names"]).items()}
HEADERS: dict[str, list[str]] = {file: text.split() for file, text in _KNOWN["headers"].items()}
TABLES = _by_name("tables")
_EVENTS = _by_name("events") | {meaning: meaning for meaning in _KNOWN["events"]}
_STATUSES = _by_name("statuses")
_RANKS: dict[Role, dict[str, int]] = {
    role: {
        name: rank
        for rank, group in reversed(list(enumerate(known["names"])))
        for name in _expanded(group)
    }
    for role, known in _KNOWN["roles"].items()
}
_HINTS = {role: _expanded(known.get("hints", "")) for role, known in _KNOWN["roles"].items()}
_NEVER = {role: _expanded(known.get("never", "")) for role, known in _KNOWN["roles"].items()}


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A name without its case, spacing, punctuation or RecBole type: `User ID` is `userid`."""
    name = _RECBOLE_TYPE.sub("", name.strip())
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    """The words of a name, in lower case: `unitPrice` and `Unit Price` give `unit` and `price`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _RECBOLE_TYPE.sub("", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


@lru_cache(maxsize=4096)
def known_rank(role: Role, name: str) -> float | None:
    """How good a known name is for the role, from 0 for the best, or None for any other name.

    A nested field such as `properties.product_id` is also known by its last parts.
    """
    parts = name.split(".")
    for start in range(len(parts)):
        if (rank := _RANKS[role].get(folded("".join(parts[start:])))) is not None:
            if start and is_ruled_out(role, ".".join(parts[:start])):
                return None
            return rank + start / 10
    return None


def is_ruled_out(role: Role, name: str) -> bool:
    """Whether the name holds a word that speaks against the role, as `birth` does for the time."""
    return not _NEVER[role].isdisjoint(words(name))


def rank(role: Role, name: str) -> float | None:
    """The name's `known_rank`, or HINTED if it only holds one of the role's words, or None."""
    if (known := known_rank(role, name)) is not None:
        return known
    is_hinted = not _HINTS[role].isdisjoint(words(name)) and not is_ruled_out(role, name)
    return HINTED if is_hinted else None


def value_key(text: str) -> str:
    """How event names and statuses are compared. Codes such as `-1` keep their signs."""
    return folded(text) if any(map(str.isalpha, text)) else text.strip()


def event_meaning(name: str) -> str | None:
    """What a known event name means, such as `cart` for `Product Added`, or None."""
    key = folded(name)
    return _EVENTS.get(key) or _EVENTS.get(key.removesuffix("s"))


def status_meaning(name: str) -> str | None:
    """`done` or `void` for a known order status, or None."""
    return _STATUSES.get(folded(name).removeprefix("wc"))
