"""When two spellings of a relation or of a value are the same."""

import math
import unicodedata

_TRUTH_WORDS = {
    **dict.fromkeys(["yes", "true", "1", "y", "t"], "yes"),
    **dict.fromkeys(["no", "false", "0", "n", "f"], "no"),
}


def caseless(text: str) -> str:
    """The form in which relations and values are compared: `Drama` and `DRAMA` have the same."""
    return unicodedata.normalize("NFC", text).casefold().strip()


def truth_word(text: str) -> str | None:
    """`yes` or `no` for any way to write them, such as `TRUE` or `0`, and otherwise None."""
    return _TRUTH_WORDS.get(caseless(text))


def number_in(text: str) -> float:
    """The number that a text is, or NaN."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def spelled_number(number: float) -> str:
    """A number as text, with no decimals if it is whole."""
    return str(number).removesuffix(".0")


def spellings(relation: str, value: str) -> list[str]:
    """The caseless tails that are this value of this relation.

    A column's codes and answers carry their relation, as in `brand_id 5` and `organic yes`.
    """
    relation, value = caseless(relation), caseless(value)
    found = [value, f"{relation} {value}", bare := value.removeprefix(f"{relation} ")]
    if word := _TRUTH_WORDS.get(bare):
        found.append(f"{relation} {word}")
        if value not in "yntf":  # Alone, a letter is more often a grade or a size.
            found += ("yes", "true", "1") if word == "yes" else ("no", "false", "0")
    return list(dict.fromkeys(found))


def value_key(relation: str, tail: str) -> object:
    """What is the same for every spelling of one value of a caseless relation."""
    value = caseless(tail).removeprefix(f"{relation} ")
    if math.isfinite(number := number_in(value)) and abs(number) < 2**53:
        return number
    return value if value in "yntf" else _TRUTH_WORDS.get(value, value)
