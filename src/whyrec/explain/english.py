"""English phrases for a relation, guessed from its raw name.

Each phrase continues a sentence that ends with the previous node of the path:

    shared    You liked Alien, [also directed by Ridley Scott].
    many      You liked Alien and 2 more [directed by Ridley Scott].
    unnamed   You bought Cola, [from the same manufacturer].
    forward   You liked Unforgiven, [directed by Clint Eastwood], who stars in this one.
    inverse   You liked Unforgiven, directed by Clint Eastwood, [who stars in this one].
"""

import re
from functools import lru_cache
from typing import NamedTuple


class Wording(NamedTuple):
    """`unnamed` stands in for `shared` when the value is a code. None: there is no such phrase."""

    shared: str
    many: str | None
    unnamed: str | None
    forward: str
    inverse: str


def _credit(forward: str, inverse: str, unnamed: str | None = None) -> Wording:
    phrase = f"{forward} {{name}}"
    return Wording(f"also {phrase}", phrase, unnamed, phrase, f"{inverse} {{name}}")


def _grouping(forward: str, noun: str, preposition: str = "in") -> Wording:
    unnamed = f"{preposition} the same {noun}"
    return Wording(f"also {forward}", forward, unnamed, forward, f"the {noun} of {{name}}")


def _placing(words: str) -> Wording:
    phrase = f"{words} {{name}}"
    return Wording(f"also {phrase}", phrase, None, phrase, f"and {{name}} is {words} it")


def _pairing(words: str) -> Wording:
    """A relation that reads the same in both directions."""
    phrase = f"{words} {{name}}"
    unnamed = f"{words} the same things as this one"
    return Wording(f"which, like this one, is {phrase}", None, unnamed, phrase, phrase)


_KNOWN = {
    name: wording
    for names, wording in {
        "director, directed by": _credit("directed by", "who directed", "by the same director"),
        "author, writer, written by, book author": _credit(
            "written by", "who wrote", "by the same author"
        ),
        "starring, star, actor, cast, cast member": _credit(
            "starring", "who stars in", "with the same actor"
        ),
        "producer, produced by, studio, production company, production companies": _credit(
            "produced by", "who produced", "from the same producer"
        ),
        "publisher, published by": _credit(
            "published by", "who published", "from the same publisher"
        ),
        "composer, music by": _credit(
            "with music by", "who wrote the music for", "by the same composer"
        ),
        "artist, performer, creator, by": _credit("by", "who is behind", "by the same artist"),
        "brand": _credit("made by", "who makes", "from the same brand"),
        "maker, manufacturer, made by": _credit("made by", "who makes", "from the same maker"),
        "country, countries, origin, country of origin": _grouping(
            "from {name}", "country", "from"
        ),
        "year, release year, decade": _grouping("from {name}", "year", "from"),
        "language, original language": _grouping("in {name}", "language"),
        "genre": _grouping("in the {name} genre", "genre"),
        "category, categories, subcategory, sub category": _grouping("in {name}", "category"),
        "department, aisle": _grouping("in {name}", "department"),
        "type, kind": _grouping("in {name}", "type", "of"),
        "tag, keyword": _grouping("tagged {name}", "tag", "with"),
        "subject, topic, theme": _grouping("about {name}", "subject", "on"),
        "series, franchise, collection": _grouping("part of {name}", "series"),
        "price, unit price": _grouping("priced {name}", "price", "at"),
        "also bought, also buy, bought together, bought with": _pairing("often bought with"),
        "also viewed, also view, viewed together": _pairing("often viewed with"),
        "similar, similar to": _pairing("similar to"),
        "related, related to": _pairing("related to"),
    }.items()
    for name in names.split(", ")
}
_PREPOSITIONS = {"about", "as", "at", "for", "from", "in", "into", "on", "to", "under", "with"}
_VALUE = re.compile(r"yes|no|[-+.\de]+")
_MEASURE = re.compile(
    r"\b(year|decade|price|cost|weight|length|width|height|volume|capacity|duration|runtime"
    r"|minutes|pages|size|age|rating|stars|bedrooms|players|season)\b"
)
_CODE = re.compile(
    r"(\S+[/#:])?"  # the namespace of a URI
    r"([a-z]{0,3}[-_ .]?[\d.]*\d"  # 2, 2..69, e17, Q42
    r"|[mg][./]0\w+"  # a Freebase id
    r"|(?=\D*\d)[-\da-f]{12,}"  # a hash or a UUID
    r"|(?=.*\d.*\d)\w{8,})",  # B00K6JZ8VE
    re.IGNORECASE,
)
_TAKES_THE = re.compile(r"(United|Soviet|Czech) |(Netherlands|Philippines|USA?|UK)$|.*\bRepublic\b")
_VERBS = {"contains", "covers", "features", "follows", "includes", "mentions", "requires", "uses"}


@lru_cache(maxsize=4096)
def _words(relation: str) -> tuple[str, ...]:
    """`film.film.directed_by`, `ex:hasAuthor` and `Author ID` give their telling words."""
    last = re.split(r"[./#:]", relation.strip("./#:<> "))[-1]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", last).lower())
    if len(words) > 1 and words[0] in {"has", "is", "was", "item", "product"}:
        del words[0]
    if len(words) > 1 and words[-1] in {"id", "ids", "name", "names", "code", "no", "number"}:
        del words[-1]
    return tuple(words)


def is_code(relation: str, name: str) -> bool:
    """Whether a value looks like an identifier, such as `e17` or `manufacturer 2`."""
    words = _words(relation)
    if value_of(relation, name) in {"yes", "no"} or _MEASURE.search(" ".join(words)):
        return False
    labels = "|".join(map(re.escape, [relation, *words]))
    return bool(_CODE.fullmatch(re.sub(rf"(?i)^({labels})[-_ #:]*", "", name)))


@lru_cache(maxsize=4096)
def phrase(relation: str, form: str, name: str) -> str | None:
    """One step in words, or None if English has no good phrase of this form for the relation.

    `form` is a field of `Wording`, or `alike`: `inverse` right after the same relation.
    """
    if form == "alike":
        return f"like {name}"
    value, noun = value_of(relation, name), " ".join(_words(relation))
    if value is not None and form != "unnamed":
        return f"also {_measure(noun, value)}" if form == "shared" else _measure(noun, value)
    if value is not None and ".." in value:
        return f"with a similar {noun}"
    template: str | None = getattr(_wording_of(relation), form)
    if template is None:
        return None
    if template.endswith(("from {name}", "in {name}")) and _TAKES_THE.match(name):
        name = f"the {name}"
    return template.replace("{name}", name)


def is_two_way(relation: str) -> bool:
    """Whether a relation reads the same from either end, as `bought_together` does."""
    wording = _wording_of(relation)
    return wording.forward == wording.inverse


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
        noun, forward = " ".join(words[:-1]), f"the {text} {{name}}"
        if noun in {"part", "made", "member"}:
            return _placing(text)
        return Wording(f"also {forward}", None, None, forward, f"whose {noun} is {{name}}")
    if words[0] in _VERBS or (words[-1] in _PREPOSITIONS and words[0].endswith("s")):
        many = " ".join(["that", words[0].removesuffix("s"), *words[1:], "{name}"])
        forward, inverse = f"which {text} {{name}}", f"and {{name}} {text} it"
        return Wording(f"which also {text} {{name}}", many, None, forward, inverse)
    if words[-1] in _PREPOSITIONS:
        return _placing(text)
    same = f"with the same {text}"
    forward, inverse = f"whose {text} is {{name}}", f"the {text} of {{name}}"
    return Wording(f"{same}: {{name}}", f"{same}: {{name}}", same, forward, inverse)
