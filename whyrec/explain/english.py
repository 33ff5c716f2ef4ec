"""English phrases for a relation, guessed from its raw name.

Each phrase continues a sentence that ends with the previous node of the path:

    shared    You liked Alien, [also directed by Ridley Scott].
    forward   You liked Unforgiven, [directed by Clint Eastwood], who stars in this one.
    inverse   You liked Unforgiven, directed by Clint Eastwood, [who stars in this one].
"""

import re
from functools import lru_cache
from typing import NamedTuple


class Wording(NamedTuple):
    shared: str
    forward: str
    inverse: str


def _credit(forward: str, inverse: str) -> Wording:
    return Wording(f"also {forward} {{name}}", f"{forward} {{name}}", f"{inverse} {{name}}")


def _grouping(phrase: str) -> Wording:
    return Wording(f"also {phrase}", phrase, "like {name}")


_KNOWN = {
    name: wording
    for names, wording in {
        "director, directed by": _credit("directed by", "who directed"),
        "author, writer, written by, book author": _credit("written by", "who wrote"),
        "starring, star, actor, cast, cast member": _credit("starring", "who stars in"),
        "producer, produced by, studio, production company, production companies": _credit(
            "produced by", "who produced"
        ),
        "publisher, published by": _credit("published by", "who published"),
        "composer, music by": _credit("with music by", "who wrote the music for"),
        "artist, performer, creator, by": _credit("by", "who is behind"),
        "brand, maker, manufacturer, made by": _credit("made by", "who makes"),
        "country, countries, origin, country of origin": _grouping("from {name}"),
        "year, release year, decade": _grouping("from {name}"),
        "language, original language": _grouping("in {name}"),
        "genre": _grouping("in the {name} genre"),
        "category, categories, department": _grouping("in {name}"),
        "tag, keyword": _grouping("tagged {name}"),
        "subject, topic, theme": _grouping("about {name}"),
        "series, franchise, collection": _grouping("part of {name}"),
        "price, unit price": _grouping("priced {name}"),
    }.items()
    for name in names.split(", ")
}
_PREPOSITIONS = {"about", "as", "at", "for", "from", "in", "into", "on", "to", "under", "with"}
_VERBS = {"contains", "covers", "features", "follows", "includes", "mentions", "requires", "uses"}


def _words(relation: str) -> list[str]:
    """`film.film.directed_by`, `ex:hasAuthor` and `Author ID` give their telling words."""
    last = re.split(r"[./#:]", relation.strip("./#:<> "))[-1]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", last).lower())
    if len(words) > 1 and words[0] in {"has", "is", "was", "item", "product"}:
        del words[0]
    if len(words) > 1 and words[-1] in {"id", "ids", "name", "names"}:
        del words[-1]
    return words


@lru_cache(maxsize=4096)
def wording_of(relation: str, flag: bool | None = None) -> Wording:
    """`flag` is the value of a fact whose tail is yes or no."""
    words = _words(relation)
    text = " ".join(words)
    if flag is not None:
        return _grouping(f"marked {text}" if flag else f"not marked {text}")
    if known := _KNOWN.get(text) or _KNOWN.get(text.removesuffix("s")):
        return known
    if re.fullmatch(r"([^\W\d]|rel|relation)? ?\d+|", text):  # a code, such as r0 or P57
        return _grouping("linked to {name}")
    if len(words) > 1 and words[-1] == "by":
        return _credit(text, f"who has {' '.join(words[:-1])}")
    if len(words) > 1 and words[-1] == "of":
        noun = " ".join(words[:-1])
        if noun in {"part", "made", "member"}:
            return _grouping(f"{text} {{name}}")
        return Wording(
            f"also the {text} {{name}}", f"the {text} {{name}}", f"whose {noun} is {{name}}"
        )
    if words[0] in _VERBS or (words[-1] in _PREPOSITIONS and words[0].endswith("s")):
        return Wording(f"which also {text} {{name}}", f"which {text} {{name}}", "as does {name}")
    if words[-1] in _PREPOSITIONS:
        return _grouping(f"{text} {{name}}")
    return Wording(
        f"with the same {text}: {{name}}", f"whose {text} is {{name}}", f"the {text} of {{name}}"
    )
