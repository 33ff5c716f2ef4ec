import pytest

from whyrec.score.words import MAX_WORDS, key_of, readable, tokens_of, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("JUMBO Bag, blue_polkadot", ["jumbo", "bag", "blue", "polkadot"]),
        ("Men\u2019s Crème 3.5 oz.", ["men's", "creme", "3.5", "oz"]),
        ("Cre\u0300me STRAßE \uff34\uff36", ["creme", "strasse", "tv"]),
        ("<p class='x'>Soft&nbsp;wool</p>", ["soft", "wool"]),
        ("赤い水筒500ml", ["赤い", "い水", "水筒", "500ml"]),
        ("猫 กระเป๋า", ["猫", "กร", "ระ", "ะเ", "เป", "ป๋", "๋า"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("\ud800 🎁 --", []),
    ],
)
def test_words(text, words):
    assert [word.folded for word in words_of(text)] == words


def test_a_word_knows_where_it_stands():
    text = "<b>Red</b>  水筒 Mug"
    assert [readable(text)[w.start : w.stop] for w in words_of(text)] == ["Red", "水筒", "Mug"]


def test_pairs_stay_within_a_phrase():
    assert tokens_of("Toy  Story (1995)") == set(map(key_of, ["toy", "story", "toy story", "1995"]))


def test_keys_never_change_because_bundles_hold_them():
    assert key_of("jumbo bag") == -736676929682111159


@pytest.mark.parametrize("text", ["ab " * 5000, "水" * 5000])
def test_only_the_start_of_a_long_text_is_read(text):
    assert len(words_of(text)) == MAX_WORDS
