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


def _grouping(forward: str, noun: str) -> Wording:
    return Wording(f"also {forward}", forward, f"the {noun} of {{name}}")


def _placing(words: str) -> Wording:
    return Wording(f"also {words} {{name}}", f"{words} {{name}}", f"and {{name}} is {words} it")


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
        "country, countries, origin, country of origin": _grouping("from {name}", "country"),
        "year, release year, decade": _grouping("from {name}", "year"),
        "language, original language": _grouping("in {name}", "language"),
        "genre": _grouping("in the {name} genre", "genre"),
        "category, categories, department": _grouping("in {name}", "category"),
        "tag, keyword": _grouping("tagged {name}", "tag"),
        "subject, topic, theme": _grouping("about {name}", "subject"),
        "series, franchise, collection": _grouping("part of {name}", "series"),
        "price, unit price": _grouping("priced {name}", "price"),
    }.items()
    for name in names.split(", ")
}
_PREPOSITIONS = {"about", "as", "at", "for", "from", "in", "into", "on", "to", "under", "with"}
_VALUE = re.compile(r"yes|no|[-+.\de]+")
_TAKES_THE = re.compile(r"(United|Soviet|Czech) |(Netherlands|Philippines|USA?|UK)$|.*\bRepublic\b")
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
def phrase(relation: str, form: str, name: str) -> str:
    """`form` is a field of `Wording`, or `alike`: `inverse` right after the same relation."""
    if form == "alike":
        return f"like {name}"
    if (value := value_of(relation, name)) is not None:
        measure = _measure(" ".join(_words(relation)), value)
        return f"also {measure}" if form == "shared" else measure
    template: str = getattr(_wording_of(relation), form)
    if template.endswith(("from {name}", "in {name}")) and _TAKES_THE.match(name):
        name = f"the {name}"
    return template.replace("{name}", name)


def value_of(relation: str, name: str) -> str | None:
    """The value in an entity made from a number or a flag: `price 5..9`, `organic yes`."""
    value = name.removeprefix(f"{relation} ")
    return value if value != name and _VALUE.fullmatch(value) else None


def _measure(noun: str, value: str) -> str:
    if value in {"yes", "no"}:
        return f"marked {noun}" if value == "yes" else f"not marked {noun}"
    low, _, high = value.partition("..")
    if "year" in noun.split():
        if re.fullmatch(r"(\d{3})0\.\.\1[9]", value):
            return f"from the {low}s"
        return f"from the years {low} to {high}" if high else f"from {low}"
    if "price" in noun.split():
        return f"priced from {low} to {high}" if high else f"priced at {low}"
    return f"with {noun} from {low} to {high}" if high else f"with {noun} {low}"


@lru_cache(maxsize=4096)
def _wording_of(relation: str) -> Wording:
    words = _words(relation)
    text = " ".join(words)
    if known := _KNOWN.get(text) or _KNOWN.get(text.removesuffix("s")):
        return known
    if re.fullmatch(r"([^\W\d]|rel|relation)? ?\d+|", text):  # a code, such as r0 or P57
        return _credit("linked to", "which is linked to")
    if len(words) > 1 and words[-1] == "by":
        return _credit(text, f"who has {' '.join(words[:-1])}")
    if len(words) > 1 and words[-1] == "of":
        noun = " ".join(words[:-1])
        if noun in {"part", "made", "member"}:
            return _placing(text)
        return Wording(
            f"also the {text} {{name}}", f"the {text} {{name}}", f"whose {noun} is {{name}}"
        )
    if words[0] in _VERBS or (words[-1] in _PREPOSITIONS and words[0].endswith("s")):
        return Wording(
            f"which also {text} {{name}}", f"which {text} {{name}}", f"and {{name}} {text} it"
        )
    if words[-1] in _PREPOSITIONS:
        return _placing(text)
    return Wording(
        f"with the same {text}: {{name}}", f"whose {text} is {{name}}", f"the {text} of {{name}}"
    )
